"""What other tools write: only real samples and features become data."""

import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ranksieve as rs
from support.plink_sets import write_set

GENES = "g1 {}1 2 3 / g2 {}10 20 30"
COUNTERS = " / ".join(
    f"__{name} 5 9 7"
    for name in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
)
GEO = "".join(f'!Series_note\t"it is, was; {k}"\n' for k in range(60)) + "\n"
GEO += '!Sample_title\t"x"\t"y"\t"z"\n!series_matrix_table_begin\n"ID_REF"\t"a"\t"b"\t"c"\n'
GEO += '"g1"\t1\t2\t3\n"g2"\t10\t20\t30\n!series_matrix_table_end\n'
IN_ROWS = {
    "featureCounts": "Geneid Chr Start End Strand Length a b c / "
    + GENES.format("1 100 900 + 801 ", "2 50 150 - 101 "),
    "featureCounts, exons and attributes": '#Program:featureCounts;Command:"x""-a" / '
    "Geneid Chr Start End Strand Length gene_name a b c / "
    + GENES.format("1;1 1;7 5;9 +;+ 8 Abc ", "2 50 150 - 101 Def "),
    "htseq-count with a header": f" a b c / {GENES.format('', '')} / {COUNTERS}",
    "STAR, merged": f"gene a b c / N_unmapped 4 5 6 / N_noFeature 6 5 4 / {GENES.format('', '')}",
    "GCT 1.2": "#1.2 / 2 3 / NAME Description a b c / " + GENES.format("7157 ", "672 "),
    "GCT from a spreadsheet": "#1.2    / 2 3    / Name Description a b c / "
    + GENES.format("na ", "na "),
    "GCT 1.3": "#1.3 / 2 3 2 2 / id entrez lm a b c / dose na na 1 5 2 / "
    "kind na na u v u / " + GENES.format("7157 1 ", "672 0 "),
    "GSEA's text": "NAME DESCRIPTION a b c / " + GENES.format("na ", "na "),
    "PCL": "UID NAME GWEIGHT a b c / EWEIGHT   1 1 1 / " + GENES.format("x 1 ", "y 1 "),
    "RES": "Description Accession a  b  c /   one  two  three / 2 / "
    "x g1 1 P 2 A 3 P / y g2 10 P 20 P 30 M",
    "tensorQTL": "#chr start end phenotype_id a b c / 1 99 100 g1 1 2 3 / 2 49 50 g2 10 20 30",
    "QTLtools": "#Chr start end pid gid strand a b c / 1 9 10 g1 7 + 1 2 3 / 2 4 5 g2 8 - 10 20 30",
    "PLINK .traw": "CHR SNP (C)M POS COUNTED ALT a b c / 1 g1 0 5 A C 1 2 3 / "
    "2 g2 0 9 G T 10 20 30",
    "GEO series matrix": GEO.encode(),
    "GEO data set": "^DATASET=1 / !dataset_x=2 / #a=3 / !dataset_table_begin / "
    f"ID_REF IDENTIFIER a b c / {GENES.format('7 ', '8 ')} / !dataset_table_end",
}


@pytest.mark.parametrize("transpose", [True, False])
@pytest.mark.parametrize("name", IN_ROWS)
def test_features_in_rows(save, name, transpose):
    data = rs.read(save("t.txt", IN_ROWS[name]), transpose=transpose, target="g2")
    assert (data.sample_ids, data.names) == (["a", "b", "c"], ["g1"])
    assert rs.xi(data, data.y).tolist() == [0.25]
    assert (data.to_numpy().ravel().tolist(), data.y.tolist()) == ([1, 2, 3], [10, 20, 30])


@pytest.mark.parametrize("name", IN_ROWS)
def test_as_phenotypes(save, name):
    save("d.csv", "id,g / c,1 / a,2 / b,3")
    assert rs.read("d.csv", pheno=save("t.txt", IN_ROWS[name]), target="g2").y.tolist() == [
        30,
        10,
        20,
    ]


@pytest.mark.parametrize("counters", [COUNTERS, COUNTERS.replace("__", "")])
@pytest.mark.parametrize("about", ["", "Abc "])
def test_htseq_count_has_no_header(save, counters, about):
    counters = counters.replace(" 5", "  5") if about else counters
    data = rs.read(save("t.txt", f"{GENES.format(about, about)} / {counters}"), target="g2")
    assert (data.sample_ids, data.names, data.y.tolist()) == (None, ["g1"], [10, 20, 30])


def test_a_gct_s_annotation_rows_can_be_named(save):
    data = rs.read(save("t.gct", IN_ROWS["GCT 1.3"]), target="kind", given=["dose"])
    assert (data.names, data.y.tolist()) == (["g1", "g2"], ["u", "v", "u"])


@pytest.mark.parametrize("name", ["t.bed", "t.bed.gz"])
def test_a_phenotype_bed_is_no_plink_set(save, name):
    content = Path(save("t", IN_ROWS["tensorQTL"])).read_bytes()
    data = rs.read(save(name, gzip.compress(content) if name.endswith("gz") else content))
    assert (data.names, data.variants.positions.tolist()) == (["g1", "g2"], [100, 50])


