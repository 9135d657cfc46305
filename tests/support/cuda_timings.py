"""What the CUDA kernels are timed on, and their targets. It needs torch and NumPy alone."""

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ranksieve import ops


def with_gradient(op):
    return lambda x, y: torch.autograd.grad(op(x, y), x)[0]


def dense_soft_codec(z, y, beta=5.0):
    n, ranks = len(y), torch.searchsorted(y.sort().values, y, right=True).to(z.dtype)
    distances = torch.cdist(z, z).masked_fill(torch.eye(n, dtype=bool, device=z.device), torch.inf)
    loss = (torch.softmax(-beta * distances, 1) * (ranks[:, None] - ranks).clamp(min=0)).sum()
    return 1 - loss / ((n * n - 1) / 6)


def foci_step(x, y, n_responses=1, **options):
    responses = torch.stack([y.roll(shift) for shift in range(n_responses)], 1)
    return ops.foci_scores(x, responses, x[:, :2], **options)


@dataclass(frozen=True)
class Timed:
    shape: tuple[int, int]
    op: Callable
    #: By default the same op, with the kernels off.
    baseline: Callable | None = None
    least_speedup: float = 1
    #: For an op that is bound by memory: how often it must move its input's bytes.
    n_passes: int = 0
    dtype: torch.dtype = torch.float32

    @property
    def n_bytes(self):
        return self.n_passes * self.shape[0] * self.shape[1] * self.dtype.itemsize


LEAST_BANDWIDTH = 0.7
_LARGE = 65_536, 4096


def _diversity(x, y):
    return ops.pairwise_diversity(x, "none")


def _column_sums(x, y):
    return torch.ops.ranksieve.column_sums(x)


def _soft_rank(x, y):
    return ops.soft_rank(x, 4 / x.shape[1]).square().sum()


TIMED = {
    "rank, long rows": Timed((2000, 5000), lambda x, y: ops.rank(x, dim=1)),
    "rank, short rows": Timed((50_000, 200), lambda x, y: ops.rank(x, dim=1)),
    "soft_rank and gradient, short rows": Timed((1000, 256), with_gradient(_soft_rank)),
    "soft_rank and gradient, long rows": Timed((16, 100_000), with_gradient(_soft_rank)),
    "nearest_neighbor": Timed((20_000, 8), lambda x, y: ops.nearest_neighbor(x)),
    "FOCI step": Timed((2000, 1000), foci_step, least_speedup=10),
    "FOCI step, 20 neighbours": Timed((2000, 200), partial(foci_step, neighbors=20)),
    "FOCI step, 100 responses": Timed((2000, 200), partial(foci_step, n_responses=100)),
    "FOCI step, tied values": Timed((2000, 200), lambda x, y: foci_step(x.round().clamp(-1, 1), y)),
    "soft_codec and gradient, against dense torch": Timed(
        (16_384, 8), with_gradient(ops.soft_codec), with_gradient(dense_soft_codec), 5
    ),
    "pairwise_diversity": Timed(_LARGE, _diversity, n_passes=1),
    "pairwise_diversity, bfloat16": Timed(_LARGE, _diversity, n_passes=1, dtype=torch.bfloat16),
    "pairwise_diversity and gradient": Timed(
        _LARGE, with_gradient(lambda x, y: ops.pairwise_diversity(x)), n_passes=3
    ),
    "column_sums": Timed(_LARGE, _column_sums, n_passes=1),
    "column_sums, float16": Timed(_LARGE, _column_sums, n_passes=1, dtype=torch.float16),
}


def finished(call):
    result = call()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result


def least_seconds(call):
    """Quick calls are queued in batches, as training queues them."""
    finished(call)
    count = max(1, min(50, int(0.05 / timeit.timeit(partial(finished, call), number=1))))
    batch = partial(timeit.timeit, call, number=count)
    return min(timeit.repeat(partial(finished, batch), number=1, repeat=3)) / count


def peak_bandwidth():
    """In bytes a second, from the memory's clock and width, which an older torch doesn't give."""
    device = torch.cuda.get_device_properties(0)
    if not hasattr(device, "memory_clock_rate"):
        return float("nan")
    return 2e3 * device.memory_clock_rate * device.memory_bus_width / 8


def kernel_and_plain(timed, set_variable, device="cuda"):
    """Calls of an op with our kernel and with plain torch, once they are seen to agree."""
    torch.manual_seed(0)
    x = torch.randn(timed.shape, device=device, dtype=timed.dtype, requires_grad=True)
    y = torch.randperm(timed.shape[0], device=device).float()

    def run(kernels, op):
        set_variable("RANKSIEVE_CUDA_KERNELS", kernels)
        return op(x, y)

    calls = partial(run, "1", timed.op), partial(run, "0", timed.baseline or timed.op)
    found, expected = (call().detach().float() for call in calls)
    assert (found - expected).norm() <= 1e-3 * expected.norm()
    return calls
