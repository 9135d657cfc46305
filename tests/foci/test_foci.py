import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve.dependence.codec import CODEC
from ranksieve.dependence.problem import formula_problem
from support import PAPER, reference, shapes, sweep
from support.strategies import seeds

ignore_duplicates = pytest.mark.filterwarnings("ignore:.*copy another")


@ignore_duplicates
@pytest.mark.parametrize("kind", shapes.KINDS)
@settings(max_examples=15)
@given(seeds, st.integers(20, 120), st.sampled_from(shapes.RESPONSES), st.booleans())
def test_matches_brute_force(kind, seed, n, y_kind, has_given):
    rng = np.random.default_rng(seed)
    x, y = shapes.columns(rng, kind, n, 10), shapes.response(rng, y_kind, n)
    z = rng.normal(size=(n, 2)) * [1, 50] if has_given else None
    order, path = reference.foci(x, y, 4, z, nominal=y_kind == "nominal")
    result = rs.foci(
        x, y, given=z, **PAPER, max_features=4, stop=False, y_type=shapes.y_type(y_kind)
    )
    if len(result.indices) or result.stop_reason != "perfect_fit":
        assert result.indices.tolist() == order
        np.testing.assert_allclose(result.scores, path, rtol=0, atol=1e-10)


@pytest.mark.slow
@sweep("runs", 10, 100)
def test_finds_an_interaction_among_a_thousand_columns(runs):
    found = [rs.foci(*shapes.interaction(seed, 2000, 1000), max_features=3) for seed in range(runs)]
    assert sum(set(result.indices) == {0, 1, 2} for result in found) >= 0.95 * runs


def test_keeps_features_though_their_gains_fall():
    x = np.random.default_rng(0).normal(size=(2000, 30))
    result = rs.foci(x, 3 * x[:, 4] + 2 * x[:, 9] + x[:, 2])
    assert result.indices.tolist() == [4, 9, 2]
    assert result.stop_reason == "not_significant"
    assert result.gains[2] < result.gains[1] < result.gains[0]


def test_identical_columns_are_equivalents():
    rng = np.random.default_rng(0)
    x = shapes.columns(rng, "genotype", 400, 30)
    x[:, 5] = x[:, 11] = x[:, 20] = rng.binomial(2, 0.4, 400)
    x[:, 25] = 2 - x[:, 5]
    result = rs.foci(x, 2 * x[:, 5] + rng.normal(size=400), max_features=1)
    assert (result.indices.tolist(), result.equivalents) == ([5], [[11, 20, 25]])
    assert result.equivalent_names == [["x11", "x20", "x25"]]


def test_rows_that_differ_anywhere_are_not_duplicates():
    x, y = shapes.interaction(0, 100, 300)
    twins = x.copy()
    twins[:, -1] *= -1
    assert rs.foci(np.vstack([x, twins]), np.r_[y, y], max_features=1).n_dropped == 0
    assert rs.foci(np.vstack([x, x]), np.r_[y, y], given=np.arange(200)).n_dropped == 0


@pytest.mark.parametrize("missing", ["draw", "drop"])
def test_constant_and_empty_columns_are_skipped_and_counted(missing):
    x, y = shapes.interaction(0, 500, 6)
    x[:, 3], x[:, 4] = 7, np.nan
    result = rs.foci(x, y, stop=False, missing=missing)
    assert (sorted(result.indices), result.stop_reason) == ([0, 1, 2, 5], "exhausted")
    assert (result.n_skipped, result.n_samples, result.n_filled) == (2, 500, 0)
    assert np.isnan(result.marginal_scores[3:5]).all()


def test_a_perfect_fit_ends_the_search():
    x = np.random.default_rng(0).normal(size=(60, 4))
    y = x[:, 2] > 0
    x[:, 2] += 10 * y
    result = rs.foci(x, y, stop=False)
    assert (result.indices.tolist(), result.stop_reason) == ([2], "perfect_fit")
    assert rs.foci(x, y, given=x[:, 2]).names == []


def test_scores_are_joint_with_the_covariates():
    x, y = shapes.interaction(0, 400, 8)
    z = x[:, [0]] * 100
    result = rs.foci(x[:, 1:], y, given=z, max_features=2, **PAPER)
    expected = reference.step_scores(z, x[:, 1:], y)
    np.testing.assert_allclose(result.marginal_scores, expected, atol=1e-10)
    assert result.gains[0] == pytest.approx(expected.max() - reference.codec(z, y))
    assert result.gains[1] == pytest.approx(result.scores[1] - result.scores[0])


