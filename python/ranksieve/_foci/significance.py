"""A step's p-value: how many permutations to score, and an estimate below their floor."""

import math
from collections.abc import Iterator

import numpy as np

from ranksieve._types import Floats
from ranksieve.dependence.problem import Problem

_LANES = 16
# With fewer, a search costs about as much as its permutations, so a second one doesn't pay.
_MANY_PERMUTATIONS = 200
_LEAST_FOR_A_FIT = 19


def batches(problem: Problem, alpha: float | None) -> Iterator[range]:
    """The permutations, in batches of a pass each. With `alpha`, a failing step can stop early."""
    count, start = problem.n_permutations, 0
    if count and alpha is not None and (count > _MANY_PERMUTATIONS or _has_genotypes(problem)):
        # A batch can reject only if it has more permutations than a passing step may lose to.
        size = _LANES * math.ceil(3 * alpha * (count + 1) / _LANES)
        while start + 2 * size <= count:
            yield range(start, start := start + size)
            size *= 2
    yield range(start, count)


def _has_genotypes(problem: Problem) -> bool:
    """There the search is cheap, and each permutation costs as much again."""
    source = problem.features.source
    first = source.to_numpy(slice(0, min(source.n_features, 2)))
    return bool(np.isin(first[first == first], (0, 1, 2)).all())


def tail_estimate(gain: float, permuted: Floats) -> float | None:
    """Where no permutation reached the gain, its p-value from a Gumbel law fitted to their best."""
    if len(permuted) < _LEAST_FOR_A_FIT or permuted.max() >= gain or np.ptp(permuted) < 1e-9:
        return None
    scale = float(permuted.std(ddof=1)) * math.sqrt(6) / math.pi
    centre = float(permuted.mean()) - np.euler_gamma * scale
    p = -math.expm1(-math.exp((centre - gain) / scale))
    return min(max(p, float(np.finfo(float).tiny)), 1 / (len(permuted) + 1))
