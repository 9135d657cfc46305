"""Smooth error rates at thresholds, and the thresholds at which a rate has a given value.

Shapes are (rows, attributes, thresholds), so that every attribute and threshold is done at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from ranksieve._checks import InputError


@dataclass(frozen=True)
class Surrogate:
    """A smooth stand-in for the step function, and the logarithm of its slope."""

    value: Callable[[Tensor], Tensor]
    log_slope: Callable[[Tensor], Tensor]


SURROGATES = {
    "sigmoid": Surrogate(torch.sigmoid, lambda x: logsigmoid(x) + logsigmoid(-x)),
    "softplus": Surrogate(lambda x: softplus(x, threshold=40), logsigmoid),
}
#: Each rate's rows (by label; None for all), and +1 if it counts those above the threshold.
RATES = {"fpr": (0, 1), "tnr": (0, -1), "tpr": (1, 1), "fnr": (1, -1), "coverage": (None, 1)}


@dataclass(frozen=True)
class Batch:
    scores: Tensor
    is_positive: Tensor

    @classmethod
    def of(cls, scores: Tensor, labels: Tensor) -> "Batch":
        shapes = [tuple(t.shape) + (1,) * (2 - t.ndim) for t in (scores, labels)]
        if shapes[0] != shapes[1] or scores.ndim not in (1, 2) or scores.numel() == 0:
            raise InputError(
                "scores and labels must share a shape, (n,) or (n, attributes); "
                f"got {tuple(scores.shape)} and {tuple(labels.shape)}"
            )
        are_binary, message = ((labels == 0) | (labels == 1)).all(), "labels must be 0 or 1"
        if torch.compiler.is_compiling():
            torch._assert_async(are_binary, message)
        elif not are_binary:
            raise InputError(f"{message}; got {labels[(labels != 0) & (labels != 1)][0].item()}")
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        return cls(scores.reshape(*shapes[0], 1), labels.reshape(*shapes[0], 1) == 1)

    def detach(self) -> "Batch":
        return Batch(self.scores.detach(), self.is_positive)

    def rows_of(self, rate: str) -> Tensor:
        label = RATES[rate][0]
        return torch.ones_like(self.is_positive) if label is None else self.is_positive == label

    def has_both_classes(self) -> Tensor:
        return self.is_positive.any(0) & ~self.is_positive.all(0)


@dataclass(frozen=True)
class Rates:
    """What an objective is made of. Each rate has shape (attributes, thresholds)."""

    batch: Batch
    thresholds: Tensor
    surrogate: Surrogate
    tau: float

    def _margins(self, rate: str) -> Tensor:
        return RATES[rate][1] * self.tau * (self.batch.scores - self.thresholds)

    def __getitem__(self, rate: str) -> Tensor:
        """A smooth rate: "fpr", "tnr", "tpr", "fnr" or "coverage"."""
        rows = self.batch.rows_of(rate)
        return (self.surrogate.value(self._margins(rate)) * rows).sum(0) / rows.sum(0).clamp(min=1)

    def precision(self) -> Tensor:
        share = self.batch.is_positive.to(self.thresholds.dtype).mean(0)
        true, false = share * self["tpr"], (1 - share) * self["fpr"]
        return true / (true + false).clamp(min=1e-12)

    def threshold_slopes(self, rate: str) -> Tensor:
        """d threshold / d score, if the threshold moves to keep `rate` as it is.

        A rate depends on score - threshold alone, so these are its slopes, scaled to sum to 1.
        Doing that in log space needs no floor on the sum.
        """
        logs = self.surrogate.log_slope(self._margins(rate))
        return logs.masked_fill(~self.batch.rows_of(rate), torch.finfo(logs.dtype).min).softmax(0)


def quantile_thresholds(batch: Batch, rate: str, targets: Tensor) -> Tensor:
    """Where the exact rate meets each target; NaN for an attribute without the rate's rows."""
    rows, sign = batch.rows_of(rate), RATES[rate][1]
    falling = (
        (sign * batch.scores).masked_fill(~rows, -torch.inf)[..., 0].sort(0, descending=True).values
    )
    count = rows.sum(0)
    beyond = torch.minimum((targets * count + 1e-6).long(), (count - 1).clamp(min=0))
    return torch.where(count > 0, sign * falling.T.gather(1, beyond), torch.nan)


def solved_thresholds(
    batch: Batch, rate: str, targets: Tensor, surrogate: Surrogate, tau: float
) -> Tensor:
    """Where the smooth rate meets each target, by bisection."""
    reach = 50 / tau + torch.zeros_like(targets)
    low, high = batch.scores.amin(0) - reach, batch.scores.amax(0) + reach
    for _ in range(64 if low.dtype == torch.float64 else 36):
        middle = (low + high) / 2
        is_too_low = RATES[rate][1] * (Rates(batch, middle, surrogate, tau)[rate] - targets) > 0
        low, high = torch.where(is_too_low, middle, low), torch.where(is_too_low, high, middle)
    return (low + high) / 2
