"""A trait's scores and variances under its mixed model, with one fold left out."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ranksieve._types import Floats, Indices
from ranksieve.study.basis import adjusted, orthonormal
from ranksieve.study.cohort import Cohort
from ranksieve.study.logistic import ClassFit, ClassModel, Decorrelated
from ranksieve.study.mixed.iterative import EVEN
from ranksieve.study.mixed.linear import Fit, Linear, Precision, Solver
from ranksieve.study.models import Model, Modeller
from ranksieve.study.passes import FIELDS, Job, Variants
from ranksieve.study.quantitative import QuantitativeModel, with_residuals
from ranksieve.study.traits import Trait

# In a large cohort each variant's own g'Pg takes a solve, so only the best get one: so many of
# those below this p, in the scan of a fold and at each step of its search.
_SHARPENED_BELOW, _MOST_IN_A_SCAN, _MOST_IN_A_STEP = 1e-3, 256, 16
_VALUES_AT_ONCE = 1 << 20
_P_VALUES = [FIELDS.index("p_any"), FIELDS.index("p_value")]
#: The last variants that were adjusted for a cohort, for its next trait.
Shared = dict[tuple[Cohort, bytes], Floats]


def linears_of(plain: Model, places: Indices) -> list[Linear]:
    """A class is its Pearson residuals, whose variance the logistic model has evened out."""
    if isinstance(plain, QuantitativeModel):
        responses = np.array([plain.location, plain.trait])
        return [Linear(places, np.ones(len(places)), plain.cohort.basis, responses)]
    roots = [np.sqrt(np.maximum(fit.weights, 1e-12)) for fit in plain.classes]
    return [
        Linear(places, root, fit.basis * root, ((fit.y - fit.probabilities) / root)[None])
        for fit, root in zip(plain.classes, roots, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Conditioned:
    """A fit with further columns as fixed effects."""

    precision: Precision
    fit: Fit
    #: `mix @ solved` is P times the columns, once those are made orthonormal under P.
    mix: Floats
    solved: Floats
    #: What is left of P times each response, and the fitted effect on the first.
    residuals: Floats
    fitted: Floats

    @classmethod
    def of(
        cls, precision: Precision, fit: Fit, columns: Floats, solved: Floats | None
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


class MixedModeller(Modeller):
    """The kernels get residuals of unit size, and a ratio for the variance of their sum over d."""

    def __init__(
        self, trait: Trait, plain: Model, solver: Solver, fits: list[tuple[Precision, Fit]]
    ) -> None:
        super().__init__(trait, plain.cohort)
        self.plain, self.solver, self.fits = plain, solver, fits
        self.is_even = all(fit.variation <= EVEN for _, fit in fits)
        self._solved: dict[tuple[int, bytes], Floats] = {}
        self._parts: WeakKeyDictionary[Model, list[_Conditioned]] = WeakKeyDictionary()

    def fit(self, cohort: Cohort | None = None, start: Model | None = None) -> Model:
        cohort = cohort or self.cohort
        added, parts = cohort.basis[len(self.cohort.basis) :], []
        known, self._solved = self._solved, {}
        for k, (precision, fit) in enumerate(self.fits):
            linear = precision.linear
            columns = added  # without weights, these are projected already
            if self.trait.classes and len(added):
                columns = np.array([linear.projected(linear.roots * row) for row in added])
            solved = None if self.is_even else self._solve(k, columns, known)
            parts.append(_Conditioned.of(precision, fit, columns, solved))
        model = self._classes(cohort, parts) if self.trait.classes else self._scores(cohort, *parts)
        self._parts[model] = parts
        return model

    def _solve(self, k: int, columns: Floats, known: dict[tuple[int, bytes], Floats]) -> Floats:
        """A search adds a lead at a time, so most columns were in the model before."""
        keys = [(k, hashlib.sha256(column.data).digest()) for column in columns]
        if new := [j for j, key in enumerate(keys) if key not in known]:
            solved = self.solver.solve(self.fits[k][0], columns[new])
            known |= {keys[j]: row for j, row in zip(new, solved, strict=True)}
        self._solved |= {key: known[key] for key in keys}
        return np.array([known[key] for key in keys]).reshape(columns.shape)

    def _scores(self, cohort: Cohort, part: _Conditioned) -> Model:
        assert isinstance(self.plain, QuantitativeModel)
        spread, deviation = np.sqrt(part.variance()) / part.size, np.sqrt(part.variance(1))
        location, trait = part.residuals * [[1 / part.size], [spread / deviation]]
        model = with_residuals(self.plain, cohort, location, trait)
        deviation *= spread * self.plain.trait_deviation
        return replace(
            model,
            trait_deviation=deviation,
            ratio=part.fit.ratio * spread**2,
            fitted=part.fitted[None],
        )

    def _classes(self, cohort: Cohort, parts: list[_Conditioned]) -> Model:
        assert isinstance(self.plain, ClassModel)
        classes = []
        for plain, part in zip(self.plain.classes, parts, strict=True):
            roots, variance = part.precision.linear.roots, part.variance()
            basis = (
                plain.basis
                if cohort is self.cohort
                else orthonormal(cohort.basis, plain.weights)[0]
            )
            residuals = roots * part.residuals[0] / part.size
            mixed = Decorrelated(
                residuals,
                part.fit.ratio * variance / part.size**2,
                variance / part.size,
                part.fitted / roots,
            )
            classes.append(ClassFit(plain.y, plain.eta, basis, None, mixed))
        return ClassModel(cohort, classes)

    def sharpened(
        self, model: Model, variants: Variants, results: Floats, shared: Shared | None = None
    ) -> Floats:
        """With each variant's own g'Pg for the typical one, where that is worth its cost."""
        log_p = np.fmin.reduce(results[_P_VALUES])
        chosen = np.flatnonzero(log_p <= (0 if self.solver.is_exact else np.log(_SHARPENED_BELOW)))
        if not self.solver.is_exact:
            most = _MOST_IN_A_SCAN if model.cohort is self.cohort else _MOST_IN_A_STEP
            chosen = np.sort(
                chosen[np.argsort(log_p[chosen], kind="stable")[: most * (not self.is_even)]]
            )
        step = width_for(variants.source.n_samples)
        for some in (chosen[first : first + step] for first in range(0, len(chosen), step)):
            own = variants.among(some)
            factors = [
                _factors(self.solver, part, columns)
                for part, columns in zip(
                    self._parts[model], self._adjusted(model, own, some, shared), strict=True
                )
            ]
            # The kernel takes one factor for all of a nominal trait's classes.
            results[:, some] = replace(own, factors=np.mean(factors, axis=0)).run_whole(
                Job([model])
            )
        return results

    def _adjusted(
        self, model: Model, variants: Variants, chosen: Indices, shared: Shared | None
    ) -> Iterable[Floats]:
        """For each class, the variants as the kernel adjusts them, times its roots."""
        key = model.cohort, chosen.tobytes()
        if isinstance(model, QuantitativeModel) and shared and key in shared:
            return [shared[key]]
        copies = variants.source.to_numpy(rows=self.cohort.rows).T
        copies = np.nan_to_num(copies - np.nanmean(copies, axis=1, keepdims=True), copy=False)
        if isinstance(model, QuantitativeModel):
            shared = {} if shared is None else shared
            shared.clear()
            return [shared.setdefault(key, adjusted(copies, model.cohort.basis))]
        pairs = zip(
            model.classes, (precision.linear.roots for precision, _ in self.fits), strict=True
        )
        bases = ((np.vstack([r / np.linalg.norm(r), fit.basis * r]), r) for fit, r in pairs)
        return (copies * r - copies * r @ basis.T @ basis for basis, r in bases)


def width_for(n_samples: int) -> int:
    """How many variants are sharpened at once. A BLAS's rounding may depend on that."""
    return max(_MOST_IN_A_STEP, _VALUES_AT_ONCE // n_samples)


def _factors(solver: Solver, part: _Conditioned, columns: Floats) -> Floats:
    """Each variant's ratio over the typical one."""
    squares = solver.squares(part.precision, columns)
    squares -= ((columns @ part.solved.T @ part.mix.T) ** 2).sum(axis=1)
    typical = part.fit.ratio * np.einsum("ij,ij->i", columns, columns)
    return np.asarray(np.maximum(squares / np.maximum(typical, 1e-300), 1e-3))
