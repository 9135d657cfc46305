"""A trait's null model, for its own covariates or for more."""

from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np

from ranksieve._checks import InputError, counted
from ranksieve._types import Floats
from ranksieve.columns.labels import Covariates
from ranksieve.study.cohort import Cohort, make_cohort
from ranksieve.study.logistic import ClassModel, fit_class
from ranksieve.study.quantitative import QuantitativeModel, Ranked, fit_quantitative
from ranksieve.study.traits import Trait

if TYPE_CHECKING:
    from ranksieve.study.passes import Variants

Model = QuantitativeModel | ClassModel


class Cohorts:
    """Traits of the same people share a cohort, and so the sums of its covariates."""

    def __init__(self, covariates: Covariates | None) -> None:
        self.covariates = covariates
        self._in_use: WeakValueDictionary[bytes, Cohort] = WeakValueDictionary()

    def of(self, trait: Trait) -> Cohort:
        key = trait.rows.tobytes()
        if (cohort := self._in_use.get(key)) is None:
            cohort = self._in_use[key] = make_cohort(self.covariates, trait.rows)
        return cohort


class Modeller:
    def __init__(self, trait: Trait, cohort: Cohort) -> None:
        self.trait, self.cohort = trait, cohort

    @cached_property
    def _ranked(self) -> Ranked:
        return Ranked.of(self.trait.values)

    def fit(self, cohort: Cohort | None = None, start: Model | None = None) -> Model:
        """The null model, or that of a cohort with further covariates, which span `start`'s fit."""
        cohort = cohort or self.cohort
        if self.trait.kind == "quantitative":
            return fit_quantitative(self._ranked, cohort)
        starts = repeat(None) if start is None else start.fitted
        pairs = zip(self.trait.outcomes().values(), starts, strict=False)
        return ClassModel(cohort, [fit_class(y, cohort, eta) for y, eta in pairs])

    def sharpened(self, model: Model, variants: "Variants", results: Floats) -> Floats:
        """The results of these variants under a model from `fit`, made more exact if need be."""
        return results


def require_no_separation(model: Model, trait: Trait, covariates: Covariates | None) -> None:
    if not isinstance(model, ClassModel) or covariates is None:
        return
    n_covariates = len(model.cohort.basis)
    for label, fit in zip(trait.outcomes(), model.classes, strict=True):
        if fit.separation is not None and (count := int(fit.y.sum())) <= n_covariates:
            raise InputError(
                f"its null model separates: {label!r} has {count:,} of the people, which is too "
                f"few for {counted(n_covariates, 'covariate')}; correct or merge that class"
            )
        if fit.separation is not None:
            raise InputError(
                f"its null model separates: {_separator(fit.separation, trait, covariates)} tells "
                f"without error who is {label} for some or all people; leave that covariate out, "
                "merge its rare levels, or drop those people with --remove"
            )


def _separator(move: Floats, trait: Trait, covariates: Covariates) -> str:
    """The covariate, or the level of one, that best matches the direction of separation."""
    best, culprit = -1.0, ""
    move = move - move.mean()
    for name, coded in covariates.columns.items():
        values = coded.values[trait.rows]
        if coded.classes is None:
            candidates = iter([(name, values)])
        else:
            levels = np.unique(values).astype(int)
            candidates = ((f"{name}={coded.classes[k]}", values == k) for k in levels)
        for label, column in candidates:
            if (deviation := column.std()) and (match := abs(move @ column) / deviation) > best:
                best, culprit = match, label
    return culprit
