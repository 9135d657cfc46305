"""Maximise several attributes' partial ROC area, with ICO, cross-entropy or a pairwise loss."""

from typing import Annotated

from torch import nn

from ranksieve import metrics
from ranksieve.nn import PairwiseAUCLoss, PartialAUCLoss
from ranksieve.recipes._ico import AreaFlags, about, compare, threshold_options
from ranksieve.recipes._report import Results


def main(
    flags: AreaFlags,
    low: Annotated[float, about("Goal", "Where the area starts.", "--fpr_low")] = 0.0,
    high: Annotated[float, about("Goal", "Where it ends.", "--fpr_high")] = 0.01,
    num_bins: Annotated[int, about("Goal", "Thresholds per attribute.", "--num_bins")] = 10,
) -> Results:
    """Train with each method, and report the test area."""
    return compare(
        flags,
        {
            "ico": lambda model: PartialAUCLoss(
                high, fpr_low=low, n_bins=num_bins, **threshold_options(flags, model)
            ),
            "ce": lambda model: nn.BCEWithLogitsLoss(),
            "pairwise": lambda model: PairwiseAUCLoss(
                high, surrogate=flags.proxy_fn_obj, tau=flags.sigmoid_temp
            ),
        },
        f"AUC over FPR {low:g} to {high:g}",
        lambda scores, labels: metrics.partial_auc(scores, labels, high, low).mean(),
        sign=-1,
        fpr=high,
    )
