"""What a FOCI step holds in memory."""

from dataclasses import replace

from ranksieve.execution.budget import Needs, Size, fit_budget
from ranksieve.stats.problem import Problem

# Upper bounds on what csrc/foci holds, in bytes.
_SHARED_PER_ROW, _THREAD_PER_ROW, _PER_PERMUTED_RANK, _PER_COLUMN = 400, 1000, 24, 48
_ROW_LISTS, _CELL_LISTS = 128 << 20, 32 << 20


def within_budget(problem: Problem, memory: Size, n_threads: int) -> tuple[Problem, int]:
    """The problem with its block size set, and the threads that fit. Refuses what can't."""
    source, n = problem.features.source, problem.features.n_samples
    p = source.n_features
    shared = (
        n
        * (_SHARED_PER_ROW + 24 * len(problem.given) + _PER_PERMUTED_RANK * problem.n_permutations)
        + min(_ROW_LISTS, 8 * n * (min(512, 4 * p, n) + 8))
        + min(_CELL_LISTS, 16 * n * min(257, 9 + p // 8, n))
        + _PER_COLUMN * p
    )
    job = f"{n:,} samples and {p:,} features"
    if problem.n_permutations:
        job += f", with {problem.n_permutations:,} permutations,"
    needs = Needs(job, shared, _THREAD_PER_ROW * n)
    block_bytes, n_threads = fit_budget(source, needs, memory, n_threads)
    return replace(problem, features=replace(problem.features, block_bytes=block_bytes)), n_threads
