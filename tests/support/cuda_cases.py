"""What the CUDA kernels are checked and timed on. It needs torch and NumPy alone."""

from functools import partial

import numpy as np
import torch

from ranksieve import ops
from support import shapes

# Too few rows to fill a tile or a block, exactly a block, and several blocks with a remainder.
SIZES = [3, 64, 139]
FLOATS = [torch.float32, torch.float64]


def data(kind, n, p):
    rng = np.random.default_rng(n)
    x = shapes.columns(rng, kind, n, p)
    return torch.tensor(x), torch.tensor(shapes.response(rng, "counts", n))


def ranks(n):
    methods = ["max", "min", "average", "dense", "ordinal"]
    return lambda x: [ops.rank(x, m) for m in methods], data("rounded", n, 3)[:1], 1e-10


def neighbours_with_ties(kind, n, d):
    def results(x, y):
        scores = ops.foci_scores(x[:, :2], y, x[:, 2:], y_type="nominal", standardize="scale")
        return [ops.nearest_neighbor(x[:, 2:] / 10), ops.codec(x[:, 2:], y), scores]

    return results, data(kind, n, d + 2), 1e-10


def soft_codec(n, d, dtype, **settings):
    def results(z, y):
        value = ops.soft_codec(z := z.detach().requires_grad_(), y, beta=2.0, **settings)
        return [value, *torch.autograd.grad(value, z)]

    z = data("rounded", n, d)[0].to(dtype) + 100
    z[-1] = z[0]
    y = torch.randn(n).round(decimals=0 if "y_type" in settings else 6)
    return results, (z, y), 1e-9 if dtype == torch.float64 else 1e-4


def masked_soft_codecs():
    def results(z, y, mask):
        values = ops.soft_codec(z := z.detach().requires_grad_(), y, mask=mask)
        return [values, *torch.autograd.grad(values.square().sum(), z)]

    mask = torch.rand(2, 90) < 0.8
    mask[0, :70] = False
    return results, (torch.randn(2, 90, 3).double(), torch.randn(2, 90), mask), 1e-10


def soft_ranks(n, strength):
    def results(x, mask):
        found = [
            ops.soft_rank(x := x.detach().requires_grad_(), strength, mask=mask),
            ops.soft_sort(x, 1 / strength, mask=mask),
            ops.soft_top_k(x, n // 3, 20 * strength),
        ]
        return [*found, *torch.autograd.grad(sum(t.square().sum() for t in found), x)]

    return results, (data("continuous", n, 2)[0].T, torch.rand(2, n) < 0.8), 1e-10


def diversity(d, dtype):
    def results(x):
        rows = ops.pairwise_diversity(x := x.detach().requires_grad_(), "none")
        mean = ops.pairwise_diversity(x, "mean")
        return [rows, mean, *torch.autograd.grad(rows.sqrt().sum() + mean, x)]

    x = (data("continuous", 3, d)[0] + 1e4).to(dtype)
    return results, (x,), 1e-10 if dtype == torch.float64 else 1e-5


def column_sums(n, p, dtype):
    x = data("continuous", n, p)[0].to(dtype)
    return lambda x: [torch.ops.ranksieve.column_sums(x)], (x,), 1e-13


#: Each makes a function, its tensors and a tolerance.
CHECKS = [
    *[partial(ranks, n) for n in SIZES],
    partial(neighbours_with_ties, "genotype", 3, 1),
    partial(neighbours_with_ties, "rounded", 64, 2),
    partial(neighbours_with_ties, "genotype", 139, 3),
    partial(neighbours_with_ties, "near_ties", 70, 2),
    partial(neighbours_with_ties, "genotype", 70, 19),
    partial(soft_codec, 3, 1, torch.float64),
    partial(soft_codec, 64, 17, torch.float32, estimator="paper"),
    partial(soft_codec, 139, 3, torch.float64, y_type="nominal"),
    partial(soft_codec, 139, 2, torch.float32),
    partial(masked_soft_codecs),
    *[partial(soft_ranks, *case) for case in ((3, 1.0), (139, 0.02), (700, 0.004))],
    *[partial(diversity, d, dtype) for d in SIZES for dtype in FLOATS],
    *[partial(column_sums, n, p, t) for n, p in ((1, 3), (139, 64), (70, 139)) for t in FLOATS],
]


def name_of(check):
    return "-".join(map(str, [check.func.__name__, *check.args]))


def assert_like_the_cpu(on_cuda, check):
    torch.manual_seed(0)
    function, tensors, tolerance = check()
    for found, expected in zip(on_cuda(function, *tensors), function(*tensors), strict=True):
        scale = max(expected.abs().max().item(), 1e-2) if expected.is_floating_point() else 0
        torch.testing.assert_close(found, expected, rtol=0, atol=tolerance * scale)


def on_a_side_stream(function, *tensors):
    with torch.cuda.stream(torch.cuda.Stream()):
        return [result.cpu() for result in function(*(t.cuda() for t in tensors))]


def _gradient(op):
    return lambda x, y: torch.autograd.grad(op(x, y), x)[0]


#: The input's shape, and the call.
TIMED = {
    "rank": ((2000, 5000), lambda x, y: ops.rank(x)),
    "nearest_neighbor": ((20_000, 8), lambda x, y: ops.nearest_neighbor(x)),
    "foci_scores": ((2000, 1000), lambda x, y: ops.foci_scores(x, y, x[:, :2])),
    "soft_codec": ((4096, 8), _gradient(ops.soft_codec)),
    "soft_rank": ((1000, 256), _gradient(lambda x, y: (y @ ops.soft_rank(x, 0.01, 0)).sum())),
    "pairwise_diversity": ((128, 1024), _gradient(lambda x, y: ops.pairwise_diversity(x))),
    "column_sums": ((10_000, 5000), lambda x, y: torch.ops.ranksieve.column_sums(x)),
}


def kernel_and_plain(name, set_variable, device="cuda"):
    """Calls of an op with our kernel and with plain torch, once they are seen to agree."""
    shape, op = TIMED[name]
    x = torch.randn(shape, device=device, requires_grad=True)
    y = torch.randn(shape[0], device=device)

    def run(kernels):
        set_variable("RANKSIEVE_CUDA_KERNELS", kernels)
        result = op(x, y)
        result.flatten()[0].item()  # waits for the GPU
        return result

    expected = run("0").double()
    tolerance = 1e-4 * expected.abs().mean().item()
    torch.testing.assert_close(run("1").double(), expected, rtol=1e-4, atol=tolerance)
    return partial(run, "1"), partial(run, "0")
