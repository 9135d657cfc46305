"""Every statistic of a study equals its definition, and the regression equals plink2's."""

import functools
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ranksieve as rs
from ranksieve import simulate
from ranksieve._gwas.models import logistic
from ranksieve._gwas.models.design import Design
from ranksieve._gwas.scan.passes import Job, Projections
from ranksieve.data.memory import as_source
from ranksieve.data.schema import Storage
from ranksieve.genotypes.block import Genotypes, packed_calls
from ranksieve.genotypes.variants import Variants
from ranksieve.io.result_tables import tsv_rows
from ranksieve.numerics.least_squares import extended, orthonormal
from support import reference_study as reference

P_VALUES = ("p_value", "p_any", *reference.WEIGHTS)
pytestmark = pytest.mark.filterwarnings("ignore:.*inflation factor")


def assert_equal_to(study, expected):
    """`expected` has a row for each tested column."""
    assert study.scan.index.tolist() == expected.index.tolist()
    for key in P_VALUES:
        found = reference.z_of(study.log10_p(key) * np.log(10))
        wanted = np.array(reference.z_of(expected[key]))
        if key == "p_value" and "may_be_dealt" in expected:
            # test_defaults.py holds these against drawn sums. They are never the smaller p.
            wanted = np.where(expected["may_be_dealt"], np.minimum(found, wanted), wanted)
        np.testing.assert_allclose(found, wanted, 0, 1e-4, err_msg=key)
    error = expected["standard_error"]
    np.testing.assert_allclose(study.scan["beta"] / error, expected["beta"] / error, 0, 2e-4)
    np.testing.assert_allclose(study.scan["standard_error"], error, 1e-4)
    np.testing.assert_allclose(study.scan["T"], expected["T"], 1e-5, 1e-4 / study.n_samples)


def expected_of(model, x, y, covariates, columns):
    used = ~pd.isna(y)
    fitted = model(y[used], covariates[used])
    return pd.DataFrame([fitted.test(x[used, j]) for j in columns], index=columns)


@functools.cache
def example(kind, stored):
    """Columns 0 to 5 act on the trait, and the last five are rare."""
    rng, n = np.random.default_rng(1), 2331
    people = simulate.simulate_people(rng, n)
    common = simulate.common_genotypes(rng, people, 12, linked=False)
    x = np.hstack([common, simulate.rare_genotypes(rng, people, 5)]).astype(float)
    x[:, 1::2] = 2 - x[:, 1::2]
    shift = x[:, [0, 1, 14]] @ [0.8, -0.25, 1.2] + 0.5 * (x[:, 2] == 1) + 0.3 * (x[:, 3] == 1)
    mean, spread = people.mean + shift - shift.mean(), people.spread * np.exp(0.2 * x[:, 4])
    affected = simulate.People(people.ancestry, people.covariates, mean, spread)
    y = simulate.null_trait(rng, affected, "graded" if kind in ("nominal", "common") else kind)
    model = {"2% cases": reference.Binary, "common": reference.Binary, "nominal": reference.Nominal}
    y = np.minimum(y, 2) if kind == "nominal" else (y > 0) * 1.0 if kind == "common" else y
    y[::31] = np.nan
    if stored == "dosages":
        x = np.clip(x + (rng.random(x.shape) < 0.3) * (x != 0) * rng.normal(0, 0.2, x.shape), 0, 2)
    elif stored == "continuous":
        x = (x + rng.normal(0, 0.3, x.shape)) * 1e-3 - 50
    x[:, ::3][rng.random(x[:, ::3].shape) < 0.03] = np.nan
    covariates = np.column_stack(list(people.covariates.values()))[:, :5]
    chosen = model.get(kind, reference.Quantitative)
    return x, y, covariates, expected_of(chosen, x, y, covariates, range(x.shape[1]))


@pytest.mark.parametrize("stored", ["calls", "dosages", "continuous"])
@pytest.mark.parametrize(
    "kind", ["normal", "lognormal", "count", "zero-heavy", "2% cases", "common", "nominal"]
)
def test_against_the_definitions(isa, kind, stored):
    x, y, covariates, expected = example(kind, stored)
    y_type = "nominal" if kind == "nominal" else "auto"
    study = rs.gwas(x, y, covariates=covariates, mac=0, loci=False, y_type=y_type)
    assert_equal_to(study, expected)
    assert study.scan["p_dominance"].notna().any() == (stored != "continuous")
    used = x[~np.isnan(y)]
    np.testing.assert_array_equal(study.scan["n"], (~np.isnan(used)).sum(axis=0))
    frequencies = np.nanmean(used, axis=0) / 2 * (np.nan if stored == "continuous" else 1)
    np.testing.assert_allclose(study.scan["effect_allele_frequency"], frequencies, 1e-12)


@pytest.mark.parametrize(("kind", "is_corrected"), [("zero-heavy", True), ("normal", False)])
def test_only_a_tied_trait_leaves_the_chi_square_laws(kind, is_corrected):
    x, y, covariates, expected = example(kind, "calls")
    used = ~np.isnan(y)
    model = reference.Quantitative(y[used], covariates[used])
    plain = [model.test(column, second_look=False)["p_any"] for column in x[used].T]
    assert (expected["p_any"] > plain).any() == is_corrected


