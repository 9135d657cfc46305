"""The response in torch. csrc/rank/response.h defines the loss."""

import torch
from torch import Tensor

from ranksieve.ops._rank import rank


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
