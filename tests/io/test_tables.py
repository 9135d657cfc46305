"""Tables as people save them give the clean file's values, or a message that names the place."""

import bz2
import gzip
import re

import numpy as np
import pytest

import ranksieve as rs
from ranksieve.io.text import lines

CLEAN = "sample,y,gène,b\ns1,1.5,0.25,3\ns2,-2.5,NA,4\ns3,0.5,1200.75,5\ns4,4,1e-3,6\n"
VALUES = [[0.25, 3], [np.nan, 4], [1200.75, 5], [0.001, 6]]


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


def quoted(text):
    return re.sub(r"[^,;\n]+", r'"\g<0>"', text)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": semicolons(CLEAN),
    "decimal commas and tabs": semicolons(CLEAN).replace(";", "\t"),
    "quoted decimal commas": quoted(CLEAN).replace(".", ","),
    "thousands": CLEAN.replace("1200.75", '"1,200.75"'),
    "thousands with decimal commas": semicolons(CLEAN).replace("1200", "1.200"),
    "quoted": quoted(CLEAN),
    "stray spaces": CLEAN.replace(",", " , "),
    "non-breaking spaces": CLEAN.replace(",3", ",\u00a03"),
    "typographic minus": CLEAN.replace("-2.5", "\u22122.5"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\ns3", "\n\n,,,\n  \ns3") + "\n,,,\n",
    "title": "Study 7, second batch\nexported today\n\n" + CLEAN,
    "padded title": "Study 7,,,\n,,,\n" + CLEAN,
    "comment": "# made by a, b, c, and d\n" + CLEAN,
    "totals": CLEAN + "Total,3.5,1201,18\n",
    "separator hint": "sep=;\n" + semicolons(CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": re.sub(r"(\d)\n", r"\1,\n", CLEAN),
    "trailing separator in header": CLEAN.replace("b\n", "b,\n"),
    "unnamed IDs": CLEAN.replace("sample", ""),
    "R's row names": CLEAN.replace("sample,", ""),
    "unique text IDs": CLEAN.replace("sample", "mouse"),
    **{f"missing as {word!r}": CLEAN.replace("NA", word) for word in ("", "N/A", "#N/A", "nan")},
    **{f"missing as {word!r}": CLEAN.replace("NA", word) for word in (".", "NULL", "-", "?")},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "fast bzip2": bz2.compress(CLEAN.encode(), 1),
}


@pytest.fixture
def read(tmp_path):
    def read_content(content, **settings):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return rs.read(path, **{"target": "y", **settings})

    return read_content


@pytest.mark.parametrize("batch", [16, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form, batch, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", batch)
    data = read(FORMS[form])
    assert (data.names, data.sample_ids) == (["gène", "b"], ["s1", "s2", "s3", "s4"])
    np.testing.assert_array_equal(data.to_numpy(), VALUES)
    np.testing.assert_array_equal(data.y, [1.5, -2.5, 0.5, 4])


@pytest.mark.parametrize(
    ("header", "ids", "is_id"),
    [
        ("ID", "7 8 9", True),
        ("iid", "7 8 9", True),
        ("Sample_ID", "7 8 9", True),
        ("", "0 1 2", True),
        ("barcode", "02003 2003 2004", True),
        ("barcode", "1_3 1_4 1_5", True),
        ("dose", "7 8 9", False),
    ],
)
def test_the_first_column_as_id(read, header, ids, is_id):
    data = read(f"{header},a,y\n" + "".join(f"{each},1,2\n" for each in ids.split()))
    assert data.sample_ids == (ids.split() if is_id else None)
    assert data.names == (["a"] if is_id else [header, "a"])


@pytest.mark.parametrize("batch", [16, 1 << 20])
def test_genes_in_rows(read, tmp_path, batch, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", batch)
    content = "gene,about,s1,s2,s3\nNA,kinase,1,2,3\n1-Mar,unknown,4,NA,6\nnan,kinase,7,8,9\n"
    (tmp_path / "p.csv").write_text("sample,y\ns3,30\ns1,10\ns2,20\n")
    data = read(content, transpose=True, pheno=tmp_path / "p.csv")
    assert (data.names, data.y.tolist()) == (["NA", "1-Mar", "nan"], [10, 20, 30])
    np.testing.assert_array_equal(data.to_numpy(), [[1, 4, 7], [2, np.nan, 8], [3, 6, 9]])
    assert read(content + "y,kind,a,b,a\n", transpose=True).y.tolist() == ["a", "b", "a"]
    with pytest.raises(rs.InputError, match="line 4, column 's2': 'x' is not a number"):
        read(content.replace("8", "x"), transpose=True, target="NA")


def test_id_column_overrides(read):
    data = read("a,y,code\n1,2,007\n3,4,7\n", id_column="code")
    assert (data.names, data.sample_ids) == (["a"], ["007", "7"])


def test_text_columns_are_read_unless_left_out(read, caplog):
    content = 'site,a,note,y\nx,1,"one, two",None\nx,2,"line\nbreak",b\nz,3,5" nail,NA\n'
    assert read(content).type_of(2).levels == ('5" nail', "line break", "one, two")
    data = read(content, text=False)
    assert data.names == ["a"]
    assert data.y.tolist() == ["None", "b", None]
    assert "skipped 2 text columns: site, note" in caplog.text


def test_names_that_look_like_values_stay_text(read):
    assert read("nan,NA,1-Mar,=A1,007,y\n1,2,3,4,5,6\n").names == [
        "nan",
        "NA",
        "1-Mar",
        "=A1",
        "007",
    ]


def test_booleans_are_numbers(read):
    assert read("a,y\nTRUE,1\nfalse,2\nTrue,3\n").to_numpy().ravel().tolist() == [1, 0, 1]


def test_given_and_excluded_columns_are_not_candidates(read):
    data = read(
        "a,b,site,c,y\n1,2,x,3,4\n5,oops,z,7,8\n9,1,x,2,3\n", given=["site", "a"], exclude="b"
    )
    assert (data.names, data.given.names) == (["c"], ["site", "a"])


def test_an_ambiguous_comma_needs_the_mark(read):
    content = "a\ty\n1,234\t1\n5,678\t2\n"
    with pytest.raises(rs.InputError, match=r"line 2, column 'a': 1,234 is ambiguous.*--decimal"):
        read(content)
    assert read(content, decimal=",").to_numpy()[0, 0] == 1.234
    assert read(content, decimal=".").to_numpy()[0, 0] == 1234


def test_a_later_row_can_settle_the_mark(read, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 16)
    data = read("a;y\n7;0\n1,234;1\n8;1\n0,5;2\n")
    assert data.to_numpy().ravel().tolist() == [7, 1.234, 8, 0.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(",5\n", ",five\n"), r"line 4, column 'b': 'five' is not a number"),
        (CLEAN.replace(",5\n", ",1_0\n"), r"line 4, column 'b': '1_0' is not a number"),
        ("a,y\n1,1\n2,2\noops,3\n", r"line 4, column 'a': 'oops' is not a number"),
        (CLEAN.replace(",5\n", ",Inf\n"), r"line 4, column 'b': the value is infinite"),
        (CLEAN.replace(",5\n", "\n"), r"line 4: 3 fields where the header has 4"),
        (CLEAN.replace(",5\n", ",5,6\n"), r"line 4: 5 fields"),
        (CLEAN.replace("s3", "s1"), r"lines 2 and 4: the sample ID 's1' is repeated"),
        (CLEAN.replace("s3", ""), r"line 4: the sample ID is empty"),
        (CLEAN.replace("s3", '"s3'), r"line 4: a quote opens"),
        (CLEAN.replace(",y,", ",y2,"), r"no column 'y'; did you mean 'y2'"),
        (CLEAN.replace(",b\n", ",y\n"), r"several columns named 'y'"),
        ("id,y\na,1\nb,2\n", r"no columns to select from"),
        ("a;b;y\n0.5;1,5;2,5\n0.7;2,5;3,5\n", r"line 2, column 'a': '0.5' has another decimal"),
        ("a,y\n", r"no rows"),
        ("\n\n", r"is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], r"damaged or cut short"),
        (b"PK\x03\x04" + bytes(50), r"workbook"),
        (bytes(range(256)), r"not a text table"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(rs.InputError, match=r"table\.csv.*" + message):
        _ = read(content).y


def test_a_header_that_looks_like_a_sample_gets_a_notice(cli, save):
    run = cli("xi", save("t.csv", "T,2,8 / I,5,12 / D,4,11 / N,7,3 / G,1,1"), "--target=2")
    assert (run.status, "if it is a sample, add a header" in run.err) == (0, True)


@pytest.mark.parametrize("separator", ["\t", ";", ",", "|"])
@pytest.mark.parametrize("names", [("a", "gene b"), ("gene a", "b"), ('"a"', '"gene b"')])
@pytest.mark.parametrize("row_name", ["s{}", "{}", "mouse {}"])
def test_r_s_row_names_under_names_with_blanks(read, separator, names, row_name):
    rows = [[row_name.format(k), str(k + 0.5), str(k * k), str(7 - k)] for k in (1, 2, 3)]
    data = read("".join(separator.join(row) + "\n" for row in [[*names, "y"], *rows]))
    assert data.names == [name.strip('"') for name in names]
    np.testing.assert_array_equal(data.to_numpy(), [[1.5, 1], [2.5, 4], [3.5, 9]])
    np.testing.assert_array_equal(data.y, [6, 5, 4])
