"""The mixed model: a trait's scores and variances under a GRM, with one fold left out (LOCO)."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranksieve._gwas.kinship.solver import Linear, MixedFit, Precision, Solver
from ranksieve._gwas.models.design import Design
from ranksieve._gwas.models.linear import LinearModel
from ranksieve._gwas.models.logistic import ClassFit, Decorrelated, LogisticModel
from ranksieve._gwas.models.protocol import WHOLE, NullModel, Residual
from ranksieve._gwas.scan.columns import LOCATION, TRAIT
from ranksieve._gwas.scan.passes import Job
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.execution.budget import Plan
from ranksieve.numerics.least_squares import (
    adjusted,
    adjusted_among_called,
    least_squares,
    orthonormal,
)

# In a large cohort each variant's own g'Pg takes a solve, so only the best get one: so many of
# those below this p, in the scan of a fold and at each step of its search.
_RETESTED_BELOW, _MOST_IN_A_SCAN, _MOST_IN_A_STEP = 1e-3, 256, 16
# A linear prediction may leave (0, 1), so it takes a chance at most this far toward either end.
_MOST_MOVED = 0.8


@dataclass(frozen=True)
class Kinship:
    """One trait's share of a GRM."""

    solver: Solver
    #: Its people's rows among the markers'.
    places: Indices
    #: Sorts columns of the tested source by fold.
    split: Callable[[Indices], dict[int, Indices]]
    #: By class and fold.
    fit: Callable[[int, int], MixedFit]


