"""Workbooks, as people lay them out."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import ranksieve as rs
from support.forms import write_workbook

TABLE = [["id", "a", "note", "y"], ["s1", 1.234, 'say "hi"', 1], ["s2", None, "two\nlines", 2.5]]
TABLE += [["s3", 1000, "a\tb", 4]]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_is_the_table(data):
    assert (data.names, data.sample_ids) == (["a", "note"], ["s1", "s2", "s3"])
    assert data.type_of(1).levels == ("a b", 'say "hi"', "two lines")
    np.testing.assert_array_equal(data.to_numpy()[:, 0], [1.234, np.nan, 1000])
    assert data.y.tolist() == [1, 2.5, 4]


def test_a_title_a_margin_and_a_total_are_skipped():
    rows = [["Yields, 2024"], [], *TABLE, [], ["Total", 1001.234, None, 7.5]]
    write_workbook("t.xlsx", data=[[None, *row] for row in rows])
    assert_is_the_table(rs.read("t.xlsx", target="y"))


def test_the_sheet_is_named_or_plain(cli):
    write_workbook("t.xlsx", notes=[["y"], ["is the yield"]], data=TABLE, blank=[])
    assert_is_the_table(rs.read("t.xlsx", target="y"))
    write_workbook("t.xlsx", old=TABLE[:2], data=TABLE)
    assert_is_the_table(rs.read("t.xlsx", target="y", sheet="data"))
    assert (
        "several sheets (old, data); name one with --sheet" in cli("xi", "t.xlsx", "--target=y").err
    )
    assert "no sheet 'new'; it has old, data" in cli("xi", "t.xlsx", "--sheet=new").err


def test_phenotypes_from_a_sheet():
    Path("d.csv").write_text("id,g\n7,1\n8,2\n9,0\n")
    write_workbook("p.xlsx", old=TABLE, new=[["id", "y"], [9, 1.5], [7, 2.5], [8, -9]])
    np.testing.assert_array_equal(
        rs.read("d.csv", pheno="p.xlsx", sheet="new").y, [2.5, np.nan, 1.5]
    )


def test_a_fault_names_the_sheet_s_row():
    write_workbook("t.xlsx", data=[[], ["a", "y"], [1.5, 1], [2, 2], ["x", 3], [4, 4]])
    with pytest.raises(rs.InputError, match="line 5, column 'a': 'x' is not a number"):
        rs.read("t.xlsx", target="y")


def test_text_under_a_workbook_s_name():
    Path("t.xls").write_text("a\ty\n1\t2\n3\t4\n")
    assert rs.read("t.xls", target="y").y.tolist() == [2, 4]


def test_what_can_not_be_read(cli):
    book = openpyxl.Workbook()
    book.save("empty.xlsx")
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save("vast.xlsx")
    Path("cut.xlsx").write_bytes(Path("vast.xlsx").read_bytes()[:900])
    with zipfile.ZipFile("other.xlsx", "w") as archive:
        archive.writestr("a.txt", "1")
    assert "empty.xlsx is empty" in cli("xi", "empty.xlsx").err
    for name in ("vast", "cut", "other"):
        run = cli("xi", f"{name}.xlsx")
        assert (run.status, "is not a workbook" in run.err) == (2, True)
