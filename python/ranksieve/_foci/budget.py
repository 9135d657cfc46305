"""What a FOCI step holds in memory."""

from dataclasses import replace

from ranksieve.dependence.problem import Problem
from ranksieve.execution.budget import Needs, Plan, Size, fit_budget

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
