from typing import Any

import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError, check_choice
from ranksieve._types import Array
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import check_dim, mask_along, result_type
from ranksieve.ops._library import define_constant
from ranksieve.stats.rank import rank as rank_array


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
    return ranks.masked_fill(is_dropped, 0).to(_type_of_ranks(x, method))


def _type_of_ranks(x: Tensor, method: str) -> torch.dtype:
    return result_type(x) if method == "average" else torch.int64


def _allocate(x: Tensor, method: str, dim: int) -> Tensor:
    check_choice("method", method, _core.RankMethod.__members__)
    check_dim("rank", x, dim)
    return x.new_empty(x.shape, dtype=_type_of_ranks(x, method))


def _mapped(op: Any, x: Tensor, method: str, dim: int) -> Any:
    check_dim("rank", x.new_empty(x.shape[1:], device="meta"), dim)
    return op(x, method, dim + (dim >= 0))


def _cpu(out: Array, x: Array, method: str, dim: int) -> None:
    out[...] = rank_array(x, method, dim, n_threads=torch.get_num_threads())


def _refuse_nan(x: Tensor) -> None:
    if x.isnan().any():
        raise InputError("x holds missing values (NaN), which have no rank; drop or fill them")


def _on_cuda(out: Tensor, x: Tensor, method: str, dim: int) -> None:
    # The kernel sorts float64, which can't hold every int64.
    if x.numel() == 0 or (x.dtype == torch.int64 and (x.double().abs() >= 2**53).any()):
        return _portable(out, x, method, dim)
    _refuse_nan(x)
    values = x.movedim(dim, -1)
    ranks = _cuda.ranks(values.reshape(-1, values.shape[-1]), method)
    out.copy_(ranks.reshape(values.shape).movedim(-1, dim))


def _portable(out: Tensor, x: Tensor, method: str, dim: int) -> None:
    _refuse_nan(x)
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
