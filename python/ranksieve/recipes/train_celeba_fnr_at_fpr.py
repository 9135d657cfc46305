"""Minimise the false negative rate at a fixed false positive rate, with ICO or cross-entropy."""

from typing import Annotated

from torch import nn

from ranksieve import metrics
from ranksieve.nn import FNRAtFPRLoss
from ranksieve.recipes._ico import Flags, about, compare, threshold_options
from ranksieve.recipes._report import Results


def main(
    flags: Flags,
    target_fpr: Annotated[float, about("Goal", "The false positive rate.", "--target_fpr")] = 0.01,
) -> Results:
    """Train with each method, and report the test FNR."""
    return compare(
        flags,
        {
            "ico": lambda model: FNRAtFPRLoss(target_fpr, **threshold_options(flags, model)),
            "ce": lambda model: nn.BCEWithLogitsLoss(),
        },
        f"FNR at FPR {target_fpr:g}",
        lambda scores, labels: metrics.fnr_at_fpr(scores, labels, target_fpr).mean(),
        sign=1,
        fpr=target_fpr,
    )
