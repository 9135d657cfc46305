"""Projecting the last dimension onto a permutahedron: the irreducible part of the soft ranks.

csrc/isotonic/pools.h has the mathematics. The second result numbers the pool of each input, and for
a sort also that of each output. Within fixed pools the projection is linear.

Pooling adjacent violators is sequential. The portable form instead splits all stretches at once,
where their centred running sum is least, until none dips: about log n rounds.
"""

import ctypes
import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError, check_choice
from ranksieve._types import Array
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import check_mask, chunks, is_read, result_type, widest_float
from ranksieve.ops._library import Kernel, define, differentiate
from ranksieve.ops._private import EXTENSION_FILE


@cache
def _lend_openmp() -> None:
    """torch's idle threads spin after each of its ops, and would take the cores from new ones."""
    start = getattr(ctypes.CDLL(EXTENSION_FILE), "GOMP_parallel", None)
    _core.lend_openmp((start and ctypes.cast(start, ctypes.c_void_p).value) or 0)


class TorchThreads:
    """Within it, this thread's kernels borrow torch's team, where that is OpenMP's."""

    def __enter__(self) -> int:
        _lend_openmp()
        _core.borrow_team(count := torch.get_num_threads())
        return count

    def __exit__(self, *_: object) -> None:
        _core.borrow_team(0)


class _Stretches:
    """Of a flat vector, from a flag at each one's first position."""

    def __init__(self, is_first: Tensor) -> None:
        self.index, starts = is_first.cumsum(0) - 1, is_first.nonzero()[:, 0]
        self.count, self.first = len(starts), starts[self.index]

    def reduce(self, values: Tensor, how: str) -> Tensor:
        reduced = values.new_zeros(self.count)
        return reduced.scatter_reduce(0, self.index, values, how, include_self=False)[self.index]

    def centred(self, values: Tensor) -> Tensor:
        """Measured from the first value, so that an offset costs no digits."""
        excess = values - values[self.first]
        return excess - self.reduce(excess, "mean")


def _pattern(counts: Tensor, places: Tensor, kind: str, k: int) -> Tensor:
    if kind == "top_k":
        return (places >= counts - k).to(places.dtype)
    return places + ((1 - counts) / 2 if kind == "centred_rank" else torch.ones_like(counts))


def project_sorted(
    rising: Tensor, counts: Tensor, kind: str, k: int, strength: float
) -> tuple[Tensor, Tensor]:
    """For rows whose first `counts` values rise: the results, and where each one's pool begins."""
    n = rising.shape[1]
    places, counts = torch.arange(n).to(rising), counts[:, None].to(rising)
    is_first = (places == 0) | (places >= counts)
    if kind != "sort":
        # No pool spans a gap wider than the pattern, and huge values would swamp the sums.
        is_first[:, 1:] |= rising.diff() > n * strength
    is_first, data = is_first.flatten(), rising.flatten()
    pattern = _pattern(counts, places, kind, k).flatten()
    point, hull = (pattern, data) if kind == "sort" else (data, pattern)
    while True:
        stretches = _Stretches(is_first)
        spread, residual = stretches.centred(point) / strength, stretches.centred(hull)
        steps = spread - residual
        scale = stretches.reduce(steps.abs(), "amax")
        steps = steps / torch.where(scale > 0, scale, 1)
        before = torch.cat([steps.new_zeros(1), steps.cumsum(0)[:-1]])
        dips = (before - before[stretches.first]).masked_fill(is_first, torch.inf)
        splits = (dips <= 0) & (dips == stretches.reduce(dips, "amin"))
        if not splits.any():
            break
        is_first = is_first | splits
    found = spread + (hull[stretches.first] - residual[stretches.first])
    found = found.clamp(0, 1) if kind == "top_k" else found
    return found.view(rising.shape), (stretches.first % n).view(rising.shape)


_KINDS = _core.Projected.__members__
_DROPPED, _NOT_FINITE = -1, -2


def project(x: Tensor, mask: Tensor | None, kind: str, k: int, strength: float) -> Tensor:
    projected: Tensor = _forward(x, mask, kind, k, strength)[0]
    return projected


def _pools_shape(x: Tensor, kind: str) -> tuple[int, ...]:
    check_choice("kind", kind, _KINDS)
    if not is_read(x) or x.ndim == 0 or x.shape[-1] >= 2**31:
        raise InputError("soft ranks take float32 or float64 rows of fewer than 2^31 values")
    return (*x.shape[:-1], 2 if kind == "sort" else 1, x.shape[-1])


def _allocate(x: Tensor, mask: Tensor | None, kind: str, *_: Any) -> tuple[Tensor, Tensor]:
    if mask is not None:
        check_mask("_project", mask, x, tuple(x.shape))
    pools = x.new_empty(_pools_shape(x, kind), dtype=torch.int32)
    return x.new_empty(x.shape, dtype=result_type(x)), pools


