"""A quantitative trait's scores: for its location, its spread and its whole shape."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Floats, Indices
from ranksieve.stats.rank import rank
from ranksieve.study.basis import adjusted
from ranksieve.study.cohort import Cohort

N_WAVES = 6
_WAVE_WEIGHTS = 6 / (np.pi * np.arange(1, N_WAVES + 1)) ** 2
_LEAST_SCALE = 0.2
# Residuals are ranked on this grid, so that rounding errors don't break the ties of equal people.
_GRID = 2.0**30
_NOTHING_LEFT = 1e-16
# A trait counts as tied if one value has this share of its people.
_TIED_SHARE = 0.05
_TRAIT, _LOCATION, _SPREAD, _FIRST_WAVE = range(4)


@dataclass(frozen=True, eq=False)
class QuantitativeModel:
    cohort: Cohort
    #: Adjusted, in the order and on the scales that the kernel takes them.
    scores: Floats
    trait_deviation: float
    wave_eigenvalues: Floats
    #: The covariates' prediction of the trait's normal scores, as one column.
    fitted: Floats
    is_tied: bool

    n_weights = 0

    def add_to(self, scan: _core.Scan, cohort: int, refits: bool) -> None:
        scan.add_quantitative(
            cohort, self.scores, self.trait_deviation, self.wave_eigenvalues, self.is_tied
        )

    @property
    def location(self) -> Floats:
        return np.asarray(self.scores[_LOCATION])


@lru_cache(maxsize=2)
def _quantiles(n: int) -> Floats:
    """At j, the normal quantile of j / 2n."""
    lower = np.fromiter(map(NormalDist().inv_cdf, (np.arange(1, n + 1) / (2 * n)).tolist()), float)
    return np.concatenate([[np.nan], lower, -lower[-2::-1]])


def _places(values: Floats) -> Indices:
    """2n times (mean rank - 1/2) / n."""
    return np.asarray(2 * rank(values, "average", n_threads=1) - 1, dtype=np.int64)


@dataclass(frozen=True)
class Ranked:
    """What a trait's models share."""

    values: Floats
    normal_scores: Floats
    is_tied: bool

    @classmethod
    def of(cls, values: Floats) -> "Ranked":
        places = _places(values)
        is_tied = np.bincount(places).max() >= max(_TIED_SHARE * len(values), 2)
        return cls(values, _quantiles(len(values))[places], bool(is_tied))


def fit_quantitative(trait: Ranked, cohort: Cohort) -> QuantitativeModel:
    y, y_scores = trait.values, trait.normal_scores
    n, basis = len(y), cohort.basis
    df = n - len(basis) - 1
    residual = adjusted(y_scores, basis)
    if residual @ residual <= _NOTHING_LEFT * n:
        raise _explained()
    size = np.abs(residual)
    scale = np.maximum(size - adjusted(size, basis), _LEAST_SCALE * size.mean())
    places = _places(np.rint(residual / scale * _GRID))

    scores, unit = np.empty((_FIRST_WAVE + N_WAVES, n)), np.ptp(y)
    scores[_TRAIT] = (y - y[0]) / unit
    scores[_LOCATION] = _quantiles(n)[places]
    scores[_SPREAD] = _quantiles(n)[_places(np.abs(places - n).astype(float))]
    waves = scores[_FIRST_WAVE:]
    np.cos(places * (np.pi / (2 * n)), out=waves[0])
    twice = 2 * waves[0]
    for k in range(1, N_WAVES):
        waves[k] = twice * waves[k - 1] - (waves[k - 2] if k > 1 else 1)
    waves *= np.sqrt(2 * _WAVE_WEIGHTS)[:, None]

    y_variance = scores[_TRAIT].var()
    scores = adjusted(scores, basis)
    covariance = scores @ scores.T / df
    variances = np.diag(covariance)[:_FIRST_WAVE]
    if variances[_TRAIT] <= _NOTHING_LEFT * y_variance or variances[_LOCATION] <= _NOTHING_LEFT:
        raise _explained()
    for row, variance in zip(scores, variances, strict=False):
        row *= 0 if variance <= _NOTHING_LEFT * y_variance else variance**-0.5
    eigenvalues = np.linalg.eigvalsh(covariance[_FIRST_WAVE:, _FIRST_WAVE:])
    return QuantitativeModel(
        cohort,
        scores,
        float(unit * np.sqrt(variances[_TRAIT])),
        eigenvalues[eigenvalues > 1e-10 * eigenvalues[-1]],
        (y_scores - residual)[None],
        trait.is_tied,
    )


def _explained() -> InputError:
    return InputError("the covariates determine it exactly; leave out the one that repeats it")
