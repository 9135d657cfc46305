import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError, check_count
from ranksieve._types import Array
from ranksieve.data.memory import as_source
from ranksieve.dependence.points import Features
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import chunks, widest_float
from ranksieve.ops._library import define_composite
from ranksieve.ops._problems import check_problems, define_over_rows, rows_of
from ranksieve.ops._value_checks import on_finite_values

TIE_FACTOR = 1 + 1e-9
# Past this the kernel has no screen, and sorting all distances is less work.
_MOST_SCREENED = 64


def nearest_neighbor(x: Tensor, *, mask: Tensor | None = None) -> Tensor:
    """For each row of `x`, the index of the nearest other row; the lowest on ties.

    A row that `mask` drops is nobody's neighbour, and gets -1.
    """
    return nearest_neighbors(x, 1, mask=mask)[..., 0]


def nearest_neighbors(x: Tensor, k: int, *, mask: Tensor | None = None) -> Tensor:
    """As `nearest_neighbor`, but the `k` nearest, nearest first: shape (..., n, k)."""
    nearest: Tensor = _op(x, check_count("nearest_neighbors: k", k), mask)
    return nearest


def _check_k(k: int, n: int) -> None:
    if not 0 < k < n:
        raise InputError(f"nearest_neighbors: k is {k}, but each row has {n - 1} others")


def _allocate(x: Tensor, k: int, mask: Tensor | None) -> Tensor:
    check_problems("nearest_neighbors", x, mask=mask)
    _check_k(k, rows_of(x)[-1])
    return x.new_empty(*rows_of(x), k, dtype=torch.int64)


def _cpu(out: Array, x: Array, k: int) -> None:
    _check_k(k, len(x))
    points = Features(as_source(x), "x", None, "error", _core.Scaling.none, 0).points()
    _core.nearest_neighbors(points.columns, points.weights, k, torch.get_num_threads(), out)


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


def _first_k(distances: Tensor, k: int) -> Tensor:
    """Rows that tie with the nearest not yet taken come together, by index."""
    if k == 1:
        return is_nearest(distances).to(torch.uint8).argmax(1, keepdim=True)
    (rising, order), n = distances.sort(), distances.shape[1]
    ends = torch.searchsorted(rising, rising[:, :k] * TIE_FACTOR, right=True)
    is_start, start = order.new_zeros(len(order), n + 1), order.new_zeros(len(order), 1)
    for _ in range(k):
        start = torch.maximum(start, ends.gather(1, start.clamp(max=k - 1)))
        is_start.scatter_(1, start, 1)
    return (is_start[:, :n].cumsum(1) * n + order).topk(k, largest=False).values % n


def _portable(out: Tensor, x: Tensor, k: int) -> None:
    _check_k(k, len(x))
    x = x.reshape(len(x), -1).to(widest_float(x))
    for rows in chunks(len(x), len(x)):
        out[rows] = _first_k(squared_distances(x, rows), k)


def _on_cuda(out: Tensor, x: Tensor, k: int) -> None:
    if k > _MOST_SCREENED:
        return _portable(out, x, k)
    _check_k(k, len(x))
    columns = x.reshape(len(x), -1).T.double().contiguous()
    with _cuda.stream_of(x) as stream:
        stream.nearest_rows(columns, columns.new_ones(len(columns)), out)


_op = define_over_rows(
    "nearest_neighbors(Tensor x, int k, Tensor? mask=None) -> Tensor",
    result="rows",
    allocate=_allocate,
    cpu=_cpu,
    cuda=on_finite_values("nearest_neighbors", _on_cuda),
    portable=on_finite_values("nearest_neighbors", _portable),
)
define_composite("nearest_neighbor(Tensor x, *, Tensor? mask=None) -> Tensor", nearest_neighbor)
