"""Losses for metrics at a fixed rate. Their options are those of `ImplicitThresholdLoss`."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ranksieve._checks import check_choice, check_count, check_number
from ranksieve.nn.implicit import ImplicitThresholdLoss
from ranksieve.nn.rates import SURROGATES, Batch, Rates


def _imprecision(rates: Rates) -> Tensor:
    return 1 - rates.precision()


def _midpoints(name: str, low: float, high: float, n_bins: int) -> list[float]:
    check_number(
        f"{name}_high", high, above=check_number(f"{name}_low", low, at_least=0), at_most=1
    )
    return [low + (high - low) * (i + 0.5) / n_bins for i in range(check_count("n_bins", n_bins))]


class FNRAtFPRLoss(ImplicitThresholdLoss):
    """The false negative rate at a false positive rate of `fpr`."""

    def __init__(self, fpr: float, **options: Any) -> None:
        super().__init__("fnr", "fpr", [fpr], **options)


class PrecisionAtRecallLoss(ImplicitThresholdLoss):
    """One minus the precision at a recall of `recall`."""

    def __init__(self, recall: float, **options: Any) -> None:
        super().__init__(_imprecision, "tpr", [recall], **options)


class PartialAUCLoss(ImplicitThresholdLoss):
    """One minus the mean height of the ROC curve between two false positive rates."""

    def __init__(
        self, fpr_high: float, *, fpr_low: float = 0.0, n_bins: int = 10, **options: Any
    ) -> None:
        super().__init__("fnr", "fpr", _midpoints("fpr", fpr_low, fpr_high, n_bins), **options)


class PRAUCLoss(ImplicitThresholdLoss):
    """One minus the mean precision between two recalls: by default, the whole curve."""

    def __init__(
        self, *, recall_low: float = 0.0, recall_high: float = 1.0, n_bins: int = 10, **options: Any
    ) -> None:
        super().__init__(
            _imprecision, "tpr", _midpoints("recall", recall_low, recall_high, n_bins), **options
        )


class PairwiseAUCLoss(nn.Module):
    """The usual baseline for partial AUC: each positive against the top `fpr_high` of negatives."""

    def __init__(
        self, fpr_high: float = 1.0, *, surrogate: str = "sigmoid", tau: float = 1.0
    ) -> None:
        super().__init__()
        self.fpr_high = check_number("fpr_high", fpr_high, above=0, at_most=1)
        self.surrogate = check_choice("surrogate", surrogate, SURROGATES)
        self.tau = check_number("tau", tau, above=0)

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        batch, losses = Batch.of(scores, labels), []
        for column, is_positive in zip(
            batch.scores[..., 0].T, batch.is_positive[..., 0].T, strict=True
        ):
            negatives = column[~is_positive]
            top = negatives.topk(math.ceil(self.fpr_high * len(negatives) - 1e-9)).values
            terms = SURROGATES[self.surrogate].value(self.tau * (top - column[is_positive, None]))
            losses.append(terms.sum() / max(terms.numel(), 1))
        return torch.stack(losses).mean()
