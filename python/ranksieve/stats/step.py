"""One FOCI step: every candidate column's score beside the columns so far."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats
from ranksieve.stats.problem import Points, Problem


@dataclass(frozen=True)
class Scan:
    """T(y, base + column) for every column, NaN for constant and empty ones."""

    scores: Floats
    n_filled: int


def scan(
    problem: Problem,
    base: Points,
    n_threads: int,
    on_columns: Callable[[int], None] = lambda done: None,
) -> Scan:
    features = problem.features
    n_features = features.source.n_features
    step = _core.Step(
        base.columns,
        base.weights,
        problem.response.kernel,
        features.scaling,
        problem.ties,
        features.seed,
        n_features,
        n_threads,
    )
    scores, n_filled = np.empty(n_features), 0
    for span in features.source.spans():
        block = features.block(span)
        step.score(block, n_threads, scores[span])
        features.check(block, span)
        n_filled += int(block.n_missing[~np.isnan(scores[span])].sum(dtype=np.int64))
        on_columns(span.stop)
    return Scan(scores, n_filled)
