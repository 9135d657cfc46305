"""What the losses read from labels. The checks are ops, so that they run in traced code too."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from ranksieve._checks import InputError, warn
from ranksieve.ops._library import define_constant


def check_ignore_index(value: Any) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputError(f"ignore_index must be a whole number or None; got {value!r}")
    return None if value is None else int(value)


def is_labelled(labels: Tensor, ignore_index: int) -> Tensor:
    # In its own type, a uint8 of 156 would equal -100.
    return (labels if labels.is_floating_point() else labels.long()) != ignore_index


def without_ignored(y: Tensor, mask: Tensor | None, ignore_index: int | None) -> Tensor | None:
    """The mask, less the ignored labels. Floats are labels only if all of them are whole."""
    if ignore_index is None:
        return mask
    kept = is_labelled(y, ignore_index)
    if y.is_floating_point():
        is_measured = y != y.round()
        kept = kept | (is_measured if mask is None else is_measured & mask).any()
    return kept if mask is None else kept & mask


def _positives(out: Tensor, labels: Tensor, weights: Tensor) -> None:
    is_bad_weight = ~(weights.isfinite() & (weights >= 0))
    is_bad_label = (labels != 0) & (labels != 1) & (weights > 0)
    if (is_bad_weight | is_bad_label).any():
        if is_bad_label.any():
            raise InputError(f"labels must be 0 or 1; got {labels[is_bad_label][0].item()}")
        found = weights[is_bad_weight][0].item()
        raise InputError(f"sample_weight must be finite and not negative; got {found}")
    out.copy_((labels == 1) & (weights > 0))


#: Where labels are 1, among the rows that have weight.
positives = define_constant(
    "_positives(Tensor labels, Tensor weights) -> Tensor",
    allocate=lambda labels, weights: labels.new_empty(labels.shape, dtype=torch.bool),
    portable=_positives,
)


def _ordered(out: Tensor, y: Tensor, mask: Tensor | None) -> None:
    out.copy_(y)
    kept = y if mask is None else y[mask]
    if y.is_floating_point() and (kept != kept.round()).any():
        return
    n_levels = len(kept.unique())
    if n_levels >= 3 and (n_levels <= 20 or not y.is_floating_point()):
        warn(
            "the target has whole-number levels and is treated as ordered; say y_type='nominal' "
            "if they are class labels, or y_type='ordered' if not"
        )


#: A copy of y, with a warning if it looks like class labels.
taken_as_ordered = define_constant(
    "_taken_as_ordered(Tensor y, Tensor? mask) -> Tensor",
    allocate=lambda y, mask: y.new_empty(y.shape),
    portable=_ordered,
)
