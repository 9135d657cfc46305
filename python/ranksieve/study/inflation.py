"""The genomic inflation factor."""

import math
from statistics import NormalDist

import numpy as np

from ranksieve._checks import notice, warn
from ranksieve._types import Floats
from ranksieve.study.scan_table import ScanTable
from ranksieve.study.traits import Trait

_HIGH, _LEAST_EXPECTED = 1.1, 10
# The factor's standard deviation over one independent null variant.
_DEVIATION = 2.33


def inflation_of(log_p: Floats) -> float:
    """The chi-square of the median p-value, over that of one half."""
    quantile, median = NormalDist().inv_cdf, float(np.median(log_p))
    z = quantile(math.exp(median) / 2) if median > -700 else math.sqrt(-2 * median)
    return (z / quantile(0.25)) ** 2


def warn_if_high(trait: Trait, table: ScanTable, inflation: float, is_mixed: bool) -> None:
    """With few carriers in the rarest class, p is so coarse that its median says nothing."""
    judged, n_variants = inflation, table.n_tested
    if trait.classes and inflation > _HIGH:
        frequencies = table.field("effect_allele_frequency")[1]
        expected = (
            2
            * np.minimum(frequencies, 1 - frequencies)
            * np.bincount(trait.values.astype(int)).min()
        )
        log_p = table.field("p_additive")[1][~(expected < _LEAST_EXPECTED)]
        judged, n_variants = inflation_of(log_p) if len(log_p) else 1, max(len(log_p), 1)
    if judged <= max(_HIGH, 1 + 4 * _DEVIATION / math.sqrt(n_variants)):
        return
    fact = f"{trait.name}: the inflation factor is {inflation:.2f}"
    if is_mixed:
        notice(f"{fact}; a polygenic trait has more than 1 under a mixed model too")
    else:
        warn(
            f"{fact}, where 1 is expected. Relatives, or ancestry that the covariates miss, give "
            "false loci: use --relatives mixed, and add principal components. A very polygenic "
            "trait raises it too"
        )
