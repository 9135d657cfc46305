"""Exact ranks, and a response's pair values, whose loss csrc/rank/response.h defines."""

from typing import Any

import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import check_choice
from ranksieve._types import Array
from ranksieve.numerics.ranks import rank as rank_array
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import (
    as_read,
    check_dim,
    chunks,
    mask_along,
    refuse_if,
    result_type,
)
from ranksieve.ops._library import define_constant

_METHODS = _core.RankMethod.__members__
_NAN_MESSAGE = "x holds missing values (NaN), which have no rank; drop or fill them"


def rank(x: Tensor, method: str = "max", dim: int = 0, *, mask: Tensor | None = None) -> Tensor:
    """Ranks from 1 along `dim`, as `ranksieve.rank`: int64, or floating-point for "average".

    Values where `mask` is False are left out, and get 0.
    """
    if mask is None:
        plain: Tensor = _op(x, method, dim)
        return plain
    check_dim("rank", x, dim)
    is_dropped = ~mask_along("rank", mask, x, dim)
    # Ranking twice puts the dropped values last, even after an infinity.
    codes = _op(x.detach().masked_fill(is_dropped, 0), "max", dim)
    ranks: Tensor = _op(codes.masked_fill(is_dropped, x.shape[dim] + 1), method, dim)
    # A code of 0 marks a NaN that the GPU has yet to report.
    return ranks.masked_fill(is_dropped | (codes == 0), 0).to(_type_of_ranks(x, method))


def _type_of_ranks(x: Tensor, method: str) -> torch.dtype:
    return result_type(x) if method == "average" else torch.int64


def _allocate(x: Tensor, method: str, dim: int) -> Tensor:
    check_choice("method", method, _METHODS)
    check_dim("rank", x, dim)
    return x.new_empty(x.shape, dtype=_type_of_ranks(x, method))


def _mapped(op: Any, x: Tensor, method: str, dim: int) -> Any:
    check_dim("rank", x.new_empty(x.shape[1:], device="meta"), dim)
    return op(x, method, dim + (dim >= 0))


def _cpu(out: Array, x: Array, method: str, dim: int) -> None:
    out[...] = rank_array(x, method, dim, n_threads=torch.get_num_threads())


def _on_cuda(out: Tensor, x: Tensor, method: str, dim: int) -> None:
    if x.numel() == 0:
        return
    values, target = _cuda.as_rows(_sortable(x).movedim(dim, -1)), out.movedim(dim, -1)
    ranks = target.view(values.shape) if target.is_contiguous() else out.new_empty(values.shape)
    has_nan = x.new_empty(len(values), dtype=torch.bool)
    for rows in chunks(*values.shape):
        with _cuda.stream_of(x) as stream:
            stream.rank(values[rows], _METHODS[method], ranks[rows], has_nan[rows])
    if not target.is_contiguous():
        target.copy_(ranks.view(target.shape))
    if x.is_floating_point():
        refuse_if(has_nan.any(), _NAN_MESSAGE)


def _sortable(x: Tensor) -> Tensor:
    """In a type that the kernel reads, and in the same order."""
    if x.dtype == torch.uint64:
        return x.view(torch.int64) ^ torch.iinfo(torch.int64).min
    if x.is_floating_point():
        return as_read(x)
    return x.to(torch.int32 if x.itemsize < 4 or x.dtype == torch.int32 else torch.int64)


def _portable(out: Tensor, x: Tensor, method: str, dim: int) -> None:
    refuse_if(x.isnan().any(), _NAN_MESSAGE)
    values = (x.to(torch.uint8) if x.dtype == torch.bool else x).movedim(dim, -1).contiguous()
    rising, order = values.sort(stable=True)
    if method in ("ordinal", "dense"):
        steps = torch.ones_like(order)
        if method == "dense":
            steps[..., 1:] = rising[..., 1:] != rising[..., :-1]
        ranks = torch.empty_like(order).scatter_(-1, order, steps.cumsum(-1))
    else:
        low = torch.searchsorted(rising, values) + 1
        high = torch.searchsorted(rising, values, right=True)
        ranks = {"min": low, "max": high, "average": (low + high).to(out.dtype) / 2}[method]
    out.copy_(ranks.movedim(-1, dim))


_op = define_constant(
    'rank(Tensor x, str method="max", int dim=0) -> Tensor',
    allocate=_allocate,
    cpu=_cpu,
    cuda=_on_cuda,
    portable=_portable,
    mapped=_mapped,
)


def ranks_and_null_loss(
    y: Tensor, nominal: bool, dtype: torch.dtype, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Along the last dimension. A dropped row has rank 0."""
    ranks, least = (rank(y.detach(), method, -1, mask=mask) for method in ("max", "min"))
    n, below = ranks.amax(-1, keepdim=True), least - 1
    terms = n - (ranks - below) if nominal else below * (n - below)
    return ranks.to(dtype), (terms * (ranks > 0)).to(dtype).sum(-1) / n[..., 0].clamp(min=1)


def pair_values(kind: str, differences: Tensor) -> Tensor:
    """From differences in rank: "excess" is the ordered loss, and "mismatch" the nominal one."""
    if kind == "mismatch":
        return (differences != 0).to(differences.dtype)
    return differences.clamp(min=0) if kind == "excess" else differences
