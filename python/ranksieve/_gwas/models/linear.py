"""The linear null model of a quantitative trait."""

from dataclasses import dataclass, replace

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._gwas.models.design import Design
from ranksieve._gwas.models.protocol import NullModel, Residual
from ranksieve._gwas.scan.columns import (
    FIELDS,
    LOCATION,
    TRAIT,
    WAVES,
    scores_of,
)
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats
from ranksieve.numerics.least_squares import adjusted, adjusted_among_called, least_squares
from ranksieve.numerics.ranks import clipped, normal_scores, places_of

_LEAST_SCALE = 0.2
# Residuals are ranked on this grid, so that rounding errors don't break the ties of equal people.
_GRID = 2.0**30
_NOTHING_LEFT = 1e-16
# A trait counts as tied if one value has this share of its people.
TIED_SHARE = 0.05


@dataclass(frozen=True)
class Ranked:
    """What a trait's models share."""

    values: Floats
    #: The same before any rank-normalising, with outliers clipped so that none erases a finding.
    measured: Floats
    normal_scores: Floats
    is_tied: bool

    @classmethod
    def of(cls, trait: Trait) -> "Ranked":
        places = places_of(trait.values)
        is_tied = np.bincount(places).max() >= max(TIED_SHARE * len(places), 2)
        return cls(trait.values, clipped(trait.measured), normal_scores(places), bool(is_tied))


@dataclass(frozen=True, eq=False)
class LinearModel(NullModel):
    trait: Ranked
    design: Design
    #: The scores: adjusted, in the order and on the scales that the kernel takes them.
    columns: Floats
    trait_deviation: float
    wave_eigenvalues: Floats
    fitted: Floats
    #: The trait as measured, adjusted, and in the same units its mean's height above its least.
    measured: Floats
    height: float
    #: Among relatives: the variance of d's product with the location, over d's squared length.
    ratio: float = 1

    size = 0, len(FIELDS)

    @classmethod
    def fit(cls, trait: Ranked, design: Design) -> "LinearModel":
        y, basis = trait.values, design.basis
        residual = adjusted(trait.normal_scores, basis)
        if residual @ residual <= _NOTHING_LEFT * len(y):
            raise _explained()
        size = np.abs(residual)
        scale = np.maximum(size - adjusted(size, basis), _LEAST_SCALE * size.mean())
        scores, unit = scores_of(places_of(np.rint(residual / scale * _GRID))), np.ptp(y)
        scores[TRAIT] = (y - y[0]) / unit
        scores, variance, eigenvalues = _normalised(scores, basis)
        fitted = (trait.normal_scores - residual)[None]
        deviation = float(unit * np.sqrt(variance))
        measured, step = scores[TRAIT], deviation
        if trait.measured is not y:
            step = float(np.ptp(trait.measured))
            measured = adjusted((trait.measured - trait.measured[0]) / step, basis)
        height = np.mean((trait.measured - trait.measured.min()) / step) if trait.is_tied else 0
        return cls(trait, design, scores, deviation, eigenvalues, fitted, measured, float(height))

    @property
    def scores(self) -> "LinearModel":
        return self

    def given(self, design: Design, afresh: bool = False) -> "LinearModel":
        return self.fit(self.trait, design)

    def add_to(self, scan: _core.Scan, design: int, is_thorough: bool) -> None:
        scan.add_quantitative(
            design,
            self.columns,
            self.trait_deviation,
            self.wave_eigenvalues,
            self.measured,
            self.height,
            self.ratio,
            is_thorough,
        )

    def effects(self, copies: Floats) -> Floats:
        x, y = adjusted_among_called(copies, self.design.basis), self.columns[TRAIT]
        df = len(y) - len(self.design.basis) - 1
        return self.trait_deviation * least_squares(x @ x.T, x @ y, y @ y, df)

    def residuals(self, with_leads: NullModel) -> list[Residual]:
        """Scores made with the leads would break the trait's ties by them, and fake epistasis."""
        values = adjusted(self.columns[LOCATION], basis := with_leads.design.basis)
        variance = values @ values / (len(values) - len(basis) - 1)
        return [Residual(values, np.full(len(values), variance))]

    def with_residuals(self, design: Design, location: Floats, trait: Floats) -> "LinearModel":
        """For a mixed model's residuals, of which those of the location have variance 1."""
        if self.trait.is_tied:
            # Ranks would order equal people by their relatives, so only the linear part changes.
            own = self.columns[LOCATION]
            scores = self.columns + np.outer(self.columns @ own / (own @ own), location - own)
        else:
            scores = scores_of(places_of(np.rint(location * _GRID)))
        scores[TRAIT] = scores[LOCATION] = location
        scores, _, eigenvalues = _normalised(scores, design.basis)
        scores[TRAIT] = adjusted(trait, design.basis)
        measured = self.measured if design is self.design else adjusted(self.measured, design.basis)
        return replace(
            self, design=design, columns=scores, wave_eigenvalues=eigenvalues, measured=measured
        )


def _normalised(scores: Floats, basis: Floats) -> tuple[Floats, float, Floats]:
    """Return the adjusted scores, the variance that the trait's had, and the waves' eigenvalues."""
    least = _NOTHING_LEFT * scores[TRAIT].var()
    scores = adjusted(scores, basis)
    covariance = scores @ scores.T / (scores.shape[1] - len(basis) - 1)
    variances = np.diag(covariance)
    if variances[TRAIT] <= least or variances[LOCATION] <= _NOTHING_LEFT:
        raise _explained()
    for row in (TRAIT, LOCATION, *range(WAVES.stop, len(scores))):
        scores[row] *= 0 if variances[row] <= least else variances[row] ** -0.5
    eigenvalues = np.linalg.eigvalsh(covariance[WAVES, WAVES])
    return scores, variances[TRAIT], eigenvalues[eigenvalues > 1e-10 * eigenvalues[-1]]


def _explained() -> InputError:
    return InputError("the covariates determine it exactly; leave out the one that repeats it")
