import pytest
import torch

from ranksieve import ops

BASELINES = {
    "broadcast": (lambda x: (x[:, :, None] - x[:, None]).square().sum(), 1, 1000),
    "closed form": (
        lambda x: 2 * x.shape[1] * (x - x.mean(1, keepdim=True)).square().sum(),
        200,
        1.5,
    ),
}


@pytest.mark.parametrize("name", BASELINES)
def test_diversity_against_torch(in_turns, figure, name):
    baseline, repeats, target = BASELINES[name]
    x = torch.randn(128, 1024, requires_grad=True)

    def both_passes(function, count):
        def run():
            for _ in range(count):
                (gradient,) = torch.autograd.grad(function(x), x)
            return gradient

        return run

    fused, plain = both_passes(ops.pairwise_diversity, 200), both_passes(baseline, repeats)
    torch.testing.assert_close(fused(), plain(), rtol=1e-4, atol=0.01)
    ours, theirs = in_turns(fused, plain)
    ours, theirs = ours / 200, theirs / repeats
    figure(theirs / ours, "times faster", at_least=target, detail=f"{ours * 1e6:.0f} us")
