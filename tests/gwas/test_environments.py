"""Gene-by-environment tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ranksieve as rs
from accuracy import gwas_environments
from ranksieve import simulate
from support import reference_study as reference
from support.studies import assert_same


def exposed(seed=0, n=5000, p=300):
    """x3 acts only with smoking, and x200 with and without it."""
    rng = np.random.default_rng(seed)
    x = rng.binomial(2, rng.uniform(0.3, 0.5, p), (n, p)).astype(float)
    covariates = pd.DataFrame({"age": rng.normal(50, 8, n), "smokes": rng.integers(2, size=n)})
    e, g = covariates["smokes"].to_numpy() - 0.5, x - x.mean(axis=0)
    y = 0.5 * e * g[:, 3] + (0.3 + 0.4 * e) * g[:, 200] + 0.3 * e + covariates["age"] / 30
    return x, (y - y.mean()).to_numpy() + rng.normal(size=n), covariates


def test_the_scan_and_its_hits_against_least_squares(isa):
    x, y, covariates = exposed(p=210)
    x[::30, :5] = np.nan
    scan = rs.gwas(x, y, covariates=covariates, interact="smokes", loci=False).scan
    age, e = covariates.to_numpy().T
    for j in (0, 1, 3, 9, 200):
        called = ~np.isnan(x[:, j])
        g, own = x[:, j], [np.ones(len(y)), age, e, age * e]
        design = np.column_stack([g * e, g, reference.het(g), *own])[called]
        inverse = np.linalg.inv(design.T @ design)
        fit = inverse @ design.T @ y[called]
        error = np.linalg.norm(design @ inverse[0] * (y[called] - design @ fit))
        beta, found_error, p = scan.loc[
            j, ["beta_x_smokes", "standard_error_x_smokes", "p_x_smokes"]
        ]
        assert beta == pytest.approx(fit[0], abs=error * (0.01 if j in (3, 200) else 0.15))
        assert found_error == pytest.approx(error, rel=0.04)
        wald = abs(fit[0]) / error  # a hit has the weaker of two score tests
        assert 0.9 * wald - 0.15 < reference.z_of(np.log(p)) < wald + 0.15


@pytest.mark.parametrize("relatives", ["none", "mixed"])
@pytest.mark.parametrize("is_binary", [False, True])
def test_loci_of_an_environment(is_binary, relatives):
    x, y, covariates = exposed()
    study = rs.gwas(
        x,
        y > 0 if is_binary else y,
        covariates=covariates,
        interact=["smokes", "age"],
        relatives=relatives,
        chromosomes=1 + np.arange(300) // 100,
        threshold=1e-6,
    )
    assert study.loci[["index", "effect", "partner_of", "also"]].fillna("").values.tolist() == [
        [200, "additive", "", ["environment"]],
        [3, "environment", "smokes", []],
    ]
    assert study.loci["beta"][1] == pytest.approx(0.8 if is_binary else 0.5, abs=0.15)
    assert study.scan["beta_x_smokes"][3] == pytest.approx(study.loci["beta"][1], abs=0.05)


@pytest.mark.parametrize("kind", ["exponential link", "count", "binary"])
def test_a_variant_and_an_environment_that_add_on_some_scale(kind):
    rng = np.random.default_rng(0)
    x, e = rng.binomial(2, 0.3, (20_000, 8)), rng.normal(size=20_000)
    y = simulate.additive_trait(rng, 0.25 * (x - 0.6).sum(axis=1) + 0.45 * e, kind)
    study = rs.gwas(x, y, interact={"E": e})
    assert study.scan["p_x_E"].min() > 1e-3
    assert (gwas_environments.usual_share(x, y, e, np.empty((len(y), 0))) > 0.4) or kind == "binary"


@pytest.mark.slow
def test_error_rates_and_power_beside_the_usual_regression():
    results = gwas_environments.main(seeds=2, people=4000, variants=3000)
    assert np.mean([results.mean(kind, "p_x") for kind in results.values]) < 1.5
    assert min(results.mean(kind, "usual regression") for kind in ("normal", "count")) > 3
    assert results.mean("normal", "found") == 1


def test_ways_to_name_an_environment(tmp_path):
    x, y, covariates = exposed(n=1000, p=210)

    def run(**settings):
        return {"y": rs.gwas(x, y, **settings)}

    expected = run(covariates=covariates, interact="smokes")
    assert_same(run(covariates=covariates[["age"]], interact=covariates["smokes"]), expected)
    words = covariates.assign(smokes=covariates["smokes"].map({0: "no", 1: "yes"}))
    pd.testing.assert_frame_equal(
        run(covariates=words, interact="smokes")["y"].scan, expected["y"].scan
    )
    assert_same(run(covariates=covariates, interact=["smokes"], n_threads=3), expected)
    expected["y"].save(tmp_path / "study")
    assert_same({"y": rs.Study.load(tmp_path / "study")}, expected)
    run(covariates=covariates, checkpoint=tmp_path / "run")
    assert_same(
        run(covariates=covariates, interact="smokes", checkpoint=tmp_path / "run"), expected
    )
    for interact, message in (
        ("drinks", "'drinks' is not among the covariates .age, smokes"),
        ({"site": np.resize(["a", "b", "c"], 1000)}, "factor of 3 levels"),
        ({"smokes": special.expit(y)}, "other values for 'smokes'"),
        (y[:5], "interact"),
    ):
        with pytest.raises(rs.InputError, match=message):
            run(covariates=covariates, interact=interact)
