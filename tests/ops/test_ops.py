"""The hard ops against brute force, on the kernels and on the portable path."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

import ranksieve as rs
from ranksieve import ops
from support import reference, shapes
from support.strategies import seeds


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("method", ["max", "min", "average", "dense", "ordinal"])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_rank(backend, method, dim):
    x = torch.randint(5, (7, 8, 9), generator=torch.Generator().manual_seed(0)).float()
    assert_close(ops.rank(x, method, dim), rankdata(x, method, axis=dim))


@settings(max_examples=40)
@given(
    seeds,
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
        (torch.zeros(4, 2, 2), torch.arange(4), "2 rows but y has 4 .* is a batch"),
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


def test_xi_takes_one_response():
    with pytest.raises(rs.InputError, match="y must be a vector"):
        ops.xi(torch.zeros(4, 2), torch.eye(4))


@given(seeds, st.integers(2, 120), st.integers(1, 4), st.sampled_from(shapes.KINDS))
def test_k_nearest_neighbors(backend, seed, n, d, kind):
    rng = np.random.default_rng(seed)
    x, k = shapes.columns(rng, kind, n, d), int(rng.integers(1, n))
    assert_close(ops.nearest_neighbors(torch.tensor(x), k), reference.nearest_rows(x, k))


def test_k_must_leave_enough_rows(backend):
    x = torch.randn(5, 2)
    for k, mask in ((5, None), (0, None), (3, torch.arange(5) < 3)):
        with pytest.raises(rs.InputError, match="k "):
            ops.nearest_neighbors(x, k, mask=mask)


@pytest.mark.parametrize("op", [ops.xi, ops.codec, ops.foci_scores, ops.soft_codec])
def test_leading_dimensions_are_separate_problems(backend, op):
    x, y, mask = torch.randn(2, 3, 20, 4), torch.randn(2, 3, 20), torch.rand(2, 3, 20) < 0.8
    each = [
        op(a[m], b[m]) for a, b, m in zip(*(t.flatten(0, 1) for t in (x, y, mask)), strict=True)
    ]
    found = op(x.where(mask[..., None], torch.nan), y.where(mask, torch.nan), mask=mask)
    torch.testing.assert_close(found, torch.stack(each).unflatten(0, (2, 3)))
    shared = op(x, y[0, 0], mask=mask[0, 0])
    torch.testing.assert_close(shared[0, 0], found[0, 0])
    mapped = torch.vmap(lambda x, y, mask: op(x, y, mask=mask))
    torch.testing.assert_close(mapped(x, y[:, 0], mask[:, 0])[:, 0], found[:, 0])
    torch.testing.assert_close(
        mapped(x[0, :, :, 0], y[0], mask[0])[1], op(x[0, 1, :, 0], y[0, 1], mask=mask[0, 1])
    )
    assert op(x[:0], y[:0]).shape == (0, *found.shape[1:])


@pytest.mark.parametrize("method", ["max", "min", "average", "dense", "ordinal"])
def test_masked_ranks(backend, method):
    x, mask = torch.tensor([torch.inf, 2, torch.nan, 0, 2]), torch.tensor([1, 1, 0, 1, 1]) == 1
    found = ops.rank(x, method, mask=mask)
    assert found[2] == 0
    torch.testing.assert_close(found[mask], ops.rank(x[mask], method))


def test_a_mask_must_be_a_tensor():
    x, mask = torch.randn(5, 2), [True] * 5
    with pytest.raises(rs.InputError, match="bool tensor"):
        ops.soft_codec(x, x[:, 0], mask=mask)
    with pytest.raises(RuntimeError, match=r"Tensor.*argument 'mask'.*'list'"):
        ops.xi(x, x[:, 0], mask=mask)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (torch.ones(5), "bool tensor"),
        (torch.ones(4, dtype=torch.bool), r"shape \(5,\)"),
    ],
)
def test_bad_masks(mask, message):
    x = torch.randn(5, 2)
    for call in (
        lambda: ops.rank(x, mask=mask),
        lambda: ops.soft_rank(x, dim=0, mask=mask),
        lambda: ops.soft_codec(x, x[:, 0], mask=mask),
        lambda: ops.xi(x, x[:, 0], mask=mask),
        lambda: ops.nearest_neighbor(x, mask=mask),
        lambda: ops.pairwise_diversity(x, mask=mask),
    ):
        with pytest.raises(rs.InputError, match=message):
            call()
