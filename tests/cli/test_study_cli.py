"""`ranksieve gwas`: its files, its covariates and filters, and what it says."""

import csv
import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from ranksieve import simulate
from ranksieve.genotypes.variants import Variants
from ranksieve.plots.study import Mark, study_figure
from support import formats

N, P = 600, 200
SCAN_HEADER = (
    "chromosome base_pair_location effect_allele other_allele beta standard_error "
    "effect_allele_frequency p_value name n p_any p_additive p_dominance p_spread p_shape T "
    "missing_rate p_hwe info"
)


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """LDL rises with rs7's A, and rs0 is rare. The data is in the working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.35, (N, P)).astype(np.int8)
    calls[5:, 0], calls[:90, 1] = 0, -1
    people = pd.DataFrame({"FID": [f"f{i}" for i in range(N)], "IID": [f"i{i}" for i in range(N)]})
    people["age"], people["sex"] = rng.integers(40, 70, N), rng.integers(1, 3, N)
    people["site"] = rng.choice(["Oslo", "Graz", "Lund"], N)
    people[["PC1", "PC2", "PC3"]] = rng.normal(size=(N, 3)).round(4)
    mean = 0.9 * calls[:, 7] + 0.05 * people.age + people.sex + (people.site == "Graz")
    people["LDL"] = (mean + people.PC2 + rng.normal(size=N)).round(4)
    simulate.write_plink(tmp_path / "set", calls)
    fam = people[["FID", "IID"]].assign(father=0, mother=0, sex=people.sex, y=people.LDL)
    fam.to_csv("set.fam", sep=" ", header=False, index=False)
    save(people, "pheno.tsv", "LDL")
    return people, np.where(calls < 0, np.nan, calls)


def save(people, name, *columns, ids=("FID", "IID"), **options):
    shuffled = people[[*ids, *columns]].sample(frac=1, random_state=0)
    shuffled.to_csv(name, index=False, **{"sep": "\t", "na_rep": "NA", **options})


def scan_of(name="out.LDL"):
    return pd.read_csv(f"{name}.scan.tsv", sep="\t", na_values="#NA", keep_default_na=False)


@pytest.fixture
def gwas(cli):
    def run(*options):
        out = [] if any(str(option).startswith("--out") for option in options) else ["--out=out"]
        return cli("gwas", "set.bed", *out, "--json", *options)

    return run


def assert_like(found, x, y, covariates=None, **settings):
    expected = rs.gwas(x, y, covariates=covariates, **settings).scan
    for key in SCAN_HEADER.split()[4:]:
        if key != "name":
            np.testing.assert_allclose(found[key], expected[key], 2e-5, 1e-7, err_msg=key)


@pytest.mark.slow
def test_the_files_and_the_json(cohort, gwas, cli, tmp_path):
    people, x = cohort
    run = gwas("--pheno=pheno.tsv", "--plot")
    (trait,) = run.json["traits"]
    (locus,) = trait.pop("loci")
    factors = trait.pop("inflation_by_test")
    assert list(factors) == ["additive", "dominance", "spread", "shape"]
    assert trait.pop("inflation") == factors["additive"] == pytest.approx(1, abs=0.5)
    assert (run.json["format"], trait) == (
        1,
        {
            "name": "LDL",
            "kind": "quantitative",
            "n_samples": N,
            "n_variants": 199,
            "threshold": 0.05 / 199,
        },
    )
    scan, saved = scan_of(), pd.read_csv("out.LDL.loci.tsv", sep="\t", keep_default_na=False)
    assert list(saved) == list(locus)
    assert locus.pop("p_any") == pytest.approx(scan["p_any"][6], rel=1e-6) == saved["p_any"][0]
    assert list(locus.values())[:6] == ["rs7", 7, "1", 160_000, "A", "G"]
    assert locus["effect"] == "additive"
    assert (locus["beta"], locus["n_1"]) == (
        pytest.approx(scan["beta"][6], 1e-5),
        sum(x[:, 7] == 1),
    )
    credible = (tmp_path / "out.LDL.credible.tsv").read_text()
    assert credible == "lead\tname\tchromosome\tposition\tpip\nrs7\trs7\t1\t160000\t1\n"
    assert list(scan) == SCAN_HEADER.split()
    assert scan.iloc[6, :4].tolist() == [1, 160_000, "A", "G"]
    assert_like(scan, x, people.LDL)
    for name in ("out.LDL.png", "out.LDL.loci.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
    assert "dropped 1 with a minor allele count below 20" in run.err
    assert (tmp_path / "out.log").read_text() == run.err
    assert re.search(
        r"1 +rs7 +7 +1 +160000 +A +\S+e-\d+ +additive", cli("gwas", "set", "--out=own").out
    )
    assert scan_of("own.PHENO1").equals(scan)


@pytest.mark.parametrize("name", formats.NAMES)
def test_every_format_gives_the_array_s_result(every_format, cli, tmp_path, name):
    folder, x, y = every_format
    run = cli(
        "gwas", folder / name, "--pheno", folder / "pheno.csv", "--out", tmp_path / "o", "--json"
    )
    assert run.json["traits"][0]["loci"][0]["index"] == 1
    scan = scan_of(tmp_path / "o.y")
    assert_like(scan, x, y)
    if name.endswith(("pgen", "bgen", "vcf", "gz", "bcf")):
        assert set(zip(scan["effect_allele"], scan["other_allele"], strict=True)) == {("C", "A")}
    elif name != "set.bed":
        assert scan.iloc[:, :4].isna().all(axis=None)


def test_several_files_and_alleles(cohort, cli, tmp_path):
    people, x = cohort
    text = {0: "0/0", 1: "0/1", 2: "1/1"}
    for part, alleles in ((1, "G\tA"), (2, "AT\tA,ATT")):
        rows = [
            f"{part}\t{j}\t{part}:{j}:G:A\t{alleles}\t.\t.\t.\tGT\t"
            + "\t".join(text.get(call, "./.") for call in x[:, j])
            for j in range(10 * part - 9, 10 * part)
        ]
        header = formats.VCF_HEADER + "\t".join(people.FID + "_" + people.IID)
        (tmp_path / f"{part}.vcf").write_text("\n".join([header, *rows, ""]))
    assert cli("gwas", "1.vcf", "2.vcf", "--pheno=pheno.tsv", "--out=out").status == 0
    scan = scan_of()
    assert_like(scan, x[:, np.r_[1:10, 11:20]], people.LDL)
    assert scan.loc[[6, 9], ["name", "effect_allele", "other_allele"]].values.tolist() == [
        ["1:7:G:A", "A", "G"],
        ["2:11:G:A", "A,ATT", "AT"],
    ]


def test_covariates_as_their_tools_write_them(cohort, gwas):
    people, x = cohort
    used = ["age", "sex", "site", "PC1", "PC2"]
    coded = people.assign(site=people.site.map({"Oslo": 7, "Graz": 1, "Lund": 3}), SID=0)
    save(people, "all.tsv", "LDL", *used, "PC3")
    save(people, "regenie.txt", *used, sep=" ")
    save(people, "plink1.eigenvec", "PC1", "PC2", "PC3", sep=" ", header=False)
    save(people.rename(columns={"IID": "#IID"}), "plink2.eigenvec", "PC1", "PC2", ids=["#IID"])
    save(
        coded.rename(columns={"FID": "#FID"}),
        "plink2.cov",
        "SID",
        "age",
        "site",
        ids=["#FID", "IID"],
    )
    people.assign(
        site=people.site.replace("Lund", "Ume\u00e5").mask(
            (people.site == "Lund") & (people.sex == 1), "Umea\u030a"
        )
    )[[*used, "IID", "FID"]].to_csv("ids_last.csv", index=False)
    save(people, "sheet.csv", *used, ids=["IID"], sep=";", decimal=",", encoding="utf-16")
    for options in (
        "--covar=regenie.txt",
        "--covar=sheet.csv",
        "--covar=ids_last.csv",
        "--covar=all.tsv --target=LDL --exclude=PC3",
        "--covar=all.tsv --given=age-PC2",
        "--covar=all.tsv --given=age,sex --given=site,PC{1:2}",
        "--covar=plink2.cov --covar=plink2.eigenvec --given=sex --categorical=site",
        "--covar=plink2.cov --covar=plink1.eigenvec --given=sex,PC1-PC2 --categorical=site",
    ):
        run = gwas("--pheno=pheno.tsv", *options.split())
        assert "5 covariates: " in run.err, options
        assert_like(scan_of(), x, people.LDL, people[used])
    run = gwas("--pheno=all.tsv", "--target=age,PC1-PC2", "--target=LDL", "--no-loci")
    assert [trait["name"] for trait in run.json["traits"]] == ["age", "PC1", "PC2", "LDL"]
    run = gwas("--pheno=all.tsv", "--given=age,sex,site,PC1-PC2")
    assert [trait["name"] for trait in run.json["traits"]] == ["LDL", "PC3"]
    assert_like(scan_of(), x, people.LDL, people[used])


def test_people_without_a_covariate_are_dropped_and_counted(cohort, gwas, cli):
    people, x = cohort
    gaps = people.astype({"age": float}).rename(columns={"FID": "#FID"})
    gaps.loc[:9, "age"], gaps.loc[8:12, "site"], gaps.loc[20, "age"] = np.nan, "NONE", -9
    save(gaps[:-3], "c.cov", "age", "site", ids=["#FID", "IID"])
    run = gwas("--pheno=pheno.tsv", "--covar=c.cov")
    assert "dropped 17 samples without a covariate (age 14, site 8)" in run.err
    kept = np.setdiff1d(np.arange(N - 3), [*range(13), 20])
    assert_like(scan_of(), x[kept], people.LDL[kept], people.loc[kept, ["age", "site"]])
    run = cli("foci", "set", "--covar=c.cov", "--max-features=1", "--json")
    assert (run.json["n_samples"], "rows with missing" in run.err) == (N - 17, False)


@pytest.mark.parametrize(
    "line",
    [
        "f{0} i{0}",
        "f{0}\ti{0}\t0\t0\t1\t-9",
        "i{0}",
        '"f{0}","i{0}"',
        "FID IID|f{0} i{0}",
        "#IID\tSEX|i{0}\t1",
        "sample;age|i{0};50",
        "Consented|FID,IID|f{0},i{0}",
    ],
)
def test_lists_of_samples(cohort, gwas, tmp_path, line):
    people, x = cohort
    *header, line = line.split("|")
    for name, rows in (("keep", range(100, 700)), ("remove", [0, 200, 200, 201])):
        (tmp_path / name).write_text("\r\n".join([*header, *map(line.format, rows), "", ""]))
    run = gwas("--pheno=pheno.tsv", "--keep=keep", "--remove=remove")
    assert "dropped 100 samples not in keep; 100 of its IDs are not in the data" in run.err
    assert "dropped 2 samples in remove" in run.err
    kept = np.setdiff1d(np.arange(100, N), [200, 201])
    assert_like(scan_of(), x[kept], people.LDL[kept])


def test_variant_filters_in_gwas_and_foci(cohort, gwas, cli, tmp_path):
    _, x = cohort
    (tmp_path / "list").write_text("".join(f"rs{j}\n" for j in (*range(2, 45), 0, 1, 900)))
    filters = "--extract=list", "--chr=chr1-2,5,X", "--maf=0.34", "--max-missing=0.1"
    frequencies = np.nanmean(x, axis=0) / 2
    expected = [j for j in (*range(2, 20), *range(40, 45)) if frequencies[j] >= 0.34]
    run = gwas(*filters)
    assert scan_of("out.PHENO1")["name"].tolist() == [f"rs{j}" for j in expected]
    assert run.json["traits"][0]["loci"][0]["index"] == 7
    assert "dropped 170 variants not on chromosome" in run.err
    assert "dropped 5 variants not in list" in run.err
    assert "1 missing in more than 10% of people" in run.err
    run = cli("foci", "set", *filters, "--max-features=1", "--json")
    assert (run.names, run.json["n_features"]) == (["rs7"], len(expected))
    assert cli("foci", "set", "--mac=20", "--max-features=1", "--json").json["n_features"] == P - 1


def test_foci_points_to_gwas(cohort, cli):
    save(cohort[0], "c.txt", "sex", "PC1", "PC2", "PC3")
    command = "foci", "set", "--covar=c.txt", "--max-features=1"
    assert "3 continuous covariates FOCI loses" in cli(*command).err
    assert "gwas" not in cli(*command, "--given=sex,PC1-PC2").err


@pytest.mark.parametrize("name", ["X", "chrX", "23"])
def test_x_needs_sex_for_dominance(cohort, gwas, tmp_path, name):
    bim, fam = tmp_path / "set.bim", tmp_path / "set.fam"
    bim.write_text(re.sub(r"(?m)^20\t", f"{name}\t", bim.read_text()))
    assert "sex is a covariate there" in gwas("--autosomes=22").err
    assert scan_of("out.PHENO1")["p_dominance"].notna().all()
    fam.write_text(re.sub(r" 0 0 [12] ", " 0 0 0 ", fam.read_text()))
    assert "10 variants on X, where a male counts 0 or 2 copies" in gwas().err
    assert scan_of("out.PHENO1")["p_dominance"].isna().tolist() == [False] * 189 + [True] * 10
    save(cohort[0].assign(is_male=2 - cohort[0].sex), "c.txt", "is_male")
    gwas("--covar=c.txt", "--chr=X")
    assert scan_of("out.PHENO1")["p_dominance"].notna().tolist() == [True] * 10


@pytest.mark.parametrize(
    ("control", "case"),
    [
        (0, 1),
        (1, 2),
        (9, 10),
        ("control", "Case"),
        ("no", "yes"),
        ("unaffected", "affected"),
        ("healthy", "T2D"),
        (False, True),
    ],
)
def test_the_case_of_a_binary_trait(cohort, gwas, control, case):
    people, x = cohort
    is_case = people.LDL.quantile(0.7) < people.LDL
    save(people.assign(ill=is_case.map({False: control, True: case})), "p.txt", "ill")
    run = gwas("--pheno=p.txt")
    assert run.json["traits"][0]["kind"] == "binary"
    assert f"180 cases ({1 if case is True else case})" in run.err
    assert_like(scan_of("out.ill"), x, is_case)
    assert scan_of("out.ill")["beta"][6] > 0


def test_a_slip_in_a_label_is_mended(cohort, gwas):
    people = cohort[0].assign(ill=["Case", *["case", "control"] * (N // 2)][:N])
    save(people, "p.txt", "ill", "age", "PC1", "PC2", "site")
    run = gwas("--pheno=p.txt", "--given=age,PC1-PC2,site")
    assert "read 'Case' as 'case'" in run.err
    assert "ill: binary, 600 people: 301 cases (case)" in run.err


def test_class_codes_are_nominal_on_request(cohort, gwas):
    people, x = cohort
    codes = np.digitize(people.LDL, [4.5, 6])
    save(people.assign(kind=codes), "p.txt", "kind")
    assert gwas("--pheno=p.txt").json["traits"][0]["kind"] == "binary"  # PLINK's 0 is missing
    assert gwas("--pheno=p.txt", "--y-type=ordered").json["traits"][0]["kind"] == "quantitative"
    for options in (["--y-type=nominal"], ["--target=kind", "--categorical=kind"]):
        assert gwas("--pheno=p.txt", *options).json["traits"][0]["kind"] == "nominal"
        assert_like(scan_of("out.kind"), x, np.array(["u", "a", "k"])[codes])


def test_names_stay_text(cohort, cli, tmp_path):
    names = {2: "1:12345:A:G", 3: "=HYPERLINK(1)", 4: '"quoted', 5: "-2+3", 7: "@a\x1b[2J$x$"}
    bim = pd.read_csv("set.bim", sep="\t", header=None, dtype=str)
    bim.loc[list(names), 1], bim.loc[2, 4], bim.loc[3, 0] = list(names.values()), "-", "=1"
    (tmp_path / "set.bim").write_text("".join("\t".join(row) + "\n" for row in bim.values))
    traits = ["../a/b", "LDL", "ldl"]
    save(cohort[0].assign(**dict.fromkeys(traits, cohort[0].LDL)), "p.txt", *traits)
    run = cli("gwas", "set", "--pheno=p.txt", "--out=out", "--plot")
    assert (run.status, "\x1b" in run.out + run.err) == (0, False)
    found = sorted(path.name for path in tmp_path.glob("*.scan.tsv"))
    assert found == ["out..._a_b.scan.tsv", "out.LDL.scan.tsv", "out.ldl_2.scan.tsv"]
    rows = list(csv.DictReader((tmp_path / found[1]).read_text().splitlines(), delimiter="\t"))
    assert [rows[j - 1]["name"] for j in names] == [
        *("1:12345:A:G", "'=HYPERLINK(1)", '"quoted', "'-2+3", "'@a\\x1b[2J$x$")
    ]
    assert (rows[1]["effect_allele"], rows[2]["chromosome"]) == ("-", "'=1")


def test_a_command_imports_neither_pandas_nor_scipy(cohort):
    save(cohort[0], "c.csv", "age", "site", "PC1", sep=";", decimal=",")
    code = (
        "import atexit, sys; from ranksieve.cli.main import main;"
        "atexit.register(lambda: print(sorted({'pandas', 'scipy'} & set(sys.modules)))); main()"
    )
    command = "gwas", "set", "--pheno=pheno.tsv", "--covar=c.csv", "--out=out", "--json"
    done = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, check=True)
    result, loaded = done.stdout.splitlines()
    assert (json.loads(result)["format"], loaded) == (1, b"[]")


def test_the_plot():
    rng, p = np.random.default_rng(0), 200_000
    positions = np.tile(np.arange(1, p // 4 + 1) * 100, 4)
    positions[::10] = -9
    loci = Variants.of(
        chromosome=np.repeat(["chr10", "chr2", "chrX", "0"], p // 4), position=positions
    )
    log_p, places = np.log(rng.random(p)), range(1001, 1013)
    log_p[places] = -np.linspace(60, 62, 12)
    marks = [Mark(j, f"rs{j}", "spread" if j % 2 else "additive", None) for j in places]
    figure = study_figure("LDL", np.arange(p), loci, log_p, marks, 5e-8, 1.0)
    figure.draw_without_rendering()
    manhattan, qq = figure.axes
    assert manhattan.get_title("left") == "LDL"
    assert [tick.get_text() for tick in manhattan.get_xticklabels()] == ["2", "10", "X", "unplaced"]
    legend = [text.get_text() for text in manhattan.get_legend().get_texts()]
    assert legend == ["threshold 5e-08", "additive", "spread"]
    *placed, unplaced = (line.get_xdata() for line in manhattan.lines[1:4])
    assert unplaced.min() > max(x.max() for x in placed)
    assert len(set(unplaced)) == len(unplaced)
    assert len(qq.lines[1].get_xdata()) < 5000
    assert qq.lines[1].get_ydata().max() == pytest.approx(62 / np.log(10))
    boxes = [label.get_bbox_patch().get_window_extent() for label in manhattan.texts]
    assert len(boxes) >= 3
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pheno=strangers.txt", "share no sample ID"),
        ("--covar=strangers.txt", "share no sample ID"),
        ("--keep=strangers.txt", "lists none of the samples"),
        ("--remove=set.fam", "removes every sample"),
        ("--extract=strangers.txt", "lists none of the variants"),
        ("--chr=22", "no variant on chromosome 22; it has 1, 2, 3"),
        ("--chr=9-2", "not a range of chromosomes"),
        ("--maf=0.6", "maf must be a number"),
        ("--mac=5000", "no variant is left to test: 200 with a minor allele count below 5000"),
        ("--threshold=0", "threshold must be"),
        ("--covar=c.txt --given=PC1-PC9", "no column 'PC4'"),
        ("--covar=c.txt --given=agee", "did you mean 'age'"),
        ("--covar=c.txt --covar=copy.txt", "both have a column 'age'"),
        ("--covar=c.txt --pheno=c.txt", "has no phenotype"),
        ("--covar=c.txt --keep=few.txt", "there are 4 covariates, but 6 people allow at most 2"),
        ("--covar=names.txt", "599 covariates ('name' is a factor of 600 levels)"),
        ("--pheno=names.txt", "it has 600 classes"),
        ("--covar=empty.txt", "no sample has every covariate (missing: age 600)"),
        ("--pheno=empty.txt", "a value for only 0 of the 600 people"),
        ("--covar=pheno.tsv", "the covariates determine it exactly"),
        ("--pheno=pheno.tsv --given=LDL --target=LDL", "both the target and a covariate"),
        ("--out=absent/out", "the folder absent doesn't exist"),
        ("--checkpoint=out.PHENO1.scan.tsv", "named for two outputs"),
        ("--checkpoint=set.fam", "is an input"),
        ("--memory=1MB", "need at least"),
        ("--memory=plenty", "memory must be a size"),
    ],
)
def test_bad_input(cohort, gwas, tmp_path, options, message):
    people = cohort[0]
    save(people.assign(IID="x" + people.IID), "strangers.txt", "LDL")
    save(people.assign(name="n" + people.IID), "names.txt", "name")
    save(people.assign(age=np.nan), "empty.txt", "age")
    save(people[:6], "few.txt")
    for name in ("c.txt", "copy.txt"):
        save(people, name, "age", "PC1", "PC2", "PC3")
    run = gwas(*options.split())
    assert (run.status, run.out) == (2, "")
    assert message in run.err.splitlines()[-1]
    assert not list(tmp_path.glob("out.*.tsv"))


def test_useless_covariates_are_dropped_by_name(cohort, gwas, caplog):
    people, x = cohort
    more = people.assign(
        born=2020 - people.age, chip="A", north=1 * (people.site != "Graz"), one=0.1
    )
    save(more, "c.txt", "age", "born", "chip", "site", "north", "one")
    run = gwas("--pheno=pheno.tsv", "--covar=c.txt")
    dropped = dict(re.findall(r"dropped the covariate (\w+), which is (\w+)", run.err))
    assert dropped == {
        "born": "collinear",
        "chip": "constant",
        "north": "collinear",
        "one": "constant",
    }
    assert_like(scan_of(), x, people.LDL, people[["age", "site"]])
    rs.gwas(x, people.LDL, covariates=x[:, 7])
    assert "1 collinear with the covariates" in caplog.text


def test_one_bad_trait_loses_no_other(cohort, gwas, tmp_path):
    people, x = cohort
    traits = {
        "flat": 3,
        "slip": people.LDL.astype(object).mask(people.index == 3, "1O"),
        "old": people.age > 60,
    }
    save(people.assign(**traits), "p.txt", *traits, "LDL", "age", "site")
    run = gwas("--pheno=p.txt", "--given=age,site")
    assert run.status == 2
    assert [trait["name"] for trait in json.loads(run.out)["traits"]] == ["LDL"]
    assert_like(scan_of(), x, people.LDL, people[["age", "site"]])
    for cause in (
        "'flat' was not studied: it is constant",
        "'1O' is not a number",
        "'old' was not studied: its null model separates: age ",
    ):
        assert cause in run.err.splitlines()[-1]
        assert cause in (tmp_path / "out.log").read_text()
    with pytest.warns(rs.RanksieveWarning, match="'flat' was not studied"):
        assert list(rs.gwas(x, people[["LDL"]].assign(flat=3))) == ["LDL"]


def test_a_file_that_can_t_be_written_loses_no_other(cohort, gwas, monkeypatch, tmp_path):
    original = type(tmp_path).replace

    def full_disk(path, target):
        if target.name == "out.PC1.scan.tsv":
            raise OSError(28, "No space left on device")
        return original(path, target)

    monkeypatch.setattr(type(tmp_path), "replace", full_disk)
    save(cohort[0], "p.txt", "PC1", "LDL")
    run = gwas("--pheno=p.txt")
    assert (run.status, "No space" in run.err, len(json.loads(run.out)["traits"])) == (2, True, 2)
    assert len(scan_of()) == P - 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.update(y=p["y"][1:]), "X has 600 rows but y has 599"),
        (lambda p: p.update(covariates=np.ones(5)), "covariates has 5 rows"),
        (lambda p: p["X"].__setitem__((3, 9), np.inf), "column 9 holds an infinite value"),
        (lambda p: p["y"].__setitem__(3, np.inf), "infinite in row 3"),
        (lambda p: p.update(covariates=np.r_[np.inf, 1:N]), "'covariates' is infinite in row 0"),
        (lambda p: p.update(X=p["X"][:, :0]), "X is empty"),
        (lambda p: p.update(y={}), "y has no traits"),
        (lambda p: p.update(client=4), "client must be"),
        (lambda p: p.update(loci="no"), "loci must be True or False"),
    ],
)
def test_bad_arguments(cohort, change, message):
    problem = {"X": cohort[1], "y": cohort[0].LDL.to_numpy(copy=True)}
    change(problem)
    with pytest.raises(rs.InputError, match=message):
        rs.gwas(**problem)


def test_a_null_model_that_doesn_t_converge(cohort, monkeypatch):
    people, x = cohort
    monkeypatch.setattr("ranksieve._gwas.models.logistic._MOST_STEPS", 2)
    with pytest.raises(rs.InputError, match="doesn't converge in 2 steps"):
        rs.gwas(x, people.LDL > 5, covariates=people.age)
