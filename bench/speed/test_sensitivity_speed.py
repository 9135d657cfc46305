import torch

from baselines import extra_megabytes
from ranksieve import ops
from ranksieve.nn.networks import mlp

N, P = 10_000, 5000


def test_sensitivity_against_autograd(in_turns, figure):
    torch.manual_seed(0)
    model, x = mlp([P, 64, 64, 1]), torch.randn(N, P)

    def plain():
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(model(leaf).sum(), leaf)[0].sum(0)

    torch.testing.assert_close(ops.input_sensitivity(model, x), plain(), rtol=1e-3, atol=1e-3)
    ours, theirs = in_turns(lambda: ops.input_sensitivity(model, x), plain, rounds=10)
    figure(theirs / ours, "times faster", at_least=2.5, detail=f"{ours * 1e3:.0f} ms")


def test_sensitivity_memory(figure):
    # The absolute sum can't use the factored form, so it forms each batch's whole gradient.
    setup = (
        "import torch; from ranksieve import ops; from ranksieve.nn.networks import mlp;"
        f"model, x = mlp([{P}, 64, 64, 1]), torch.randn({N}, {P}); "
        "ops.input_sensitivity(model, x[:9])"
    )
    extra = extra_megabytes(
        setup, "ops.input_sensitivity(model, x, batch_size=256, kind='absolute')"
    )
    figure(extra / (N * P * 4 / 2**20), "of the input", at_most=0.25, detail=f"{extra:.0f} MB")
