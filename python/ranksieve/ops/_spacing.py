"""The usual gap between a row's neighbouring values, which `strength="auto"` follows."""

import torch
from torch import Tensor

from ranksieve.ops._library import define_constant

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
