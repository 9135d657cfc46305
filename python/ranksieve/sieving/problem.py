"""A request to the sieve, checked: its rows, its response and its rules."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, notice
from ranksieve._types import Floats, Rows
from ranksieve.data.column import MOST_LEVELS, code_vector, one_hot, warn_of_near_twins
from ranksieve.data.covariates import by_name, rows_of
from ranksieve.data.groups import group_numbers
from ranksieve.data.prepare import Cohort
from ranksieve.data.responses import as_numbers
from ranksieve.io.features import Features
from ranksieve.sieving.bases import N_FITTED, Basis, pooled_levels
from ranksieve.sieving.model import Sample
from ranksieve.study.models.scores import normal_scores, places_of
from ranksieve.study.traits import MOST_CLASSES

FEWEST_ROWS = 8
_PAIRS_SHARE = 0.3


@dataclass(frozen=True)
class Rules:
    alpha: float
    control: str
    pairs: bool
    max_features: float

    def log_threshold(self, size: int, count: int, n_candidates: int) -> float:
        """For the `count`-th term of `size` columns."""
        share = _PAIRS_SHARE if size == 2 else 1 - _PAIRS_SHARE * self.pairs
        steps = max(count, 1) if self.control == "fdr" else 1
        return math.log(share * self.alpha) + math.log(steps / max(n_candidates, 1))


@dataclass(frozen=True)
class Problem:
    features: Features
    rows: Rows
    sample: Sample
    #: y's normal scores, or an indicator for each class.
    responses: Floats
    classes: list[str]
    #: y itself, scaled, where that is another scale than its normal scores.
    measured: Floats | None
    given: list[Basis]
    skipped: list[int]

    @classmethod
    def of(cls, X: Any, y: Any, given: Any, groups: Any, weights: Any, y_type: str) -> "Problem":
        features = Features.of(X)
        if not (source := features.source).n_features:
            raise InputError(f"X is empty: its shape is {source.shape}")
        cohort = Cohort.of(X, y, given, "X", "given", source)
        values, is_nominal = as_numbers(coded := code_vector(y, "y"), y_type, "y")
        is_in, weights = cohort.having([values]), _checked_weights(weights, source.n_samples)
        if n_lacking := int(cohort.having().sum() - is_in.sum()):
            notice(f"dropped {counted(n_lacking, 'row')} without a value of y")
        if len(rows := rows_of(is_in & (weights > 0))) < FEWEST_ROWS:
            raise InputError(
                f"the sieve needs {FEWEST_ROWS} rows with a value of y and a weight above zero, "
                f"but has {counted(len(rows), 'sample')}"
            )
        levels = np.unique(values := values[rows])
        if len(levels) == 1:
            raise InputError(f"y is constant: it has one class or value, {coded.labels(levels)[0]}")
        classes, measured = coded.labels(levels) if is_nominal else [], None
        if len(classes) > max(MOST_CLASSES, min(len(rows) // 10, 4 * MOST_CLASSES)):
            raise InputError(
                f"y has {len(classes):,} classes in {len(rows):,} rows, which is too many; merge "
                "them, or give numbers"
            )
        warn_of_near_twins("y", classes)
        if len(levels) > 2 and not is_nominal:
            responses = normal_scores(places_of(values))[None]
            measured = (values / 2 - levels[0] / 2) / (levels[-1] / 2 - levels[0] / 2)
        else:
            responses = one_hot(values)[len(levels) == 2 :]
        numbers = None if groups is None else group_numbers(groups, source.n_samples, rows)
        sample = Sample(
            np.sqrt((weights := weights[rows] / weights.max()) / weights.mean()), numbers
        )
        skipped = features.identifiers(rows)
        return cls(
            features, rows, sample, responses, classes, measured, _given(cohort, rows), skipped
        )

    def basis(self, column: int) -> Basis:
        (values,) = self.features.values(np.array([column]), self.rows)
        return Basis.of(values, self.features.classes(column) is not None)


def _checked_weights(given: Any, n: int) -> Floats:
    if given is None:
        return np.ones(n)
    coded = code_vector(given, "sample_weight")
    Cohort.require_length("sample_weight", len(weights := coded.values), "X", n)
    if coded.classes is not None or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold finite numbers, none of them negative or missing")
    return weights


def _given(cohort: Cohort, rows: Rows) -> list[Basis]:
    """Covariates are fitted as selected columns are, but a factor keeps all its levels."""
    bases = []
    for name, coded in by_name(cohort.covariates).columns.items() if cohort.covariates else ():
        if np.isinf(values := coded.values[rows]).any():
            raise InputError(f"the covariate {name!r} holds an infinite value")
        levels = None if coded.classes is None else pooled_levels(values, MOST_LEVELS, 1)
        bases.append(Basis(values, levels))
    width = sum(
        min(len(np.unique(b.values)) - 1, N_FITTED + 1) if b.levels is None else b.levels.max()
        for b in bases
    )
    if 2 * width > len(rows):
        raise InputError(f"the covariates take {width:,} columns, too many for {len(rows):,} rows")
    return bases
