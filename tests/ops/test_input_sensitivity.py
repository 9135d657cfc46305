import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import ranksieve as rs
from ranksieve import ops
from ranksieve.nn.networks import BODIES, dense_first
from ranksieve.ops import _input_sensitivity
from support.strategies import seeds

P = 6


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.first, self.other, self.head = nn.Linear(P, P), nn.Linear(P, P), nn.Linear(P, 1)
        self.wiring = wiring

    def forward(self, x):
        return self.head(self.wiring(self, x).tanh())


def with_hook(register):
    model = Wired(lambda m, x: m.first(x))
    register(model.first)
    return model


def after_first(*layers):
    return nn.Sequential(*layers, nn.Tanh(), nn.Linear(4, 1))


# Each maker, and whether the factored form is valid for it.
MODELS = {
    **{body: (lambda body=body: dense_first(body, P, 1), True) for body in BODIES},
    "no bias": (lambda: after_first(nn.Linear(P, 4, bias=False)), True),
    "in-place activation": (lambda: after_first(nn.Linear(P, 4), nn.ReLU(inplace=True)), True),
    "batch norm": (lambda: after_first(nn.Linear(P, 4), nn.BatchNorm1d(4), nn.Dropout()), True),
    "weight norm": (
        lambda: after_first(nn.utils.parametrizations.weight_norm(nn.Linear(P, 4))),
        True,
    ),
    "reshaped": (lambda: after_first(nn.Unflatten(1, (2, 3)), nn.Flatten(), nn.Linear(P, 4)), True),
    "first layer reused": (lambda: Wired(lambda m, x: m.first(m.first(x).sin())), True),
    "output hook": (
        lambda: with_hook(lambda f: f.register_forward_hook(lambda m, i, o: o * o)),
        True,
    ),
    "input hook": (
        lambda: with_hook(lambda f: f.register_forward_pre_hook(lambda m, i: i[0].sin())),
        False,
    ),
    "skip": (lambda: Wired(lambda m, x: m.first(x).relu() + x), False),
    "two branches": (lambda: Wired(lambda m, x: m.first(x) * m.other(x)), False),
    "normalised first": (lambda: after_first(nn.LayerNorm(P), nn.Linear(P, 4)), False),
    "input as the bias": (lambda: Wired(lambda m, x: torch.addmm(x, x, m.first.weight)), False),
    "per token": (
        lambda: after_first(nn.Unflatten(1, (2, 3)), nn.Linear(3, 2), nn.Flatten()),
        False,
    ),
    "changes its input": (lambda: after_first(nn.ReLU(inplace=True), nn.Linear(P, 4)), False),
}


def make(name):
    torch.manual_seed(0)
    return MODELS[name][0]().double(), torch.randn(50, P, dtype=torch.float64)


def row_gradients(model, x):
    model.eval()
    return torch.cat(
        [
            torch.autograd.functional.jacobian(lambda r: model(r.clone()).sum(), row[None])
            for row in x
        ]
    )


@pytest.mark.parametrize("name", MODELS)
def test_equals_autograd(name, monkeypatch):
    model, x = make(name)
    find, products, before = _input_sensitivity._only_dense_use, [], x.clone()
    monkeypatch.setattr(
        _input_sensitivity, "_only_dense_use", lambda *a: products.append(find(*a)) or products[-1]
    )
    found = {
        kind: ops.input_sensitivity(model, x, batch_size=16, kind=kind)
        for kind in ("signed", "absolute", "squared")
    }
    gradients = row_gradients(model, x)
    expected = {"signed": gradients, "absolute": gradients.abs(), "squared": gradients**2}
    torch.testing.assert_close(
        found, {k: v.sum(0) for k, v in expected.items()}, rtol=1e-10, atol=1e-12
    )
    assert [product is not None for product in products] == [MODELS[name][1]] * 4
    assert torch.equal(x, before)


def test_outputs_and_shapes():
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(6, 3)), torch.randn(9, 2, 3)
    weights = model[1].weight.detach().reshape(3, 2, 3)
    torch.testing.assert_close(ops.input_sensitivity(model, x, 1), 9 * weights[1])
    contrast = ops.input_sensitivity(model, x, lambda out: out[:, 0] - out[:, 2])
    torch.testing.assert_close(contrast, 9 * (weights[0] - weights[2]))
    torch.testing.assert_close(
        ops.input_sensitivity(lambda x: x[:, 0, 0] ** 2, x)[0, 0], 2 * x[:, 0, 0].sum()
    )
    with pytest.raises(rs.InputError, match="output="):
        ops.input_sensitivity(model, x)
    with pytest.raises(rs.InputError, match="3 values per row"):
        ops.input_sensitivity(model, x, 3)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x


@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_leaves_the_model_as_it_was(context):
    model = nn.Sequential(
        nn.Linear(P, 4), nn.BatchNorm1d(4), Counting(), nn.Dropout().eval(), nn.Linear(4, 1)
    )
    model(torch.randn(8, P)).sum().backward()
    model[0].bias.grad = None

    def state():
        gradients = [p.grad if p.grad is None else p.grad.tolist() for p in model.parameters()]
        tensors = [tensor.tolist() for tensor in model.state_dict().values()]
        return gradients, tensors, [m.training for m in model.modules()]

    before = state()
    with context():
        assert ops.input_sensitivity(model, torch.randn(8, P)).abs().sum() > 0
        with pytest.raises(rs.InputError):
            ops.input_sensitivity(model, torch.randn(8, P), output=5)
    assert state() == before


def check_column_sums(seed, n, p, dtype):
    values = (np.random.default_rng(seed).normal(size=(p, n)) + 100).astype(dtype).T
    wide = values.astype(float)
    expected = [wide.sum(0), abs(wide).sum(0), (wide**2).sum(0)]
    np.testing.assert_allclose(
        torch.ops.ranksieve.column_sums(torch.tensor(values) * -1)[1:], expected[1:], rtol=1e-13
    )
    np.testing.assert_allclose(
        torch.ops.ranksieve.column_sums(torch.tensor(values)), expected, rtol=1e-13
    )


@given(seeds, st.integers(0, 300), st.integers(1, 1100), st.sampled_from(["f4", "f8"]))
def test_sums_are_kept_in_float64(isa, seed, n, p, dtype):
    check_column_sums(seed, n, p, dtype)


def test_sums_of_many_rows(backend):
    check_column_sums(0, 40_000, 3, "f4")


@given(
    st.lists(st.integers(-8, 30), max_size=60), st.sampled_from([0.05, 0.1, 0.3]), st.integers(0, 1)
)
def test_mirror_threshold_by_definition(values, alpha, offset):
    m = np.array(values, dtype=float)
    passing = [
        t for t in abs(m) if t > 0 and (offset + sum(m <= -t)) / max(sum(m >= t), 1) <= alpha
    ]
    assert ops.mirror_threshold(torch.tensor(m), alpha, offset) == min(passing, default=np.inf)


@pytest.mark.parametrize("arguments", [([1.0], 0.0), ([1.0], 0.1, 2), ([np.nan], 0.1), (1.0, 0.1)])
def test_mirror_threshold_checks(arguments):
    with pytest.raises(rs.InputError):
        ops.mirror_threshold(torch.tensor(arguments[0]), *arguments[1:])
