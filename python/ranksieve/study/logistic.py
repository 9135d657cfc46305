"""Logistic null models: one for a binary trait, and one per class for a nominal one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Floats
from ranksieve.study.basis import orthonormal
from ranksieve.study.cohort import Cohort

_MOST_STEPS = 100
# In squared standard errors.
_TOLERANCE = 1e-11
# Once the likelihood has levelled off, only separated people still move, by about 1 a step.
_SEPARATED_MOVE = 0.3


class Decorrelated(NamedTuple):
    """What a mixed model puts in place of a class's residuals; see csrc/study/class_tests.h."""

    residuals: Floats
    ratio: float
    unit: float
    #: The effect of the leads on eta.
    fitted: Floats


@dataclass(frozen=True, eq=False)
class ClassFit:
    y: Floats
    eta: Floats
    #: The covariates, orthonormal under the weights.
    basis: Floats
    #: The last step's change in eta, if the covariates separate the class from the rest.
    separation: Floats | None
    mixed: Decorrelated | None = None

    @property
    def probabilities(self) -> Floats:
        return _sigmoid(self.eta)

    @property
    def weights(self) -> Floats:
        return _sigmoid(self.eta) * _sigmoid(-self.eta)


@dataclass(frozen=True, eq=False)
class ClassModel:
    cohort: Cohort
    classes: list[ClassFit]

    @property
    def n_weights(self) -> int:
        return len(self.classes)

    @property
    def fitted(self) -> Floats:
        return np.array([fit.mixed.fitted if fit.mixed else fit.eta for fit in self.classes])

    def add_to(self, scan: _core.Scan, cohort: int, refits: bool) -> None:
        classes = [(fit.y, fit.eta, fit.basis, fit.mixed and fit.mixed[:3]) for fit in self.classes]
        scan.add_classes(cohort, classes, refits)


def _sigmoid(eta: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(eta, -700))))


def _log_likelihood(y: Floats, eta: Floats) -> float:
    margins = np.where(y == 1, -eta, eta)
    return -float(np.sum(np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))))


def fit_class(y: Floats, cohort: Cohort, start: Floats | None = None) -> ClassFit:
    """The covariates must span `start`."""
    eta, move = _maximise(y, cohort, start)
    basis = orthonormal(cohort.basis, _sigmoid(eta) * _sigmoid(-eta))[0]
    return ClassFit(y, eta, basis, move if np.abs(move).max() > _SEPARATED_MOVE else None)


def _maximise(y: Floats, cohort: Cohort, start: Floats | None) -> tuple[Floats, Floats]:
    """Newton's method, with step halving. Returns eta, and the move that it would make next."""
    n = len(y)
    design = np.concatenate([np.full((1, n), n**-0.5), cohort.basis])
    eta = np.full(n, np.log(y.mean() / (1 - y.mean()))) if start is None else start
    likelihood, rooted = _log_likelihood(y, eta), np.empty_like(design)
    for _ in range(_MOST_STEPS):
        p = _sigmoid(eta)
        weights, score = p * _sigmoid(-eta), design @ (y - p)
        np.multiply(design, np.sqrt(weights), out=rooted)
        step = np.linalg.lstsq(rooted @ rooted.T, score, rcond=1e-15)[0]
        move = step @ design
        if step @ score < _TOLERANCE:
            return eta, move
        while (better := _log_likelihood(y, eta + move)) < likelihood - 1e-9 * (1 - likelihood):
            move /= 2
        eta, likelihood = eta + move, better
    raise InputError(
        f"its logistic null model doesn't converge in {_MOST_STEPS} steps; leave out covariates, "
        "or merge a factor's rare levels"
    )
