"""Permutations of y that keep its dependence on the columns so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ranksieve._types import Floats, Indices, Rows
from ranksieve.dependence.points import Neighborhood, Points
from ranksieve.dependence.problem import SCORE_TOLERANCE, Problem

MAX_DISCRETE_LEVELS = 10
_LEAST_LEAF = 4


@dataclass(frozen=True)
class Permutations:
    """`ranks` has a row per permutation and response. The responses move together."""

    ranks: Rows
    nominal: Sequence[bool]
    neighborhood: Neighborhood = field(default_factory=Neighborhood)

    @classmethod
    def draw(
        cls, problem: Problem, base: Points, count: int, batch: int = 0, first: int = 0
    ) -> "Permutations":
        """`count` of them, from the `first`. They depend only on the seed, base and `batch`."""
        ranks = np.array([response.ranks for response in problem.responses])
        # Starting from rank order makes the draw independent of the order of rows whose y differ.
        by_rank = np.lexsort(ranks[::-1])
        blocks = alike_rows(Points(base.columns[:, by_rank], base.weights))
        order = np.argsort(blocks, kind="stable")
        rows, blocks = by_rank[order], blocks[order].astype(float)
        bits = np.random.PCG64([problem.features.seed, len(base), batch])
        rng, ranks = np.random.Generator(bits.advance(first * len(rows))), ranks[:, rows]
        table, place_of = np.empty((count, *ranks.shape), np.int32), np.argsort(rows)
        for permuted in table:
            ranks.take(np.argsort(blocks + rng.random(len(rows)))[place_of], axis=1, out=permuted)
        nominal = [response.nominal for response in problem.responses]
        return cls(table.reshape(-1, len(rows)), nominal, problem.neighborhood)

    def scores(self, points: Points, n_threads: int) -> Floats:
        """T(permuted y, points) for each; 0 for no columns."""
        if not points:
            return np.zeros(len(self.ranks) // len(self.nominal))
        return points.scores(self.ranks, self.nominal, self.neighborhood, n_threads)


class Significance(NamedTuple):
    """A test's statistic and its p-value."""

    statistic: Any
    pvalue: Any


def p_value(observed: float, permuted: Floats, count: int) -> float:
    """Of `count` permutations. If fewer have been scored, the least that it can become."""
    return float(1 + np.sum(permuted >= observed - SCORE_TOLERANCE)) / (1 + count)


def alike_rows(base: Points) -> Indices:
    """A block number per row: its cell of equal values, or for continuous columns its k-d leaf.

    Permuting within cells is exact. Within leaves it is approximate.
    """
    cells, is_discrete = np.zeros(base.columns.shape[1], np.int64), True
    for column in base.columns:
        levels, codes = np.unique(column, return_inverse=True)
        cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
        is_discrete &= len(levels) <= MAX_DISCRETE_LEVELS
    loose = np.flatnonzero(np.bincount(cells)[cells] < _LEAST_LEAF)
    if not is_discrete and len(loose):
        cells[loose] = len(cells) + _leaves(base.columns[:, loose].T * base.weights)
    return cells


def _leaves(points: Floats) -> Indices:
    """Halve every part along its widest column until all have 4 to 7 points."""
    order, starts = np.arange(len(points)), np.array([0])
    while True:
        sizes = np.diff(starts, append=len(points))
        part = np.repeat(np.arange(len(starts)), sizes)
        if sizes.max() < 2 * _LEAST_LEAF:
            return part[np.argsort(order)]
        current = points[order]
        widths = np.maximum.reduceat(current, starts) - np.minimum.reduceat(current, starts)
        order = order[np.lexsort((current[np.arange(len(part)), widths.argmax(1)[part]], part))]
        starts = np.union1d(starts, (starts + sizes // 2)[sizes >= 2 * _LEAST_LEAF])
