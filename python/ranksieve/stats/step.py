"""One FOCI step: every candidate column's score beside the columns so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats
from ranksieve.stats.permutations import Permutations
from ranksieve.stats.problem import Points, Problem, count_filled


@dataclass(frozen=True)
class Scan:
    #: T(y, base + column) for every column, NaN for constant and empty ones.
    scores: Floats
    n_filled: int
    #: Under each permutation of y, the best gain among the columns not yet selected.
    permuted_gains: Floats


def scan(
    problem: Problem,
    base: Points,
    n_threads: int,
    selected: Sequence[int] = (),
    on_columns: Callable[[int], None] = lambda done: None,
) -> Scan:
    features = problem.features
    permutations = None
    if problem.n_permutations:
        permutations = Permutations.draw(problem, base, problem.n_permutations)
    step = _core.Step(
        base.columns,
        base.weights,
        problem.response.kernel,
        features.scaling,
        problem.ties,
        features.seed,
        problem.n_candidates,
        n_threads,
        permutations=permutations.ranks if permutations else None,
        selected=selected,
    )
    scores, n_filled = np.empty(features.source.n_features), 0
    best = np.full(problem.n_permutations, -np.inf)
    for span, block in features.blocks():
        step.score(block, n_threads, scores[span], best)
        features.check(block, span)
        n_filled += count_filled(block.n_missing, scores[span])
        on_columns(span.stop)
    del step
    return Scan(
        scores, n_filled, best - permutations.scores(base, n_threads) if permutations else best
    )
