"""The response in torch. csrc/rank/response.h defines the loss."""

import torch
from torch import Tensor

from ranksieve.ops._rank import rank


def ranks_and_null_loss(y: Tensor, nominal: bool, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    y = y.detach().reshape(-1)
    n, ranks, below = y.shape[0], rank(y), rank(y, "min") - 1
    terms = n - (ranks - below) if nominal else below * (n - below)
    return ranks.to(dtype), terms.to(dtype).sum() / n


def pair_values(kind: str, differences: Tensor) -> Tensor:
    """From differences in rank: "excess" is the ordered loss, and "mismatch" the nominal one."""
    if kind == "mismatch":
        return (differences != 0).to(differences.dtype)
    return differences.clamp(min=0) if kind == "excess" else differences
