"""Tests of independence."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ranksieve._checks import check_count
from ranksieve._runtime import thread_count
from ranksieve._types import Seed
from ranksieve.dependence.codec import CODEC, conditional_score, joint_points
from ranksieve.dependence.permutations import Permutations, p_value
from ranksieve.dependence.problem import formula_problem
from ranksieve.dependence.xi import XI, shaped_like_columns, xi_scores
from ranksieve.dependence.xi_law import xi_p_values

_MAX_PERMUTED_RANKS = 1 << 24


class Significance(NamedTuple):
    statistic: Any
    pvalue: Any


def xi_test(
    x: Any,
    y: Any,
    *,
    n_permutations: int | None = None,
    missing: str = "error",
    y_type: str = "auto",
    n_threads: int | None = None,
    random_state: Seed = 0,
) -> Significance:
    """Test, one-sidedly, whether y is independent of x, or of each column of x.

    The p-value is asymptotic, and allows for ties in x and in y. Give `n_permutations` for an
    exact one. The other arguments are those of `xi`.
    """
    problem = formula_problem(XI, x, y, y_type=y_type, missing=missing, random_state=random_state)
    count = 0 if n_permutations is None else check_count("n_permutations", n_permutations)
    found = xi_scores(replace(problem, n_permutations=count), thread_count(n_threads))
    if count:
        p_values = np.where(np.isnan(found.scores), np.nan, (1 + found.n_as_high) / (1 + count))
    else:
        p_values = xi_p_values(found.scores, found.traces, problem.response)
    return Significance(shaped_like_columns(x, found.scores), shaped_like_columns(x, p_values))


def codec_test(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    n_permutations: int = 999,
    neighbors: int | str = 1,
    centered: bool | None = None,
    missing: str = "error",
    y_type: str = "auto",
    n_threads: int | None = None,
    random_state: Seed = 0,
) -> Significance:
    """Test whether y is independent of x beyond `given`, by permuting y among alike rows.

    That is exact when `given` is absent or discrete, and approximate otherwise. The other arguments
    are those of `codec`.
    """
    count, threads = check_count("n_permutations", n_permutations), thread_count(n_threads)
    problem = formula_problem(
        CODEC,
        x,
        y,
        given,
        y_type=y_type,
        missing=missing,
        random_state=random_state,
    ).with_neighbors(neighbors, centered)
    statistic = conditional_score(problem, threads)
    if math.isnan(statistic):
        return Significance(statistic, math.nan)

    joint, gains = joint_points(problem), []
    at_once = max(16, _MAX_PERMUTED_RANKS // (problem.features.n_samples * len(problem.responses)))
    for done in range(0, count, at_once):
        permutations = Permutations.draw(problem, problem.given, min(at_once, count - done), done)
        gains.append(
            permutations.scores(joint, threads) - permutations.scores(problem.given, threads)
        )
    gain = statistic * (1 - problem.given_score(threads))
    return Significance(statistic, p_value(gain, np.concatenate(gains), count))
