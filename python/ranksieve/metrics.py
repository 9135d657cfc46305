"""The exact metrics behind the rate losses, the thresholds to deploy, and `leakage`.

The rate metrics take `scores` and 0/1 `labels`, as arrays or tensors of shape (n,), or
(n, attributes) for one result each. A row is positive when its score is at least the threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from ranksieve._checks import InputError, check_number, is_instance
from ranksieve._types import Floats
from ranksieve.data.memory import as_real_array
from ranksieve.dependence.leakage import leakage

__all__ = [
    "fnr_at_fpr",
    "leakage",
    "partial_auc",
    "pr_auc",
    "precision_at_recall",
    "threshold_at_fpr",
    "threshold_at_recall",
]


@dataclass(frozen=True)
class _Curve:
    """One point per distinct score, falling, after a first at which nothing is positive."""

    fpr: Floats
    tpr: Floats
    scores: Floats
    prevalence: float

    def at_fpr(self, fpr: float) -> int:
        return int(np.searchsorted(self.fpr, fpr, side="right")) - 1

    def at_recall(self, recall: float) -> int:
        return int(np.searchsorted(self.tpr, recall))

    def precision(self, points: int | slice) -> Any:
        true = self.prevalence * self.tpr[points]
        return true / (true + (1 - self.prevalence) * self.fpr[points])

    def threshold(self, point: int) -> float:
        """Midway to the next score, unless that would round onto it in the scores' own type."""
        if point + 1 == len(self.scores):
            return float(self.scores[point])
        upper, lower = self.scores[point : point + 2]
        middle = np.nextafter(lower, upper) if point == 0 else upper / 2 + lower / 2
        return float(middle if middle > lower else upper)


def _per_attribute(scores: Any, labels: Any, measure: Callable[[_Curve], float]) -> Any:
    scores, labels = (
        as_real_array(value.cpu() if is_instance(value, "torch", "Tensor") else value, name)
        for value, name in ((scores, "scores"), (labels, "labels"))
    )
    if (
        scores.ndim not in (1, 2)
        or scores.size == 0
        or labels.size != scores.size
        or len(labels) != len(scores)
    ):
        raise InputError(
            f"scores and labels must share a shape; got {scores.shape} and {labels.shape}"
        )
    if not np.isin(labels, (0, 1)).all():
        raise InputError("labels must be 0 or 1")
    if not np.isfinite(scores).all():
        raise InputError("scores hold a missing (NaN) or infinite value")
    results: list[float] = []
    for column, truth in zip(*(a.reshape(len(a), -1).T for a in (scores, labels)), strict=True):
        if truth.min() == truth.max():
            raise InputError(f"attribute {len(results)} has one class, so its rates are undefined")
        fpr, tpr, cuts = roc_curve(truth == 1, column, drop_intermediate=False)
        dtype = scores.dtype if scores.dtype.kind == "f" else np.float64
        results.append(measure(_Curve(fpr, tpr, cuts.astype(dtype), float(np.mean(truth == 1)))))
    return float(results[0]) if scores.ndim == 1 else np.array(results)


def fnr_at_fpr(scores: Any, labels: Any, fpr: float) -> Any:
    """The least false negative rate among thresholds whose false positive rate is at most `fpr`."""
    check_number("fpr", fpr, at_least=0, at_most=1)
    return _per_attribute(scores, labels, lambda c: 1 - c.tpr[c.at_fpr(fpr)])


def threshold_at_fpr(scores: Any, labels: Any, fpr: float) -> Any:
    """The threshold that gives `fnr_at_fpr`. Take it from validation data."""
    check_number("fpr", fpr, at_least=0, at_most=1)
    return _per_attribute(scores, labels, lambda c: c.threshold(c.at_fpr(fpr)))


def precision_at_recall(scores: Any, labels: Any, recall: float) -> Any:
    """The precision at the highest threshold whose recall is at least `recall`."""
    check_number("recall", recall, above=0, at_most=1)
    return _per_attribute(scores, labels, lambda c: c.precision(c.at_recall(recall)))


def threshold_at_recall(scores: Any, labels: Any, recall: float) -> Any:
    """The threshold that gives `precision_at_recall`."""
    check_number("recall", recall, above=0, at_most=1)
    return _per_attribute(scores, labels, lambda c: c.threshold(c.at_recall(recall)))


def partial_auc(scores: Any, labels: Any, fpr_high: float, fpr_low: float = 0.0) -> Any:
    """The ROC area between two false positive rates, scaled so that chance is 0.5 (McClish)."""
    check_number(
        "fpr_high", fpr_high, above=check_number("fpr_low", fpr_low, at_least=0), at_most=1
    )

    def area(curve: _Curve) -> float:
        edges, widths = curve.fpr.clip(fpr_low, fpr_high), np.diff(curve.fpr)
        along = ((edges[1:] + edges[:-1]) / 2 - curve.fpr[:-1]) / np.where(widths > 0, widths, 1)
        found = np.diff(edges) @ (curve.tpr[:-1] + along * np.diff(curve.tpr))
        chance, perfect = (fpr_high**2 - fpr_low**2) / 2, fpr_high - fpr_low
        return float((1 + (found - chance) / (perfect - chance)) / 2)

    return _per_attribute(scores, labels, area)


def pr_auc(scores: Any, labels: Any, recall_low: float = 0.0, recall_high: float = 1.0) -> Any:
    """The mean precision between two recalls: by default, the average precision."""
    low = check_number("recall_low", recall_low, at_least=0)
    high = check_number("recall_high", recall_high, above=low, at_most=1)
    return _per_attribute(
        scores,
        labels,
        lambda c: np.diff(c.tpr.clip(low, high)) @ c.precision(slice(1, None)) / (high - low),
    )
