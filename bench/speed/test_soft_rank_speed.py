import pytest
import torch

from ranksieve import ops


@pytest.mark.parametrize("spread", ["pooled", "apart"])
@pytest.mark.parametrize("shape", [(256, 1000), (1, 1_000_000)], ids=str)
@pytest.mark.full
def test_soft_rank_against_torchsort(in_turns, figure, shape, spread):
    """The default strength makes a row one pool, which needs no sort; a small one leaves many."""
    torchsort = pytest.importorskip("torchsort", reason="needs torchsort: run `make torch-peers`")
    torch.manual_seed(0)
    torch.set_num_threads(2)
    x, weights = torch.randn(shape, requires_grad=True), torch.randn(shape)
    strength = 1.0 if spread == "pooled" else 1 / shape[1]

    def both_passes(function, x):
        ranks = function(x)
        return ranks, torch.autograd.grad(ranks, x, weights.to(x))[0]

    def ours(x):
        return ops.soft_rank(x, strength)

    def theirs(x):
        return torchsort.soft_rank(x, regularization_strength=strength)

    # In float32, torchsort loses digits at this length.
    wide = x.detach().double().requires_grad_()
    torch.testing.assert_close(
        both_passes(ours, wide), both_passes(theirs, wide), rtol=1e-6, atol=1e-3
    )
    fast, slow = in_turns(lambda: both_passes(ours, x), lambda: both_passes(theirs, x), rounds=15)
    figure(
        slow / fast,
        "times faster",
        at_least=5 if shape[0] > 1 else 3,
        detail=f"{fast * 1e3:.1f} ms",
    )


@pytest.mark.measurement
def test_soft_rank_against_torch_sort(in_turns, figure):
    """With many pools, forward and backward."""
    torch.set_num_threads(2)
    x, weights = torch.randn(256, 1000, requires_grad=True), torch.randn(256, 1000)
    ours, theirs = in_turns(
        lambda: torch.autograd.grad(ops.soft_rank(x, 1e-3), x, weights),
        lambda: torch.autograd.grad(x.sort().values, x, weights),
        rounds=15,
    )
    figure(theirs / ours, "times faster", detail=f"{ours * 1e3:.1f} ms")
