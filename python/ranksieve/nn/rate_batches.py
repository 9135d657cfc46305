"""The scores, labels and weights that a rate loss is called with."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ranksieve._checks import InputError
from ranksieve.nn.gathering import Gathering
from ranksieve.nn.labels import check_ignore_index, is_labelled, positives
from ranksieve.ops._arguments import mask_of_rows


@dataclass(frozen=True)
class Batch:
    """Each has shape (rows, attributes, 1). A dropped row has a weight and a score of 0."""

    scores: Tensor
    is_positive: Tensor
    weights: Tensor

    def detach(self) -> "Batch":
        return Batch(self.scores.detach(), self.is_positive, self.weights)

    def weights_of(self, label: int | None) -> Tensor:
        """Of one class, or of both for None."""
        return self.weights if label is None else self.weights * (self.is_positive == label)

    def has_both_classes(self) -> Tensor:
        return self.is_positive.any(0) & (self.weights_of(0) > 0).any(0)


def mean_of(values: Tensor, weights: Tensor) -> Tensor:
    """Over the rows; 0 where none has weight."""
    return (values * shares_of(weights)).sum(0)


def shares_of(weights: Tensor) -> Tensor:
    total = weights.sum(0)
    return weights / torch.where(total > 0, total, 1)


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor[:, None] if tensor.ndim == 1 else tensor


class BinaryLoss(Gathering):
    ignore_index: int | None = -100

    def __init__(self, ignore_index: int | None, gather: Any) -> None:
        super().__init__(gather)
        self.ignore_index = check_ignore_index(ignore_index)

    def _batch(
        self, scores: Tensor, labels: Tensor, mask: Tensor | None, sample_weight: Tensor | None
    ) -> Batch:
        shapes = [tuple(_as_matrix(t).shape) for t in (scores, labels)]
        if shapes[0] != shapes[1] or len(shapes[0]) != 2 or shapes[0][1] == 0:
            raise InputError(
                "scores and labels must share a shape, (n,) or (n, attributes), so flatten any "
                f"others into the rows; got {tuple(scores.shape)} and {tuple(labels.shape)}"
            )
        scores = _as_matrix(scores).to(
            torch.float64 if scores.dtype == torch.float64 else torch.float32
        )
        labels = _as_matrix(labels).detach()
        weights = self._weights(scores, labels, mask, sample_weight)
        if self._gathers():
            scores, labels, weights = self._gathered(scores, labels.to(scores.dtype), weights)
        else:
            self._warn_if_alone()
        parts = [scores.where(weights > 0, 0), positives(labels, weights), weights]
        if scores.shape[0] == 0:
            parts = [torch.cat([part, part.new_zeros(1, part.shape[1])]) for part in parts]
        return Batch(*[part[..., None] for part in parts])

    def _weights(
        self, scores: Tensor, labels: Tensor, mask: Tensor | None, sample_weight: Tensor | None
    ) -> Tensor:
        shape, weights = tuple(scores.shape), torch.ones_like(scores)
        if sample_weight is not None:
            if tuple(sample_weight.shape) not in (shape[:1], (shape[0], 1), shape):
                raise InputError(
                    f"sample_weight must have shape {shape[:1]} or {shape}; "
                    f"got {tuple(sample_weight.shape)}"
                )
            weights = weights * _as_matrix(sample_weight).detach().to(scores)
        if mask is not None:
            weights = weights.where(mask_of_rows(type(self).__name__, mask, scores, shape), 0)
        if self.ignore_index is not None:
            weights = weights.where(is_labelled(labels, self.ignore_index), 0)
        return weights
