"""A simpler effect, or a fault in the data, must not be named as a subtler effect."""

import numpy as np
import pytest

import ranksieve as rs
from accuracy import gwas_odds_ratios, gwas_simpler
from ranksieve import simulate

pytestmark = pytest.mark.filterwarnings("ignore:y. the inflation factor")
both_models = pytest.mark.parametrize("relatives", ["none", "mixed"])


def cohort(seed, n, p=400, low=0.2):
    rng = np.random.default_rng(seed)
    return rng, rng.binomial(2, rng.uniform(low, 0.5, p), (n, p)).astype(float)


def gwas(x, y, **settings):
    return rs.gwas(x, y, chromosomes=1 + 3 * np.arange(x.shape[1]) // x.shape[1], **settings)


@both_models
@pytest.mark.parametrize("scale", ["normal", "lognormal noise", "exponential"])
def test_a_shift_of_the_mean_is_no_spread(scale, relatives):
    rng, x = cohort(0, 20_000 if relatives == "none" else 5000, 300)
    x[:, 0], noise = rng.binomial(2, 0.1, len(x)), rng.normal(size=len(x))
    y = 0.8 * x[:, 0] + (np.exp(noise) if scale == "lognormal noise" else noise)
    study = gwas(x, np.exp(y) if scale == "exponential" else y, relatives=relatives, threshold=1e-6)
    assert study.scan.loc[0, ["p_spread", "p_dominance"]].min() > 1e-3
    assert study.loci[["index", "effect", "also", "mode"]].values.tolist() == [
        [0, "additive", [], "additive"]
    ]


@both_models
def test_effects_that_multiply_have_no_partners(relatives):
    rng, x = cohort(1, 5000, 300)
    y = np.exp(0.4 * x[:, ::50].sum(axis=1) + rng.normal(size=len(x)))
    found = gwas(x, y, relatives=relatives, threshold=1e-5).loci
    assert (sorted(found["index"]), set(found["effect"])) == ([*range(0, 300, 50)], {"additive"})


@pytest.mark.slow
def test_simpler_effects_beside_the_usual_tests():
    results = gwas_simpler.main(seeds=3, people=10_000)
    for measure in ("p_dominance", "p_spread", "partners"):
        assert np.mean([results.mean(kind, measure) for kind in results.values]) <= 1
    assert min(results.mean(kind, "named additive") for kind in results.values) >= 95
    assert results.mean("exponential link", "Levene") > 50
    assert results.mean("exponential link", "product") > 5


@both_models
@pytest.mark.parametrize("is_binary", [False, True])
def test_true_effects_keep_their_names(is_binary, relatives):
    rng, x = cohort(2, 5000, 300, 0.4)
    a, b, c, d, e = x[:, ::60].T
    y = 0.3 * a + 0.7 * (b > 0) + 0.7 * (c == 2) + 0.5 * (d == 1)
    y += rng.normal(size=len(x)) * (1 if is_binary else np.exp(0.2 * (e - 1)))
    found = gwas(x, y > 1.3 if is_binary else y, relatives=relatives, threshold=1e-6).loci
    expected = [
        ["additive", [], "additive"],
        ["additive", ["dominance"], "dominant"],
        ["additive", ["dominance"], "recessive"],
        ["dominance", [], "overdominant"],
        *[["spread", [], ""]] * (not is_binary),
    ]
    assert (
        found.sort_values("index")[["effect", "also", "mode"]].fillna("").values.tolist()
        == expected
    )


def test_populations_that_differ_in_spread():
    rng = np.random.default_rng(0)
    group, base = np.arange(1200) % 3, rng.uniform(0.2, 0.5, 1500)
    x = rng.binomial(2, rng.beta(9 * base, 9 * (1 - base), (3, 1500))[group])
    y = np.array([1, 1.4, 2])[group] * rng.normal(size=1200)
    with pytest.warns(rs.RanksieveWarning, match="spread test's inflation factor .* divided by"):
        study = gwas(x, y, relatives="mixed")
    assert (study.loci.empty, study.inflation_by_test["spread"] > 2) == (True, True)


def inbred():
    rng, x = cohort(0, 4000, 1500)
    inbreeding = rng.beta(0.5, 4, (4000, 1))
    x = np.where(rng.random(x.shape) < inbreeding, 2.0 * (rng.random(x.shape) < x / 2), x)
    return x, rng.normal(size=4000) - 3 * inbreeding[:, 0]


def test_a_trait_that_falls_with_inbreeding():
    x, y = inbred()
    x[:, 7] = np.random.default_rng(1).binomial(2, 0.5, len(x))
    y += 0.7 * (x[:, 7] == 1)
    with pytest.warns(rs.RanksieveWarning, match="dominance test's inflation factor .* Inbreeding"):
        study = gwas(x, y)
    assert study.loci[["index", "effect"]].values.tolist() == [[7, "dominance"]]
    assert study.inflation_by_test["dominance"] > 3
    assert study.scan["p_dominance"].median() == pytest.approx(0.5, abs=0.01)


def test_one_region_is_never_corrected(tmp_path):
    x, y = inbred()
    simulate.write_plink(
        tmp_path / "set", x[:, :900].astype(np.int8), chromosomes=np.ones(900, int)
    )
    with pytest.warns(rs.RanksieveWarning, match="dominance test's .* not corrected"):
        assert rs.gwas(rs.read(tmp_path / "set"), y, loci=False).scan["p_dominance"].median() < 0.2


@both_models
@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_failed_plate(is_binary, lost, relatives):
    rng, x = cohort(3, 5000, 300, 0.3)
    on_plate = np.arange(5000) < 400
    x[:, ::15] = np.where(on_plate[:, None] & (x[:, ::15] == lost), np.nan, x[:, ::15])
    y = rng.normal(size=5000) + 2 * on_plate
    found = gwas(x, y > 1 if is_binary else y, relatives=relatives, threshold=1e-5).loci
    assert all("missing" in flags for flags in found["flags"])
    # With the plate as a covariate, only a mean filled in for the missing calls could make a hit.
    adjusted = gwas(x, y > 1 if is_binary else y, covariates=on_plate, relatives=relatives)
    assert adjusted.scan["p_any"].min() > 1e-5


def test_a_lead_s_missing_calls_make_no_second_lead():
    rng, x = cohort(4, 50_000, 12)
    x[:, 1:6] = np.where(rng.random((len(x), 5)) < 0.9, x[:, :1], x[:, 1:6])
    y = 0.3 * x[:, 0] + rng.normal(size=len(x))
    x[rng.random(len(x)) < 0.05, 0] = np.nan
    study = rs.gwas(x, y, threshold=1e-4)
    assert study.loci["index"].tolist() == [0]
    assert study.credible["name"].tolist() == ["x0"]


@both_models
def test_a_large_odds_ratio(relatives):
    _, x = cohort(5, 1200)
    x[:, 0], y = np.arange(1200) < 30, np.zeros(1200)
    y[:14] = y[30:51] = 1
    study = gwas(x, y, relatives=relatives)
    assert study.scan["beta"][0] == pytest.approx(3.85, abs=0.1)
    assert study.loci["beta"][0] == pytest.approx(3.85, abs=0.1)


@both_models
def test_every_carrier_is_a_case_and_nobody_else(relatives):
    _, x = cohort(6, 1000)
    x[:, 0] = np.arange(1000) < 25
    study = gwas(x, x[:, 0], relatives=relatives)
    firth = np.log(25.5 / 0.5 * 975.5 / 0.5)
    for table in (study.scan, study.loci):
        assert table["beta"][0] == pytest.approx(firth, abs=0.5 if relatives == "mixed" else 1e-3)


@pytest.mark.slow
def test_odds_ratios_are_within_their_errors():
    results = gwas_odds_ratios.main(seeds=6, variants=400)
    assert np.mean([results.mean(row, "within 2 errors") for row in results.values]) >= 0.8
    assert 5 < results.mean("8; mixed", "estimate") < 11


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("value", [1234567890, 50_000, -12_345])
def test_a_stray_covariate(caplog, is_binary, value):
    rng, x = cohort(7, 2000, 40)
    age = rng.normal(55, 8, 2000)
    y = rng.normal(size=2000) + (age - 55) / 20 + 0.3 * x[:, 0]
    y, age[0] = np.r_[1, y[1:] > 1] if is_binary else y, value
    if value > 1e9:
        with pytest.raises(rs.InputError, match=r"largest value of .* is far beyond"):
            rs.gwas(x, y, covariates=age)
        return
    found = rs.gwas(x, y, covariates=age).log10_p("p_value")
    assert f"the {'largest' if value > 0 else 'least'} value of the covariate" in caplog.text
    assert str(value) not in caplog.text
    if is_binary and value > 0:  # that person is then certain to be a case, and has no weight
        expected = rs.gwas(x[1:], y[1:], covariates=age[1:]).log10_p("p_value")
        np.testing.assert_allclose(found, expected, atol=0.01)


@both_models
def test_a_site_without_cases(caplog, relatives):
    rng, x = cohort(8, 1000)
    site, y = (
        np.where(np.arange(1000) < 25, "Oslo", rng.choice(["Graz", "Lund"], 1000)),
        rng.random(1000) < 0.2,
    )
    y[:25] = False
    found = gwas(x, y, covariates={"site": site}, relatives=relatives)
    assert "dropped 25 samples with site=Oslo, where all are controls" in caplog.text
    expected = gwas(x[25:], y[25:], covariates={"site": site[25:]}, relatives=relatives)
    np.testing.assert_allclose(found.log10_p(), expected.log10_p(), atol=0.02)


def test_rare_variants_on_a_skewed_trait():
    rng = np.random.default_rng(0)
    x, y = rng.binomial(2, 0.005, (4000, 2000)), rng.lognormal(0, 1.5, 4000)
    normalised = rs.gwas(x, y, rint=True).scan
    scan = rs.gwas(x, y).scan
    assert (scan["beta"] / scan["standard_error"]).abs().max() > 5.4
    assert min(scan["p_value"].min(), scan["p_additive"].min(), normalised["p_value"].min()) > 1e-5
