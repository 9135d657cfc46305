from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
from support import reference, shapes
from support.strategies import seeds


@given(seeds, st.integers(2, 200), st.sampled_from(shapes.RESPONSES[:-1]))
def test_matches_brute_force(isa, seed, n, y_kind):
    rng = np.random.default_rng(seed)
    x, y = shapes.columns(rng, "mixed", n, 6), shapes.response(rng, y_kind, n)
    expected = [reference.xi(column, y) for column in x.T]
    np.testing.assert_allclose(rs.xi(x, y), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("y_type", ["ordered", "nominal"])
@given(seeds)
def test_is_the_mean_over_every_way_to_break_ties(y_type, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 3, 6), shapes.response(rng, "nominal", 6)
    orders = [list(o) for o in permutations(range(6)) if (np.diff(x[list(o)]) >= 0).all()]
    expected = np.mean([reference.xi_in_order(y[o], y_type == "nominal") for o in orders])
    assert rs.xi(x, y, y_type=y_type) == pytest.approx(expected, abs=1e-12)


def test_random_ties_average_to_the_exact_value():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, 60)
    y = x + rng.normal(size=60)
    draws = [rs.xi(x, y, ties="random", random_state=seed) for seed in range(1000)]
    assert np.std(draws) > 0.01
    assert np.mean(draws) == pytest.approx(rs.xi(x, y), abs=4 * np.std(draws) / 1000**0.5)


@pytest.mark.parametrize("y", [[1, 2, 3, 4, 1, 2, 3, 4], [1, 4, 2, 3, 1, 4, 2, 3]])
def test_row_order_does_not_break_ties(y):
    assert rs.xi([0, 0, 0, 0, 1, 1, 1, 1], y) == pytest.approx(-0.125)


def test_rows_sorted_by_outcome():
    x, y = np.tile([0, 1, 2], 100), np.repeat([0, 1], 150)
    assert rs.xi(x, y) == pytest.approx(-1 / 150)
    assert rs.codec(x, y) == pytest.approx(-1 / 99)


def test_constant_x_with_sorted_y():
    assert rs.xi(np.zeros(50), np.arange(50)) == pytest.approx(0, abs=1e-14)


def test_small_sample_range():
    assert rs.xi(range(10), range(10)) == pytest.approx(8 / 11)
    assert rs.xi(range(1, 7), [4, 1, 5, 2, 6, 3]) == pytest.approx(-16 / 35)


@pytest.mark.slow
def test_sums_do_not_overflow():
    rng = np.random.default_rng(0)
    n = 5_000_000
    x = rng.permutation(n)
    y = np.round(np.sin(x / 1e5) * 3 + rng.normal(size=n))
    stats = pytest.importorskip("scipy", "1.15").stats
    assert rs.xi(x, y) == pytest.approx(stats.chatterjeexi(x, y).statistic, abs=1e-10)
    # One group holds every pair, so its sum passes 2**64.
    assert rs.xi(np.zeros(n, np.int8), x) == pytest.approx(0, abs=1e-12)
    assert rs.codec(np.zeros(n, np.int8), x) == pytest.approx(-1 / (n - 1), abs=1e-12)


def test_shapes():
    x, y = shapes.interaction(0, 50, 3)
    assert isinstance(rs.xi(x[:, 0], y), float)
    assert rs.xi(x[:, :1], y).shape == (1,)


def test_constant_y_is_undefined():
    with pytest.warns(rs.RanksieveWarning, match="constant"):
        assert np.isnan(rs.xi([1, 2, 3], [5, 5, 5]))
