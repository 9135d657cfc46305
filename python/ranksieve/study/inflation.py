"""The genomic inflation factor."""

import math
from statistics import NormalDist

import numpy as np

from ranksieve._checks import warn
from ranksieve._types import Floats

_HIGH = 1.1
# The factor's standard deviation over one independent null variant.
_DEVIATION = 2.33


def inflation_of(log_p: Floats) -> float:
    """The chi-square of the median p-value, over that of one half."""
    quantile, median = NormalDist().inv_cdf, float(np.median(log_p))
    z = quantile(math.exp(median) / 2) if median > -700 else math.sqrt(-2 * median)
    return (z / quantile(0.25)) ** 2


def warn_if_high(trait: str, inflation: float, n_variants: int) -> None:
    if inflation > max(_HIGH, 1 + 4 * _DEVIATION / math.sqrt(n_variants)):
        warn(
            f"{trait}: the inflation factor is {inflation:.2f}, where 1 is expected. Relatives or "
            "ancestry that the covariates miss give false loci: remove close relatives, and add "
            "principal components. A very polygenic trait in a large cohort raises it too"
        )
