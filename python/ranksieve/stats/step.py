"""One FOCI step: every candidate column's score beside the columns so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats
from ranksieve.stats.features import Points, count_filled
from ranksieve.stats.permutations import Permutations
from ranksieve.stats.problem import Problem


@dataclass(frozen=True)
class Question:
    """What one pass over the candidates is asked."""

    base: Points
    #: The columns that no permutation may win with.
    selected: Sequence[int] = ()
    #: Which of the step's permutations to score.
    permutations: range = range(0)


@dataclass(frozen=True)
class Scan:
    #: T(y, base + column) for every column, NaN for constant and empty ones.
    scores: Floats
    n_filled: int
    #: Under each permutation of y, the best gain among the columns not yet selected.
    permuted_gains: Floats
    #: How many columns took each route, of those that any did.
    routes: dict[str, int] = field(default_factory=dict)


def scan(
    problem: Problem,
    question: Question,
    n_threads: int,
    on_columns: Callable[[int], None] = lambda done: None,
) -> Scan:
    features, base, batch = problem.features, question.base, question.permutations
    permutations = (
        Permutations.draw(problem, base, len(batch), first=batch.start) if batch else None
    )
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
        selected=question.selected,
        neighbors=problem.neighborhood.k,
        centered=problem.neighborhood.centered,
        further_responses=[response.kernel for response in problem.responses[1:]],
    )
    scores, n_filled = np.empty(features.source.n_features), 0
    best = np.full(len(batch), -np.inf)
    for span, block in features.blocks():
        step.score(block, n_threads, scores[span], best)
        features.check(block, span)
        n_filled += count_filled(block.n_missing, scores[span])
        on_columns(span.stop)
    routes = {
        k: n for k, route in _core.Algorithm.__members__.items() if (n := step.n_routed(route))
    }
    del step
    gains = best - permutations.scores(base, n_threads) if permutations else best
    return Scan(scores, n_filled, gains, routes)
