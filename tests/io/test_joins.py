"""Samples are told by their IDs, wherever and under whatever name a file has them."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
from support.plink_sets import write_set

DATA = "id,g / 1,1 / 2,2 / 3,3 / 4,4 / 5,5"
PHENO = "eid,y / 3,30 / 1,10 / 5,50 / 2,20 / 4,40"
LETTERS = "id,g / a,1 / b,2 / c,3 / d,4 / e,5"
IN_ORDER = [10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("data", "pheno"),
    [
        (DATA, PHENO),
        (DATA, PHENO.replace("eid", "tube")),
        (DATA, "y,tube / 30,3 / 10,1 / 50,5 / 20,2 / 40,4"),
        (DATA, PHENO.replace("eid", "tube") + " / 6,60 / 7,70"),
        (DATA, ",tube,y / 0,3,30 / 1,1,10 / 2,5,50 / 3,2,20 / 4,4,40"),
        (DATA, '"eid","y" / "1",3,30 / "2",1,10 / "3",5,50 / "4",2,20 / "5",4,40'),
        (DATA, "3 30 / 1 10 / 5 50 / 2 20 / 4 40"),
        (DATA, "cov 3 1 5 2 4 / y 30 10 50 20 40"),
        (DATA.replace("id", "eid"), PHENO),
        (DATA.replace("id", "tube"), PHENO.replace("eid", "tube")),
        (DATA.replace("id", "tube"), PHENO.replace("eid", "IID")),
        (
            "g,tube / 1.5,11 / 2.5,12 / 3.5,13 / 4.5,14 / 5.5,15",
            "id,y / 13,3 / 11,1 / 15,5 / 12,2 / 14,4",
        ),
        (
            ",n,g / 0,a,1 / 1,b,2 / 2,c,3 / 3,d,4 / 4,e,5",
            ",n,y / 0,c,3 / 1,a,1 / 2,e,5 / 3,b,2 / 4,d,4",
        ),
        (LETTERS, "y,who / 3,c / 1,a / 5,e / 2,b / 4,d"),
        (LETTERS, "id,who,y / 1,c,3 / 2,a,1 / 3,e,5 / 4,b,2 / 5,d,4"),
        (LETTERS, "ID c a e b d / y 3 1 5 2 4"),
        ("gene a b c d e / g 1 2 3 4 5", "id,y / c,3 / a,1 / e,5 / b,2 / d,4"),
        ("gene a b c d e / g 1 2 3 4 5", "ID c a e b d / y 3 1 5 2 4"),
    ],
)
def test_ids_are_found_by_their_values(save, xi, data, pheno):
    assert xi(save("d.csv", data), "--pheno", save("p.csv", pheno)) == {"g": 0.5}


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(1, 6, name="id"), pd.RangeIndex(1, 6), pd.Index([1, 2, 3, 4, 5]), None],
)
def test_a_parquet_index(save, xi, index):
    frame = pd.DataFrame({"g": [1.5, 2.5, 3.5, 4.5, 5.5]}, index)
    (frame.assign(tube=range(1, 6)) if index is None else frame).to_parquet("d.parquet")
    assert xi("d.parquet", "--pheno", save("p.csv", PHENO)) == {"g": 0.5}


def test_parquet_phenotypes(save, xi):
    pd.DataFrame({"y": [30, 10, 50, 20, 40], "eid": [3.0, 1, 5, 2, 4]}).to_parquet("p.parquet")
    assert xi(save("d.csv", DATA), "--pheno=p.parquet") == {"g": 0.5}


def test_an_h5ad_s_obs_can_hold_the_ids(save):
    obs = pd.DataFrame({"donor": range(1, 6)}, list("01234"))
    anndata.AnnData(np.eye(5), obs).write_h5ad("d.h5ad")
    assert rs.read("d.h5ad", pheno=save("p.csv", PHENO)).y.tolist() == IN_ORDER


def test_covariates_with_samples_in_columns(save):
    save("c.txt", "ID c a e b d / site u v u v w / y 3 1 5 2 4 / age 50 41 62 47 55")
    data = rs.read(save("d.csv", LETTERS), pheno="c.txt", target="y", covar="c.txt")
    assert data.y.tolist() == [1, 2, 3, 4, 5]
    assert data.given.names == ["site", "age"]
    assert data.given.to_numpy().T.tolist() == [[1, 1, 0, 2, 0], [41, 47, 50, 55, 62]]


def test_tables_join_each_other_when_the_data_has_no_ids(save):
    np.save("x.npy", np.eye(5))
    save("c.csv", "eid,age / 1,1 / 2,2 / 3,3 / 4,4 / 5,5")
    data = rs.read("x.npy", pheno=save("p.csv", PHENO), covar="c.csv")
    assert (10 * data.given.to_numpy().ravel()).tolist() == data.y.tolist() == [30, 10, 50, 20, 40]


def test_family_and_individual_under_other_names(save, tmp_path):
    write_set(tmp_path, n=4, ids=["1", "1", "2", "2"])
    save("p.csv", "family,member,y / f3,2,4 / f0,1,1 / f2,2,3 / f1,1,2")
    assert rs.read("set.bed", pheno="p.csv").y.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("data", "pheno", "message"),
    [
        (DATA, "eid,y / 13,3 / 11,1 / 15,5 / 12,2 / 14,4", "share no sample ID"),
        (DATA.replace("/ ", "/ 0"), PHENO.replace("eid", "tube"), "share no sample ID"),
        (DATA, PHENO.replace("eid", "tube").replace("4,40", "3,40"), "'3' is repeated"),
        (DATA, "tube,y / 3,30 / 1,10 / 15,50 / 12,20 / 14,40", "share 2 values, so it is unclear"),
        (
            LETTERS,
            "y,p,q / 1,a,b / 2,b,c / 3,c,d / 4,d,e / 5,e,a",
            "column 'p'.*column 'q'.*--id-column",
        ),
    ],
)
def test_doubtful_ids_are_never_joined_by_order(save, data, pheno, message):
    with pytest.raises(rs.InputError, match=message):
        rs.read(save("d.csv", data), pheno=save("p.csv", pheno), target="y")


@pytest.mark.parametrize(
    ("data", "pheno"),
    [
        (DATA, "y / 3 / 1 / 5 / 2 / 4"),
        (DATA, "age,y / 41,3 / 5,1 / 62,5 / 47,2 / 55,4"),
        ("g,h / 1,7 / 2,9 / 3,8 / 4,1 / 5,0", "id,y / a,3 / b,1 / c,5 / d,2 / e,4"),
    ],
)
def test_files_without_ids_join_by_order(save, caplog, data, pheno):
    found = rs.read(save("d.csv", data), pheno=save("p.csv", pheno), target="y")
    assert (found.y.tolist(), found.names[0]) == ([3, 1, 5, 2, 4], "g")
    assert "row order" in caplog.text


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("id,LDL,21001\ni1,2,7\ni0,1,8\n", "LDL"),
        ("id,LDL,21001\ni1,7,2\ni0,8,1\n", "21001"),
        ("who,30780,21001\ni1,7,2\ni0,8,1\n", "21001"),
        ("id,LDL,\ni1,2,\ni0,1,\n", None),
        ("id,LDL,,,,,,\ni1,2,,,,,,\ni0,1,,,,,,\n", None),
        ("f1 i1 2 M\nf0 i0 1 F\n", "PHENO1"),
        ("f9 i9 M 3\nf1 i1 M 2\nf0 i0 F 1\n", "PHENO2"),
        ("i1 2 0.5\ni0 1 0.7\n", "PHENO1"),
        ("FID IID\ty\nf1 i1\t2\nf0 i0\t1\n", None),
        ("FID\tIID\ty\nf1 i1 2\nf0\ti0  1\n", None),
        ("FID IID y\nf1\ti1\t2\nf0\ti0\t1\n", None),
        ("#FID\tIID\tSID\ty\nf1\ti1\t0\t2\nf0\ti0\t0\t1\n", None),
        ("#IID\tSID\ty\ni1\t1\t2\ni0\t2\t1\n", None),
        ('id,"body\nmass"\ni1,2\ni0,1\n', "body mass"),
        ("ID_1 ID_2 missing y\n0 0 0 P\nf1 i1 0 2\nf0 i0 0 1\n", None),
        ("sample-id\ty\n#q2:types\tnumeric\ni1\t2\ni0\t1\n", None),
    ],
)
def test_ordinary_phenotype_files(save, tmp_path, content, target):
    write_set(tmp_path, n=2)
    data = rs.read("set.bed", pheno=save("p.txt", content, exact=True), target=target)
    assert data.y.tolist() == [1, 2]


@pytest.mark.parametrize("header", ["FID IID y\n", ""])
@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize(
    "ids", [["1|a", "2|b", "3|c"], ["a;1", "b;2", "c;3"], ["1;2", "3;4", "5;6"]]
)
def test_ids_may_hold_other_separators(save, tmp_path, ids, separator, header):
    write_set(tmp_path, n=3, ids=ids)
    content = header + "".join(f"f{k} {ids[k]} {k}.5\n" for k in (2, 0, 1))
    save("p.txt", content.replace(" ", separator), exact=True)
    assert rs.read("set.bed", pheno="p.txt").y.tolist() == [0.5, 1.5, 2.5]


def test_source_ids_tell_apart_one_person_s_samples(save):
    save("d.tsv", "#FID IID SID g / f i 1 1 / f i 2 2 / f j 1 3")
    data = rs.read("d.tsv", pheno=save("p.tsv", "#FID IID SID y / f j 1 3 / f i 2 2 / f i 1 1"))
    assert (data.names, data.y.tolist()) == (["g"], [1, 2, 3])


@given(
    order=st.permutations(range(9)),
    form=st.sampled_from(["s{}", "{}", "00{}", "10000000000000000{}"]),
    name=st.sampled_from(["IID", "eid", "tube", "Barcode 2"]),
    place=st.integers(0, 2),
    with_index=st.booleans(),
    n_absent=st.integers(0, 2),
    is_flipped=st.booleans(),
)
def test_the_order_of_a_joined_file_changes_nothing(
    save, order, form, name, place, with_index, n_absent, is_flipped
):
    ids = [form.format(k + 1) for k in range(9)]
    pd.DataFrame({"id": ids[:8], "g": np.arange(8) / 3}).to_csv("d.csv", index=False)
    table = pd.DataFrame({"y": np.arange(9) + 0.5, "age": 100 + np.arange(9)})
    table.insert(place, name, ids)
    table = table.iloc[[k for k in order if k >= n_absent]].reset_index(drop=True)
    if is_flipped:
        table.set_index(name).T.to_csv("p.csv")
    else:
        table.to_csv("p.csv", index=with_index)
    data = rs.read("d.csv", pheno="p.csv", covar="p.csv", target="y")
    expected = np.where(np.arange(8) < n_absent, np.nan, np.arange(8))
    np.testing.assert_array_equal(data.y, expected + 0.5)
    np.testing.assert_array_equal(data.given.to_numpy(), expected[:, None] + 100)


@pytest.mark.parametrize("name", ["y", "Y"])
def test_the_trait_never_predicts_itself(save, xi, name):
    save("d.csv", f"id,g,{name} / a,1,10 / b,2,20 / c,3,30 / d,4,40 / e,5,50")
    save("p.csv", "id,y / c,30 / a,10 / e,50 / b,20 / d,40")
    assert xi("d.csv", "--pheno=p.csv") == xi("d.csv", "--pheno=p.csv", "--target=y") == {"g": 0.5}


def test_a_gene_may_share_a_trait_s_letters(save):
    save("d.csv", "id,Cd8 / a,1 / b,2 / c,3")
    assert rs.read("d.csv", pheno=save("p.csv", "id,CD8 / a,3 / b,5 / c,4")).names == ["Cd8"]


def test_names_match_in_any_case_unless_two_do(save):
    save("d.csv", "Tube,WEIGHT,Age,g,G,Note / 1,5,1,2,3,4 / 2,6,2,3,4,5")
    data = rs.read("d.csv", target="weight", given=["age"], exclude=["note"], id_column="tube")
    assert (data.y.tolist(), data.given.names, data.names) == ([5, 6], ["Age"], ["g", "G"])
    assert rs.read("d.csv", target="G").y.tolist() == [3, 4]
    with pytest.raises(rs.InputError, match="no column 'ab', but both 'AB' and 'Ab'"):
        rs.read(save("d.csv", "Ab,AB / 1,2 / 3,4"), target="ab")


@pytest.mark.parametrize("command", ["xi", "foci"])
@pytest.mark.parametrize("option", ["--pheno", "--out"])
def test_a_file_option_given_twice(save, cli, command, option):
    run = cli(command, save("d.csv", DATA), option, save("a.csv", PHENO), option, "b.csv")
    assert (run.status, run.err) == (2, f"error: {option} is given twice, but takes one file\n")
    assert not Path("b.csv").exists()


def test_a_setting_given_twice(save, cli):
    run = cli("xi", save("d.csv", DATA), "--pheno", save("p.csv", PHENO), "--seed=1", "--seed=2")
    assert (run.status, "--seed is given twice; the last counts" in run.err) == (0, True)


def test_gaps_in_covariates_drop_their_rows(save, cli):
    save(
        "d.csv",
        "g,age,site,y / 1,4,a,1.5 / 2,NA,b,2.5 / 3,,a,3.5 / 4,7,NA,4.5 / 5,8,b,5.5 / 6,1,a,7",
    )
    options = "foci", "d.csv", "--target=y", "--given=age,site"
    run = cli(*options, "--json")
    assert "dropped 3 samples without a covariate (age 2, site 1)" in run.err
    assert run.json["n_samples"] == 3


def test_notices_report_something(save, cli):
    run = cli(
        "xi", save("d.csv", DATA), "--pheno", save("p.csv", "id,y / 1,0 / 2,1 / 3,1 / 4,0 / 5,1")
    )
    assert run.err == "note: joined 5 samples on IID\n"


@pytest.mark.parametrize("data_has_fid", [True, False])
@pytest.mark.parametrize("list_has_fid", [True, False])
def test_a_list_and_a_join_heed_source_ids(save, data_has_fid, list_has_fid):
    def table(name, has_fid, header, *rows):
        lines = [f"#{'FID ' * has_fid}IID SID {header}", *(f"{'f ' * has_fid}{r}" for r in rows)]
        return save(name, " / ".join(line.strip() for line in lines))

    data = table("d.tsv", data_has_fid, "g", "i 1 1", "i 2 2", "j 1 3")
    pheno = table("p.tsv", list_has_fid, "y", "j 1 6", "i 2 5", "i 1 4")
    listed = table("list.txt", list_has_fid, "", "i 2")
    found = rs.read(data, pheno=pheno, remove=listed)
    assert (found.names, found.y.tolist()) == (["g"], [4, 5, 6])
    assert found.kept.tolist() == [True, False, True]
    assert rs.read(data, keep=listed).kept.tolist() == [False, True, False]
    assert rs.read(data, keep=save("all.txt", "i")).kept.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("content", "traits"),
    [
        ("1.5 / NA / -2", [[1.5, np.nan, -2]]),
        ("NA / 1 / 0", [[np.nan, 1, 0]]),
        ("3 / 1 / 2", [[3, 1, 2]]),
        ("1.5 0 / 2.5 NA / 0.5 1", [[1.5, 2.5, 0.5], [0, np.nan, 1]]),
        ("1 0.5 7 / 1 0.25 8 / 1 2 9", [[1, 1, 1], [0.5, 0.25, 2], [7, 8, 9]]),
    ],
)
def test_gemma_s_files_have_neither_header_nor_ids(save, tmp_path, caplog, content, traits):
    write_set(tmp_path, n=3)
    found = rs.read("set.bed", pheno=save("p.txt", content)).traits
    assert list(found) == [f"PHENO{k + 1}" for k in range(len(traits))]
    np.testing.assert_array_equal(list(found.values()), traits)
    assert "joined by row order" in caplog.text


def test_a_number_above_a_line_for_each_sample_is_a_header(save, tmp_path):
    write_set(tmp_path, n=3)
    found = rs.read("set.bed", pheno=save("p.txt", "21001 / 1.5 / 2.5 / 0.5")).traits
    assert {name: y.tolist() for name, y in found.items()} == {"21001": [1.5, 2.5, 0.5]}


@pytest.mark.parametrize("name", ["d.h5ad", "d.parquet", "d.csv"])
@pytest.mark.filterwarnings("ignore:Observation names")
def test_only_a_join_needs_a_frame_s_index_to_be_unique(save, name):
    frame = pd.DataFrame({"g": [1.0, 2, 3, 4], "y": [4.0, 1, 3, 2]}, ["AAC", "AGT"] * 2)
    anndata.AnnData(frame[["g"]], frame[["y"]]).write_h5ad("d.h5ad")
    frame.to_parquet("d.parquet")
    frame.to_csv("d.csv")
    data = rs.read(name, target="y")
    assert (data.to_numpy().T.tolist(), data.y.tolist()) == ([[1, 2, 3, 4]], [4, 1, 3, 2])
    with pytest.raises(rs.InputError, match="'AAC' is repeated"):
        rs.read(name, pheno=save("p.csv", "id,z / AAC,1 / AGT,2"))


def test_plink_s_reading_of_zero_is_named(save, cli):
    pheno = save("p.csv", "id,y / 1,0 / 2,1 / 3,2 / 4,1 / 5,2")
    assert "PLINK reads 0 as missing" in cli("xi", save("d.csv", DATA), "--pheno", pheno).err


@pytest.mark.parametrize(
    "top",
    [
        "ID_1 ID_2 site dose ill / 0 0 D C D",
        "id x site dose ill / #q2:types numeric categorical numeric categorical",
    ],
)
def test_a_row_of_types_declares_factors(save, top):
    rows = " / ".join(
        f"{k} {k} {site} {site} {k % 2}" for k, site in enumerate(["1", "2", "3", "NA", "1"], 1)
    )
    covar = save("c.sample", f"{top} / {rows}")
    given = rs.read(save("d.csv", DATA), covar=covar, given=["site", "dose", "ill"]).given
    assert given.factors == [0]
    np.testing.assert_array_equal(given.to_numpy()[:, 0], [0, 1, 2, np.nan, 0])
