"""The genomic inflation factor."""

import math
from statistics import NormalDist

import numpy as np

from ranksieve._checks import notice, warn
from ranksieve._types import Floats
from ranksieve.cohort.traits import Trait
from ranksieve.study.scan_table import ScanTable

_HIGH, _LEAST_EXPECTED = 1.1, 10
# The factor's standard deviation over one independent null variant.
_DEVIATION = 2.33


def inflation_of(log_p: Floats) -> float:
    """The chi-square of the median p-value, over that of one half."""
    quantile, median = NormalDist().inv_cdf, float(np.median(log_p))
    z = quantile(math.exp(median) / 2) if median > -700 else math.sqrt(-2 * median)
    return (z / quantile(0.25)) ** 2


def checked_inflation(trait: Trait, table: ScanTable, is_mixed: bool) -> float:
    """Return it, and warn if it is high. With few carriers in the rarest class, p is so coarse
    that its median says nothing."""
    _, (log_p, frequencies) = table.fields("p_additive", "effect_allele_frequency")
    judged = inflation = inflation_of(log_p)
    if trait.classes and inflation > _HIGH:
        n_rarest = np.bincount(trait.values.astype(int)).min()
        log_p = log_p[~(2 * np.minimum(frequencies, 1 - frequencies) * n_rarest < _LEAST_EXPECTED)]
        judged = inflation_of(log_p) if len(log_p) else 1
    if judged <= max(_HIGH, 1 + 4 * _DEVIATION / math.sqrt(len(log_p) or 1)):
        return inflation
    fact = f"{trait.name}: the inflation factor is {inflation:.2f}"
    if is_mixed:
        notice(f"{fact}; a polygenic trait has more than 1 under a mixed model too")
    else:
        warn(
            f"{fact}, where 1 is expected. Relatives, or ancestry that the covariates miss, give "
            "false loci: use --relatives mixed, and add principal components. A very polygenic "
            "trait raises it too"
        )
    return inflation
