import logging
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bgen import BgenReader, BgenWriter

import ranksieve as rs
from support import formats
from support.plink_sets import write_set

needs_plink2 = pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
NAN = np.nan


def plink2(options):
    subprocess.run(["plink2", *options.split()], check=True, capture_output=True)


def write(variants, ids=("a", "b", "c"), **options):
    with BgenWriter("t.bgen", 3, list(ids), **options) as writer:
        for k, (alleles, chances, settings) in enumerate(variants):
            writer.add_variant(
                f"v{k}",
                f"rs{k}",
                "1",
                k + 1,
                list(alleles),
                np.array(chances, float),
                bit_depth=16,
                **settings,
            )
    return "t.bgen"


USUAL = "AC", [[1, 0, 0], [0.2, 0.5, 0.3], [NAN] * 3], {}


@needs_plink2
@pytest.mark.parametrize("form", ["bgen-1.2", "bgen-1.3", "bgen-1.2 bits=8"])
def test_an_export_of_a_bed_gives_its_files(save, tmp_path, cli, form):
    write_set(tmp_path, n=203, missing=0.03)
    Path("set.bim").write_text(Path("set.bim").read_text().replace("A1", "C").replace("A2", "T"))
    plink2(f"--bfile set --export {form} --out export")
    for name in ("set.bed", "export.bgen"):
        assert cli("gwas", name, "--out", name).status == 0
    assert (
        Path("export.bgen.PHENO1.scan.tsv").read_bytes()
        == Path("set.bed.PHENO1.scan.tsv").read_bytes()
    )
    for command in ("foci", "xi"):
        assert cli(command, "export.bgen").out == cli(command, "set.bed").out


@needs_plink2
def test_an_export_of_dosages_gives_their_results(save):
    rng = np.random.default_rng(0)
    x = np.round(rng.binomial(2, 0.3, (300, 20)) * 0.9 + rng.uniform(0, 0.2, (300, 20)), 3)
    rows = [
        "\t".join([f"1\t{j + 1}\tv{j}\tA\tC\t.\t.\t.\tDS", *map(str, x[:, j])]) for j in range(20)
    ]
    save(
        "d.vcf",
        formats.VCF_HEADER + "\n".join(["\t".join(f"i{i}" for i in range(300)), *rows, ""]),
        exact=True,
    )
    plink2("--vcf d.vcf dosage=DS --export bgen-1.3 --out d")
    y = x[:, 3] + rng.normal(size=300)
    found, expected = (rs.gwas(rs.read(name), y).scan for name in ("d.bgen", "d.vcf"))
    pd.testing.assert_frame_equal(found, expected, rtol=5e-3, atol=1e-3)
    assert set(found["effect_allele"]) == {"C"}


@pytest.mark.parametrize("compression", [None, "zlib", "zstd"])
def test_every_kind_of_variant(save, caplog, compression):
    variants = [
        USUAL,
        ("AC", [[1, 0, 1, 0], [0.5, 0.5, 0.2, 0.8], [0, 1, 0, 1]], {"phased": True}),
        (
            "AC",
            [[0.75, 0.25, NAN], [0, 1, 0], [0, 1, NAN]],
            {"ploidy": np.array([1, 2, 1], np.uint8)},
        ),
        ("AC", [[1, 0], [0.5, 0.5], [0, 1]], {"ploidy": 1}),
        ("ACG", np.eye(6)[[0, 3, 4]], {}),
    ]
    handlers = list(logging.root.handlers)
    data = rs.read(write(variants, compression=compression))
    expected = [[2, 0.9, NAN], [2, 0.7, 0], [1.5, 1, 0], [2, 1, 0], [2, 1, 0]]
    np.testing.assert_allclose(data.to_numpy().T, expected, atol=1e-4)
    assert (data.sample_ids, data.variants.counted_alleles[4], data.variants.other_alleles[4]) == (
        list("abc"),
        "A",
        "C,G",
    )
    assert "counting each variant's first allele" in caplog.text
    assert logging.root.handlers == handlers


