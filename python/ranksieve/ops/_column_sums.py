import numpy as np
import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Array
from ranksieve.ops import _cuda
from ranksieve.ops._arguments import as_read, chunks, widest_float
from ranksieve.ops._library import define_constant


def column_sums(values: Tensor) -> Tensor:
    """The signed, absolute and squared sums of each column, in float64: shape (3, p)."""
    sums: Tensor = _op(values)
    return sums


def _allocate(values: Tensor) -> Tensor:
    if values.ndim != 2 or not values.is_floating_point():
        raise InputError(
            f"column_sums needs a floating-point matrix; got {values.dtype}, {tuple(values.shape)}"
        )
    return values.new_empty(3, values.shape[1], dtype=widest_float(values))


def _cpu(out: Array, values: Array) -> None:
    _core.column_sums(np.ascontiguousarray(values), torch.get_num_threads(), out)


def _on_cuda(out: Tensor, values: Tensor) -> None:
    with _cuda.stream_of(values) as stream:
        stream.column_sums(_cuda.aligned(as_read(values)), out)


def _portable(out: Tensor, values: Tensor) -> None:
    out.zero_()
    for rows in chunks(*values.shape):
        wide = values[rows].to(out.dtype)
        out += torch.stack([wide.sum(0), wide.abs().sum(0), wide.square().sum(0)])


_op = define_constant(
    "column_sums(Tensor values) -> Tensor",
    allocate=_allocate,
    cpu=_cpu,
    cuda=_on_cuda,
    portable=_portable,
    mapped=lambda op, values: (
        op(values.movedim(0, 1).flatten(1)).unflatten(1, values.shape[::2]).movedim(1, 0)
    ),
)
