"""Each op's CUDA kernel beside the same op in plain torch, on the same GPU."""

import pytest
import torch

from ranksieve import ops

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def with_gradient(op):
    return lambda x, y: torch.autograd.grad(op(x, y), x)[0]


CASES = {
    "rank": ((2000, 5000), lambda x, y: ops.rank(x)),
    "nearest_neighbor": ((20_000, 8), lambda x, y: ops.nearest_neighbor(x)),
    "foci_scores": ((2000, 1000), lambda x, y: ops.foci_scores(x, y, x[:, :2])),
    "soft_codec": ((4096, 8), with_gradient(ops.soft_codec)),
    "pairwise_diversity": ((128, 1024), with_gradient(lambda x, y: ops.pairwise_diversity(x))),
    "column_sums": ((10_000, 5000), lambda x, y: torch.ops.ranksieve.column_sums(x)),
}


@pytest.mark.parametrize("name", CASES)
def test_against_plain_torch(in_turns, figure, monkeypatch, name):
    shape, op = CASES[name]
    x, y = (
        torch.randn(shape, device="cuda", requires_grad=True),
        torch.randn(shape[0], device="cuda"),
    )

    def run(kernels):
        monkeypatch.setenv("RANKSIEVE_CUDA_KERNELS", kernels)
        result = op(x, y)
        torch.cuda.synchronize()
        return result

    expected = run("0")
    torch.testing.assert_close(
        run("1").double(),
        expected.double(),
        rtol=1e-4,
        atol=1e-4 * expected.double().abs().mean().item(),
    )
    ours, theirs = in_turns(lambda: run("1"), lambda: run("0"))
    figure(
        theirs / ours, "times faster", detail=f"{ours * 1e3:.2f} ms, {torch.cuda.get_device_name()}"
    )