def _rows(x: Array) -> Array:
    return np.ascontiguousarray(x).reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _cpu(
    out: Array, pools: Array, x: Array, mask: Array | None, kind: str, k: int, strength: float
) -> None:
    if x.size:
        kept = None if mask is None else _rows(mask)
        with TorchThreads() as threads:
            _core.project(_rows(x), kept, _KINDS[kind], k, strength, threads, out, pools)


def _on_cuda(
    out: Tensor, pools: Tensor, x: Tensor, mask: Tensor | None, kind: str, k: int, strength: float
) -> None:
    if x.numel() == 0:
        return
    values, out, pools = _cuda.as_rows(x), _cuda.as_rows(out), _cuda.as_rows(pools, 2)
    mask = None if mask is None else _cuda.as_rows(mask)
    for rows in chunks(*values.shape):
        kept, counts = (None, None) if mask is None else (mask[rows], mask[rows].sum(1))
        with _cuda.stream_of(x) as stream:
            stream.project(
                values[rows], kept, counts, _KINDS[kind], k, strength, out[rows], pools[rows]
            )


def _portable(
    out: Tensor,
    pools: Tensor,
    x: Tensor,
    mask: Tensor | None,
    kind: str,
    k: int,
    strength: float,
) -> None:
    if x.numel() == 0:
        return
    n = x.shape[-1]
    values = x.reshape(-1, n).to(widest_float(x))
    kept = torch.ones_like(values, dtype=torch.bool) if mask is None else mask.reshape(-1, n)
    is_bad = (kept & ~values.isfinite()).any(1, keepdim=True)
    rising, order = values.masked_fill(is_bad, 0).masked_fill(~kept, torch.inf).sort()
    is_dropped = rising == torch.inf
    found, begins = project_sorted(
        rising.masked_fill(is_dropped, 0), kept.sum(1), kind, k, strength
    )
    found = found.masked_fill(is_bad, torch.nan).masked_fill(is_dropped, 0).to(out.dtype)
    begins = begins.masked_fill(is_bad, _NOT_FINITE).masked_fill(is_dropped, _DROPPED).int()
    pools = pools.view(len(values), -1, n)
    pools[:, -1] = begins
    pools[:, 0].scatter_(1, order, begins)
    if kind == "sort":
        out.copy_(found.view(out.shape))
    else:
        out.view(-1, n).scatter_(1, order, found)


def _allocate_derivative(values: Tensor, pools: Tensor, kind: str, *_: Any) -> Tensor:
    if tuple(pools.shape) != _pools_shape(values, kind) or pools.dtype != torch.int32:
        raise InputError("the pools don't fit the values")
    return values.new_empty(values.shape, dtype=result_type(values))


def _cpu_derivative(
    out: Array, values: Array, pools: Array, kind: str, strength: float, transposed: bool
) -> None:
    if values.size:
        rows, pools = _rows(values), np.ascontiguousarray(pools)
        with TorchThreads() as threads:
            _core.project_derivative(rows, pools, _KINDS[kind], strength, transposed, threads, out)


def _portable_derivative(
    out: Tensor, values: Tensor, pools: Tensor, kind: str, strength: float, transposed: bool
) -> None:
    inputs, outputs = (pools[..., side, :].long() - _NOT_FINITE for side in (0, -1))
    source, target = (outputs, inputs) if transposed else (inputs, outputs)
    wide = values.to(widest_float(values))
    zeros = wide.new_zeros(*wide.shape[:-1], wide.shape[-1] - _NOT_FINITE)
    sums, counts = (zeros.scatter_add(-1, source, v) for v in (wide, torch.ones_like(wide)))
    sums[..., 0].fill_(torch.nan)
    means = (sums / counts).gather(-1, target)
    found = means if kind == "sort" else (wide - means) / strength
    out.copy_(found.masked_fill(target == _DROPPED - _NOT_FINITE, 0))


_forward = differentiate(
    define(
        "_project(Tensor x, Tensor? mask, str kind, int k, float strength) -> (Tensor, Tensor)",
        allocate=_allocate,
        cpu=_cpu,
        cuda=_on_cuda,
        portable=_portable,
    ),
    keep=lambda out, x, mask, kind, k, strength: ([out[1]], [kind, strength]),
    backward=lambda grad, *kept: [_derivative(grad, *kept, True)],
    tangent=lambda tangents, *kept: _derivative(tangents[0], *kept, False),
)
_derivative: Kernel = differentiate(
    define(
        "_project_derivative(Tensor values, Tensor pools, str kind, float strength, "
        "bool transposed) -> Tensor",
        allocate=_allocate_derivative,
        cpu=_cpu_derivative,
        portable=_portable_derivative,
    ),
    keep=lambda out, values, pools, *constants: ([pools], constants),
    backward=lambda grad, *kept: [_derivative(grad, *kept[:-1], not kept[-1])],
    tangent=lambda tangents, *kept: _derivative(tangents[0], *kept),
)
