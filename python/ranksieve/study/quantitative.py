"""A quantitative trait's scores: for its location, its spread and its whole shape."""

from dataclasses import dataclass, replace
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
    #: Among relatives: the variance of d's product with the location, over d's squared length.
    ratio: float = 1

    n_weights = 0

    def add_to(self, scan: _core.Scan, cohort: int, refits: bool) -> None:
        scan.add_quantitative(
            cohort,
            self.scores,
            self.trait_deviation,
            self.wave_eigenvalues,
            self.is_tied,
            self.ratio,
        )

    @property
    def trait(self) -> Floats:
        return np.asarray(self.scores[_TRAIT])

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
    residual = adjusted(y_scores, basis)
    if residual @ residual <= _NOTHING_LEFT * n:
        raise _explained()
    size = np.abs(residual)
    scale = np.maximum(size - adjusted(size, basis), _LEAST_SCALE * size.mean())
    places = _places(np.rint(residual / scale * _GRID))

    scores, unit = _scores(places), np.ptp(y)
    scores[_TRAIT] = (y - y[0]) / unit
    scores, variances, eigenvalues = _normalised(scores, basis)
    deviation, fitted = float(unit * np.sqrt(variances[_TRAIT])), (y_scores - residual)[None]
    return QuantitativeModel(cohort, scores, deviation, eigenvalues, fitted, trait.is_tied)


def with_residuals(
    plain: QuantitativeModel, cohort: Cohort, location: Floats, trait: Floats
) -> QuantitativeModel:
    """For a mixed model's residuals, of which those of the location have variance 1."""
    if plain.is_tied:
        # Ranks would order equal people by their relatives, so only the linear part changes.
        slopes = plain.scores @ plain.location / (plain.location @ plain.location)
        scores = plain.scores + np.outer(slopes, location - plain.location)
    else:
        scores = _scores(_places(np.rint(location * _GRID)))
    scores[_TRAIT] = scores[_LOCATION] = location
    scores, _, eigenvalues = _normalised(scores, cohort.basis)
    scores[_TRAIT] = adjusted(trait, cohort.basis)
    return replace(plain, cohort=cohort, scores=scores, wave_eigenvalues=eigenvalues)


def _scores(places: Indices) -> Floats:
    """All but the trait's own row."""
    n = len(places)
    scores = np.empty((_FIRST_WAVE + N_WAVES, n))
    scores[_LOCATION] = _quantiles(n)[places]
    scores[_SPREAD] = _quantiles(n)[_places(np.abs(places - n).astype(float))]
    waves = scores[_FIRST_WAVE:]
    np.cos(places * (np.pi / (2 * n)), out=waves[0])
    twice = 2 * waves[0]
    for k in range(1, N_WAVES):
        waves[k] = twice * waves[k - 1] - (waves[k - 2] if k > 1 else 1)
    waves *= np.sqrt(2 * _WAVE_WEIGHTS)[:, None]
    return scores


def _normalised(scores: Floats, basis: Floats) -> tuple[Floats, Floats, Floats]:
    """The adjusted scores, the variances that the first had, and the waves' eigenvalues."""
    y_variance = scores[_TRAIT].var()
    scores = adjusted(scores, basis)
    covariance = scores @ scores.T / (scores.shape[1] - len(basis) - 1)
    variances = np.diag(covariance)[:_FIRST_WAVE]
    if variances[_TRAIT] <= _NOTHING_LEFT * y_variance or variances[_LOCATION] <= _NOTHING_LEFT:
        raise _explained()
    for row, variance in zip(scores, variances, strict=False):
        row *= 0 if variance <= _NOTHING_LEFT * y_variance else variance**-0.5
    eigenvalues = np.linalg.eigvalsh(covariance[_FIRST_WAVE:, _FIRST_WAVE:])
    return scores, variances, eigenvalues[eigenvalues > 1e-10 * eigenvalues[-1]]


def _explained() -> InputError:
    return InputError("the covariates determine it exactly; leave out the one that repeats it")
