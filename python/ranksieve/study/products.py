"""The two-scale rule for the product of a variant with another, or with an environment.

Effects that add on one scale interact on every other. So a product is tested on each scale, with
both members' own effects in the model, and among the people who have both. It stands only if its z
has one sign on all of them, and then with the weakest.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Floats, Mask
from ranksieve.cohort.covariates import SPARE_PEOPLE
from ranksieve.cohort.traits import Trait
from ranksieve.study.basis import adjusted, extended, orthonormal
from ranksieve.study.models.linear import TIED_SHARE, Ranked
from ranksieve.study.models.logistic import fit_class
from ranksieve.study.working_set import WorkingSet

# The logit of so small a share is its logarithm.
_SMALL_SHARE = 1e-3
_MOST_KNOWN = 16


class Claim(NamedTuple):
    log_p: float = 0
    #: On the trait's first scale: its own, or the log odds.
    beta: float = math.nan
    standard_error: float = math.nan


@dataclass(frozen=True, eq=False)
class _Scale:
    values: Floats
    #: For the logit of the values' mean: where its fit starts.
    eta: Floats | None = None

    def test(self, product: Floats, basis: Floats, people: Mask | slice) -> tuple[float, ...]:
        """The product's z, coefficient and standard error."""
        y, df = self.values[people], len(product) - len(basis) - 1
        if self.eta is None:
            (residual, x), weights = adjusted(np.array([y, product]), basis), np.ones(len(y))
        else:
            fit = fit_class(y, basis, self.eta[people])
            residual, weights = y - fit.probabilities, fit.weights
            x = product - product @ weights / weights.sum()
            x -= (fit.basis @ (x * weights)) @ fit.basis
        if (length := (x * weights) @ x) <= 1e-6 * ((product * weights) @ product):
            return 0, math.nan, math.nan
        slope = x @ residual / length

        def deviation(left: Floats) -> float:
            """The model's variance fails on uneven noise, and the sandwich on a few people."""
            dispersion = left @ left / weights.sum() * len(y) / df
            return math.sqrt(max(dispersion * length, (x * left) @ (x * left), 1e-300))

        error = deviation(residual - slope * weights * x) / length
        return x @ residual / deviation(residual), slope, error


@dataclass(frozen=True, eq=False)
class ProductTest:
    trait: Trait
    #: Orthonormal covariates.
    basis: Floats

    @cached_property
    def _scales(self) -> list[list[_Scale]]:
        """For the trait, or for each of its classes."""

        def logit(shares: Floats) -> _Scale:
            return _Scale(shares, fit_class(shares, self.basis).eta)

        if self.trait.classes:
            return [[logit(y), _Scale(y)] for y in self.trait.outcomes().values()]
        ranked = Ranked.of(self.trait)
        shares = (ranked.measured - ranked.measured.min()) / np.ptp(ranked.measured)
        first = _Scale((ranked.values - ranked.values.min()) / np.ptp(ranked.values))
        scales = [first, _Scale(ranked.normal_scores if self.trait.raw is None else shares)]
        if ranked.is_tied:  # effects on a count multiply, which neither of those straightens
            has_ceiling = np.mean(shares == 1) >= TIED_SHARE
            scales.append(logit(shares * (1 if has_ceiling else _SMALL_SHARE)))
        return [scales]

    def __call__(self, product: Floats, covariates: Sequence[Floats], is_called: Mask) -> Claim:
        """`covariates` are the members' own effects, and any products that are known to act."""
        columns, people = np.vstack(covariates), slice(None) if is_called.all() else is_called
        if is_called.sum() < len(self.basis) + len(columns) + SPARE_PEOPLE:
            return Claim()
        if is_called.all():
            basis = extended(self.basis, columns)
        else:
            basis = orthonormal(np.vstack([self.basis, columns])[:, people])[0]
        strongest = 0.0
        for scales in self._scales:
            if not np.ptp(scales[0].values[people]):
                return Claim()
            try:
                z, slopes, errors = np.array(
                    [s.test(product[people], basis, people) for s in scales]
                ).T
            except InputError:  # a fit that doesn't converge supports no claim
                return Claim()
            strongest = max(strongest, z.min(), -z.max())
        log_p = min(
            float(_core.log_two_sided(np.array(strongest))) + math.log(len(self._scales)), 0
        )
        if self.trait.kind == "nominal":
            return Claim(log_p)
        unit = np.ptp(self.trait.values)
        return Claim(log_p, float(unit * slopes[0]), float(unit * errors[0]))


def selected(
    working: WorkingSet,
    log_p: Mapping[int, float],
    test: Callable[[int, list[int]], Claim],
    log_threshold: float,
    known: Sequence[int] = (),
) -> Iterator[tuple[int, Claim, list[int]]]:
    """Yield the members whose product passes, with their claims and their proxies' columns.

    They go from the least `log_p`, which bounds each claim. `test` gets a member, and the nearest
    of those that are known or were yielded before.
    """
    known, settled = list(known), {*known, *(m for k in known for m in working.proxies(k).tolist())}
    for member in sorted(log_p, key=lambda m: (float(f"{log_p[m]:.9g}"), m)):
        if member in settled or not log_p[member] <= log_threshold:
            continue
        nearest = np.argsort(working.distances(member, np.array(known, int)), kind="stable")
        claim = test(member, [known[k] for k in nearest[:_MOST_KNOWN]])
        if claim.log_p <= log_threshold:
            proxies = working.proxies(member)
            known.append(member)
            settled.update(proxies.tolist())
            claim = claim._replace(log_p=max(claim.log_p, log_p[member]))
            yield member, claim, working.columns[proxies].tolist()
