"""The quick readers of regular files agree with the general ones, or leave the file to them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formats
import ranksieve as rs
from ranksieve.columns.readers import plink, regular
from ranksieve.columns.readers.contents import ReadOptions
from ranksieve.columns.readers.side_table import RegularTable, read_side_table
from ranksieve.columns.readers.table import Table

NUMBERS = ["1", "-9", "0.25", "1.234", "-1e-3", "+2", "007", ".5", "NA", "nan", "."]
LABELS = ["M", "F", "site_2", "NA", "NONE"]
ODD = [
    "",
    " ",
    "1,5",
    "1_0",
    "inf",
    "-",
    "?",
    "TRUE",
    "None",
    "0x1F",
    '"a"',
    "é",
    "a;b",
    "Total",
    "+nan",
    "3",
]
HEADERS = [["FID", "IID"], ["#FID", "IID"], ["#IID"], ["id"], ["eid"], ["f", "i"], None]


def contents(read):
    try:
        table = read()
        samples, names = table.samples, table.variable_names()
        values = [table.values(table.names().index(name)).tolist() for name in names]
    except rs.InputError as error:
        return str(error)
    return names, values, samples.fids, samples.iids, list(samples.line_numbers)


@settings(max_examples=5 * settings().max_examples)
@given(data=st.data(), separator=st.sampled_from("\t, "), ids=st.sampled_from(HEADERS))
def test_side_tables(tmp_path, monkeypatch, data, separator, ids):
    monkeypatch.setattr(regular, "_BATCH_BYTES", data.draw(st.sampled_from([40, 1 << 20])))
    kinds = data.draw(st.lists(st.sampled_from([NUMBERS, NUMBERS, LABELS]), min_size=1, max_size=3))
    rows = [
        [f"f{i}", f"0{i}"][-len(ids or "ab") :] + [data.draw(st.sampled_from(k)) for k in kinds]
        for i in range(data.draw(st.integers(1, 8)))
    ]
    rows = [[*ids, *"abc"[: len(kinds)]], *rows] if ids else rows
    if data.draw(st.booleans()):
        row = data.draw(st.sampled_from(rows))
        row[data.draw(st.integers(0, len(row) - 1))] = data.draw(st.sampled_from(ODD))
    ending, path = data.draw(st.sampled_from(["\n", "\r\n"])), tmp_path / "table"
    path.write_bytes(
        (ending.join(map(separator.join, rows)) + ending * data.draw(st.integers(0, 2))).encode()
    )
    arguments = path, ReadOptions(), "PHENO"
    np.testing.assert_equal(
        contents(lambda: read_side_table(*arguments)), contents(lambda: Table(*arguments))
    )


def test_a_program_s_file_takes_the_quick_way(tmp_path):
    (tmp_path / "p").write_text("#FID\tIID\tsex\tage\r\nf\t01\tM\t50\r\nf\t1\tNA\tNA")
    table = read_side_table(tmp_path / "p", ReadOptions(), "PHENO")
    assert isinstance(table, RegularTable)
    expected = ["sex", "age"], [["M", None], [50, np.nan]], ["f", "f"], ["01", "1"], [2, 3]
    np.testing.assert_equal(contents(lambda: table), expected)


@pytest.mark.parametrize(
    "text",
    [
        "a b c\nd e f\n",
        "a\tb\tc\r\nd\te\tf",
        "a  b c\n\nd e\tf\n",
        "\ufeffa b c \nd e f \n",
        "a b c x\nd e f\n",
    ],
)
def test_plink_s_fields(tmp_path, text):
    (tmp_path / "f").write_bytes(text.encode())
    assert plink.read_fields(tmp_path / "f", 3, (0, 2))[1] == [["a", "d"], ["c", "f"]]


def test_lines_of_uneven_width_are_not_realigned(tmp_path):
    (tmp_path / "f").write_text("a b c\nd e\nf g h i\n")
    with pytest.raises(rs.InputError, match="line 2: 2 fields"):
        plink.read_fields(tmp_path / "f", 3, (0, 2))


def test_haploid_and_absent_dosages(tmp_path):
    cells = [
        "GT:DS\t0/0:0\t0/1:1\t1:0.75\t.:0.5",
        "GT:DS\t0/0\t0/0:0.25\t0/1\t./.",
        "GT\t0/0\t1\t0/1\t.",
    ]
    rows = [f"1\t{k}\t.\tA\tC\t.\t.\t.\t{text}\n" for k, text in enumerate(cells, 1)]
    (tmp_path / "v.vcf").write_text(formats.VCF_HEADER + "a\tb\tc\td\n" + "".join(rows))
    found = rs.read(tmp_path / "v.vcf", dosages=True).to_numpy().T
    np.testing.assert_array_equal(
        found, [[0, 1, 1.5, 0.5], [0, 0.25, 1, np.nan], [0, 2, 1, np.nan]]
    )
