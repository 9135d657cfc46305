"""The chi-square law far into its tail, without the time that importing SciPy takes."""

import math

import numpy as np

from ranksieve import _core


def log_chi_square_tail(x: float, df: int) -> float:
    if df < 1 or x <= 0:
        return 0
    # Each two degrees of freedom add one term to the tail.
    powers = np.arange(df / 2 - 1, -0.25, -1).tolist()
    terms = [k * math.log(x / 2) - x / 2 - math.lgamma(k + 1) for k in powers]
    terms += [float(_core.log_two_sided(np.array(math.sqrt(x))))] * (df % 2)
    return min(float(np.logaddexp.reduce(terms)), 0)


def chi_square_at(log_p: float, df: int) -> float:
    """The value that has this tail."""
    low, high = 0.0, 4 * (df - log_p)
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if log_chi_square_tail(middle, df) > log_p else (low, middle)
    return high
