"""The hard ops against brute force, on the kernels and on the portable path."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

import ranksieve as rs
import reference
import shapes
from ranksieve import ops


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("method", ["max", "min", "average", "dense", "ordinal"])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_rank(backend, method, dim):
    x = torch.randint(5, (7, 8, 9), generator=torch.Generator().manual_seed(0)).float()
    assert_close(ops.rank(x, method, dim), rankdata(x, method, axis=dim))


@settings(max_examples=40)
@given(
    shapes.seeds,
    st.integers(5, 90),
    st.sampled_from(shapes.KINDS),
    st.sampled_from(shapes.RESPONSES),
)
def test_match_brute_force(backend, seed, n, kind, y_kind):
    rng = np.random.default_rng(seed)
    x, y = shapes.columns(rng, kind, n, 4), shapes.response(rng, y_kind, n)
    x[:, 2] = 1
    z, nominal, y_type = rng.integers(0, 2, (n, 2)), y_kind == "nominal", shapes.y_type(y_kind)
    z[:2] = [[0, 0], [0, 0]]
    z[2] = 1
    tx, ty, tz = map(torch.tensor, (x, y, z))

    assert_close(ops.nearest_neighbor(tx), reference.neighbor_sets(x).argmax(axis=1))
    expected = rs.xi(x, y, y_type=y_type) if nominal else [reference.xi(c, y) for c in x.T]
    assert_close(ops.xi(tx, ty, y_type=y_type), expected)
    for covariates, tensor in ((None, None), (z, tz)):
        assert_close(
            ops.codec(tx, ty, tensor, y_type=y_type), reference.codec(x, y, covariates, nominal)
        )
    for standardize in (None, "scale", "bounded"):
        expected = reference.step_scores(z, x, y, standardize, nominal)
        weights = reference.weights_of(z, standardize)
        expected[np.isnan(expected)] = reference.coefficient(z, y, weights, nominal)
        assert_close(ops.foci_scores(tx, ty, tz, y_type=y_type, standardize=standardize), expected)
    assert_close(
        ops.foci_scores(tx, ty, y_type=y_type), [reference.codec(c, y, None, nominal) for c in x.T]
    )


@pytest.mark.parametrize("op", [ops.xi, ops.codec, ops.foci_scores])
def test_constant_y_is_undefined(backend, op):
    with pytest.warns(rs.RanksieveWarning, match="constant"):
        assert op(torch.arange(5.0), torch.ones(5)).isnan()


@pytest.mark.parametrize("op", [ops.xi, ops.codec, ops.foci_scores, ops.soft_codec])
@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (torch.zeros(4, 2), torch.arange(3), "4 rows but y has 3"),
        (torch.zeros(1, 2), torch.arange(1), "at least 2 rows"),
        (torch.zeros(4, 2, 2), torch.arange(4), r"shape \(n,\) or \(n, d\)"),
        (torch.zeros(4, 2), torch.zeros(4, 2, 2), r"y must have shape"),
        (torch.zeros(4, dtype=torch.cfloat), torch.arange(4), "must be real"),
        (torch.arange(3.0), torch.tensor([1, torch.nan, 2]), "NaN"),
    ],
)
def test_bad_input(backend, op, x, y, message):
    with pytest.raises(rs.InputError, match=message):
        op(x, y)


@pytest.mark.parametrize("op", [ops.rank, ops.nearest_neighbor])
def test_nan_is_an_error(backend, op):
    with pytest.raises(rs.InputError, match="NaN"):
        op(torch.tensor([1, torch.nan, 2]))


@pytest.mark.parametrize("op", [ops.xi, ops.soft_codec])
def test_ops_of_one_response(op):
    with pytest.raises(rs.InputError, match="y must be a vector"):
        op(torch.zeros(4, 2), torch.eye(4))
