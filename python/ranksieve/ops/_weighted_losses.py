"""T for k neighbours, centring or several responses, in plain torch on any device."""

import torch
from torch import Tensor

from ranksieve.ops._arguments import chunks
from ranksieve.ops._nearest_neighbor import TIE_FACTOR, squared_distances
from ranksieve.ops._response import pair_values
from ranksieve.stats.neighborhood import Neighborhood


def _shares(distances: Tensor, k: int) -> Tensor:
    """Rows nearer than the k-th weigh 1 / k, and those tied with it share what is left."""
    kth = distances.kthvalue(k, dim=-1, keepdim=True).values
    nearer = (distances * TIE_FACTOR < kth).to(distances.dtype)
    tied = (distances <= kth * TIE_FACTOR).to(distances.dtype) - nearer
    return (nearer + tied * (k - nearer.sum(-1, keepdim=True)) / tied.sum(-1, keepdim=True)) / k


def weighted_scores(
    base: tuple[Tensor, Tensor],
    candidates: tuple[Tensor, Tensor],
    responses: list[tuple[Tensor, bool]],
    neighborhood: Neighborhood,
) -> Tensor:
    """The mean T of the base with each candidate in turn.

    The first two are columns with their weights. A response is ranks, and whether it is nominal.
    """
    columns, weights = candidates
    n, p = columns.shape

    def pair_losses(rows: slice) -> Tensor:
        kinds = (("mismatch" if nominal else "excess", ranks) for ranks, nominal in responses)
        return torch.stack([pair_values(kind, ranks[rows, None] - ranks) for kind, ranks in kinds])

    spans = chunks(n, n * len(responses))
    means = torch.stack([pair_losses(rows).sum(1) for rows in spans]).sum(0) / n
    null_losses, scores = means.sum(1)[:, None, None], weights.new_zeros(p)
    chance = means[:, None] if neighborhood.centered else null_losses / n
    for rows in spans:
        shared = squared_distances(base[0], rows, base[1])
        values = ((chance - pair_losses(rows)) / null_losses).mean(0)
        for part in chunks(p, shared.numel()):
            own = columns.T[part]
            gaps = (own[:, rows, None] - own[:, None]) * weights[part, None, None]
            scores[part] += (_shares(shared + gaps.square(), neighborhood.k) * values).sum((1, 2))
    return scores
