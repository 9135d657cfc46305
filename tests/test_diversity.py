import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
import shapes
from ranksieve import ops
from ranksieve.nn import DiversityRegularizer, estimate_diversity


def double_sum(x):
    return (x.double()[:, :, None] - x.double()[:, None]).square().sum((1, 2))


def check_against_the_double_sum(seed, n, d, dtype, mean):
    rng = np.random.default_rng(seed)
    x = torch.tensor(rng.normal(mean, 1, (d, n)), dtype=dtype).T.requires_grad_()
    weights, tolerance = torch.tensor(rng.normal(size=n)), 1e-10 if dtype == torch.float64 else 1e-5
    found, expected = ops.pairwise_diversity(x, "none"), double_sum(x)
    torch.testing.assert_close(found.double(), expected, rtol=tolerance, atol=0)
    ours, literal = (torch.autograd.grad((t * weights).sum(), x)[0] for t in (found, expected))
    torch.testing.assert_close(ours, literal, rtol=0, atol=tolerance * literal.abs().max().item())
    torch.testing.assert_close(ops.pairwise_diversity(x), found.sum())
    torch.testing.assert_close(ops.pairwise_diversity(x, "mean"), found.sum() / (n * d * d))


@given(
    shapes.seeds,
    st.integers(1, 9),
    st.integers(1, 200),
    st.sampled_from([torch.float32, torch.float64]),
    st.sampled_from([0, 1e4]),
)
def test_equals_the_double_sum(isa, seed, n, d, dtype, mean):
    check_against_the_double_sum(seed, n, d, dtype, mean)


def test_many_rows_far_from_zero(backend):
    check_against_the_double_sum(0, 150_000, 8, torch.float32, 1e4)


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
def test_second_derivatives(backend, reduction):
    x = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    for op in (ops.pairwise_diversity, torch.ops.ranksieve.pairwise_diversity):
        assert torch.autograd.gradgradcheck(lambda x, op=op: op(x, reduction), x)


def test_torch_func():
    x = torch.randn(3, 5, dtype=torch.float64)
    found, expected = (
        torch.func.grad(
            lambda x, f=f: torch.func.grad(lambda z: f(z).sum() ** 2)(x).square().sum()
        )(x)
        for f in (ops.pairwise_diversity, double_sum)
    )
    torch.testing.assert_close(found, expected)


def test_the_regulariser_attaches_to_any_layer():
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 1), torch.nn.ReLU(inplace=True))
    x = torch.randn(4, 2, 5)
    expected = -0.5 * double_sum(model[0](x).flatten(1)).sum().float() / (4 * 15**2)
    regularizer = DiversityRegularizer(0.5, normalize=True).attach(model[0])
    model(x)
    copy.deepcopy(model)
    value = regularizer()
    torch.testing.assert_close(value, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, model[0].weight) for v in (value, expected))
    )
    regularizer.remove()
    model(x)
    with pytest.raises(rs.InputError, match="no features"):
        regularizer()
    assert DiversityRegularizer(2)(x) == -2 * ops.pairwise_diversity(x)


def test_the_diversity_estimate():
    x = torch.stack([torch.zeros(100), torch.arange(1.0, 101)], 1)
    assert [estimate_diversity(x, tau).item() for tau in (1, 0.9, 0.01)] == [1, 11, 100]


@pytest.mark.parametrize(
    "arguments", [(torch.zeros(3),), (torch.zeros(3, 0),), (torch.eye(2), "max")]
)
def test_bad_input(arguments):
    with pytest.raises(rs.InputError):
        ops.pairwise_diversity(*arguments)
