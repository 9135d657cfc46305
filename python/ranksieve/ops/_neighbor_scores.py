"""The search behind `codec`, `foci_scores` and FOCI itself, on devices other than the CPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from ranksieve.dependence.neighborhood import Neighborhood
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import chunks
from ranksieve.ops._library import takes_cuda_kernels
from ranksieve.ops._nearest_neighbor import TIE_FACTOR, is_nearest, squared_distances
from ranksieve.ops._response import pair_values


class Weighted(NamedTuple):
    """Columns, (p, n), and the weight of each in a distance."""

    columns: Tensor
    weights: Tensor


class Responses(NamedTuple):
    """A column for each response, or each permutation of one."""

    ranks: Tensor
    is_nominal: Tensor
    null_losses: Tensor
    #: For centring: how much more than the average it costs to have each row as a neighbour.
    offsets: Tensor | None
    k: int

    @classmethod
    def of(
        cls, ranks: Tensor, is_nominal: Tensor, neighborhood: Neighborhood, dtype: torch.dtype
    ) -> "Responses":
        """From (n, m) ranks, each the count of values that are no greater."""
        n, ranks = len(ranks), ranks.long()
        counts = ranks.new_zeros(n + 1, ranks.shape[1])
        counts.scatter_add_(0, ranks, torch.ones_like(ranks))
        totals = (counts * torch.arange(n + 1, device=ranks.device)[:, None]).cumsum(0)
        above = totals[-1] - totals.gather(0, ranks) - (n - ranks) * ranks
        # The mean loss of all rows, were each row their neighbour.
        chance = torch.where(is_nominal, n - counts.gather(0, ranks), above).to(dtype) / n
        offsets = (chance - chance.mean(0)).contiguous() if neighborhood.centered else None
        return cls(ranks.int().contiguous(), is_nominal, chance.sum(0), offsets, neighborhood.k)


def neighbor_scores(base: Weighted, candidates: Weighted, y: Responses) -> Tensor:
    """T of the base with each candidate in turn, for each response: (p, m).

    It is NaN for a constant response.
    """
    losses = y.null_losses.new_zeros(len(candidates.weights), len(y.is_nominal))
    (_on_cuda if takes_cuda_kernels(losses) else _portable)(losses, base, candidates, y)
    return 1 - losses / y.null_losses


def _on_cuda(out: Tensor, base: Weighted, candidates: Weighted, y: Responses) -> None:
    (n, m), shared = y.ranks.shape, base.columns.contiguous()
    # The scratch holds two values for each row, and a sum for each response and eight rows.
    for part in chunks(len(out), n * (2 + m // 8)):
        columns, weights = candidates.columns[part].contiguous(), candidates.weights[part]
        with _cuda.stream_of(out) as stream:
            stream.neighbor_losses(
                shared,
                base.weights,
                columns,
                weights,
                y.ranks,
                y.is_nominal,
                y.offsets,
                y.k,
                out[part],
            )


def _portable(out: Tensor, base: Weighted, candidates: Weighted, y: Responses) -> None:
    n, m = y.ranks.shape
    for rows in chunks(n, n * m):
        shared = squared_distances(base.columns.T, rows, base.weights)
        steps = y.ranks[rows, None] - y.ranks
        mismatch, excess = (pair_values(kind, steps) for kind in ("mismatch", "excess"))
        losses = torch.where(y.is_nominal, mismatch, excess).to(out.dtype)
        losses = losses if y.offsets is None else losses - y.offsets
        for part in chunks(len(out), shared.numel()):
            own, weights = candidates.columns[part], candidates.weights[part, None, None]
            gaps = (own[:, rows, None] - own[:, None]) * weights
            out[part].addmm_(_shares(shared + gaps.square(), y.k).flatten(1), losses.flatten(0, 1))


def _shares(distances: Tensor, k: int) -> Tensor:
    """Rows nearer than the k-th weigh 1 / k, and those tied with it share what is left."""
    if k == 1:
        tied = is_nearest(distances).to(distances.dtype)
        return tied / tied.sum(-1, keepdim=True)
    kth = distances.kthvalue(k, dim=-1, keepdim=True).values
    nearer = (distances * TIE_FACTOR < kth).to(distances.dtype)
    tied = (distances <= kth * TIE_FACTOR).to(distances.dtype) - nearer
    return (nearer + tied * (k - nearer.sum(-1, keepdim=True)) / tied.sum(-1, keepdim=True)) / k
