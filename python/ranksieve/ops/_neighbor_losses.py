"""The search behind `codec`, `foci_scores` and FOCI itself, on devices other than the CPU."""

from torch import Tensor

from ranksieve.ops import _cuda
from ranksieve.ops._arguments import chunks
from ranksieve.ops._library import define_constant
from ranksieve.ops._nearest_neighbor import is_nearest, squared_distances
from ranksieve.ops._response import pair_values


def neighbor_losses(
    base: Tensor,
    base_weights: Tensor,
    candidates: Tensor,
    weights: Tensor,
    ranks: Tensor,
    nominal: bool,
) -> Tensor:
    """The loss of the base with each candidate column in turn."""
    losses: Tensor = _op(
        base, base_weights, candidates, weights, ranks, "mismatch" if nominal else "excess"
    )
    return losses


def _portable(
    out: Tensor,
    base: Tensor,
    base_weights: Tensor,
    candidates: Tensor,
    weights: Tensor,
    ranks: Tensor,
    kind: str,
) -> None:
    n, p = candidates.shape
    out.zero_()
    for rows in chunks(n, n):
        shared = squared_distances(base, rows, base_weights)
        values = pair_values(kind, ranks[rows, None] - ranks)
        for part in chunks(p, shared.numel()):
            columns = candidates.T[part]
            gaps = (columns[:, rows, None] - columns[:, None]) * weights[part, None, None]
            nearest = is_nearest(shared + gaps.square())
            out[part] += ((values * nearest).sum(2) / nearest.sum(2)).sum(1)


def _on_cuda(
    out: Tensor,
    base: Tensor,
    base_weights: Tensor,
    candidates: Tensor,
    weights: Tensor,
    ranks: Tensor,
    kind: str,
) -> None:
    for part in chunks(len(weights), len(ranks)):
        means, _ = _cuda.nearest(
            base, base_weights, candidates[:, part], weights[part], ranks, kind
        )
        out[part] = means.sum(1)


_op = define_constant(
    "_neighbor_losses(Tensor base, Tensor base_weights, Tensor candidates, Tensor weights, "
    "Tensor ranks, str kind) -> Tensor",
    allocate=lambda base, base_weights, candidates, weights, *_: weights.new_empty(weights.shape),
    portable=_portable,
    cuda=_on_cuda,
)
