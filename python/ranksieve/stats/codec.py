"""Azadkia and Chatterjee's coefficient of conditional dependence."""

import math
from typing import Any

from ranksieve._checks import warn
from ranksieve._runtime import thread_count
from ranksieve._types import Seed
from ranksieve.stats.problem import SCORE_TOLERANCE, Problem, make_problem


def codec(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    neighbors: int | str = 1,
    centered: bool | None = None,
    ties: str = "mean",
    missing: str = "error",
    y_type: str = "auto",
    n_threads: int | None = None,
    random_state: Seed = 0,
) -> float:
    """How far y is a function of x, beyond what `given` explains: T(y, x | given).

    Near 0 if y is independent of x (given `given`), and near 1 if it is a function of them.
    Nothing is scaled, so put the columns on comparable scales.

    Parameters
    ----------
    x : array_like, shape (n,) or (n, d)
        Taken jointly.
    y : array_like, shape (n,) or (n, m)
    given : array_like, shape (n,) or (n, k), optional
    neighbors, centered, ties, missing, y_type, n_threads, random_state
        As in `foci`, except that missing values are an error by default.

    Returns
    -------
    float
        NaN, with a warning, if y is constant or `given` already fits it perfectly.

    Examples
    --------
    >>> round(codec([0, 2, 1, 0, 0, 0], [1, 2, 3, 4, 5, 6], given=[0, 1, 3, 7, 12, 20]), 10)
    0.1
    """
    problem = make_problem(
        x,
        y,
        given,
        role="x",
        y_type=y_type,
        ties=ties,
        missing=missing,
        random_state=random_state,
        takes_several=True,
    ).with_neighbors(neighbors, centered)
    return conditional_score(problem, thread_count(n_threads))


def conditional_score(problem: Problem, n_threads: int) -> float:
    joint = problem.given + problem.features.points()
    if problem.has_constant_y:
        warn("y is constant, so codec is undefined")
        return math.nan
    before = problem.given_score(n_threads)
    if before >= 1 - SCORE_TOLERANCE:
        warn("given already fits y perfectly, so the conditional codec is undefined")
        return math.nan
    return (problem.score(joint, n_threads) - before) / (1 - before)