def linears_of(plain: NullModel, places: Indices) -> list[Linear]:
    """A class is its Pearson residuals, whose variance the logistic model has evened out."""
    if isinstance(plain, LinearModel):
        responses = plain.columns[[LOCATION, TRAIT]]
        return [Linear(places, np.ones(len(places)), plain.design.basis, responses)]
    assert isinstance(plain, LogisticModel)
    roots = [np.sqrt(np.maximum(fit.weights, 1e-12)) for fit in plain.classes]
    return [
        Linear(places, root, fit.basis * root, ((fit.y - fit.probabilities) / root)[None])
        for fit, root in zip(plain.classes, roots, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Conditioned:
    """A fit with further columns as fixed effects."""

    precision: Precision
    fit: MixedFit
    #: `mix @ solved` is P times the columns, once those are made orthonormal under P.
    mix: Floats
    solved: Floats
    #: What is left of P times each response, and the fitted effect on the first.
    residuals: Floats
    fitted: Floats

    @classmethod
    def of(
        cls, precision: Precision, fit: MixedFit, columns: Floats, solved: Floats | None
    ) -> "_Conditioned":
        """Without `solved`, P acts on the columns as the fit's ratio."""
        scale, solved = (fit.ratio, columns) if solved is None else (1, solved)
        products = scale * (columns @ solved.T)
        eigenvalues, vectors = np.linalg.eigh((products + products.T) / 2)
        mix = (vectors / np.sqrt(np.where(eigenvalues > 1e-12, eigenvalues, np.inf))).T
        effects = fit.solved @ columns.T @ mix.T @ mix
        residuals = fit.solved - scale * effects @ solved
        return cls(precision, fit, scale * mix, solved, residuals, effects[0] @ columns)

    def variance(self, response: int = 0) -> float:
        """Of the response's noise, as a share of its own."""
        values = self.precision.linear.responses[response]
        return self._relative(values @ self.residuals[response], values)

    @property
    def size(self) -> float:
        """Of the first residuals, as a share of the response's."""
        left = self.residuals[0]
        return math.sqrt(self._relative(left @ left, self.precision.linear.responses[0]))

    def _relative(self, total: Any, response: Floats) -> float:
        """A sum of squares over the response's own, each per degree of freedom."""
        df = self.precision.linear.df
        return max(float(total / (response @ response)), 1e-15) * df / (df - len(self.mix))


@dataclass(eq=False)
class MixedModel(NullModel):
    """The kernels get residuals of unit size, and a ratio for the variance of their sum over d."""

    plain: LinearModel | LogisticModel
    kinship: Kinship
    linears: list[Linear]
    #: The plain model's, followed by any leads.
    design: Design
    fold: int = WHOLE
    #: P times the leads' columns, by their digests. A search adds one lead at a time.
    solved: dict[bytes, Floats] | None = None

    @classmethod
    def of(cls, plain: LinearModel | LogisticModel, kinship: Kinship) -> "MixedModel":
        return cls(plain, kinship, linears_of(plain, kinship.places), plain.design)

    @property
    def fixed_effects(self) -> NullModel:
        if self.design is self.plain.design:
            return self.plain
        return self.plain.given(self.design)

    @property
    def fitted(self) -> Floats:
        return self.scores.fitted

    @property
    def heritability(self) -> float:
        return float(np.mean([fit.heritability for fit in self._fits(WHOLE)]))

    def _fits(self, fold: int) -> list[MixedFit]:
        return [self.kinship.fit(k, fold) for k in range(len(self.linears))]

    def folds(self, columns: Indices) -> dict[int, Indices]:
        return self.kinship.split(columns)

    def leaving_out(self, fold: int) -> "MixedModel":
        return replace(self, fold=fold, solved=None)

    def given(self, design: Design, afresh: bool = False) -> "MixedModel":
        return replace(self, design=design)

    def n_searches_at_once(self, folds: Sequence[int], bytes_each: float) -> int:
        """With one ratio for all variants the solver is idle, so further searches take its room."""
        is_idle = all(fit.is_even for fold in folds for fit in self._fits(fold))
        return 1 + is_idle * int(self.kinship.solver.n_bytes // bytes_each)

    @cached_property
    def _parts(self) -> list[_Conditioned]:
        added, fits = self.design.basis[len(self.plain.design.basis) :], self._fits(self.fold)
        known, self.solved, parts = dict(self.solved or {}), {}, []
        for k, (linear, fit) in enumerate(zip(self.linears, fits, strict=True)):
            precision, columns, solved = Precision(linear, self.fold, fit.heritability), added, None
            if isinstance(self.plain, LogisticModel) and len(added):  # others are projected already
                columns = np.array([linear.projected(linear.roots * row) for row in added])
            if not all(each.is_even for each in fits):
                keys = [bytes([k]) + hashlib.sha256(column.data).digest() for column in columns]
                if new := [j for j, key in enumerate(keys) if key not in known]:
                    rows = self.kinship.solver.solve(precision, columns[new])
                    known |= {keys[j]: row for j, row in zip(new, rows, strict=True)}
                self.solved |= {key: known[key] for key in keys}
                solved = np.array([known[key] for key in keys]).reshape(columns.shape)
            parts.append(_Conditioned.of(precision, fit, columns, solved))
        return parts

    @cached_property
    def scores(self) -> LinearModel | LogisticModel:
        if isinstance(plain := self.plain, LogisticModel):
            return LogisticModel(self.design, list(map(self._class, plain.classes, self._parts)))
        (part,) = self._parts
        spread, deviation = np.sqrt(part.variance()) / part.size, np.sqrt(part.variance(1))
        location, trait = part.residuals * [[1 / part.size], [spread / deviation]]
        return replace(
            plain.with_residuals(self.design, location, trait),
            trait_deviation=deviation * (spread * plain.trait_deviation),
            ratio=part.fit.ratio * spread**2,
            fitted=part.fitted[None],
        )

    def _class(self, plain: ClassFit, part: _Conditioned) -> ClassFit:
        roots, variance, size = part.precision.linear.roots, part.variance(), part.size
        has_leads = self.design is not self.plain.design
        basis = orthonormal(self.design.basis, plain.weights)[0] if has_leads else plain.basis
        ratio, unit = part.fit.ratio * variance / size**2, variance / size
        left, response = part.residuals[0], part.precision.linear.responses[0]
        # What relatives predict of a person is the part of the response that is orthogonal to Py.
        predicted = roots * (response - left * (left @ response) / (left @ left or 1))
        p = plain.probabilities
        odds = (p + np.maximum(predicted, -_MOST_MOVED * p)) / (
            1 - p - np.minimum(predicted, _MOST_MOVED * (1 - p)) + 1e-300
        )
        offset = np.log(np.maximum(odds, 1e-300))
        mixed = Decorrelated(roots * left / size, ratio, unit, offset, part.fitted / roots)
        return ClassFit(plain.y, plain.eta, basis, None, mixed)

    @property
    def is_approximate(self) -> bool:
        return not all(part.fit.is_even for part in self._parts)

    def worth_retesting(self, log_p: Floats, is_scan: bool) -> Indices:
        if self.kinship.solver.is_exact:
            return np.flatnonzero(log_p <= 0)
        most = _MOST_IN_A_SCAN if is_scan else _MOST_IN_A_STEP
        best = np.argsort(log_p, kind="stable")[:most]
        return np.sort(best[log_p[best] <= np.log(_RETESTED_BELOW)])

    def exact_tests(self, variants: ColumnSource, plan: Plan, is_thorough: bool) -> Floats:
        """With each variant's own g'Pg. The kernel takes one ratio for all of a trait's classes."""
        ratios = list(map(self._own_ratios, self._parts, self._adjusted(variants)))
        job = Job([self.scores], is_thorough=is_thorough, ratios=np.mean(ratios, axis=0))
        return job.results(variants, plan)

    def _adjusted(self, variants: ColumnSource) -> Iterable[Floats]:
        """For each class, the variants as the kernel adjusts them, times its roots."""
        solver, scores, key = self.kinship.solver, self.scores, (variants, self.design)
        if isinstance(scores, LinearModel) and key in solver.shared:
            return [solver.shared[key]]
        copies = variants.dosages(slice(0, variants.n_features), self.design.rows)
        copies = np.nan_to_num(copies - np.nanmean(copies, axis=1, keepdims=True), copy=False)
        if isinstance(scores, LinearModel):
            solver.shared = {key: adjusted(copies, self.design.basis)}
            return solver.shared.values()
        pairs = zip(scores.classes, (linear.roots for linear in self.linears), strict=True)
        bases = ((np.vstack([r / np.linalg.norm(r), fit.basis * r]), r) for fit, r in pairs)
        return (copies * r - copies * r @ basis.T @ basis for basis, r in bases)

    def _own_ratios(self, part: _Conditioned, columns: Floats) -> Floats:
        """Each variant's ratio over the typical one."""
        squares = self.kinship.solver.squares(part.precision, columns)
        squares -= ((columns @ part.solved.T @ part.mix.T) ** 2).sum(axis=1)
        typical = part.fit.ratio * np.einsum("ij,ij->i", columns, columns)
        return np.asarray(np.maximum(squares / np.maximum(typical, 1e-300), 1e-3))

    def effects(self, copies: Floats) -> Floats:
        if isinstance(self.plain, LogisticModel):
            return self.scores.effects(copies)
        (part,), x = self._parts, adjusted_among_called(copies, self.design.basis)
        solved = (
            part.fit.ratio * x if part.fit.is_even else self.kinship.solver.solve(part.precision, x)
        )
        overlaps, left = x @ part.solved.T @ part.mix.T, part.residuals[1]
        products, total = x @ solved.T - overlaps @ overlaps.T, self.linears[0].responses[1] @ left
        df = self.linears[0].df - len(part.mix)
        return self.plain.trait_deviation * least_squares(products, x @ left, total, df)

    def residuals(self, with_leads: NullModel) -> list[Residual]:
        return self.decorrelated(self.plain.residuals(with_leads))

    def decorrelated(self, residuals: list[Residual]) -> list[Residual]:
        """No product of two variants is in the GRM, so no chromosome needs to be left out."""
        found = []
        for k, (values, variances) in enumerate(residuals):
            precision = Precision(self.linears[k], WHOLE, self.kinship.fit(k, WHOLE).heritability)
            even = values / (roots := np.sqrt(np.maximum(variances, 1e-12)))
            (solved,) = self.kinship.solver.solve(precision, even[None], roughly=True)
            found.append(
                Residual(roots * solved * np.sqrt(even @ even / (solved @ solved)), variances)
            )
        return found
