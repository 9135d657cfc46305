"""Differentiable ranking and sorting (Blondel, Teboul, Berthet and Djolonga, 2020)."""

import math

import torch
from torch import Tensor

from ranksieve._checks import InputError, check_count, check_number
from ranksieve.ops._arguments import check_dim, mask_along, result_type, widest_float
from ranksieve.ops._library import define_composite
from ranksieve.ops._projection import project


def soft_rank(
    x: Tensor, strength: float = 1.0, dim: int = -1, *, mask: Tensor | None = None
) -> Tensor:
    """Ranks from 1, rising along `dim`, with a gradient. It takes O(n log n).

    Parameters
    ----------
    x : Tensor
        A NaN or an infinity makes the results along its `dim` NaN.
    strength : float
        In the units of x. Values further apart than this get their exact ranks, and no gradient;
        closer ones are drawn towards their mean rank.
    mask : Tensor of bool, optional
        Along `dim`, or of a shape that broadcasts to x's. Where it is False the result is 0.
    """
    return _projected("soft_rank", "rank", x, 0, strength, dim, mask)


def soft_sort(
    x: Tensor, strength: float = 1.0, dim: int = -1, *, mask: Tensor | None = None
) -> Tensor:
    """The values in rising order, with gaps wider than 1 / `strength` smoothed.

    The values that `mask` keeps come first, and zeros follow.
    """
    return _projected("soft_sort", "sort", x, 0, strength, dim, mask)


def soft_top_k(
    x: Tensor, k: int, strength: float = 1.0, dim: int = -1, *, mask: Tensor | None = None
) -> Tensor:
    """Weights from 0 to 1 that sum to `k`, and tend to mark the k largest as `strength` falls.

    If `mask` keeps fewer than k values, each of them gets 1.
    """
    check_dim("soft_top_k", x, dim)
    if check_count("soft_top_k: k", k, least=0) > x.shape[dim]:
        raise InputError(f"soft_top_k: k is {k}, but there are {x.shape[dim]} values along dim")
    return _projected("soft_top_k", "top_k", x, int(k), strength, dim, mask)


def soft_spearman(
    x: Tensor,
    y: Tensor,
    strength: float = 1.0,
    dim: int = -1,
    *,
    mask: Tensor | None = None,
    undefined: float = math.nan,
) -> Tensor:
    """The correlation of x's and y's soft ranks along `dim`, with a gradient in both.

    Where either is constant the result is `undefined`, with a zero gradient.
    """
    x, y = paired("soft_spearman", x, y, dim)
    left, right = (centred_ranks("soft_spearman", t, strength, dim, mask) for t in (x, y))
    is_undefined = (left == 0).all(dim) | (right == 0).all(dim)
    found = torch.where(is_undefined, undefined, correlation(left, right, dim))
    return found.to(result_type(y if y.dtype == torch.float64 else x))


def paired(op: str, x: Tensor, y: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """x and y in one shape. Only their other dimensions broadcast, so (n, 1) never meets (n,)."""
    check_dim(op, x, dim)
    if y.device != x.device:
        raise InputError(f"{op}: the input is on {x.device} but the target is on {y.device}")
    if y.ndim == 1 and y.shape[0] == x.shape[dim]:
        return x, y.expand(x.movedim(dim, -1).shape).movedim(-1, dim)
    if y.shape != x.shape:
        raise InputError(
            f"{op}: the target must have the input's shape, {tuple(x.shape)}, or be a vector along "
            f"dim {dim}; got {tuple(y.shape)}"
        )
    return x, y


def centred_ranks(op: str, x: Tensor, strength: float, dim: int, mask: Tensor | None) -> Tensor:
    """In float64, and without the mean rank, beside which the differences could vanish."""
    wide = x if x.is_complex() else x.to(widest_float(x))
    return _projected(op, "centred_rank", wide, 0, strength, dim, mask)


def correlation(left: Tensor, right: Tensor, dim: int) -> Tensor:
    """Of centred values. If one side is all zero it is 0, with a gradient towards the other."""
    squares = [side.square().sum(dim) for side in (left, right)]
    left_norm, right_norm = (torch.where(s == 0, 1, s).sqrt() for s in squares)
    return (left * right).sum(dim) / left_norm / right_norm


def _projected(
    op: str, kind: str, x: Tensor, k: int, strength: float, dim: int, mask: Tensor | None
) -> Tensor:
    check_dim(op, x, dim)
    strength = check_number(f"{op}: strength", strength, above=0)
    kept = None if mask is None else mask_along(op, mask, x, dim).movedim(dim, -1)
    return project(x.to(result_type(x)).movedim(dim, -1), kept, kind, k, strength).movedim(-1, dim)


_OPTIONS = "float strength=1.0, int dim=-1, *, Tensor? mask=None) -> Tensor"
define_composite(f"soft_rank(Tensor x, {_OPTIONS}", soft_rank)
define_composite(f"soft_sort(Tensor x, {_OPTIONS}", soft_sort)
define_composite(f"soft_top_k(Tensor x, int k, {_OPTIONS}", soft_top_k)
define_composite(f"soft_spearman(Tensor x, Tensor y, {_OPTIONS}", soft_spearman)
