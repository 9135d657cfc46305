"""Differentiable ranking and sorting (Blondel, Teboul, Berthet and Djolonga, 2020)."""

import math

import torch
from torch import Tensor

from ranksieve._checks import InputError, check_count, check_number
from ranksieve.ops._arguments import (
    as_read,
    check_dim,
    mask_along,
    result_type,
    warn_when_traced,
    widest_float,
)
from ranksieve.ops._library import define_composite, define_constant
from ranksieve.ops._projection import project

# The part of the median that is taken. More would pool the densest stretch whole, and in a short
# row each pool moves the ranks by a larger share.
_PART_PER_GAP, _LEAST_PART, _MOST_PART = 1 / 512, 0.125, 0.5


def _portable(out: Tensor, x: Tensor, mask: Tensor | None) -> None:
    """The median ignores tails and the voids between clusters. Tied values share their gap."""
    if x.shape[-1] < 2 or not x.numel():
        out.fill_(1)
        return
    gaps = (x if mask is None else x.masked_fill(~mask, torch.inf)).sort().values.diff()
    n_gaps = torch.tensor(gaps.shape[-1]) if mask is None else mask.sum(-1, keepdim=True) - 1
    is_gap = (gaps > 0) & gaps.isfinite()
    median = gaps.masked_fill(~is_gap, torch.nan).nanmedian(-1, keepdim=True).values
    part = (n_gaps * _PART_PER_GAP).clamp(_LEAST_PART, _MOST_PART)
    found = part * median * (is_gap.sum(-1, keepdim=True) / n_gaps)
    out.copy_(torch.where(found.isfinite() & (found > 0), found, 1))


spacing = define_constant(
    "_spacing(Tensor x, Tensor? mask) -> Tensor",
    allocate=lambda x, mask: x.new_empty((*x.shape[:-1], 1)),
    portable=_portable,
)


Strength = float | str
# With "auto", a row's unit is its usual gap times this power of its length.
_REACH = {"rank": 0, "centred_rank": 0, "top_k": 0.5, "sort": 1}


def soft_rank(
    x: Tensor, strength: Strength = 1.0, dim: int = -1, *, mask: Tensor | None = None
) -> Tensor:
    """Ranks from 1, rising along `dim`, with a gradient. It takes O(n log n).

    Parameters
    ----------
    x : Tensor
        A NaN or an infinity makes the results along its `dim` NaN.
    strength : float or "auto"
        In the units of x. Values further apart than this get their exact ranks, and no gradient;
        closer ones are drawn towards their mean rank. A row of n values that spans less than
        n / 2 strengths is only shifted and scaled. "auto" follows each row's usual gap.
    mask : Tensor of bool, optional
        Along `dim`, or of a shape that broadcasts to x's. Where it is False the result is 0.
    """
    return _projected("soft_rank", "rank", x, 0, strength, dim, mask)


def soft_sort(
    x: Tensor, strength: Strength = 1.0, dim: int = -1, *, mask: Tensor | None = None
) -> Tensor:
    """The values in rising order, with gaps wider than 1 / `strength` smoothed.

    With "auto", those are gaps wider than the bulk of the row. The values that `mask` keeps
    come first, and zeros follow.
    """
    return _projected("soft_sort", "sort", x, 0, strength, dim, mask)


def soft_top_k(
    x: Tensor, k: int, strength: Strength = 1.0, dim: int = -1, *, mask: Tensor | None = None
) -> Tensor:
    """Weights from 0 to 1 that sum to `k`, and tend to mark the k largest as `strength` falls.

    With "auto", about the root of n values are soft. If `mask` keeps
    fewer than k values, each of them gets 1.
    """
    check_dim("soft_top_k", x, dim)
    if check_count("soft_top_k: k", k, least=0) > x.shape[dim]:
        raise InputError(f"soft_top_k: k is {k}, but there are {x.shape[dim]} values along dim")
    return _projected("soft_top_k", "top_k", x, int(k), strength, dim, mask)


def soft_spearman(
    x: Tensor,
    y: Tensor,
    strength: Strength = 1.0,
    dim: int = -1,
    *,
    mask: Tensor | None = None,
    undefined: float = math.nan,
) -> Tensor:
    """The correlation of x's and y's soft ranks along `dim`, with a gradient in both.

    It is near Spearman's with `strength="auto"`. At a strength above 2 / n of the rows' range, as
    the default is for standardised values, it is Pearson's.

    Where either is constant the result is `undefined`, with a zero gradient.
    """
    x, y = paired("soft_spearman", x, y, dim)
    if dim == -1 and x.ndim == 2 and x.shape[1] == 2 and x.shape[0] > 8:
        warn_when_traced(
            "soft_spearman correlates along the last dim, which has 2 values; give dim=0 to "
            "correlate down the rows as SpearmanLoss does, or dim=1 if you mean it"
        )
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


def centred_ranks(op: str, x: Tensor, strength: Strength, dim: int, mask: Tensor | None) -> Tensor:
    """In float64, and without the mean rank, beside which the differences could vanish."""
    wide = x if x.is_complex() else x.to(widest_float(x))
    return _projected(op, "centred_rank", wide, 0, strength, dim, mask)


def correlation(left: Tensor, right: Tensor, dim: int) -> Tensor:
    """Of centred values. If one side is all zero it is 0, with a gradient towards the other."""
    squares = [side.square().sum(dim) for side in (left, right)]
    left_norm, right_norm = (torch.where(s == 0, 1, s).sqrt() for s in squares)
    return (left * right).sum(dim) / left_norm / right_norm


def checked_strength(name: str, strength: Strength) -> Strength:
    if isinstance(strength, str):
        if strength != "auto":
            raise InputError(f"{name} must be a number above 0, or 'auto'; got {strength!r}")
        return strength
    return check_number(name, strength, above=0)


def _projected(
    op: str, kind: str, x: Tensor, k: int, strength: Strength, dim: int, mask: Tensor | None
) -> Tensor:
    check_dim(op, x, dim)
    strength = checked_strength(f"{op}: strength", strength)
    if x.shape[dim] == 1 and x.numel() > 1 and op != "SpearmanLoss":
        warn_when_traced(f"{op} works along dim={dim}, whose length is 1; give another dim")
    kept = None if mask is None else mask_along(op, mask, x, dim).movedim(dim, -1)
    rows = as_read(x).movedim(dim, -1)
    if not isinstance(strength, str):
        return project(rows, kept, kind, k, strength).movedim(-1, dim)
    wide = rows.to(widest_float(x))
    unit = spacing(wide.detach(), kept)
    if _REACH[kind]:
        count = torch.ones_like(wide) if kept is None else kept.to(wide.dtype)
        unit = unit * count.sum(-1, keepdim=True).clamp(min=1) ** _REACH[kind]
    found = project(wide / unit, kept, kind, k, 1.0)
    return (found * unit if kind == "sort" else found).to(result_type(x)).movedim(-1, dim)


_OPTIONS = "float strength=1.0, int dim=-1, *, Tensor? mask=None) -> Tensor"
define_composite(f"soft_rank(Tensor x, {_OPTIONS}", soft_rank)
define_composite(f"soft_sort(Tensor x, {_OPTIONS}", soft_sort)
define_composite(f"soft_top_k(Tensor x, int k, {_OPTIONS}", soft_top_k)
define_composite(f"soft_spearman(Tensor x, Tensor y, {_OPTIONS}", soft_spearman)
