"""Known results on public data sets, from the command line."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

import ranksieve as rs

pytestmark = pytest.mark.slow


def scores(run):
    return [entry["score"] for entry in run.json["selected"]]


def test_golub(cli, real_data):
    run = cli("foci", real_data / "golub.csv", "--target", "class", "--paper", "--json")
    assert (run.names, scores(run), run.json["n_features"]) == (["X61587_at"], [1], 3051)
    assert run.json["selected"][0]["equivalents"] == ["X95735_at"]


def test_spam(cli, real_data):
    command = [
        "foci",
        real_data / "spam.csv",
        "--target=type",
        "--paper",
        "--max-features=3",
        "--json",
    ]
    nominal, ordered = cli(*command), cli(*command, "--y-type=ordered")
    assert nominal.names[0] == "charExclamation"
    assert scores(nominal)[0] == pytest.approx(0.39547042, abs=1e-8)
    assert ordered.names == ["charExclamation", "capitalAve", "remove"]
    assert scores(ordered) == pytest.approx([0.39478692, 0.58238473, 0.67552123], abs=1e-8)
    assert "337 rows copy another" in nominal.err


def test_hyper(cli, real_data):
    names = cli("foci", real_data / "hyper.csv", "--target", "bp", "--json").names
    chromosome = pd.read_csv(real_data / "hyper_map.csv", index_col="marker")["chr"]
    assert (names[0], chromosome[names[1]]) == ("D4Mit214", "1")


def test_mouse(cli, real_data):
    command = ["foci", real_data / "mouse_hs1940.bed", "--max-features=2", "--json"]
    refused = cli(*command)
    assert (refused.status, "close relatives" in refused.err) == (2, True)
    assert cli(*command, "--relatives=none").names[0] == "rs3665150"
    command.append("--paper")
    run = cli(*command)
    assert (run.json["n_samples"], run.json["n_features"]) == (1410, 12226)
    assert (run.names[0], run.json["selected"][0]["index"]) == ("rs3665150", 11107)
    assert scores(run)[0] == pytest.approx(0.09957, abs=5e-6)
    assert cli(*command, "--pheno", real_data / "mouse_hs1940.pheno", "--target=CD8").out == run.out


def test_one_result_from_every_form_of_a_genotype_set(cli, real_data, tmp_path):
    if not shutil.which("plink2"):
        pytest.skip("needs plink2")
    convert = [
        "plink2",
        "--bfile",
        real_data / "EUR_test",
        "--make-pgen",
        "--out",
        tmp_path / "set",
    ]
    subprocess.run(convert, check=True, capture_output=True)
    with open_bed(real_data / "EUR_test.bed") as bed:
        x, ids = bed.read(), {"FID": bed.fid, "IID": bed.iid}
        frame = pd.concat([pd.DataFrame(ids), pd.DataFrame(x, columns=bed.sid)], axis=1)
    y = x[:, 300] + x[:, 1500] + np.random.default_rng(0).normal(size=len(x)) / 3
    pd.DataFrame({**ids, "y": y}).to_csv(tmp_path / "pheno.csv", index=False)
    frame.to_csv(tmp_path / "set.csv", index=False)
    frame.to_parquet(tmp_path / "set.parquet")
    np.save(tmp_path / "set.npy", x)

    paths = [real_data / "EUR_test.bed", real_data / "EUR_test.vcf.gz"]
    paths += [tmp_path / f"set.{suffix}" for suffix in ("pgen", "parquet", "csv", "npy")]
    first, *others, unnamed = (
        cli("foci", path, "--pheno", tmp_path / "pheno.csv", "--alpha=0.05", "--json")
        for path in paths
    )
    assert len(first.names) >= 2
    assert [run.out for run in others] == [first.out] * 4
    assert (unnamed.names, scores(unnamed)) == (
        [f"x{e['index']}" for e in first.json["selected"]],
        scores(first),
    )


def test_both_layouts_of_h5ad(cli, real_data):
    old, modern = (real_data / f"pbmc68k_{name}.h5ad" for name in ("reduced", "sparse_modern"))
    options = ["--target=bulk_labels", "--max-features=2", "--json"]
    assert cli("foci", modern, *options).names[0] == "LYZ"
    options = *options, "--paper"
    run = cli("foci", modern, *options)
    assert (run.names[0], scores(run)[0]) == ("LYZ", pytest.approx(0.34353445, abs=1e-8))
    assert cli("foci", old, "--layer=raw", *options).out == run.out
    assert cli("foci", old, *options).json["n_features"] == 765
    labels = [rs.read(path, target="bulk_labels").y.tolist() for path in (old, modern)]
    assert labels[0] == labels[1]
    assert len(set(labels[0])) == 10


def test_a_study_of_a_bed_and_its_vcf_agree(real_data):
    bed, vcf = (rs.read(real_data / f"EUR_test.{ending}") for ending in ("bed", "vcf.gz"))
    x = bed.to_numpy()
    y = x[:, 1] + np.random.default_rng(0).normal(size=len(x))
    first, second = (rs.gwas(data, y) for data in (bed, vcf))
    assert first.scan.equals(second.scan)
    assert first.records() == second.records()
    assert bed.names[1] in [first.loci["name"][0], *first.loci["proxies"][0]]


def test_a_plain_study_of_related_mice_warns(real_data):
    data = rs.read(real_data / "mouse_hs1940", pheno=real_data / "mouse_hs1940.pheno", target="CD8")
    with pytest.warns(rs.RanksieveWarning) as caught:
        assert rs.gwas(data, data.y, relatives="none").loci["chromosome"][0] == "17"
    assert "inflation factor is 2" in str(caught[0].message)
    assert ["were divided" in str(each.message) for each in caught[1:]] == [True, True]


def test_the_mice_under_a_mixed_model(real_data):
    mice = real_data / "mouse_hs1940"
    data = rs.read(mice, pheno=f"{mice}.pheno", target="CD8", chromosomes="16-18")
    study = rs.gwas(data, data.y, relatives="mixed", kinship_from=mice)
    assert set(study.loci["chromosome"]) == {"17"}
    assert study.heritability == pytest.approx(0.60, abs=0.01)
    assert study.scan["name"][study.scan["p_value"].idxmin()] == "rs6249614"
