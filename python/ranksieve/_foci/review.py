"""Looking back over a selection: pruning it, and telling which classes each feature separates."""

from dataclasses import replace

import numpy as np

from ranksieve._foci.search import Pick
from ranksieve._types import Floats
from ranksieve.dependence.points import Points
from ranksieve.dependence.problem import SCORE_TOLERANCE, Problem
from ranksieve.dependence.response import RankedResponse

MOST_CLASSES = 100
_CLASSES_AT_ONCE = 16


def _columns(problem: Problem, picks: list[Pick]) -> list[Points]:
    return [problem.features.points(slice(pick.index, pick.index + 1)) for pick in picks]


def pruned(problem: Problem, picks: list[Pick], n_threads: int) -> list[Pick]:
    """Drops, one at a time, the pick without which T is highest, while that doesn't lower T.

    Those that stay keep their order, and get the scores and gains of the shorter path.
    """
    columns, kept = _columns(problem, picks), list(range(len(picks)))

    def score_of(steps: list[int]) -> float:
        points = sum((columns[step] for step in steps), problem.given)
        return problem.score(points, n_threads) if points else 0.0

    score = picks[-1].score if picks else 0.0
    while len(kept) > 1:
        # The latest goes first among equals.
        without = {step: score_of([s for s in kept if s != step]) for step in reversed(kept)}
        step = max(without, key=without.__getitem__)
        if without[step] < score - SCORE_TOLERANCE:
            break
        kept.remove(step)
        score = without[step]
    if len(kept) == len(picks):
        return picks
    path = [score_of(kept[:length]) for length in range(len(kept) + 1)]
    return [
        replace(picks[step], score=after, gain=after - before)
        for step, before, after in zip(kept, path, path[1:], strict=False)
    ]


def class_gains(problem: Problem, picks: list[Pick], n_threads: int) -> Floats | None:
    """For one nominal y of 3 or more classes, each step's gain for each class against the rest."""
    y = problem.response
    if len(problem.responses) > 1 or not 3 <= len(y.classes) <= MOST_CLASSES:
        return None
    levels, path = np.unique(y.ranks), [problem.given]
    for column in _columns(problem, picks):
        path.append(path[-1] + column)
    scores = np.zeros((len(path), len(levels)))
    for first in range(0, len(levels), _CLASSES_AT_ONCE):
        part = slice(first, first + _CLASSES_AT_ONCE)
        ranks = np.array(
            [RankedResponse.of(y.ranks == level, False).ranks for level in levels[part]]
        )
        for row, points in zip(scores, path, strict=True):
            if points:
                row[part] = points.scores(ranks, [False], problem.neighborhood, n_threads)
    return np.diff(scores, axis=0)
