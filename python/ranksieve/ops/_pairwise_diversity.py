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
    x = features.flatten(1).to(result_type(features))
    rows = _sums(x)
    if reduction == "none":
        return rows
    return rows.sum() if reduction == "sum" else rows.sum() / (max(len(x), 1) * x.shape[1] ** 2)


def _cpu(out: Array, x: Array) -> None:
    _core.diversity(np.ascontiguousarray(x), torch.get_num_threads(), out)


def _cpu_gradient(out: Array, x: Array, grad: Array) -> None:
    x, grad = np.ascontiguousarray(x), np.ascontiguousarray(grad)
    _core.diversity_backward(x, grad, torch.get_num_threads(), out)


def _centred(x: Tensor) -> Tensor:
    shifted = x - x[:, :1]
    return shifted - shifted.mean(1, keepdim=True)


_sums_op = define(
    "_diversity(Tensor x) -> Tensor",
    allocate=lambda x: x.new_empty(x.shape[0]),
    cpu=_cpu,
    cuda=_cuda.diversity,
    portable=lambda out, x: out.copy_(2 * x.shape[1] * _centred(x).square().sum(1)),
)
_gradient_op = define(
    "_diversity_backward(Tensor x, Tensor grad) -> Tensor",
    allocate=lambda x, grad: x.new_empty(x.shape),
    cpu=_cpu_gradient,
    cuda=_cuda.diversity_backward,
    portable=lambda out, x, grad: out.copy_(4 * x.shape[1] * grad[:, None] * _centred(x)),
)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward_of_sums(ctx: Any, grad: Tensor) -> Tensor:
    return _gradient(ctx.saved_tensors[0], grad)


def _backward_of_gradient(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor]:
    x, grad = ctx.saved_tensors
    return _gradient(outer, grad), (outer * _gradient(x, torch.ones_like(grad))).sum(1)


_sums = differentiate(_sums_op, _save_inputs, _backward_of_sums)
_gradient = differentiate(_gradient_op, _save_inputs, _backward_of_gradient)
define_composite(
    'pairwise_diversity(Tensor features, str reduction="sum") -> Tensor', pairwise_diversity
)
