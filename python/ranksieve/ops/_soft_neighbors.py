"""Each row's softmax-weighted mean of a pair value: the irreducible part of `soft_codec`."""

from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError, check_choice
from ranksieve._types import Array
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import chunks
from ranksieve.ops._library import define, differentiate
from ranksieve.ops._response import pair_values

_KINDS = _core.PairValue.__members__


def soft_neighbor_means(z: Tensor, ranks: Tensor, beta: float, kind: str) -> Tensor:
    return _forward(z, ranks, beta, kind)[0]


def _allocate(z: Tensor, ranks: Tensor, beta: float, kind: str) -> Tensor:
    """Three rows: the means, then the least distances and softmax totals for the backward pass."""
    check_choice("kind", kind, _KINDS)
    if z.dtype not in (torch.float32, torch.float64) or ranks.dtype != z.dtype or z.ndim != 2:
        raise InputError("z must be a float32 or float64 matrix, and ranks of the same type")
    return z.new_empty(3, z.shape[0])


def _cpu(out: Array, z: Array, ranks: Array, beta: float, kind: str) -> None:
    z, ranks = np.ascontiguousarray(z), np.ascontiguousarray(ranks)
    if np.isfinite(z).all():
        _core.soft_neighbors(z, ranks, beta, _KINDS[kind], out, torch.get_num_threads())
    else:
        out[...] = np.nan


def _cpu_backward(
    out: Array, grad: Array, z: Array, ranks: Array, state: Array, beta: float, kind: str
) -> None:
    grad, z, ranks, state = map(np.ascontiguousarray, (grad, z, ranks, state))
    threads = torch.get_num_threads()
    _core.soft_neighbors_backward(z, ranks, beta, _KINDS[kind], state, grad, threads, out)


def _gaps_and_distances(z: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
    gaps = z[rows, None] - z
    distances: Tensor = torch.linalg.vector_norm(gaps, dim=2)
    distances.diagonal(rows.start).fill_(torch.inf)
    return gaps, distances


def _portable(out: Tensor, z: Tensor, ranks: Tensor, beta: float, kind: str) -> None:
    mean, nearest, total = out
    for rows in chunks(len(z), z.numel()):
        _, distances = _gaps_and_distances(z, rows)
        nearest[rows] = distances.amin(1)
        weights = torch.exp((nearest[rows, None] - distances) * beta)
        total[rows] = weights.sum(1)
        mean[rows] = (weights * pair_values(kind, ranks[rows, None] - ranks)).sum(1) / total[rows]


def _portable_backward(
    out: Tensor, grad: Tensor, z: Tensor, ranks: Tensor, state: Tensor, beta: float, kind: str
) -> None:
    mean, nearest, total = state
    out.zero_()
    for rows in chunks(len(z), z.numel()):
        gaps, distances = _gaps_and_distances(z, rows)
        pull = (
            torch.exp((nearest[rows, None] - distances) * beta) * (-beta * grad / total)[rows, None]
        )
        pull *= pair_values(kind, ranks[rows, None] - ranks) - mean[rows, None]
        gaps *= torch.where(distances == 0, 0, pull / distances)[..., None]
        out[rows] += gaps.sum(1)
        out -= gaps.sum(0)


_forward_op = define(
    "_soft_neighbors(Tensor z, Tensor ranks, float beta, str kind) -> Tensor",
    allocate=_allocate,
    cpu=_cpu,
    cuda=_cuda.soft,
    portable=_portable,
)
_backward_op = define(
    "_soft_neighbors_backward(Tensor grad, Tensor z, Tensor ranks, Tensor state, float beta, "
    "str kind) -> Tensor",
    allocate=lambda grad, z, *_: z.new_empty(z.shape),
    cpu=_cpu_backward,
    cuda=_cuda.soft_backward,
    portable=_portable_backward,
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    z, ranks, ctx.beta, ctx.kind = inputs
    ctx.save_for_backward(z, ranks, output)


def _first_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
    return _backward(grad[0], *ctx.saved_tensors, ctx.beta, ctx.kind), None, None, None


def _second_derivative(ctx: Any, grad: Tensor) -> NoReturn:
    """Without this, torch would give a wrong one with only a warning."""
    raise RuntimeError("soft_codec has no second derivative")


_forward = differentiate(_forward_op, _save, _first_derivative)
_backward = differentiate(_backward_op, lambda ctx, inputs, output: None, _second_derivative)
