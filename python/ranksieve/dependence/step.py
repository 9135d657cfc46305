"""One FOCI step: every candidate column's score beside the columns so far."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats
from ranksieve.dependence.permutations import Permutations
from ranksieve.dependence.points import Points, count_filled
from ranksieve.dependence.problem import Problem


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


def scan(problem: Problem, question: Question, n_threads: int) -> Scan:
    return joined(part for _, part in scan_blocks(problem, question, n_threads))


def joined(parts: Iterable[Scan]) -> Scan:
    """Of consecutive blocks."""
    scores, n_filled, gains, routes = [], 0, np.array(-np.inf), Counter[str]()
    for part in parts:
        scores.append(part.scores)
        n_filled, gains = n_filled + part.n_filled, np.maximum(gains, part.permuted_gains)
        routes += part.routes
    return Scan(np.concatenate(scores), n_filled, gains, dict(routes))


def scan_blocks(
    problem: Problem, question: Question, n_threads: int
) -> Iterator[tuple[slice, Scan]]:
    features, base, batch = problem.features, question.base, question.permutations
    permutations = (
        Permutations.draw(problem, base, len(batch), first=batch.start) if batch else None
    )
    before = permutations.scores(base, n_threads) if permutations else 0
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
    best, routed = np.full(len(batch), -np.inf), Counter[str]()
    for span, block in features.blocks():
        step.score(block, n_threads, scores := np.empty(block.n_columns), best)
        features.check(block, span)
        so_far = Counter({k: step.n_routed(v) for k, v in _core.Algorithm.__members__.items()})
        yield (
            span,
            Scan(scores, count_filled(block.n_missing, scores), best - before, so_far - routed),
        )
        routed = so_far
