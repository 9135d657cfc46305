import math

import torch
from torch import Tensor

from ranksieve._checks import InputError, check_choice
from ranksieve.dependence.problem import SCORE_TOLERANCE
from ranksieve.ops._arguments import as_read, is_nominal, result_type
from ranksieve.ops._library import define_composite
from ranksieve.ops._problems import as_columns, check_problems, rows_of
from ranksieve.ops._response import ranks_and_null_loss
from ranksieve.ops._soft_neighbors import soft_neighbor_means


def soft_codec(
    z: Tensor,
    y: Tensor,
    given: Tensor | None = None,
    beta: float = 5.0,
    estimator: str = "expected",
    *,
    y_type: str = "auto",
    undefined: float = math.nan,
    mask: Tensor | None = None,
) -> Tensor:
    """T(y, z | given) with soft neighbours, and a gradient in `z` and `given`.

    Row i's neighbour is row j with probability softmax(-beta |z_i - z_j|). Time grows as n^2 d,
    and memory as n d. A NaN or infinity in `z` gives NaN, as mixed-precision training expects.

    Parameters
    ----------
    z, given : Tensor, shape (n,), (n, d) or (..., n, d)
        Leading dimensions are separate problems, and are the shape of the result.
    y : Tensor, shape (..., n), or (..., n, m) for the mean over m responses
    beta : float
        As it grows, "expected" tends to `codec`. Nothing is scaled, so it is per unit of z.
    estimator : {"expected", "paper"}
        "expected" is near 0 under independence. "paper" averages the neighbours' ranks before
        comparing them, and is near 0.25 there.
    y_type : {"auto", "ordered", "nominal"}
        "auto" is ordered. Class labels need "nominal".
    undefined : float
        The result, with a zero gradient, if y is constant or `given` fits it perfectly.
    mask : Tensor of bool, shape (..., n), optional
        The rows to keep. Fewer than two give `undefined`.
    """
    check_problems("soft_codec", z, y, given, mask, takes_several=True)
    kind = pair_kind(beta, estimator, y_type)
    dtype, rows = result_type(z), rows_of(z)
    kept = None if mask is None else as_columns(mask & (mask.sum(-1, keepdim=True) > 1), rows)
    ranks, null_loss = ranks_and_null_loss(
        as_columns(y, rows).mT, kind == "mismatch", dtype, None if kept is None else kept.mT
    )

    def loss(points: Tensor) -> Tensor:
        points = points if kept is None else points.where(kept, 0)
        by_response = points.unsqueeze(-3).expand(*ranks.shape, -1)
        means = soft_neighbor_means(by_response, ranks, float(beta), kind)
        return (means.clamp(min=0) if kind == "difference" else means).sum(-1)

    z, before = as_read(as_columns(z, rows)), null_loss
    if given is not None:
        given = as_columns(given, rows).to(dtype)
        z, before = torch.cat([given, z.to(dtype)], -1), loss(given)
    is_undefined = before <= SCORE_TOLERANCE * null_loss
    scores = 1 - loss(z) / torch.where(is_undefined, 1, before)
    return torch.where(is_undefined, undefined, scores).mean(-1)


def pair_kind(beta: float, estimator: str, y_type: str) -> str:
    """Check the options, and name the pair value that they call for."""
    if not 0 < beta < 1e30:
        raise InputError(f"soft_codec: beta must be positive and finite; got {beta}")
    check_choice("estimator", estimator, ("expected", "paper"))
    if not is_nominal(y_type):
        return "excess" if estimator == "expected" else "difference"
    if estimator == "paper":
        raise InputError("soft_codec: a nominal y has no mean rank; use estimator='expected'")
    return "mismatch"


def _positional(
    z: Tensor,
    y: Tensor,
    given: Tensor | None = None,
    beta: float = 5.0,
    estimator: str = "expected",
    y_type: str = "auto",
    mask: Tensor | None = None,
) -> Tensor:
    return soft_codec(z, y, given, beta, estimator, y_type=y_type, mask=mask)


define_composite(
    'soft_codec(Tensor z, Tensor y, Tensor? given=None, float beta=5.0, str estimator="expected", '
    'str y_type="auto", Tensor? mask=None) -> Tensor',
    _positional,
)
