"""Minimise the false negative rate at a fixed false positive rate, with ICO or cross-entropy."""

from collections.abc import Sequence

from torch import nn

from ranksieve import metrics
from ranksieve.nn import FNRAtFPRLoss
from ranksieve.recipes._ico import compare, make_parser, threshold_options
from ranksieve.recipes._report import Results, plain_errors


def main(arguments: Sequence[str] | None = None) -> Results:
    parser = make_parser(__doc__, tau=0.001, surrogate="softplus", n_batches=10)
    parser.add_argument("--target_fpr", type=float, default=0.01, help="the false positive rate")
    flags = parser.parse_args(arguments)
    return compare(
        flags,
        {
            "ico": lambda model: FNRAtFPRLoss(flags.target_fpr, **threshold_options(flags, model)),
            "ce": lambda model: nn.BCEWithLogitsLoss(),
        },
        f"FNR at FPR {flags.target_fpr:g}",
        lambda scores, labels: metrics.fnr_at_fpr(scores, labels, flags.target_fpr).mean(),
        sign=1,
        fpr=flags.target_fpr,
    )


if __name__ == "__main__":
    with plain_errors():
        main()
