import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksieve as rs
import reference
import shapes
from ranksieve import ops
from ranksieve.nn import DependencePenalty, SoftCodecLoss

FORMS = [("expected", "ordered"), ("paper", "ordered"), ("expected", "nominal")]


def sample(seed=0, n=23, d=3, dtype=torch.float64, offset=0.0, y_kind="counts"):
    rng = np.random.default_rng(seed)
    z, held = (torch.tensor(rng.normal(size=(n, k)) / k**0.5 + offset, dtype=dtype) for k in (d, 2))
    return z.requires_grad_(), torch.tensor(shapes.response(rng, y_kind, n)), held.requires_grad_()


def check_against_dense(seed, n, d, dtype, offset, form, conditional):
    estimator, y_type = form
    z, y, held = sample(
        seed, n, d, dtype, offset, "counts" if estimator == "expected" else "continuous"
    )
    inputs, held = ((z, held), held) if conditional else ((z,), None)
    found = ops.soft_codec(z, y, held, 3.0, estimator, y_type=y_type)
    expected = reference.soft_codec(z, y, held, 3.0, estimator, y_type == "nominal")
    tolerance = 1e-9 if dtype == torch.float64 else 1e-4
    assert found.dtype == dtype
    assert found.item() == pytest.approx(expected.item(), abs=tolerance)
    for ours, dense in zip(
        *(torch.autograd.grad(t, inputs) for t in (found, expected)), strict=True
    ):
        torch.testing.assert_close(
            ours, dense, rtol=0, atol=tolerance * max(dense.abs().max(), 1e-2)
        )


cases = given(
    shapes.seeds,
    st.integers(8, 130),
    st.integers(1, 20),
    st.sampled_from([torch.float32, torch.float64]),
    st.sampled_from([0.0, 1e4]),
    st.sampled_from(FORMS),
    st.booleans(),
)


@cases
def test_kernels_match_dense(isa, seed, n, d, dtype, offset, form, conditional):
    check_against_dense(seed, n, d, dtype, offset, form, conditional)


@settings(max_examples=30)
@cases
def test_both_backends_match_dense(backend, seed, n, d, dtype, offset, form, conditional):
    check_against_dense(seed, n, d, dtype, offset, form, conditional)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_many_rows(dtype):
    check_against_dense(0, 2001, 3, dtype, 100.0, FORMS[0], False)


def test_two_rows(isa):
    assert ops.soft_codec(torch.tensor([0.0, 1]), torch.tensor([0, 1])) == -1


@pytest.mark.parametrize(("estimator", "y_type"), FORMS)
def test_gradcheck(backend, estimator, y_type):
    z, y, held = sample(n=12)
    assert torch.autograd.gradcheck(
        lambda z, held: ops.soft_codec(z, y, held, 2.0, estimator, y_type=y_type), (z, held)
    )


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_torch_func():
    z, y, _ = sample()
    (expected,) = torch.autograd.grad(ops.soft_codec(z, y), z)
    gradient = torch.func.grad(lambda z: ops.soft_codec(z, y))
    torch.testing.assert_close(gradient(z.detach()), expected)
    torch.testing.assert_close(
        torch.func.vmap(gradient)(torch.stack([z, -z]).detach())[1], -expected
    )


def test_second_derivatives_raise():
    z, y, _ = sample()
    for op in (ops.soft_codec, torch.ops.ranksieve.soft_codec):
        (gradient,) = torch.autograd.grad(op(z, y), z, create_graph=True)
        with pytest.raises(RuntimeError, match="no second derivative"):
            gradient.square().sum().backward()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.func.grad(lambda z: torch.func.grad(ops.soft_codec)(z, y).square().sum())(z.detach())


@pytest.mark.parametrize("y_type", ["ordered", "nominal"])
@pytest.mark.parametrize("kind", ["continuous", "genotype"])
def test_tends_to_codec(backend, kind, y_type):
    rng = np.random.default_rng(0)
    z = torch.tensor(shapes.columns(rng, kind, 150, 3))
    y = (z[:, 0] + torch.tensor(rng.normal(size=150)) > 0.5) + (z[:, 1] > 0) * 1
    hard = ops.codec(z[:, :2], y, z[:, 2], y_type=y_type)
    gaps = [abs(ops.soft_codec(z[:, :2], y, z[:, 2], b, y_type=y_type) - hard) for b in (1, 1e9)]
    assert gaps[1] < 1e-9 < 1e-3 < gaps[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("beta", [5.0, 1e6])
def test_repeated_rows_and_sharp_neighbours_stay_finite(backend, dtype, beta):
    z, y, _ = sample(n=40, dtype=dtype)
    z = torch.cat([z[:20], z[:10], z[:10]]).detach().requires_grad_()
    found, expected = ops.soft_codec(z, y, beta=beta), reference.soft_codec(z, y, beta=beta)
    assert found.item() == pytest.approx(expected.item(), abs=1e-4)
    assert torch.autograd.grad(found, z)[0].isfinite().all()


def test_estimators_under_independence():
    z, y, _ = sample(n=3000, d=2, y_kind="continuous")
    assert abs(ops.soft_codec(z, y)) < 0.02
    assert ops.soft_codec(z, y, estimator="paper").item() == pytest.approx(0.25, abs=0.03)


def test_thread_count_changes_no_bit():
    z, y, _ = sample(n=1500, dtype=torch.float32)
    before, results = torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        value = ops.soft_codec(z, y)
        results.append((value, *torch.autograd.grad(value, z)))
    torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_non_finite_features_give_nan(backend, bad):
    z, y, _ = sample()
    z.data[3, 1] = bad
    value = SoftCodecLoss()(z, y)
    assert value.isnan()
    assert torch.autograd.grad(value, z)[0].isnan().any()


@pytest.mark.parametrize(
    "settings",
    [
        {"beta": 0},
        {"beta": torch.inf},
        {"estimator": "hard"},
        {"estimator": "paper", "y_type": "nominal"},
    ],
)
def test_bad_options(settings):
    with pytest.raises(rs.InputError, match=next(iter(settings))):
        ops.soft_codec(*sample(), **settings)
    with pytest.raises(rs.InputError):
        SoftCodecLoss(**settings)


@pytest.mark.parametrize(
    "module", [SoftCodecLoss(), SoftCodecLoss(estimator="paper"), DependencePenalty()]
)
@pytest.mark.parametrize("n", [1, 16])
@pytest.mark.parametrize("conditional", [False, True])
def test_constant_y_gives_modules_a_zero_loss(module, n, conditional):
    z, _, held = sample(n=n)
    loss = module(z, torch.ones(n, dtype=torch.long), held if conditional else None)
    assert loss == 0
    assert (torch.autograd.grad(loss, z)[0] == 0).all()
    assert n == 1 or ops.soft_codec(z, torch.ones(n)).isnan()


def test_modules():
    z, y, held = sample()
    assert SoftCodecLoss(2.0)(z, y, held) == -ops.soft_codec(z, y, held, 2.0)
    plain = DependencePenalty(standardize=False)
    assert plain(z, y.long()) == ops.soft_codec(z, y, y_type="nominal")
    assert plain(z.reshape(-1, 3, 1), y) == ops.soft_codec(z, y)
    torch.testing.assert_close(DependencePenalty()(z / 100 + 3, y), DependencePenalty()(z, y))
