"""Maximise several attributes' partial ROC area, with ICO, cross-entropy or a pairwise loss."""

from collections.abc import Sequence

from torch import nn

from ranksieve import metrics
from ranksieve.nn import PairwiseAUCLoss, PartialAUCLoss
from ranksieve.recipes._ico import compare, make_parser, threshold_options
from ranksieve.recipes._report import Results, plain_errors


def main(arguments: Sequence[str] | None = None) -> Results:
    parser = make_parser(__doc__, tau=1.0, surrogate="sigmoid", n_batches=100)
    parser.add_argument("--fpr_low", type=float, default=0.0, help="where the area starts")
    parser.add_argument("--fpr_high", type=float, default=0.01, help="where it ends")
    parser.add_argument("--num_bins", type=int, default=10, help="thresholds per attribute")
    flags = parser.parse_args(arguments)
    low, high = flags.fpr_low, flags.fpr_high
    return compare(
        flags,
        {
            "ico": lambda model: PartialAUCLoss(
                high, fpr_low=low, n_bins=flags.num_bins, **threshold_options(flags, model)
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


if __name__ == "__main__":
    with plain_errors():
        main()
