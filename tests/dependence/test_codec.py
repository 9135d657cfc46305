import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve import _core
from support import reference, shapes
from support.strategies import seeds


@pytest.mark.parametrize("kind", shapes.KINDS)
@given(seeds, st.integers(2, 300), st.integers(1, 5))
def test_nearest_neighbors_match_brute_force(kind, seed, n, d):
    x = shapes.columns(np.random.default_rng(seed), kind, n, d)
    nearest = np.empty(n, np.int64)
    _core.nearest_neighbors(np.ascontiguousarray(x.T), np.ones(d), 1, 2, nearest)
    np.testing.assert_array_equal(nearest, reference.neighbor_sets(x).argmax(axis=1))


@pytest.mark.parametrize("kind", shapes.KINDS)
@given(seeds, st.integers(2, 300), st.integers(0, 3), st.sampled_from(shapes.RESPONSES))
def test_matches_brute_force(kind, seed, n, n_given, y_kind):
    rng = np.random.default_rng(seed)
    x, y = shapes.columns(rng, kind, n, rng.integers(1, 4)), shapes.response(rng, y_kind, n)
    z = shapes.columns(rng, kind, n, n_given) if n_given else None
    nominal = y_kind == "nominal"
    assume(z is None or (np.ptp(z, axis=0).any() and reference.codec(z, y, None, nominal) < 0.999))
    found = rs.codec(x, y, z, y_type=shapes.y_type(y_kind))
    assert found == pytest.approx(reference.codec(x, y, z, nominal), abs=1e-10)


def test_many_sparse_columns():
    rng = np.random.default_rng(0)
    x, y = np.eye(400) * rng.integers(1, 3, 400), rng.normal(size=400)
    assert rs.codec(x, y) == pytest.approx(reference.codec(x, y), abs=1e-10)


@pytest.mark.parametrize("unit", [1, 10])
def test_ties_in_the_conditional_form(unit):
    a, b = (grid.ravel() for grid in np.meshgrid(range(10), range(10)))
    assert rs.codec(b / unit, b + a / 100, given=a / unit) == pytest.approx(0.85)


def test_two_tied_neighbours():
    assert rs.codec([0, 2, 1, 0, 0, 0], range(1, 7), [0, 1, 3, 7, 12, 20]) == pytest.approx(0.1)


def test_random_ties_average_to_the_exact_value():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 7, (60, 2))
    y = x.sum(axis=1) + rng.normal(size=60)
    draws = [rs.codec(x, y, ties="random", random_state=seed) for seed in range(1000)]
    assert np.std(draws) > 0.005
    assert np.mean(draws) == pytest.approx(rs.codec(x, y), abs=4 * np.std(draws) / 1000**0.5)


def test_label_names_do_not_matter():
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(90, 2)), rng.integers(0, 3, 90)
    expected = reference.codec(x, codes, nominal=True)
    for labels in (["a", "b", "c"], ["z", "a", "m"]):
        assert rs.codec(x, np.array(labels)[codes]) == pytest.approx(expected, abs=1e-12)


def test_undefined_values_warn():
    with pytest.warns(rs.RanksieveWarning, match="constant"):
        assert np.isnan(rs.codec([1, 2, 3], [5, 5, 5]))
    with pytest.warns(rs.RanksieveWarning, match="perfectly"):
        assert np.isnan(rs.codec([1, 2, 3, 4], [0, 0, 1, 1], given=[0, 0, 1, 1]))
