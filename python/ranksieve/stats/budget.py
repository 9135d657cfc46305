"""Fitting a scan into a memory budget. It sets block width and threads, which change no result."""

import math
import os
import re
from dataclasses import replace

from ranksieve._checks import InputError, check_count
from ranksieve.columns.source import BLOCK_BYTES, TILE_WIDTH
from ranksieve.stats.problem import Problem

Size = int | str | None

# Upper bounds on what csrc/foci holds, in bytes.
_SHARED_PER_ROW, _THREAD_PER_ROW, _PER_PERMUTED_RANK, _PER_COLUMN = 400, 1000, 24, 48
_ROW_LISTS, _CELL_LISTS = 128 << 20, 32 << 20
# One is scored, one is read ahead, and a reader may hold a copy.
_BLOCKS_AT_ONCE = 3


def parse_size(size: int | str) -> int:
    if not isinstance(size, str):
        return check_count("memory", size)
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", size, re.IGNORECASE)
    if not found:
        raise InputError(f"memory must be a size such as 512MB or 4GiB; got {size!r}")
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def _installed_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def within_budget(problem: Problem, memory: Size, n_threads: int) -> tuple[Problem, int]:
    """The problem with its block size set, and the threads that fit. Refuses what can't."""
    budget = _installed_memory() if memory is None else parse_size(memory)
    source, n = problem.features.source, problem.features.n_samples
    p, column = source.n_features, source.bytes_per_value * source.n_samples
    shared = (
        n
        * (_SHARED_PER_ROW + 24 * len(problem.given) + _PER_PERMUTED_RANK * problem.n_permutations)
        + min(_ROW_LISTS, 8 * n * (min(512, 4 * p, n) + 8))
        + min(_CELL_LISTS, 16 * n * min(257, 9 + p // 8, n))
        + _PER_COLUMN * p
    )
    per_thread = _THREAD_PER_ROW * n + _BLOCKS_AT_ONCE * column * min(p, TILE_WIDTH // 4)
    if budget < shared + per_thread:
        raise InputError(
            f"{n:,} samples and {p:,} features"
            + (f", with {problem.n_permutations:,} permutations," if problem.n_permutations else "")
            + f" need at least {math.ceil((shared + per_thread) / 1e6):,}MB, but "
            + (
                f"this machine has {budget / 1e6:,.0f}MB"
                if memory is None
                else f"memory is {memory}"
            )
        )
    n_threads = min(n_threads, int((budget - shared) / per_thread))
    room = (budget - shared - n_threads * _THREAD_PER_ROW * n) / _BLOCKS_AT_ONCE
    wanted = max(BLOCK_BYTES, n_threads * TILE_WIDTH * column)
    features = replace(problem.features, block_bytes=int(min(room, wanted)))
    return replace(problem, features=features), n_threads
