"""Checks and types that the ops share. They look at shapes alone, so they can be traced."""

import torch
from torch import Tensor

from ranksieve._checks import InputError, check_choice
from ranksieve.stats.response import Y_TYPES

_CHUNK_VALUES = 1 << 23


def as_matrix(op: str, name: str, x: Tensor) -> Tensor:
    if x.is_complex():
        raise InputError(f"{op}: {name} must be real; got {x.dtype}")
    if x.ndim not in (1, 2) or (x.ndim == 2 and x.shape[1] == 0):
        raise InputError(f"{op}: {name} must have shape (n,) or (n, d); got {tuple(x.shape)}")
    return x[:, None] if x.ndim == 1 else x


def check_samples(
    op: str,
    x: Tensor,
    y: Tensor | None = None,
    given: Tensor | None = None,
    takes_several: bool = False,
) -> None:
    n = as_matrix(op, "the input", x).shape[0]
    for name, other in (("y", y), ("given", given)):
        if other is None:
            continue
        if as_matrix(op, name, other).shape[0] != n:
            raise InputError(f"{op}: the input has {n} rows but {name} has {other.shape[0]}")
        if other.device != x.device:
            raise InputError(f"{op}: the input is on {x.device} but {name} is on {other.device}")
    if y is not None and y.numel() != n and not takes_several:
        raise InputError(f"{op}: y must be a vector; got shape {tuple(y.shape)}")
    if n < 2:
        raise InputError(f"{op}: at least 2 rows are needed; got {n}")


def is_nominal(y_type: str) -> bool:
    """Tensors hold numbers, so "auto" means ordered."""
    return check_choice("y_type", y_type, Y_TYPES) == "nominal"


def widest_float(like: Tensor) -> torch.dtype:
    return torch.float32 if like.device.type == "mps" else torch.float64


def result_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32) if x.is_floating_point() else widest_float(x)


def require_finite(op: str, *tensors: Tensor | None) -> None:
    """For portable kernels only: it reads the values."""
    if not all(tensor.isfinite().all() for tensor in tensors if tensor is not None):
        raise InputError(f"{op}: the input holds a missing (NaN) or infinite value")


def chunks(count: int, values_each: int) -> list[slice]:
    """Slices of `count` items, few enough at a time that their temporaries stay small."""
    size = max(1, _CHUNK_VALUES // max(values_each, 1))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