def test_text_covariates_are_one_hot_coded():
    x, y = shapes.interaction(0, 300, 5)
    site = np.random.default_rng(1).choice(["a", "b", "c"], 300)
    frame = pd.DataFrame({"age": x[:, 4], "site": site})
    coded = pd.get_dummies(frame).to_numpy(dtype=float)
    np.testing.assert_array_equal(
        rs.foci(x, y, given=frame).marginal_scores, rs.foci(x, y, given=coded).marginal_scores
    )


def test_rows_without_y_are_dropped():
    x, y = shapes.interaction(0, 300, 5)
    x[::11, 1] = y[::7] = np.nan
    result, expected = rs.foci(x, y), rs.foci(x[~np.isnan(y)], y[~np.isnan(y)])
    assert (result.n_samples, result.n_dropped) == (257, 43)
    np.testing.assert_array_equal(result.scores, expected.scores)


def test_drop_keeps_complete_rows():
    x, y = shapes.interaction(0, 300, 5)
    x[:20, 1] = x[10:30, 4] = np.nan
    np.testing.assert_array_equal(
        rs.foci(x, y, missing="drop").scores, rs.foci(x[30:], y[30:]).scores
    )


def test_missingness_is_not_a_signal():
    rng = np.random.default_rng(0)
    x, y = rng.binomial(2, 0.5, (2000, 3)).astype(float), rng.normal(size=2000)
    x[y > 0, 0] = np.nan
    result = rs.foci(x, y)
    assert abs(result.marginal_scores[0]) < 0.01
    assert result.n_filled == (y > 0).sum()


@pytest.mark.parametrize("share", [0.3, 0.95])
def test_draws_follow_the_observed_values_and_the_seed(share):

    rng = np.random.default_rng(0)
    x = rng.choice([1.5, 4, 9], 20_000, p=[0.2, 0.3, 0.5])
    x[holes := rng.random(len(x)) < share] = np.nan
    rules = {"y_type": "auto", "ties": "mean", "missing": "draw"}
    first, again, other = (
        formula_problem(CODEC, x, np.arange(len(x)), random_state=seed, **rules)
        .features.points()
        .columns[0]
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[~holes], x[~holes])
    assert (first != other).any()
    for value in (1.5, 4, 9):
        assert np.mean(first[holes] == value) == pytest.approx(
            np.mean(x[~holes] == value), abs=0.025
        )


def test_random_ties_follow_the_seed():
    rng = np.random.default_rng(0)
    x, y = shapes.columns(rng, "genotype", 200, 20), rng.normal(size=200)
    first, again, other = (
        rs.foci(x, y, ties="random", random_state=seed).marginal_scores for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "method"),
    [
        *((kind, PAPER) for kind in ("genotype", "zero_heavy", "counts", "rounded", "mixed")),
        *((kind, {}) for kind in ("genotype", "counts", "rounded")),
    ],
)
def test_ties_do_not_make_many_rows_quadratic(kind, method):
    # All pairs of 300,000 rows would take hours, and a list of the tied ones would not fit memory.
    rng = np.random.default_rng(0)
    x = shapes.columns(rng, kind, 300_000, 8)
    y = np.sign(x[:, 3] - np.median(x[:, 3])) + rng.normal(size=len(x)) / 10
    assert rs.foci(x, y, stop=False, max_features=3, **method).indices[0] == 3


def test_progress_and_frame():
    x, y = shapes.interaction(0, 300, 5)
    reports = []
    result = rs.foci(
        pd.DataFrame(x, columns=list("abcde")), y, max_features=2, progress=reports.append, **PAPER
    )
    assert reports == [rs.Progress(1, 5, 5), rs.Progress(2, 5, 5)]
    frame = result.to_frame()
    assert frame["name"].tolist() == result.names == ["abcde"[i] for i in result.indices]
    assert frame.loc[2, "score"] == result.scores[1]
    assert result.p_values is None
    assert rs.foci(x, y, max_features=2, progress=True, **PAPER).scores[1] == result.scores[1]
