"""Columns recoded for a search by distance: as ranks or levels, or with missing apart."""

from dataclasses import dataclass, replace

import numpy as np

from ranksieve import _core
from ranksieve._types import Array, Floats, Rows
from ranksieve.data.source import ColumnSource
from ranksieve.io.features import Features as Table
from ranksieve.stats.features import Points
from ranksieve.stats.problem import Problem
from ranksieve.stats.rank import rank

#: Levels lie so far apart, as do those of an even indicator under each scaling.
_GAPS = {"scale": 2.0, "rank": 2.0, "bounded": 1.0, None: 1.0}


@dataclass(frozen=True)
class _Rule:
    rows: Rows
    standardize: str | None
    marks_missing: bool
    identifiers: frozenset[int]

    def __call__(self, values: Floats, is_factor: bool) -> Floats:
        """An infinity stays, for the search to name."""
        is_known, gap = np.isfinite(values), _GAPS[self.standardize]
        if not len(known := values[is_known]):
            return values
        if is_factor:
            _, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
            known = gap * np.argsort(np.argsort(-counts, kind="stable"))[codes].astype(float)
        elif self.standardize is not None:
            known = rank(known, "average", n_threads=1) if self.standardize == "rank" else known
            known = known / 2 - known.min() / 2
            known /= known.max() or 1
            known /= 1 if self.standardize == "bounded" else known.std() or 1
        values[is_known] = known
        if self.marks_missing:
            values[np.isnan(values)] = known.max() + gap
        return values


class Recoded(ColumnSource):
    """Without a rule, text and categories are only their codes."""

    bytes_per_value = 24

    def __init__(self, table: Table, rule: _Rule | None = None) -> None:
        self.table, self.rule, source = table, rule, table.source
        self.n_samples, self.n_features = source.shape
        self.names, self.sample_ids = source.names, source.sample_ids
        self.variants, self.kept = source.variants, source.kept

    def read(self, span: slice) -> Array:
        columns = np.arange(span.start, span.stop)
        values = self.table.values(columns, np.arange(self.n_samples, dtype=np.int32))
        if (rule := self.rule) is not None:
            for column, own in zip(columns.tolist(), values, strict=True):
                is_factor = self.table.classes(column) is not None
                own[rule.rows] = (
                    0 if column in rule.identifiers else rule(own[rule.rows], is_factor)
                )
        return values.T


def recoded(problem: Problem, table: Table, standardize: str | None, missing: str) -> Problem:
    """The recoding scales the columns itself, so that the gaps between levels stay."""
    features, given = problem.features, problem.given
    rows = np.arange(features.n_samples, dtype=np.int32) if features.rows is None else features.rows
    skipped = table.identifiers(rows, by_name=False)
    source = Recoded(table, _Rule(rows, standardize, missing == "indicator", frozenset(skipped)))
    if standardize == "rank" and given:
        ranks = np.ascontiguousarray(rank(given.columns, "average", 1))
        given = Points(ranks, 1 / ranks.std(axis=1))
    features = replace(features, source=source, scaling=_core.Scaling.none)
    return replace(problem, features=features, given=given)