@settings(max_examples=settings().max_examples // 4)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([30, 255, 256, 257, 515, 2047, 2049, 4400]),
    p=st.integers(1, 70),
    n_covariates=st.integers(0, 18),
    missing=st.sampled_from([0, 0.02, 0.6]),
)
def test_packed_calls_of_any_shape(isa, tmp_path, seed, n, p, n_covariates, missing):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0, 1, p), (n, p)).astype(np.int8)
    calls[rng.random(calls.shape) < missing] = -1
    calls[:4] = np.array([[0], [1], [2], [1]])
    covariates = rng.standard_t(2, (n, n_covariates)) * 10.0 ** rng.integers(-2, 3, n_covariates)
    y = rng.standard_t(2, n)
    y[4:][rng.random(n - 4) < 0.1] = np.nan
    simulate.write_plink(tmp_path / "set", calls)
    study = rs.gwas(rs.read(tmp_path / "set"), y, covariates=covariates, mac=0, loci=False)
    x = np.where(calls < 0, np.nan, calls)
    assert_equal_to(study, expected_of(reference.Quantitative, x, y, covariates, range(p)))
    in_memory = rs.gwas(x, y, covariates=covariates, mac=0, loci=False)
    np.testing.assert_array_equal(in_memory.log10_p(), study.log10_p())


@settings(max_examples=settings().max_examples // 4)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([30, 255, 257, 700, 2049, 4400]),
    p=st.sampled_from([1, 5, 70, 300]),
    n_columns=st.sampled_from([1, 7, 15, 23, 60]),
    uncertain=st.sampled_from([None, 0, 0.2, 1]),
)
def test_the_kernel_s_sums(isa, seed, n, p, n_columns, uncertain):
    """Sparse and dense planes of calls, and fractions of dosages, against a matrix product."""
    rng, steps = (
        np.random.default_rng(seed),
        int(np.random.default_rng(seed).choice([16384, 32640])),
    )
    x = rng.binomial(2, rng.beta(0.6, 0.6, (p, 1)), (p, n)).astype(float)
    x = np.where(
        rng.random(x.shape) < (uncertain or 0), rng.integers(2 * steps + 1, size=x.shape) / steps, x
    )
    x[rng.random(x.shape) < rng.choice([0, 0.01, 0.3], (p, 1))] = np.nan
    rows, variants = (
        np.flatnonzero(rng.random(n) < 0.9).astype(np.int32),
        Variants.of(chromosome=["1"] * p),
    )
    x[:, rows[:2]] = 0, 2
    columns = rng.standard_t(3, (n_columns, len(rows)))
    block = (
        Genotypes.from_packed(packed_calls(np.nan_to_num(x, nan=-1)), n, variants)
        if uncertain is None
        else Genotypes.from_dosages(x, steps, variants)
    )
    job = Job([Projections(Design(rows, np.empty((0, len(rows)))), columns)])
    (found,) = job.on_block(job.kernel(n), None, slice(0, p), block, 1)
    centred = np.nan_to_num(x[:, rows] - np.nanmean(x[:, rows], axis=1, keepdims=True))
    expected = columns @ centred.T / np.linalg.norm(centred, axis=1)
    np.testing.assert_allclose(found[1:], expected, rtol=0, atol=2e-5)


def test_16_bit_dosages_give_the_tests_of_their_values(isa):
    x, y, covariates, _ = example("normal", "dosages")
    matrix = as_source(np.rint(x * 16384) / 16384, "X")
    matrix = matrix.with_schema(
        variants=Variants.of(chromosome=["1"] * x.shape[1], position=np.arange(x.shape[1]))
    )
    expected = rs.gwas(matrix, y, covariates=covariates, mac=0, loci=False).scan
    matrix.storage = Storage(dosage_steps=16384)
    found = rs.gwas(matrix, y, covariates=covariates, mac=0, loci=False).scan
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8)


@pytest.mark.parametrize(("n", "k"), [(3000, 70), (1500, 200)])
def test_many_covariates_are_fitted_once_for_firth_s_estimates(monkeypatch, n, k):
    rng = np.random.default_rng(0)
    x, covariates = rng.binomial(2, [0.3, 0.03], (n, 2)), rng.normal(size=(n, k))
    y = rng.logistic(size=n) < x @ [0.6, 1.5] + covariates[:, 0] - 1.5
    found = rs.gwas(x, y, covariates=covariates)
    monkeypatch.setattr(logistic, "WIDE", k)
    exact = rs.gwas(x, y, covariates=covariates)
    for ours, theirs in ((found.scan, exact.scan), (found.loci, exact.loci)):
        gaps = ((ours["beta"] - theirs["beta"]) / theirs["standard_error"]).abs()
        assert 0 < gaps.min() <= gaps.max() < 0.1
        np.testing.assert_allclose(ours["standard_error"], theirs["standard_error"], 0.03)
        np.testing.assert_allclose(ours["p_any"], theirs["p_any"], 1e-6)


