from typing import Any

import numpy as np
import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError, check_choice
from ranksieve._types import Array
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import result_type
from ranksieve.ops._library import define, define_composite, differentiate


def pairwise_diversity(features: Tensor, reduction: str = "sum") -> Tensor:
    """The sum over rows, and over ordered pairs of a row's D units, of their squared difference.

    It costs O(N D), and has derivatives of every order. Dimensions after the first are flattened.
    "mean" divides by N D^2, and "none" gives each row's sum.
    """
    check_choice("reduction", reduction, ("sum", "mean", "none"))
    if features.ndim < 2 or features.is_complex() or 0 in features.shape[1:]:
        raise InputError(
            "pairwise_diversity: features must be real, of shape (N, D); "
            f"got {features.dtype}, {tuple(features.shape)}"
        )
    # At usual sizes the calls cost more than the arithmetic, so there are as few as can be.
    x = features if features.ndim == 2 else features.flatten(1)
    if x.dtype not in (torch.float32, torch.float64):
        x = x.to(result_type(x))
    sums = _sums(x, reduction != "none")
    return sums / (max(len(x), 1) * x.shape[1] ** 2) if reduction == "mean" else sums


def _cpu(out: Array, x: Array, total: bool) -> None:
    rows = np.empty(len(x), x.dtype) if total else out
    _core.diversity(np.ascontiguousarray(x), torch.get_num_threads(), rows)
    if total:
        out[()] = np.add.reduce(rows)


def _cpu_gradient(out: Array, x: Array, grad: Array) -> None:
    by_row = np.empty(len(x), x.dtype)
    by_row[:] = grad
    _core.diversity_backward(np.ascontiguousarray(x), by_row, torch.get_num_threads(), out)


def _portable(out: Tensor, x: Tensor, total: bool) -> None:
    out.copy_(2 * x.shape[1] * _centred(x).square().sum(None if total else 1))


def _centred(x: Tensor) -> Tensor:
    shifted = x - x[:, :1]
    return shifted - shifted.mean(1, keepdim=True)


_sums_op = define(
    "_diversity(Tensor x, bool total) -> Tensor",
    allocate=lambda x, total: x.new_empty(() if total else x.shape[0]),
    cpu=_cpu,
    cuda=_cuda.diversity,
    portable=_portable,
)
_gradient_op = define(
    "_diversity_backward(Tensor x, Tensor grad) -> Tensor",
    allocate=lambda x, grad: x.new_empty(x.shape),
    cpu=_cpu_gradient,
    cuda=_cuda.diversity_backward,
    portable=lambda out, x, grad: out.copy_(4 * x.shape[1] * grad[..., None] * _centred(x)),
)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _save_features(ctx: Any, inputs: tuple[Tensor, bool], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])


def _backward_of_sums(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
    return _gradient(ctx.saved_tensors[0], grad), None


def _backward_of_gradient(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor]:
    x, grad = ctx.saved_tensors
    along = outer * _gradient(x, torch.ones_like(grad))
    return _gradient(outer, grad), along.sum(1 if grad.ndim else None)


_sums = differentiate(_sums_op, _save_features, _backward_of_sums)
_gradient = differentiate(_gradient_op, _save_inputs, _backward_of_gradient)
define_composite(
    'pairwise_diversity(Tensor features, str reduction="sum") -> Tensor', pairwise_diversity
)
