import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import rankdata

import ranksieve as rs
from support import shapes
from support.strategies import seeds

METHODS = ["max", "min", "average", "dense", "ordinal"]


@given(arrays(float, st.integers(1, 150), elements=st.floats(allow_nan=False)))
def test_any_floats_are_ranked_by_definition(x):
    np.testing.assert_array_equal(rs.rank(x), (x <= x[:, None]).sum(axis=1))
    np.testing.assert_array_equal(rs.rank(x, "min"), 1 + (x < x[:, None]).sum(axis=1))


@pytest.mark.parametrize("method", METHODS)
@given(seeds, st.integers(1, 3000))
def test_matches_scipy(method, seed, n):
    x = shapes.columns(np.random.default_rng(seed), "mixed", n, 5)
    np.testing.assert_array_equal(rs.rank(x, method), rankdata(x, method, axis=0))


@pytest.mark.parametrize("kind", list(shapes.MAKERS))
def test_long_columns(kind):
    x = shapes.columns(np.random.default_rng(0), kind, 200_000, 1)[:, 0]
    np.testing.assert_array_equal(rs.rank(x, "ordinal"), rankdata(x, "ordinal"))


def test_values_across_every_magnitude():
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-320, 308, 5000)
    x[:6] = [0.0, -0.0, np.inf, -np.inf, 0.0, np.inf]
    np.testing.assert_array_equal(rs.rank(x, "average"), rankdata(x))


@pytest.mark.parametrize("axis", [0, 1, 2, -1, None])
def test_axes(axis):
    x = np.random.default_rng(0).integers(0, 5, (4, 5, 6))
    np.testing.assert_array_equal(rs.rank(x, axis=axis), rankdata(x, "max", axis=axis))


def test_integers_too_large_for_float64_stay_apart():
    assert rs.rank(2**62 + np.array([2, 0, 1])).tolist() == [3, 1, 2]


def test_empty():
    assert rs.rank(np.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("n", [15, 16, 17, 33, 129, 700, 2048, 2049, 4096, 4097])
def test_batches_of_short_columns(isa, n):
    """Around the sizes at which the sorting network starts, pads and stops."""
    rng = np.random.default_rng(n)
    x = shapes.columns(rng, "mixed", n, 21)
    x[:, 3], x[0, 4], x[:2, 5], x[:, 6] = 1, np.inf, (1.7e308, -1.7e308), x[:, 6] * 1e-310
    np.testing.assert_array_equal(rs.rank(x, "ordinal"), rankdata(x, "ordinal", axis=0))