def test_numbers_are_written_with_seven_digits():
    rng = np.random.default_rng(0)
    scales = 10.0 ** rng.integers(-8, 10, 60_000)
    ties = (rng.integers(10**6, 10**7, len(scales)) + 0.5) / 1e6
    near = np.resize([1, 0.99999995, 0.99999994, 1.0000005, 1.5, 0, -0.0], len(scales))
    values = (np.array([rng.normal(size=len(scales)), ties, near]) * scales).ravel()
    assert tsv_rows([values], len(values), 2).decode().split() == [f"{v:.7g}" for v in values]


def test_tiny_p_values_keep_their_logarithms():
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.4, (6000, 1)).astype(float)
    y = 3 * x[:, 0] + rng.normal(size=len(x))
    study = rs.gwas(x, y)
    expected = reference.Quantitative(y, np.empty((len(y), 0))).test(x[:, 0])
    for key in ("p_any", "p_additive", "p_shape"):
        assert study.log10_p(key)[0] * np.log(10) == pytest.approx(expected[key], rel=1e-6)
    # Far out, the t law's tail is its density times (1 + t^2 / df) / t.
    t, df = expected["beta"] / expected["standard_error"], len(y) - 2
    tail = np.log(2 * (1 + t * t / df) / t) + stats.t.logpdf(t, df)
    assert study.log10_p("p_value")[0] * np.log(10) == pytest.approx(tail, abs=1e-2)
    assert study.log10_p()[0] < -400
    assert study.scan["p_any"][0] == study.loci["p_any"][0] > 0
    row = dict(zip(*map(str.split, b"".join(study.scan_tsv()).decode().splitlines()), strict=True))
    mantissa, power = map(float, row["p_any"].split("e"))
    assert 1 <= mantissa < 10
    assert np.log10(mantissa) + power == pytest.approx(study.log10_p()[0], abs=1e-6)


def test_a_variant_that_separates_the_cases_has_a_finite_effect(isa):
    rng = np.random.default_rng(0)
    x, y = np.zeros((1000, 1)), (rng.random(1000) < 0.1) * 1.0
    x[:25], y[:25] = 1, 1
    covariates = rng.normal(size=(1000, 2))
    study = rs.gwas(x, y, covariates=covariates)
    assert_equal_to(study, expected_of(reference.Binary, x, y, covariates, range(1)))
    assert study.loci["name"].tolist() == ["x0"]
    assert 0 < rs.gwas(x, x[:, 0]).scan["p_any"][0] < 1e-30


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
@pytest.mark.parametrize("is_skewed", [False, True])
def test_the_regression_equals_plink2_s(tmp_path, cli, is_skewed):
    rng, prefix = np.random.default_rng(0), tmp_path / "set"
    people = simulate.simulate_people(rng, 3000)
    calls = simulate.common_genotypes(rng, people, 600)
    calls[:, ::2] = 2 - calls[:, ::2]
    y = simulate.planted_trait(rng, people, calls, (5, 1, 1, 0))[0]
    y = np.exp(y / 2) if is_skewed else y
    simulate.write_plink(prefix, calls)
    simulate.write_table(tmp_path / "p.txt", {"y": np.where(np.arange(3000) % 9, y, np.nan)})
    simulate.write_table(tmp_path / "c.txt", people.covariates)
    files = ["--pheno", tmp_path / "p.txt", "--covar", tmp_path / "c.txt", "--out", prefix]
    assert cli("gwas", prefix, *files).status == 0
    command = ["plink2", "--bfile", prefix, *files, "--glm", "hide-covar"]
    subprocess.run(command, check=True, capture_output=True)
    ours = pd.read_csv(f"{prefix}.y.scan.tsv", sep="\t", index_col="name")
    theirs = pd.read_csv(f"{prefix}.y.glm.linear", sep="\t", index_col="ID").loc[ours.index]
    signs = np.where(ours["effect_allele"] == theirs["A1"], 1, -1)
    assert set(signs) == {1, -1}
    assert (abs(ours["beta"] - signs * theirs["BETA"]) / theirs["SE"]).max() < 1e-3
    np.testing.assert_allclose(ours["standard_error"], theirs["SE"], 1e-3)
    is_raised = is_skewed & (theirs["P"] < 1e-3) & (ours["p_value"] > theirs["P"])
    np.testing.assert_allclose(ours["p_value"][~is_raised], theirs["P"][~is_raised], 1e-3)
    np.testing.assert_array_equal(ours["n"], theirs["OBS_CT"])


@pytest.mark.parametrize("own_share", [1, 1e-1, 1e-3, 1e-4, 0])
def test_a_basis_stays_orthonormal_however_little_a_column_adds(own_share):
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(3, 5000)), rng.normal(size=(2, 5000))
    new[1] = old[0] + new[0] + own_share * new[1] + 7
    basis = extended(orthonormal(old)[0], new)
    whole = np.vstack([basis, np.full(5000, 5000**-0.5)])
    np.testing.assert_allclose(whole @ whole.T, np.eye(6 if own_share else 5), atol=1e-11)
    np.testing.assert_allclose(new @ whole.T @ whole, new, atol=1e-9)
