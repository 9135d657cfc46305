"""Every algorithm of the FOCI step, on every instruction set, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranksieve import _core
from ranksieve.dependence.codec import CODEC
from ranksieve.dependence.problem import formula_problem
from support import reference, shapes
from support.strategies import seeds

ALGORITHMS = list(_core.Algorithm.__members__)


def step_scores(base, x, y, algorithm, list_length=0, standardize="scale", y_type="auto", width=0):
    problem = formula_problem(
        CODEC,
        x,
        y,
        base,
        y_type=y_type,
        ties="mean",
        missing="draw",
        random_state=0,
        standardize=standardize,
    )
    p, features = x.shape[1], problem.features
    step = _core.Step(
        problem.given.columns,
        problem.given.weights,
        problem.response.kernel,
        features.scaling,
        problem.ties,
        features.seed,
        p,
        2,
        _core.Algorithm.__members__[algorithm],
        list_length,
    )
    scores = np.empty(p)
    for start in range(0, p, width or p):
        span = slice(start, min(start + (width or p), p))
        step.score(features.block(span), 2, scores[span])
    return scores


@pytest.mark.parametrize("kind", shapes.KINDS)
@settings(max_examples=settings().max_examples // 3)
@given(
    seeds,
    st.integers(2, 160),
    st.integers(0, 4),
    st.sampled_from(shapes.RESPONSES),
    st.sampled_from(["scale", "bounded", None]),
)
def test_matches_brute_force(isa, kind, seed, n, n_base, y_kind, standardize):
    rng = np.random.default_rng(seed)
    base, y = shapes.columns(rng, kind, n, n_base), shapes.response(rng, y_kind, n)
    x = np.hstack([shapes.columns(rng, each, n, 6) for each in (kind, "genotype", "mixed")])
    expected = reference.step_scores(base, x, y, standardize, y_kind == "nominal")
    for algorithm in ALGORITHMS:
        # Short lists send rows to the exact fallbacks.
        for list_length in (0, 2, 200):
            found = step_scores(
                base, x, y, algorithm, list_length, standardize, shapes.y_type(y_kind)
            )
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10, err_msg=algorithm)


@pytest.mark.slow
@pytest.mark.parametrize("kind", shapes.KINDS)
@pytest.mark.parametrize("n_base", [0, 1, 3])
def test_algorithms_agree_on_many_rows(kind, n_base):
    rng = np.random.default_rng(n_base)
    n = 9000
    base, y = shapes.columns(rng, kind, n, n_base), rng.normal(size=n)
    x = np.column_stack([make(rng, n) for make in shapes.MAKERS.values()] * 2)
    expected = step_scores(base, x, y, "tree")
    for algorithm in ("automatic", "cells", "genotypes"):
        np.testing.assert_allclose(step_scores(base, x, y, algorithm), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [8192, 8193])
def test_lists_on_either_side_of_holding_ranks(isa, n):
    x, y = shapes.interaction(0, n, 18)
    found, expected = (step_scores(x[:, :2], x[:, 2:], y, each) for each in ("lists", "tree"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("n", [700, 8193])
@pytest.mark.parametrize(("spread", "decimals"), [(1, 12), (1, 2), (12, 12), (1e-7, 20)])
def test_genotypes_of_every_frequency_on_covariates(isa, n, spread, decimals):
    """At a spread of 12, other genotypes compete. At 1e-7, a lone carrier ties with every row."""
    rng = np.random.default_rng(0)
    base, y = (rng.normal(size=(n, 3)) * spread).round(decimals), rng.normal(size=n)
    x = rng.binomial(2, np.geomspace(0.2 / n, 0.9, 70), (n, 70)).astype(np.int8)
    x[:, ::7] &= 2
    expected = step_scores(base, x, y, "lists", standardize=None)
    for list_length in (0, 8):
        found = step_scores(base, x, y, "matches", list_length, standardize=None)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("excess", [-1e-8, -1e-10, 0, 1e-10, 1e-8])
def test_near_ties_with_a_row_of_the_same_genotype(isa, algorithm, excess):
    far, y = np.arange(3.0, 40) ** 2, np.r_[50, -9, 45, np.arange(37)]
    common, rare = np.r_[0, 1, 0, np.arange(37) % 2], np.r_[0, 1, 0, 0, np.ones(36)]
    x = np.column_stack([common, rare])
    for base in (
        np.r_[0, 0.75, -1.25 - excess, far],  # with its step, row 1 is as far from row 0 as row 2
        np.r_[0, 2, -0.5, 0.5 + excess, far[1:]],  # rows 2 and 3 lie on either side of row 0
        np.r_[0, 2, excess, far],  # rows 0 and 2 coincide
        np.r_[0, 1, -1 - excess, far] * 1e6,  # a step is too short to break a tie
    ):
        expected = reference.step_scores(base[:, None], x, y, None)
        found = step_scores(base[:, None], x, y, algorithm, 16, standardize=None)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("y_kind", shapes.RESPONSES)
def test_genotype_sums_hold_at_biobank_size(isa, y_kind):
    rng = np.random.default_rng(0)
    n = 400_000
    x = rng.binomial(2, [0.5, 0.3, 0.002, 0.3], (n, 4)).astype(np.int8)
    y, y_type = shapes.response(rng, y_kind, n), shapes.y_type(y_kind)
    found, expected = (
        step_scores(x[:, 2:], x[:, :3], y, algorithm, y_type=y_type)
        for algorithm in ("genotypes", "cells")
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", shapes.KINDS)
@pytest.mark.parametrize("n_base", [0, 1, 2])
def test_block_size_changes_no_bit(kind, n_base):
    rng = np.random.default_rng(1)
    base, x = shapes.columns(rng, kind, 700, n_base), shapes.columns(rng, "mixed", 700, 90)
    x[rng.random(x.shape) < rng.choice([0, 0.05, 0.95], 90)] = np.nan
    y = rng.normal(size=700)
    expected = step_scores(base, x, y, "automatic")
    for width in (1, 7, 65):
        np.testing.assert_array_equal(step_scores(base, x, y, "automatic", width=width), expected)


@pytest.mark.parametrize("y_kind", ["continuous", "binary"])
def test_every_algorithm_draws_the_same_missing_values(isa, y_kind):
    rng = np.random.default_rng(0)
    base, x = shapes.columns(rng, "genotype", 300, 2), shapes.columns(rng, "genotype", 300, 40)
    x[rng.random(x.shape) < rng.permutation(np.linspace(0, 1, 40))] = np.nan
    y = shapes.response(rng, y_kind, 300)
    expected = step_scores(base, x, y, "tree")
    for algorithm in ALGORITHMS:
        np.testing.assert_allclose(step_scores(base, x, y, algorithm), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("magnitude", [1e-100, 1e-20, 1e13, 1e20, 1e100])
def test_unscaled_values_beyond_float32(isa, magnitude):
    rng = np.random.default_rng(0)
    base, x = rng.normal(size=(100, 2)), rng.normal(size=(100, 16))
    y = rng.normal(size=100)
    for b, c in ((base * magnitude, x * magnitude), (base, x * magnitude), (base * magnitude, x)):
        expected = reference.step_scores(b, c, y, None)
        for algorithm in ALGORITHMS:
            found = step_scores(b, c, y, algorithm, standardize=None)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_base", [0, 1])
def test_two_nearly_equal_values_on_one_side_tie(isa, algorithm, n_base):
    x = np.array([[0, 1, 1 + 1e-10, 3.5, 7, 20, 21.5, 25]]).T
    base, y = np.repeat([[0.0], [99.0]], [5, 3], axis=0)[:, :n_base], np.r_[7, 0, 5, 1:5, 6.0]
    expected = reference.step_scores(base, x, y, None)
    np.testing.assert_allclose(step_scores(base, x, y, algorithm, standardize=None), expected)