def test_the_sample_file(save):
    save(
        "app.sample",
        "ID_1 ID_2 missing sex age ill / 0 0 0 D C B / f 7 0 1 50 0 / f 8 0 2 60 1 / g 9 0 0 70 NA",
    )
    data = rs.read(write([USUAL]), sample="app.sample", given=["sex"])
    assert (data.sample_ids, list(data.traits)) == (["7", "8", "9"], ["ill"])
    np.testing.assert_array_equal([data.y, data.given.to_numpy()[:, 0]], [[0, 1, NAN], [1, 2, NAN]])
    save("t.sample", "ID / 0 / x / y / z")
    assert rs.read("t.bgen").sample_ids == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a a / b b", "lists 2 samples, but t.bgen has 3"),
        ("b b / a a / c c", "in different orders"),
    ],
)
def test_a_sample_file_of_other_people(save, rows, message):
    save("t.sample", f"ID_1 ID_2 / 0 0 / {rows}")
    with pytest.raises(rs.InputError, match=message):
        rs.read(write([USUAL]))


def test_an_index_of_another_file_does_no_harm(save):
    index = Path(write([("AC", np.eye(3) / 2 + 1 / 6, {}), USUAL]) + ".bgi").read_bytes()
    write([(["AAAA", "C"], np.eye(3), {}), USUAL])
    Path("t.bgen.bgi").write_bytes(index)
    found = rs.read("t.bgen").to_numpy().T
    np.testing.assert_allclose(found, [[2, 1, 0], [2, 0.9, NAN]], atol=1e-4)


@pytest.mark.parametrize(
    ("layout", "bits", "phased"),
    [(1, 16, False), *((2, bits, phased) for bits in (1, 3, 8, 16, 21, 32) for phased in (0, 1))],
)
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_against_the_bgen_package(isa, save, layout, bits, phased, compression):
    rng, n = np.random.default_rng(bits), 77
    with BgenWriter("t.bgen", n, [f"i{i}" for i in range(n)], compression, layout) as writer:
        for k in range(3):
            chances = rng.dirichlet([0.3] * (3 - phased), (n, 1 + phased)).reshape(n, -1)
            chances[rng.integers(n, size=3)] = NAN
            writer.add_variant("", f"v{k}", "1", k, ["A", "C"], chances, 2, bool(phased), bits)
    with BgenReader("t.bgen") as reader:
        weights = [1, 0, 1, 0] if phased else [2, 1, 0]
        chances = np.array([variant.probabilities for variant in reader])
    expected = chances @ weights / (chances.sum(axis=2) if layout == 1 else 1)
    data = rs.read("t.bgen")
    np.testing.assert_allclose(data.to_numpy().T, np.minimum(expected, 2), atol=1e-6)
    rounded = data.rounded(slice(0, 3), 1)
    found = np.where(rounded == 0xFFFF, NAN, rounded / data.storage.dosage_steps)
    np.testing.assert_allclose(found, np.minimum(expected, 2), atol=2e-5)


def test_imputation_quality(save, cli):
    # By IMPUTE's measure 1, 0.6 and 0: the variances are 0, 0.2 and 0.5, and 2pq is 0.5.
    unsure = [[0.8, 0.2, 0], [0.14, 0.72, 0.14], [0, 0.2, 0.8]]
    write([("AC", np.eye(3), {}), ("AC", unsure, {}), ("AC", [[0.25, 0.5, 0.25]] * 3, {})])
    for least, count in ((0, 3), (0.59, 2), (0.61, 1), (1, 1)):
        assert rs.read("t.bgen", min_info=least).names == ["rs0", "rs1", "rs2"][:count]
    run = cli(
        "xi",
        "t.bgen",
        "--pheno",
        save("p.csv", "id,y / a,1 / b,2 / c,3.5"),
        "--min-info=0.8",
        "--json",
    )
    assert (run.names, "dropped 2 variants not imputed with a quality of 0.8" in run.err) == (
        ["rs0"],
        True,
    )


def test_the_quality_of_dosages_and_of_calls(save, every_format):
    rows = "1 1 a A C . . . DS 0 1 1 2\n1 2 b A C . . . DS 0.5 1 1 1.5\n"
    save("d.vcf", formats.VCF_HEADER + f"p q r s\n{rows}".replace(" ", "\t"), exact=True)
    assert [rs.read("d.vcf", min_info=least).names for least in (0.25, 0.26)] == [["a", "b"], ["a"]]
    with pytest.raises(rs.InputError, match="--min-info needs a BGEN"):
        rs.read(every_format[0] / "set.bed", min_info=0.5)
