import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._types import Array
from ranksieve.columns.memory import as_source
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import check_samples, chunks, require_finite, widest_float
from ranksieve.ops._library import define_constant
from ranksieve.stats.features import Features

TIE_FACTOR = 1 + 1e-9


def nearest_neighbor(x: Tensor) -> Tensor:
    """For each row of `x`, the index of the nearest other row; the lowest on ties."""
    nearest: Tensor = _op(x)
    return nearest


def _allocate(x: Tensor) -> Tensor:
    check_samples("nearest_neighbor", x)
    return x.new_empty(x.shape[0], dtype=torch.int64)


def _cpu(out: Array, x: Array) -> None:
    points = Features(as_source(x), "x", None, "error", _core.Scaling.none, 0).points()
    _core.nearest_neighbors(points.columns, points.weights, torch.get_num_threads(), out)


def squared_distances(x: Tensor, rows: slice, weights: Tensor | None = None) -> Tensor:
    """From `rows` to every row of the matrix `x`; infinite from a row to itself."""
    distances = x.new_zeros(rows.stop - rows.start, len(x))
    for d, column in enumerate(x.T):
        gaps = column[rows, None] - column
        distances += (gaps if weights is None else gaps * weights[d]).square()
    distances.diagonal(rows.start).fill_(torch.inf)
    return distances


def is_nearest(distances: Tensor) -> Tensor:
    return distances <= distances.amin(-1, keepdim=True) * TIE_FACTOR


def _portable(out: Tensor, x: Tensor) -> None:
    require_finite("nearest_neighbor", x)
    x = x.reshape(len(x), -1).to(widest_float(x))
    for rows in chunks(len(x), len(x)):
        out[rows] = is_nearest(squared_distances(x, rows)).to(torch.uint8).argmax(1)


def _on_cuda(out: Tensor, x: Tensor) -> None:
    require_finite("nearest_neighbor", x)
    x = x.reshape(len(x), -1).double()
    ones = x.new_ones(x.shape[1])
    out.copy_(_cuda.nearest(x[:, :-1], ones[:-1], x[:, -1:], ones[-1:], x[:, 0], "excess")[1][0])


_op = define_constant(
    "nearest_neighbor(Tensor x) -> Tensor",
    allocate=_allocate,
    cpu=_cpu,
    cuda=_on_cuda,
    portable=_portable,
)
