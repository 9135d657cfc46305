"""Permutations of y that keep its dependence on the columns so far."""

from dataclasses import dataclass

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats, Indices, Rows
from ranksieve.stats.problem import SCORE_TOLERANCE, Points, Problem

_MAX_DISCRETE_LEVELS = 10
_LEAST_LEAF = 4


@dataclass(frozen=True)
class Permutations:
    """`ranks` has a row per permutation."""

    ranks: Rows
    nominal: bool

    @classmethod
    def draw(cls, problem: Problem, base: Points, count: int, batch: int = 0) -> "Permutations":
        """The same for the same seed, base and `batch`, in any process."""
        ranks = problem.response.ranks
        # Starting from rank order makes the draw independent of the order of rows whose y differ.
        by_rank = np.argsort(ranks, kind="stable")
        blocks = alike_rows(Points(base.columns[:, by_rank], base.weights))
        order = np.argsort(blocks, kind="stable")
        rows, blocks = by_rank[order], blocks[order]
        rng = np.random.default_rng([problem.features.seed, len(base), batch])
        table = np.empty((count, len(ranks)), np.int32)
        for permuted in table:
            permuted[rows] = ranks[rows[np.argsort(blocks + rng.random(len(rows)))]]
        return cls(table, problem.response.nominal)

    def scores(self, points: Points, n_threads: int) -> Floats:
        """T(permuted y, points) for each; 0 for no columns."""
        scores = np.zeros(len(self.ranks))
        if points:
            _core.permuted_codec(
                points.columns, points.weights, self.ranks, self.nominal, n_threads, scores
            )
        return scores


def p_value(observed: float, permuted: Floats) -> float:
    return float(1 + np.sum(permuted >= observed - SCORE_TOLERANCE)) / (1 + len(permuted))


def alike_rows(base: Points) -> Indices:
    """A block number per row: its cell of equal values, or for continuous columns its k-d leaf.

    Permuting within cells is exact. Within leaves it is approximate.
    """
    cells, is_discrete = np.zeros(base.columns.shape[1], np.int64), True
    for column in base.columns:
        levels, codes = np.unique(column, return_inverse=True)
        cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
        is_discrete &= len(levels) <= _MAX_DISCRETE_LEVELS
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
