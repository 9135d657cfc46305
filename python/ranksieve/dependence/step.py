"""One FOCI step: every candidate's score beside the columns so far, and the memory that takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats
from ranksieve.dependence.permutations import Permutations
from ranksieve.dependence.points import Points, count_filled
from ranksieve.dependence.problem import Problem
from ranksieve.execution.budget import Needs, Plan, Size, fit_budget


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


# Upper bounds on what csrc/foci holds, in bytes.
_SHARED_PER_ROW, _THREAD_PER_ROW, _PER_COLUMN = 400, 1000, 48
_PER_CHANNEL_RANK, _PER_CENTRED_RANK = 24, 8
# Each of a thread's 16 lanes counts how often a row is chosen, and keeps a row's neighbours.
_CENTRING_PER_ROW, _PER_NEIGHBOR = 80, 2000
_ROW_LISTS, _CELL_LISTS = 128 << 20, 32 << 20


def within_budget(problem: Problem, memory: Size, n_threads: int) -> tuple[Problem, Plan]:
    """The problem with its block size set, and the plan that fits. Refuses what can't."""
    source, n = problem.features.source, problem.features.n_samples
    p = source.n_features
    k, n_responses = problem.neighborhood.k, len(problem.responses)
    n_channels = n_responses * (problem.n_permutations + (not problem.is_plain))
    # Channels fill whole vectors.
    per_rank = _PER_CHANNEL_RANK + _PER_CENTRED_RANK * problem.neighborhood.centered
    channels = per_rank * (n_channels if problem.is_plain else n_channels + 15)
    shared = (
        n * (_SHARED_PER_ROW + 24 * len(problem.given) + channels)
        + min(_ROW_LISTS, 8 * n * (min(512 if k == 1 else 1024, 4 * p + 16 * (k - 1), n) + 8))
        + min(_CELL_LISTS, 16 * n * min(257, 5 + p // 8 + 4 * k, n))
        + _PER_COLUMN * p
    )
    job = f"{n:,} samples and {p:,} features"
    extras = {"permutations": problem.n_permutations, "neighbours": k, "responses": n_responses}
    if named := [f"{count:,} {noun}" for noun, count in extras.items() if count > 1]:
        job += f", with {' and '.join(named)},"
    needs = Needs(
        job,
        shared,
        (_THREAD_PER_ROW + _CENTRING_PER_ROW * (not problem.is_plain)) * n
        + _PER_NEIGHBOR * (k - 1),
    )
    plan = fit_budget(source, needs, memory, n_threads)
    return replace(problem, features=replace(problem.features, block_bytes=plan.block_bytes)), plan
