"""Logistic null models: one for a binary trait, and one per class for a nominal one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, counted
from ranksieve._gwas.models.design import Design, in_pure_levels
from ranksieve._gwas.models.protocol import NullModel, Residual
from ranksieve._gwas.scan.columns import FIELDS
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats
from ranksieve.data.memory import Covariates
from ranksieve.numerics.least_squares import WIDE, adjusted_among_called, orthonormal

_MOST_STEPS, _FIRTH_STEPS, _STEPS_PER_BASIS = 100, 24, 8
# In squared standard errors.
_TOLERANCE = 1e-11
# Once the likelihood has levelled off, only separated people still move, by about 1 a step.
_SEPARATED_MOVE = 0.3


class Decorrelated(NamedTuple):
    """What a mixed model puts in place of a class's residuals; see csrc/study/class_tests.h."""

    residuals: Floats
    ratio: float
    unit: float
    #: eta with the polygenic effect.
    offset: Floats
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

    @cached_property
    def for_firth(self) -> tuple[Floats, Floats, Floats | None]:
        """The offset of a variant's fit, the covariates to fit with it, and the others' leverages.

        That takes their number squared. So many are fitted once, and then only their joint effect's
        size is refitted. Their leverages are given per unit of weight, which keeps their penalty.
        """
        offset, eta = self.mixed.offset if self.mixed else self.eta, self.eta
        if len(basis := self.basis) <= WIDE:
            return offset, basis, None
        for step in range(_FIRTH_STEPS):
            weights = (p := _sigmoid(eta)) * _sigmoid(-eta)
            if step % _STEPS_PER_BASIS == 0:
                basis = orthonormal(basis, weights)[0] if step else basis
                held, total = np.einsum("ij,ij->j", basis, basis), weights.sum()
            left = self.y - p + weights * (held + 1 / total) * (0.5 - p)
            eta = eta + (left.sum() / total + (basis @ left) @ basis) / 2
        return offset - self.eta + eta, orthonormal(eta[None], weights)[0], held


@dataclass(frozen=True, eq=False)
class LogisticModel(NullModel):
    design: Design
    classes: list[ClassFit]

    @classmethod
    def fit(cls, outcomes: Iterable[Floats], design: Design) -> "LogisticModel":
        return cls(design, [fit_class(y, design.basis) for y in outcomes])

    def given(self, design: Design, afresh: bool = False) -> "LogisticModel":
        fits = [fit_class(fit.y, design.basis, None if afresh else fit.eta) for fit in self.classes]
        return LogisticModel(design, fits)

    def residuals(self, with_leads: NullModel) -> list[Residual]:
        pairs = zip(self.classes, map(_sigmoid, with_leads.fitted), strict=True)
        return [Residual(fit.y - p, p * (1 - p)) for fit, p in pairs]

    @property
    def scores(self) -> "LogisticModel":
        return self

    @property
    def size(self) -> tuple[int, int]:
        return len(self.classes), len(FIELDS)

    @property
    def fitted(self) -> Floats:
        return np.array([fit.mixed.fitted if fit.mixed else fit.eta for fit in self.classes])

    def add_to(self, scan: _core.Scan, design: int, is_thorough: bool) -> None:
        classes = [(fit.y, fit.eta, fit.basis, fit.mixed and fit.mixed[:3]) for fit in self.classes]
        refit = self.classes[0].for_firth if is_thorough and len(classes) == 1 else None
        scan.add_classes(design, classes, is_thorough, refit)

    def effects(self, copies: Floats) -> Floats:
        """By Firth's fit, as in csrc/study/class_tests.cpp. A nominal trait has none."""
        (fit, *others), found = self.classes, []
        if not others:
            roots = np.sqrt(fit.weights)
            # An adjusted row is 0 where it has no call, so those people say nothing of it.
            x = adjusted_among_called(copies, self.design.basis)
            offset, refitted, held = fit.for_firth
            if held is not None:
                x -= (x * fit.weights) @ fit.basis.T @ fit.basis
            constant = np.full_like(roots, 1 / np.linalg.norm(roots))
            found = _core.fit_firth(np.vstack([constant, refitted, x]), offset, fit.y, held)
        return np.array(found[-len(copies) :]).T if found else np.full((2, len(copies)), np.nan)


def _sigmoid(eta: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(eta, -700))))


def _log_likelihood(y: Floats, eta: Floats) -> float:
    return -float(np.sum((eta > 0) * eta - y * eta + np.log1p(np.exp(-np.abs(eta)))))


def fit_class(y: Floats, covariates: Floats, start: Floats | None = None) -> ClassFit:
    """The covariates are orthonormal, and span `start`. y may lie between 0 and 1."""
    eta, move = _maximise(y, covariates, start)
    basis = orthonormal(covariates, _sigmoid(eta) * _sigmoid(-eta))[0]
    return ClassFit(y, eta, basis, move if np.abs(move).max() > _SEPARATED_MOVE else None)


def _maximise(y: Floats, basis: Floats, start: Floats | None) -> tuple[Floats, Floats]:
    """Newton's method, with step halving. Returns eta, and the move that it would make next."""
    n = len(y)
    design = np.concatenate([np.full((1, n), n**-0.5), basis])
    eta = np.full(n, np.log(y.mean() / (1 - y.mean()))) if start is None else start
    likelihood, rooted = _log_likelihood(y, eta), np.empty_like(design)
    for _ in range(_MOST_STEPS):
        p = _sigmoid(eta)
        weights, score = p * _sigmoid(-eta), design @ (y - p)
        np.multiply(design, np.sqrt(weights), out=rooted)
        information = rooted @ rooted.T
        if len(basis) > WIDE:
            step = np.linalg.solve(information + 1e-15 * np.eye(len(score)), score)
        else:
            step = np.linalg.lstsq(information, score, rcond=1e-15)[0]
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


def require_no_separation(model: LogisticModel, trait: Trait) -> None:
    if (covariates := trait.stratum.covariates) is None:
        return
    n_covariates = len(model.design.basis)
    for label, fit in zip(trait.outcomes(), model.classes, strict=True):
        if fit.separation is not None and (count := int(fit.y.sum())) <= n_covariates:
            raise InputError(
                f"its null model separates: {label!r} has {count:,} of the people, which is too "
                f"few for {counted(n_covariates, 'covariate')}; correct or merge that class"
            )
        if fit.separation is not None:
            # A class that is absent from some levels has no weight there, which does no harm.
            is_known = in_pure_levels(covariates, trait.rows, fit.y)[0]
            if not is_known.all() and np.abs(fit.separation[~is_known]).max() <= _SEPARATED_MOVE:
                continue
            raise InputError(
                f"its null model separates: {_separator(fit.separation, trait, covariates)} tells "
                f"without error who is {label} for some or all people; leave that covariate out, "
                "merge its rare levels, or drop those people with --remove"
            )


def _separator(move: Floats, trait: Trait, covariates: Covariates) -> str:
    """The covariate, or the level of one, that best matches the direction of separation."""
    best, culprit = -1.0, ""
    move = move - move.mean()
    for name, column in covariates.columns.items():
        values = column.values[trait.rows]
        if not column.is_factor:
            candidates = iter([(name, values)])
        else:
            levels = np.unique(values).astype(int)
            candidates = ((f"{name}={column.type.levels[k]}", values == k) for k in levels)
        for label, each in candidates:
            if (deviation := each.std()) and (match := abs(move @ each) / deviation) > best:
                best, culprit = match, label
    return culprit