def test_a_table_that_only_looks_like_gsea_s(save):
    data = rs.read(save("t.csv", "name,description,g,y / a,tall,1,2 / b,short,3,4"), target="y")
    assert (data.sample_ids, data.names) == (["a", "b"], ["g"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("3 2 1\n# ALL AML\nAML ALL AML\n", ["AML", "ALL", "AML"]),
        ("3 2 1\n# ALL AML\n1 0 1\n", ["ALL", "AML", "ALL"]),
        ("#numeric\n#dose\n0.5 2 7\n", [0.5, 2, 7]),
    ],
)
def test_gsea_s_classes(save, content, expected):
    save("t.gct", IN_ROWS["GCT 1.2"])
    assert rs.read("t.gct", pheno=save("t.cls", content, exact=True)).y.tolist() == expected


RAW = "FID IID PAT MAT SEX PHENOTYPE rs1_A / "
RAW += "f a 0 0 1 2 0 / f b 0 0 2 1 NA / f c 0 0 0 -9 2 / f d 0 0 1 0 1"


def test_plink_s_raw(save):
    data = rs.read(save("t.raw", RAW), given=["sex"])
    assert data.names == ["rs1_A"]
    np.testing.assert_array_equal(data.y, [2, 1, np.nan, np.nan])
    np.testing.assert_array_equal(data.given.to_numpy().ravel(), [1, 2, np.nan, 1])
    with pytest.raises(rs.InputError, match="name the response"):
        _ = rs.read("t.raw", given=["PHENOTYPE"]).y


@pytest.mark.parametrize(
    ("name", "content", "traits"),
    [
        ("p.mds", "FID IID SOL C1 / f0 i0 0 1 / f1 i1 0 2", ["C1"]),
        (
            "p.sscore",
            "#IID ALLELE_CT NAMED_ALLELE_DOSAGE_SUM S_AVG / i0 8 3 1 / i1 8 4 2",
            ["S_AVG"],
        ),
        ("p.fam", "f0 i0 0 0 2 1 / f1 i1 0 0 1 2", ["PHENO4"]),
        ("p.psam", "#FID IID PAT MAT SEX LDL / f0 i0 0 0 2 1 / f1 i1 0 0 1 2", ["LDL"]),
        ("p.loco", "FID_IID f1_i1 f0_i0 / 1 2 1", ["1"]),
        ("p.txt", "y IID / 2 i1 / 1 i0", ["y"]),
    ],
)
def test_only_phenotypes_are_traits(save, tmp_path, name, content, traits):
    write_set(tmp_path, n=2)
    found = rs.read("set.bed", pheno=save(name, content)).traits
    assert {key: values.tolist() for key, values in found.items()} == dict.fromkeys(traits, [1, 2])  # noqa: RUF024


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
@pytest.mark.parametrize(("form", "ending"), [("A", "raw"), ("Av", "traw")])
def test_plink2_s_own_exports(tmp_path, form, ending):
    _, x, y = write_set(tmp_path, missing=0.05)
    command = ["plink2", "--bfile", "set", "--export", form, "--out", "t"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    data = rs.read(tmp_path / f"t.{ending}", pheno=tmp_path / "set.fam")
    np.testing.assert_array_equal(2 - data.to_numpy(), x)
    np.testing.assert_array_equal(data.y, y)


@pytest.mark.parametrize(
    "content",
    [
        "Here it is, as asked:\n```csv\nid,g,y\na,1,2\nb,3,4\n```\n",
        "```\n| id | g | y |\n|----|--:|---|\n| a | 1 | 2 |\n| b | 3 | 4 |\n```\n",
        "id | g | y\n--- | --- | ---\na | 1 | 2\nb | 3 | 4\n",
        ",,,\n,id,g,y\n,a,1,2\n,b,3,4\n",
    ],
)
def test_tables_in_markdown_or_off_the_corner(save, content):
    data = rs.read(save("t.md", content, exact=True), target="y")
    assert (data.sample_ids, data.names, data.y.tolist()) == (["a", "b"], ["g"], [2, 4])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "id,g,y / ,kg,mmol/L / a,1,2 / b,3,4", "line 2: .* a row of units"),
        ("t.csv", "id,g,y / unit,-,cm / a,1,2 / b,3,4", "line 2: .* a row of units"),
        ("t.csv", "g,y / numeric,numeric / 1,2 / 3,4", "line 2: .* a row of units"),
        ("t.ped", "f a 0 0 1 2 A C / f b 0 0 1 1 A A", "genotypes as text"),
        ("t.mtx", "%%MatrixMarket / 2 2 1 / 1 1 5", "Matrix Market"),
    ],
)
def test_refused_by_name(save, name, content, message):
    with pytest.raises(rs.InputError, match=message):
        rs.read(save(name, content), target="y")
