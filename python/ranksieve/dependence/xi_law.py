"""xi's law under independence.

xi is a weighted sum over pairs of rows: the weights come from x alone, and the pair values from y.
So n xi is close to a sum of centred chi-squares, each weighted by an eigenvalue of the one times an
eigenvalue of the other. x's side is taken as equal eigenvalues with the right second and third
power sums. That is exact for a few large groups of equal x, and tends to the normal law
without ties.
"""

import math

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats
from ranksieve.dependence.response import RankedResponse

_MOST_LEVELS, _MOST_EIGENVALUES = 128, 24
# Past this many degrees of freedom the law is normal.
_MOST_DF = 1e6


def xi_null_sd(y: RankedResponse) -> float:
    """xi's asymptotic standard deviation under independence, allowing for ties in y."""
    n = len(y.ranks)
    if y.nominal:
        shares = np.bincount(y.ranks) / n
        a = c = np.sum(shares**2)
        return math.sqrt((a - 2 * np.sum(shares**3) + c**2) / n) / float(1 - c)
    # Chatterjee's a - 2b + c^2 is the variance of the doubly centred kernel min(u_i, u_j). Lowering
    # every rank by the least leaves it unchanged, and stops it cancelling when most y are equal.
    u = np.sort(y.ranks - y.ranks.min()) / n
    above = np.arange(n - 1, -1, -1)
    a, c = np.mean((2 * above + 1) * u**2) / n, np.mean((2 * above + 1) * u) / n
    b = np.mean(((np.cumsum(u) + above * u) / n) ** 2)
    return math.sqrt(max(a - 2 * b + c**2, 0) / n) / (y.kernel.null_loss / n**2)


def _eigenvalues(y: RankedResponse) -> Floats:
    """The largest of the centred pair values', over y's levels."""
    n, (levels, counts) = len(y.ranks), np.unique(y.ranks.astype(float), return_counts=True)
    if len(levels) > _MOST_LEVELS and y.nominal:
        return np.sort(counts / n)[-_MOST_EIGENVALUES:]
    if len(levels) > _MOST_LEVELS:
        bins = np.unique(np.arange(len(levels)) * _MOST_LEVELS // len(levels), return_index=True)[1]
        totals, counts = np.add.reduceat(levels * counts, bins), np.add.reduceat(counts, bins)
        levels = totals / counts
    shares = counts / n
    values = np.eye(len(levels)) if y.nominal else np.minimum.outer(levels, levels) / n
    means = values @ shares
    centred = values - means - means[:, None] + means @ shares
    found = np.linalg.eigvalsh(centred * np.sqrt(np.outer(shares, shares)))[-_MOST_EIGENVALUES:]
    return np.asarray(found[found > 1e-9 * found[-1]], dtype=float)


def xi_p_values(scores: Floats, traces: Floats, y: RankedResponse) -> Floats:
    """One-sided, and never 0. `traces` has the kernel's two per column, or NaN without ties."""
    if y.is_constant:
        return np.full_like(scores, np.nan)
    n, (square, cube) = len(y.ranks), traces.T
    is_tied, is_flat = ~np.isnan(square), square < 1e-9
    z = scores / xi_null_sd(y) / np.sqrt(np.where(is_tied & ~is_flat, 2 * square / n, 1))
    p = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in z.tolist()])
    is_skewed = ~is_flat & (cube > 0) & (square**3 < _MOST_DF * cube**2) & ~np.isnan(z)
    if is_skewed.any():
        weights, df = _eigenvalues(y), square[is_skewed] ** 3 / cube[is_skewed] ** 2
        mean = df * weights.sum()
        x = np.maximum(mean + z[is_skewed] * np.sqrt(2 * df * (weights @ weights)), 1e-4 * mean)
        p[is_skewed] = np.exp(_core.log_chi_square_sum(weights, x, df))
    return np.asarray(np.maximum(np.where(is_flat, 1, p), np.finfo(float).tiny))
