"""A column's numbers and type are its own, whatever the format and whatever stands beside it."""

import csv
import gzip
import io
import lzma

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve.io.text import lines
from support import formats

ROWS = 's1,"1,2",1.234,5.125 / s2,{},2,7 / s3,{},3.375,6.625 / s4,{},1,4'
VISITS = "id,visits,g,y / " + ROWS


@pytest.mark.parametrize("others", [("none", "all", "all"), ('"3,4"', '"1,2,3"', "2")])
def test_text_cells_set_no_decimal_mark(save, others):
    data = rs.read(
        save("t.csv", VISITS.format(*others)), target="y", exclude=["visits"] * ("2" in others)
    )
    assert data.y.tolist() == [5.125, 7, 6.625, 4]


def test_lists_that_pass_for_numbers_set_none_unchallenged(save):
    save("t.csv", VISITS.format(1, 2, 3))
    with pytest.raises(rs.InputError, match=r"line 2, column 'g': 1.234 is ambiguous"):
        rs.read("t.csv", target="y")
    assert rs.read("t.csv", target="y", exclude=["visits"]).y[0] == 5.125


@pytest.mark.parametrize("block", [16, 1 << 20])
def test_a_column_that_turns_out_to_be_text_loses_its_say(save, monkeypatch, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    content = "code;g;y\n" + "1,5;1;5.125\n" * 40 + "x;2;7\n" * 50
    assert rs.read(save("t.csv", content, exact=True), target="y").y[0] == 5.125


def test_one_column_of_decimal_commas(save):
    save("d.csv", "g / 1 / 2 / 3")
    assert rs.read("d.csv", pheno=save("p.csv", "y / 1,5 / 2,5 / 7")).y.tolist() == [1.5, 2.5, 7]


@pytest.mark.parametrize("block", [8, 1 << 20])
def test_labels_keep_their_spelling(save, monkeypatch, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    labels = ["1.1", "1.10", "01", "1", *["E11"] * 5]
    save("t.csv", "g,h,y / " + " / ".join(f"1,2,{label}" for label in labels))
    assert rs.read("t.csv", target="y").y.tolist() == labels


HOSTILE = [
    "1,2",
    "1.234",
    "a;b",
    "x|y",
    'say "hi"',
    "two\nlines",
    "=1+1",
    "é",
    "a\tb",
    "-",
    "1 000",
]
NUMBERS = st.one_of(
    st.floats(-1e9, 1e9),
    st.integers(-999, 999),
    st.just(np.nan),
    st.floats(1, 99).map(lambda v: round(v, 3)),
)


@settings(max_examples=5 * settings().max_examples)
@given(
    values=st.lists(st.tuples(NUMBERS, NUMBERS), min_size=2, max_size=12),
    hostile=st.lists(st.sampled_from(HOSTILE), min_size=4, max_size=4),
    place=st.integers(1, 4),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    compress=st.sampled_from(
        [bytes, gzip.compress, lzma.compress, lambda b: pa.compress(b, "zstd", True)]
    ),
    missing=st.sampled_from(["", "NA", "#N/A", "."]),
    block=st.sampled_from([64, 1 << 20]),
    transpose=st.booleans(),
)
def test_random_tables_read_back(
    save,
    monkeypatch,
    values,
    hostile,
    place,
    separator,
    mark,
    quoting,
    ending,
    encoding,
    compress,
    missing,
    block,
    transpose,
):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    values = np.array([(0.25, 0.5), *values, (1, 2), (3, 4)])
    ids = [f"s{k}" for k in range(len(values))]
    cells = [
        [missing if v != v else repr(v).removesuffix(".0").replace(".", mark) for v in row]
        for row in values.tolist()
    ]
    rows = [["id", "gène", "b", "y"], *([i, *row, "1"] for i, row in zip(ids, cells, strict=True))]
    rows = list(map(list, zip(*rows, strict=True))) if transpose else rows
    # Words outnumber whatever passes for a number.
    notes = [
        "note",
        *(hostile[k // 3] if k % 3 == 1 and k < 12 else "word" for k in range(len(rows) - 1)),
    ]
    for row, note in zip(rows, notes, strict=True):
        row.insert(place, note)
    content = io.StringIO()
    csv.writer(content, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    save("t.txt", compress(content.getvalue().replace("\n", ending).encode(encoding)))
    data = rs.read("t.txt", target="y", transpose=transpose, text=False)
    assert (data.names, data.sample_ids) == (["gène", "b"], ids)
    np.testing.assert_array_equal(data.to_numpy(), values)


NAMES = "Größe,ÉTÉ,a–b,x²,y\n1,2,3,4,5\n6,7,8,9,0\n"  # noqa: RUF001


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_notice_says_when_a_file_is_not_utf_8(save, caplog, encoding):
    assert rs.read(save("t.csv", NAMES.encode(encoding))).names == NAMES.split("\n")[0].split(",")
    assert caplog.text.count("is not UTF-8; read it as") == (encoding != "utf-8")


def test_the_encoding_can_be_named(save, cli):
    save("t.csv", "výška,řád,y\n1,2,3\n2,1,4\n".encode("cp1250"))
    assert set(cli("xi", "t.csv", "--target=y", "--encoding=cp1250", "--json").names) == {
        "výška",
        "řád",
    }
    assert "line 1: not utf-8" in cli("xi", "t.csv", "--encoding=utf-8").err
    for name in ("klingon", "hex"):
        assert f"{name!r} is not a text encoding" in cli("xi", "t.csv", "--encoding", name).err


@pytest.mark.parametrize("block", [16, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [b"g\xc3\xa8ne,n,y\n1,a,2\n2,b,2\n3,\xe9,4\n", b"\xe9,n,y\n1,a,2\n2,b,2\n3,\xc3\xa8,4\n"],
)
def test_one_bad_byte_changes_no_other_name(save, monkeypatch, content, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    with pytest.raises(rs.InputError, match=r"t\.csv.*(not utf_8|UTF-8 with bytes).*--encoding"):
        rs.read(save("t.csv", content))


@pytest.mark.parametrize(
    ("calls", "y", "expected"),
    [
        ("0/0:0 0/1:1 1:1 1/1:2", [0, 1, 2, 2], 5 / 11),
        ("0/0 0/0:0.2 0/1 0/1:1.3 1/1", [1, 2, 3, 4, 5], 0.5),
    ],
)
def test_dosages(save, calls, y, expected):
    ids, row = "\t".join("abcde"[: len(y)]), f"1 5 v A C . . . GT:DS {calls}".replace(" ", "\t")
    save("v.vcf", f"{formats.VCF_HEADER}{ids}\n{row}\n", exact=True)
    assert rs.xi(rs.read("v.vcf", dosages=True), y) == pytest.approx(expected)


def test_haploid_and_absent_dosages(save):
    cells = ["GT:DS 0/0:0 0/1:1 1:0.75 .:0.5", "GT:DS 0/0 0/0:0.25 0/1 ./.", "GT 0/0 1 0/1 ."]
    rows = "".join(f"1 {k} . A C . . . {text}\n" for k, text in enumerate(cells, 1))
    save("v.vcf", formats.VCF_HEADER + f"a b c d\n{rows}".replace(" ", "\t"), exact=True)
    expected = [[0, 1, 1.5, 0.5], [0, 0.25, 1, np.nan], [0, 2, 1, np.nan]]
    np.testing.assert_array_equal(rs.read("v.vcf", dosages=True).to_numpy().T, expected)


@pytest.mark.parametrize("ending", ["parquet", "h5ad"])
def test_categoricals_keep_their_kind(save, cli, ending):
    rng = np.random.default_rng(0)
    g = rng.normal(size=60)
    level = np.digitize(g + rng.normal(size=60) / 3, [-0.7, 0, 0.7])
    obs = pd.DataFrame(
        {
            "words": pd.Categorical.from_codes(level, ["none", "low", "mid", "high"], ordered=True),
            "doses": pd.Categorical.from_codes(level, [1, 5, 10, 50], ordered=True),
            "codes": pd.Categorical.from_codes(level, [1, 5, 10, 50]),
        },
        [f"s{k}" for k in range(60)],
    )
    if ending == "parquet":
        obs.assign(g=g).to_parquet("t.parquet", row_group_size=7)
    else:
        anndata.AnnData(g[:, None], obs, pd.DataFrame(index=["g"])).write_h5ad("t.h5ad")
    ordered, nominal = rs.xi(g, level), rs.xi(g, level, y_type="nominal")
    assert ordered != nominal
    for options, expected in {
        "words": ordered,
        "doses": ordered,
        "codes": nominal,
        "codes --y-type=ordered": ordered,
    }.items():
        run = cli("xi", f"t.{ending}", "--json", "--target", *options.split())
        assert {e["name"]: e["score"] for e in run.json["selected"]}["g"] == pytest.approx(expected)
        assert "warning" not in run.err


LARGE = [2**62 + k for k in range(5)]
HOLDERS = {
    "int64": np.array,
    "uint64": lambda x: np.array(x, np.uint64) + np.uint64(2**63),
    "negative": lambda x: np.array(x) - np.int64(2**63 - 1),
    "Python's": lambda x: [v + 2**70 for v in x],
    "beside a small one": lambda x: np.array([0, *x[1:]]),
    "masked": np.ma.array,
    "pandas": lambda x: pd.DataFrame({"x": x, "z": 0.5}),
    "nullable": lambda x: pd.Series(x, dtype="Int64"),
    "polars": lambda x: pl.DataFrame({"x": x, "z": [0.5] * 5}),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_integers_above_2_to_the_53(holder):
    x = HOLDERS[holder](LARGE)
    assert np.ravel(rs.xi(x, range(5)))[0] == 0.5
    if np.ndim(x) == 1:
        assert rs.xi(range(5), x) == 0.5
        assert rs.rank(x).tolist() == [1, 2, 3, 4, 5]


def test_large_integers_keep_their_distances():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 3000, (80, 2)), rng.normal(size=80)
    assert rs.codec(x[:, 0] + 2**62, y, given=x[:, 1] + 2**61) == rs.codec(
        x[:, 0], y, given=x[:, 1]
    )


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.npy", "rows.csv"])
def test_large_integers_in_files(save, xi, name):
    frame = pd.DataFrame(
        {"x0": pd.array([*LARGE, None], "Int64"), "x1": pd.array([*range(5), None], "Int64")}
    )
    frame.to_csv("t.csv"), frame.to_parquet("t.parquet"), frame.T.to_csv("rows.csv")
    np.save("t.npy", frame[:5].to_numpy(np.int64))
    options = ["--transpose"] * (name == "rows.csv")
    assert [
        *xi(name, "--target=x1", *options).values(),
        *xi(name, "--target=x0", *options).values(),
    ] == [0.5, 0.5]
