"""The permutation tests and the calibrated stop."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ranksieve as rs
from accuracy import foci_errors
from accuracy.foci_designs import NOISE, linked_genotypes
from accuracy.limits import most_by_chance
from ranksieve.dependence.codec import CODEC
from ranksieve.dependence.permutations import Permutations, alike_rows
from ranksieve.dependence.points import Points
from ranksieve.dependence.problem import formula_problem
from ranksieve.dependence.step import scan_blocks
from support import reference, shapes, sweep
from support.strategies import seeds


@pytest.mark.parametrize("kind", ["continuous", "genotype", "zero_heavy", "mixed"])
@settings(max_examples=12)
@given(seeds, st.integers(8, 130), st.integers(0, 3), st.sampled_from(shapes.RESPONSES))
def test_permuted_scores_match_brute_force(isa, kind, seed, n, n_base, y_kind):
    rng, nominal = np.random.default_rng(seed), y_kind == "nominal"
    base, y = shapes.columns(rng, kind, n, n_base), shapes.response(rng, y_kind, n)
    x = np.column_stack([shapes.columns(rng, kind, n, 3), rng.permutation(np.arange(n) % 3)])
    problem = formula_problem(CODEC, x, y, base, y_type=shapes.y_type(y_kind), standardize="scale")
    ranks = np.array([rng.permutation(problem.response.ranks) for _ in range(17)])
    points, permutations = problem.given, Permutations(ranks, [nominal])
    expected = [reference.step_scores(base, x[:, 1:], r, "scale", nominal) for r in ranks]
    ((_, found),) = scan_blocks(problem, points, 2, permutations, selected=[0])
    np.testing.assert_allclose(found.permuted_best, np.nanmax(expected, axis=1), atol=1e-10)
    if points:
        expected = [
            reference.coefficient(points.columns.T, r, points.weights, nominal) for r in ranks
        ]
        np.testing.assert_allclose(permutations.scores(points, 1), expected, atol=1e-10)


@pytest.mark.parametrize(("n", "n_cases"), [(24, 6), (100, 6), (130, 6), (300, 6)])
def test_a_column_that_parts_a_small_class_is_found(n, n_cases):
    x, y = np.random.default_rng(0).normal(size=(n, 2000)), np.arange(n) < n_cases
    x[:, 5] += 6 * y
    assert rs.foci(x, y).names == ["x5"]


def test_rows_are_permuted_within_cells_or_leaves():
    rng = np.random.default_rng(0)
    sizes = np.bincount(alike_rows(Points(rng.normal(size=(3, 1001)), np.ones(3))))
    assert set(sizes) <= {0, 4, 5, 6, 7}
    base, y = rng.integers(0, 3, (200, 2)), rng.normal(size=200)
    problem = formula_problem(CODEC, y, y, base, y_type="auto")
    cells = base @ [3, 1]
    for ranks in Permutations.draw(problem, problem.given, 5).ranks:
        assert (ranks != problem.response.ranks).any()
        assert sorted(zip(cells, ranks, strict=True)) == sorted(
            zip(cells, problem.response.ranks, strict=True)
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*copy another")
@pytest.mark.parametrize("design", NOISE)
def test_noise_is_rarely_selected(design):
    n_selecting = 0
    for seed in range(100):
        x, y, _, given = NOISE[design](np.random.default_rng(seed))
        n_selecting += len(rs.foci(x, y, given=given, max_features=1, random_state=seed).indices)
    assert n_selecting / 100 <= most_by_chance(0.05, 100)


@pytest.mark.slow
def test_the_defaults_find_weak_effects_that_the_paper_s_miss():
    power = foci_errors.power(12, ["three weak effects", "a variant beside a covariate"])
    for design in power.values:
        assert power.mean(design, "default") >= 0.75 > 0.35 >= power.mean(design, "paper")


@pytest.mark.slow
@sweep("n_runs", 10, 100)
def test_stops_at_exactly_the_true_features(n_runs):
    runs = [rs.foci(*shapes.interaction(seed, 2000, 200)) for seed in range(n_runs)]
    assert sum(set(run.indices) == {0, 1, 2} for run in runs) >= 0.8 * n_runs
    assert (runs[0].stop_reason, runs[0].p_values.tolist()) == ("not_significant", [0.01] * 3)


def test_genotype_effects_and_p_values_without_stopping():
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 3000, 80)
    y = x[:, 10] * (1 + x[:, 60]) + rng.normal(size=3000)
    assert rs.foci(x, y, alpha=0.05).indices.tolist() == [10, 60]
    runs = [rs.foci(x, y, alpha=0.02, stop=False, max_features=4, n_threads=t) for t in (1, 3)]
    assert runs[0].p_values.tolist() == runs[1].p_values.tolist()
    assert runs[0].p_values[0] == 1 / 250 < runs[0].p_values[3]


@pytest.mark.parametrize("kind", ["none", "continuous", "genotype"])
def test_codec_test_keeps_its_level_and_has_power(kind):
    def p_value(seed, effect):
        rng = np.random.default_rng(seed)
        z = np.zeros(200) if kind == "none" else shapes.MAKERS[kind](rng, 200)
        z = z / (z.std() or 1)
        x = z + rng.normal(size=200)
        y = z + effect * (x - z) + rng.normal(size=200)
        return rs.codec_test(
            x, y, None if kind == "none" else z, n_permutations=99, random_state=seed
        ).pvalue

    assert np.mean([p_value(seed, 0) <= 0.05 for seed in range(300)]) <= 0.09
    assert p_value(0, 2) == 0.01


def test_xi_test_for_classes_and_by_permutation():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(1500, 600)), rng.choice(list("abcd"), 1500, p=[0.1, 0.2, 0.3, 0.4])
    assert stats.kstest(rs.xi_test(x, labels).pvalue, "uniform").statistic < 0.08
    tied, y = rng.integers(0, 3, (300, 300)), rng.normal(size=300)
    exact, asymptotic = (rs.xi_test(tied, y, n_permutations=b).pvalue for b in (199, None))
    assert stats.kstest(exact, "uniform").statistic < 0.1
    assert np.abs(asymptotic - exact).max() < 0.12


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0},
        {"alpha": 5},
        {"alpha": 0.01, "n_permutations": 50},
        {"alpha": None, "n_permutations": 99},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(rs.InputError, match=r"alpha|n_permutations"):
        rs.foci(*shapes.interaction(0, 30, 3), **settings)
