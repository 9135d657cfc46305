import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve import ops


@given(n=st.integers(5, 60), p=st.integers(1, 6), seed=st.integers(0, 99))
def test_against_the_definition(n, p, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.lognormal(size=(n, p)) * 1e150, rng.normal(size=n) + 100
    c = (x - x.mean(axis=0)) / 1e150
    expected = [[np.corrcoef(a * b, y)[0, 1] * n**0.5 for a in c.T] for b in c.T] * (1 - np.eye(p))
    np.testing.assert_allclose(
        ops.pair_scores(torch.tensor(x), torch.tensor(y)), expected, atol=1e-9
    )


def test_derivatives():
    x, y = (
        torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in ((9, 3), (9,))
    )
    assert torch.autograd.gradcheck(ops.pair_scores, (x, y), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(ops.pair_scores, (x, y))


def test_constants_score_0_with_finite_gradients():
    signs = torch.tensor([1.0, -1] * 10)
    x = torch.stack([signs, signs, torch.full((20,), 0.1), torch.randn(20)], 1).requires_grad_()
    z = ops.pair_scores(x, torch.randn(20))
    assert (z[:3, :3].abs().max(), z[0, 3] != 0) == (0, True)
    assert torch.autograd.grad(z.sum(), x)[0].isfinite().all()
    assert not ops.pair_scores(x, torch.ones(20)).any()


def test_a_batch_and_a_planted_pair():
    x = torch.randn(2, 2000, 30)
    z = ops.pair_scores(x, x[..., 3] * x[..., 7] + 3 * torch.randn(2, 2000))
    assert z[1].argmax() == 3 * 30 + 7
    assert z[0, 10:, 10:].std() == pytest.approx(1, abs=0.15)


def test_bad_shapes():
    with pytest.raises(rs.InputError, match=r"got \(5, 2\) and \(4,\)"):
        ops.pair_scores(torch.randn(5, 2), torch.randn(4))
