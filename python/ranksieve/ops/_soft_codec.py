"""The soft coefficient, from each row's softmax-weighted mean of a pair value.

z is (..., n, d) and the ranks (..., n). Rank 0 marks a dropped row, which must be finite in z.
"""

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError, check_choice
from ranksieve._types import Array
from ranksieve.dependence.problem import SCORE_TOLERANCE
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import as_read, chunks, is_nominal, is_read, result_type
from ranksieve.ops._library import Kernel, define, define_composite, differentiate
from ranksieve.ops._problems import as_columns, check_problems, rows_of
from ranksieve.ops._rank import pair_values, ranks_and_null_loss

_KINDS = _core.PairValue.__members__


def soft_neighbor_means(z: Tensor, ranks: Tensor, beta: float, kind: str) -> Tensor:
    state: Tensor = _forward(z, ranks, beta, kind)
    return state.select(-2, 0)


def _allocate(z: Tensor, ranks: Tensor, beta: float, kind: str) -> Tensor:
    """Three rows: the means, then the least distances and softmax totals for the backward pass."""
    check_choice("kind", kind, _KINDS)
    if not is_read(z) or ranks.dtype != result_type(z) or z.ndim < 2 or z.shape[:-1] != ranks.shape:
        raise InputError(
            "z must hold float32 or float64 matrices, with a rank of that type per row"
        )
    return ranks.new_empty(*z.shape[:-2], 3, z.shape[-2])


def _problems(z: Array) -> Array:
    return np.ascontiguousarray(z).reshape(-1, *z.shape[-2:])


def _cpu(out: Array, z: Array, ranks: Array, beta: float, kind: str) -> None:
    if z.size == 0:
        return
    is_finite, ranks = np.isfinite(z), np.ascontiguousarray(ranks)
    points = _problems(z if is_finite.all() else np.where(is_finite, z, 0))
    _core.soft_neighbors(points, ranks, beta, _KINDS[kind], out, torch.get_num_threads())
    out[~is_finite.all((-2, -1))] = np.nan


def _scale(grad: Any, ranks: Any, state: Any, beta: float) -> Any:
    return -beta * grad * (ranks > 0) / state[..., 2, :]


def _cpu_backward(
    out: Array, grad: Array, z: Array, ranks: Array, state: Array, beta: float, kind: str
) -> None:
    if z.size == 0:
        return
    with np.errstate(all="ignore"):
        scale, ranks, state = map(
            np.ascontiguousarray, (_scale(grad, ranks, state, beta), ranks, state)
        )
    _core.soft_neighbors_backward(
        _problems(z), ranks, beta, _KINDS[kind], state, scale, torch.get_num_threads(), out
    )


def _on_cuda(out: Tensor, z: Tensor, ranks: Tensor, beta: float, kind: str) -> None:
    with _cuda.stream_of(z) as stream:
        stream.soft_neighbors(
            _cuda.as_rows(z, 2), _cuda.as_rows(ranks), beta, _KINDS[kind], _cuda.as_rows(out, 2)
        )


def _cuda_backward(
    out: Tensor, grad: Tensor, z: Tensor, ranks: Tensor, state: Tensor, beta: float, kind: str
) -> None:
    scale, ranks = _cuda.as_rows(_scale(grad, ranks, state, beta)), _cuda.as_rows(ranks)
    z, state, out = (_cuda.as_rows(tensor, 2) for tensor in (z, state, out))
    with _cuda.stream_of(z) as stream:
        stream.soft_neighbors_backward(z, ranks, beta, _KINDS[kind], state, scale, out)


def _pairs(z: Tensor, ranks: Tensor, kind: str) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Some rows at a time, with their gaps, distances and pair values to all rows."""
    z = z.to(ranks.dtype)
    for rows in chunks(z.shape[-2], z.numel()):
        gaps = z[..., rows, None, :] - z[..., None, :, :]
        distances: Tensor = torch.linalg.vector_norm(gaps, dim=-1)
        distances.masked_fill_(ranks[..., None, :] == 0, torch.inf)
        distances.diagonal(rows.start, -2, -1).fill_(torch.inf)
        yield rows, gaps, distances, pair_values(kind, ranks[..., rows, None] - ranks[..., None, :])


def _portable(out: Tensor, z: Tensor, ranks: Tensor, beta: float, kind: str) -> None:
    mean, nearest, total = out.unbind(-2)
    for rows, _, distances, values in _pairs(z, ranks, kind):
        nearest[..., rows] = distances.amin(-1)
        weights = torch.exp((nearest[..., rows, None] - distances) * beta)
        total[..., rows] = weights.sum(-1)
        mean[..., rows] = (weights * values).sum(-1) / total[..., rows]
    for part, of_dropped_rows in ((mean, 0), (nearest, 0), (total, 1)):
        part.masked_fill_(ranks == 0, of_dropped_rows)


def _pulls(
    grad: Any, z: Tensor, ranks: Tensor, state: Tensor, beta: float, kind: str
) -> Iterator[tuple[slice, Tensor]]:
    """The derivative of grad_i mean_i in z_i - z_j, for some rows i at a time."""
    scale = _scale(grad, ranks, state, beta)[..., None]
    mean, nearest, _ = state[..., None].unbind(-3)
    for rows, gaps, distances, values in _pairs(z, ranks, kind):
        pull = torch.exp((nearest[..., rows, :] - distances) * beta) * scale[..., rows, :]
        pull *= values - mean[..., rows, :]
        yield rows, gaps.mul_(torch.where(distances == 0, 0, pull / distances)[..., None])


def _portable_backward(out: Tensor, *arguments: Any) -> None:
    out.zero_()
    for rows, pulls in _pulls(*arguments):
        out[..., rows, :] += pulls.sum(-2)
        out -= pulls.sum(-3)


def _portable_tangent(out: Tensor, tangent: Tensor, *arguments: Any) -> None:
    out.zero_()
    tangent = tangent.to(out.dtype)
    for rows, pulls in _pulls(1, *arguments):
        moves = tangent[..., rows, None, :] - tangent[..., None, :, :]
        out[..., 0, rows] = (pulls * moves).sum((-2, -1))


def _second_derivative(*_: Any) -> NoReturn:
    """Without this, torch would give a wrong one with only a warning."""
    raise RuntimeError("soft_codec has no second derivative")


def _first_derivative(name: str, **kernels: Any) -> Kernel:
    schema = f"{name}(Tensor grad, Tensor z, Tensor ranks, Tensor state, float beta, str kind)"
    return differentiate(
        define(f"{schema} -> Tensor", **kernels),
        keep=lambda *_: ([], []),
        backward=_second_derivative,
        tangent=_second_derivative,
    )


_backward = _first_derivative(
    "_soft_neighbors_backward",
    allocate=lambda grad, z, ranks, *_: ranks.new_empty(z.shape),
    cpu=_cpu_backward,
    cuda=_cuda_backward,
    portable=_portable_backward,
)
_tangent = _first_derivative(
    "_soft_neighbors_tangent",
    allocate=lambda tangent, z, ranks, state, *_: state.new_empty(state.shape),
    portable=_portable_tangent,
)
_forward = differentiate(
    define(
        "_soft_neighbors(Tensor z, Tensor ranks, float beta, str kind) -> Tensor",
        allocate=_allocate,
        cpu=_cpu,
        cuda=_on_cuda,
        portable=_portable,
    ),
    keep=lambda state, z, ranks, *constants: ([z, ranks, state], constants),
    backward=lambda grad, *kept: [_backward(grad.select(-2, 0), *kept)],
    tangent=lambda tangents, *kept: _tangent(tangents[0], *kept),
)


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
