"""X, Y, Z, W and organelles: who is tested, and what a copy is."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import ranksieve as rs
from ranksieve import simulate
from support.studies import assert_same

N = 1000
SEXES = np.tile([1, 2], N // 2)
IS_MALE = SEXES == 1
pytestmark = pytest.mark.usefixtures("in_tmp_path")
# Most of a few variants have an effect.
inflated = pytest.mark.filterwarnings("ignore:.*inflation factor")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, ploidy, p, frequency=0.3):
    """Calls on the scale of a .bed. `ploidy` is a male's and a female's."""
    each = np.where(IS_MALE, *ploidy)[:, None]
    return rng.binomial(each, frequency, (N, p)) * 2 // np.maximum(each, 1)


def read(calls, names, sexes=SEXES, **options):
    names = np.broadcast_to(names, calls.shape[1])
    simulate.write_plink("set", calls, chromosomes=names, sexes=sexes)
    return rs.read("set.bed", **options)


@pytest.fixture
def genome(rng):
    """Four variants each of five chromosomes, the last two with missing calls; 40 sexes unknown."""
    ploidies = {"1": (2, 2), "PAR1": (2, 2), "X": (1, 2), "Y": (1, 0), "MT": (1, 1)}
    calls = np.hstack([draw(rng, ploidy, 4) for ploidy in ploidies.values()])
    calls[:9, 8::4] = 1  # heterozygous haploids
    age, sexes = rng.normal(size=N), np.where(np.arange(N) < 960, SEXES, 0)
    y = 0.1 * calls.sum(axis=1) + IS_MALE + age + rng.normal(size=N)
    calls[(rng.random(calls.shape) < 0.03) & (np.arange(20) % 4 > 1)] = -1
    simulate.write_table("p.txt", {"y": y, "case": 1.0 + (y > np.median(y))})
    simulate.write_table("c.txt", {"age": age})
    data = read(calls, np.repeat(list(ploidies), 4), sexes, pheno="p.txt", covar="c.txt")
    return SimpleNamespace(data=data, x=data.to_numpy(), sexes=sexes, y=data.traits["y"])


@inflated
def test_each_chromosome_against_least_squares(genome):
    data, sexes = genome.data, genome.sexes
    scan = rs.gwas(data, genome.y, covariates=data.given, loci=False).scan
    for j, name in enumerate(data.variants.chromosomes):
        rows = {"X": sexes > 0, "Y": sexes != 2}.get(name, sexes >= 0)
        if scan.loc[j, "p_value"] < 1e-3:
            rows = rows & ~np.isnan(genome.x[:, j])
        copies = genome.x[rows, j] / (2 if name in ("Y", "MT") else 1)
        is_called = ~np.isnan(copies)
        design = [np.nan_to_num(copies, nan=np.nanmean(copies)), np.ones(rows.sum())]
        design += [data.given.to_numpy()[rows, 0], *[sexes[rows]] * (name == "X")]
        inverse = np.linalg.inv((design := np.array(design)) @ design.T)
        beta = inverse @ design @ genome.y[rows]
        variance = np.sum((genome.y[rows] - beta @ design) ** 2) / (rows.sum() - len(design))
        alleles = np.where((sexes[rows] == 1) & (name == "X"), 0.5, 1)[is_called]
        frequency = np.average(genome.x[rows, j][is_called], weights=alleles) / 2
        expected = is_called.sum(), frequency, beta[0], np.sqrt(variance * inverse[0, 0])
        found = scan.loc[j, ["n", "effect_allele_frequency", "beta", "standard_error"]]
        np.testing.assert_allclose(found.astype(float), expected, rtol=2e-5, atol=1e-7)
    assert scan["p_dominance"].notna().tolist() == [True] * 12 + [False] * 8


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
@inflated
def test_each_chromosome_against_plink2(genome):
    # Versions of plink2 differ in what they do with people of unknown sex, so those are left out.
    Path("known").write_text("".join(f"f{i} i{i}\n" for i in range(960)))
    files = "--bfile set --pheno p.txt --covar c.txt --keep known --out known"
    command = f"plink2 {files} --glm hide-covar omit-ref firth cols=+a1freq --freq"
    subprocess.run(command.split(), check=True, capture_output=True)
    data = rs.read("set", pheno="p.txt", covar="c.txt", keep="known")
    studies = rs.gwas(data, data.traits, loci=False)
    ours, theirs = studies["y"].scan, pd.read_csv("known.y.glm.linear", sep="\t")
    is_whole, is_on_x = np.arange(20) % 4 < 2, ours["chromosome"] == "X"
    assert ours["n"].tolist() == theirs["OBS_CT"].tolist()
    for key, their_key in (("beta", "BETA"), ("standard_error", "SE")):
        np.testing.assert_allclose(ours[key][is_whole], theirs[their_key][is_whole], rtol=2e-5)
        assert (abs(ours[key] - theirs[their_key]) < 0.1 * theirs["SE"]).all()
    frequencies = theirs["A1_FREQ"].mask(is_on_x, pd.read_csv("known.afreq", sep="\t")["ALT_FREQS"])
    np.testing.assert_allclose(ours["effect_allele_frequency"], frequencies, rtol=2e-6)
    ours, theirs = studies["case"].scan, pd.read_csv("known.case.glm.firth", sep="\t")
    assert (abs(ours["beta"] - np.log(theirs["OR"])) < 0.15 * theirs["LOG(OR)_SE"]).all()


@pytest.mark.parametrize("name", ["Y", "chrY", "24", "W"])
@pytest.mark.parametrize("relatives", ["none", "mixed"])
def test_a_trait_that_differs_by_sex_gives_no_hit_on_y(rng, name, relatives):
    calls = np.hstack([draw(rng, (2, 2), 200), draw(rng, (0, 1) if name == "W" else (1, 0), 5)])
    data = read(calls, np.repeat(["1", "2", name], [100, 100, 5]))
    study = rs.gwas(data, IS_MALE + rng.normal(size=N), relatives=relatives, threshold=1e-5)
    assert (study.scan["n"].tolist(), len(study.loci)) == ([N] * 200 + [500] * 5, 0)


@pytest.mark.parametrize("sexes", [SEXES, None])
def test_y_is_calibrated_where_men_vary_more(rng, sexes):
    calls = draw(rng, (1, 0), 1500)
    calls[~IS_MALE] = -1
    scan = rs.gwas(read(calls, "Y", sexes), np.where(IS_MALE, 3, 1) * rng.normal(size=N)).scan
    for test in ("p_value", "p_additive", "p_spread"):
        assert chi2.isf(scan[test], 1).mean() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("name", ["Y", "MT", "chrM", "26", "Pt"])
@pytest.mark.parametrize("scale", [1, 2])
@inflated
def test_a_haploid_effect_is_that_of_one_copy(rng, name, scale):
    alleles = rng.binomial(1, 0.4, (N, 3))
    y, sex = 0.5 * alleles[:, 0] + rng.normal(size=N) / 20, {"sex": np.where(IS_MALE, "M", "F")}
    scan = rs.gwas(scale * alleles, y, chromosomes=[name] * 3, covariates=sex, loci=False).scan
    rows = IS_MALE if name == "Y" else slice(None)
    assert scan["beta"][0] == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(scan["effect_allele_frequency"], alleles[rows].mean(axis=0))


@pytest.mark.parametrize(
    ("name", "n_tested"), [("1", 2), ("PAR2", 2), ("X", 1), ("Y", 1), ("MT", 1)]
)
def test_a_haploid_has_one_allele_in_every_filter(rng, cli, name, n_tested):
    calls = np.zeros((N, 2), int)
    calls[:38:2, 0] = calls[:40:2, 1] = 2  # 19 and 20 men
    simulate.write_table("p.txt", {"y": rng.normal(size=N)})
    data = read(calls, name, pheno="p.txt")
    assert rs.gwas(data, data.y, mac=20).n_variants == n_tested
    run = cli("foci", "set", "--pheno=p.txt", "--mac=20", "--json")
    assert run.json["n_features"] == n_tested
    n_alleles = {"X": 1500, "Y": 500, "MT": 1000}.get(name, 1000)
    assert rs.gwas(data, data.y, mac=0, maf=19.5 / n_alleles).n_variants == 1


@pytest.mark.parametrize("name", ["X", "Z", "chrZ"])
@pytest.mark.parametrize("sexes", [SEXES, None])
def test_sex_alone_gives_no_dominance(rng, name, sexes):
    calls = draw(rng, (1, 2) if name == "X" else (2, 1), 300)
    study = rs.gwas(read(calls, name, sexes), 2 * IS_MALE + rng.normal(size=N), threshold=1e-5)
    assert (len(study.loci), study.scan["p_dominance"].notna().all()) == (0, sexes is not None)


@inflated
def test_a_sheep_s_chromosome_23_is_an_autosome(rng, caplog):
    names, calls = np.repeat([*map(str, range(1, 27)), "X"], 2), draw(rng, (2, 2), 54)
    y = 0.7 * (calls[:, 44] == 1) + rng.normal(size=N)
    for data in (read(calls, names, None), rs.read("set", chromosomes="23")):
        assert rs.gwas(data, y).scan.set_index("name")["p_dominance"]["rs44"] < 1e-10
    assert "PLINK's code" not in caplog.text
    alone = read(calls[:, 44:46], "23", None)
    assert "--autosomes" in caplog.text
    assert rs.gwas(alone, y).scan["p_dominance"].isna().all()
    for data, settings in ((alone, {"autosomes": 26}), (rs.read("set", autosomes=26), {})):
        assert rs.gwas(data, y, **settings).scan["p_dominance"][0] < 1e-10


def test_only_autosomes_make_the_grm(rng, caplog):
    names = np.repeat(["1", "2", "PAR1", "PAR2", "XY", "X", "Z", "MT"], [110, 110, *[5] * 6])
    study = rs.gwas(read(draw(rng, (2, 2), 250), names), rng.normal(size=N), relatives="mixed")
    assert "has 220 variants" in caplog.text
    assert study.scan.query("chromosome == 'PAR1'")["p_dominance"].notna().all()


@pytest.mark.parametrize("name", ["1", "NC_000913.3", "26"])
def test_a_bacterium_has_one_chromosome(rng, caplog, name):
    lineages = rng.random((8, 400)) < 0.4
    lineage = rng.integers(8, size=300)
    calls = 2 * (lineages[lineage] ^ (rng.random((300, 400)) < 0.1))
    y = rng.normal(size=8)[lineage] + calls[:, 7] + rng.normal(size=300)
    study = rs.gwas(calls, y, chromosomes=[name] * 400, relatives="mixed", threshold=1e-5)
    assert (study.loci["name"].tolist(), study.inflation < 1.25) == (["x7"], True)
    assert "so it stays in the GRM" in caplog.text


@inflated
def test_a_trait_of_women_alone_skips_y(genome, caplog):
    study = rs.gwas(genome.data, np.where(genome.sexes == 2, genome.y, np.nan))
    assert set(study.scan["chromosome"]) == {"1", "PAR1", "X", "MT"}
    assert "y is not tested on Y" in caplog.text


@pytest.mark.parametrize("relatives", ["none", "mixed"])
@pytest.mark.parametrize(("lead", "partner"), [(3, 205), (205, 3), (3, 215), (215, 3), (205, 215)])
def test_partners_across_strata(rng, lead, partner, relatives):
    calls = np.hstack([draw(rng, *each) for each in (((2, 2), 200), ((1, 2), 10), ((1, 0), 10))])
    a, b = (
        np.where(IS_MALE | (j < 210), calls[:, j] - calls[IS_MALE, j].mean(), 0)
        for j in (lead, partner)
    )
    data = read(calls, np.repeat(["1", "2", "X", "Y"], [100, 100, 10, 10]))
    y = a * (0.7 + 0.5 * b) + rng.normal(size=N)
    loci = rs.gwas(data, y, relatives=relatives, threshold=1e-6).loci
    pairs = loci.query("effect == 'interaction'")[["name", "partner_of"]].values.tolist()
    assert list(map(set, pairs)) == [{f"rs{lead}", f"rs{partner}"}]


def test_an_effect_that_depends_on_sex_has_no_partner_on_y(rng):
    calls = np.hstack([draw(rng, (2, 2), 20), draw(rng, (1, 0), 10, 0.7)])
    y = calls[:, 3] * (0.3 + IS_MALE) + rng.normal(size=N)
    loci = rs.gwas(read(calls, np.repeat(["1", "Y"], [20, 10])), y, threshold=1e-5).loci
    assert loci["name"].tolist() == ["rs3"]


def test_a_tied_trait_is_calibrated_on_rare_haploid_variants(rng):
    x = draw(rng, (1, 1), 20_000, 0.025).astype(np.int8)
    y = np.maximum(rng.normal(size=N), 1)
    scan = rs.gwas(x, y, chromosomes=["MT"] * 20_000, loci=False).scan
    assert np.mean(scan["p_any"] < 1e-3) < 1.5e-3


@pytest.mark.parametrize("relatives", ["none", "mixed"])
def test_however_it_runs(rng, client, relatives):
    calls = np.hstack([draw(rng, *each) for each in (((2, 2), 200), ((1, 2), 70), ((1, 0), 70))])
    data = read(calls, np.repeat(["1", "2", "X", "Y"], [100, 100, 70, 70]))
    y = {"y": calls[:, [1, 201, 271]].sum(axis=1) / 2 + rng.normal(size=N)}
    expected = rs.gwas(data, y, relatives=relatives)
    assert sorted(expected["y"].loci["index"]) == [1, 201, 271]
    for settings in ({"client": client}, {"progress": pytest.fail}):
        assert_same(rs.gwas(data, y, relatives=relatives, checkpoint="c", **settings), expected)
    other = read(calls, data.variants.chromosomes, np.roll(SEXES, 1))
    with pytest.raises(rs.InputError, match="a sex or a ploidy has other values"):
        rs.gwas(other, y, relatives=relatives, checkpoint="c")


@pytest.mark.parametrize(
    ("column", "n"),
    [(SEXES, 500), (np.where(IS_MALE, "male", "female"), 500), (1 * IS_MALE, N)],
    ids=["1 and 2", "words", "0 and 1"],
)
def test_sex_from_a_table(rng, caplog, column, n):
    ids = [f"i{i}" for i in range(N)]
    pd.DataFrame({"IID": ids, "y": rng.normal(size=N), "Sex": column}).to_csv("p.csv", index=False)
    data = read(draw(rng, (1, 0), 3), "Y", None, pheno="p.csv", target="y")
    assert rs.gwas(data, data.y).scan["n"].tolist() == [n] * 3
    assert ("with calls but no sex" in caplog.text) == (n == N)
