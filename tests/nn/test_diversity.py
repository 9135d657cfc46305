import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint

import ranksieve as rs
from ranksieve import ops
from ranksieve.nn import DiversityRegularizer, estimate_diversity
from support.strategies import seeds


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
    seeds,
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


def test_the_units_can_lie_along_any_dimension(backend):
    x, mask = torch.randn(3, 4, 5), torch.rand(3, 4) < 0.6
    rows = double_sum(x.flatten(0, 1)).reshape(3, 4).float()
    torch.testing.assert_close(ops.pairwise_diversity(x.mT, "none", dim=1), rows)
    spoiled = x.where(mask[..., None], torch.nan)
    found = DiversityRegularizer(1, normalize=True, dim=-1)(spoiled, mask=mask)
    torch.testing.assert_close(found, -rows[mask].mean() / 25)
    torch.testing.assert_close(ops.pairwise_diversity(spoiled, "mean", dim=2, mask=mask), -found)


def test_hessians_by_every_route():
    x, func = torch.randn(2, 3, dtype=torch.float64), torch.func
    expected = func.hessian(lambda x: double_sum(x).sum() ** 2)(x)
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            found = outer(inner(lambda x: ops.pairwise_diversity(x) ** 2))(x)
            torch.testing.assert_close(found, expected)


def twice(layer, a, b):
    return layer(a), layer(b)


def around_no_grad(layer, a, b):
    with torch.no_grad():
        layer(a + 1)
    twice(layer, a, b)
    with torch.no_grad():
        layer(b + 1)


def after_steps_without_it(layer, a, b):
    layer(a + 1).sum().backward()
    layer.eval()(b + 1)
    twice(layer.train(), a, b)


def checkpointed(layer, a, b):
    return checkpoint(twice, layer, a, b, use_reentrant=False)


@pytest.mark.parametrize("run", [twice, around_no_grad, after_steps_without_it, checkpointed])
def test_attached_passes_make_one_batch(run):
    layer, a, b = torch.nn.Linear(4, 5), torch.randn(3, 4), torch.randn(6, 4)
    regularizer = DiversityRegularizer(1, normalize=True)
    expected = torch.autograd.grad(regularizer(layer(torch.cat([a, b]))), layer.weight)
    regularizer.attach(layer)
    for _ in range(2):
        run(layer, a, b)
        torch.testing.assert_close(torch.autograd.grad(regularizer(), layer.weight), expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_may_hold_the_call_too(reentrant):
    layer, x = torch.nn.Linear(4, 5), torch.randn(3, 4, requires_grad=True)
    expected = torch.autograd.grad(-ops.pairwise_diversity(layer(x)), x)[0]
    regularizer = DiversityRegularizer(1).attach(layer)
    checkpoint(lambda x: (layer(x), regularizer())[1], x, use_reentrant=reentrant).backward()
    torch.testing.assert_close(x.grad, expected)


def test_outputs_without_a_gradient_are_refused():
    layer, x = torch.nn.Linear(4, 5), torch.randn(3, 4, requires_grad=True)
    regularizer = DiversityRegularizer(1).attach(layer)
    layer(x)
    checkpoint(layer, x, use_reentrant=True)
    with pytest.raises(rs.InputError, match="use_reentrant=False"):
        regularizer()
    with torch.no_grad():
        expected = -ops.pairwise_diversity(layer(x))
        assert regularizer() == expected
        layer(x)
    with pytest.raises(rs.InputError, match="only under no_grad"):
        regularizer()
