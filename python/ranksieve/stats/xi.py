"""Chatterjee's xi."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import warn
from ranksieve._runtime import thread_count
from ranksieve._types import Floats, Seed
from ranksieve.stats.problem import Problem, count_filled, make_problem
from ranksieve.stats.response import Response


def xi(
    x: Any,
    y: Any,
    *,
    ties: str = "mean",
    missing: str = "error",
    y_type: str = "auto",
    n_threads: int | None = None,
    random_state: Seed = 0,
) -> Any:
    """Chatterjee's coefficient: near 0 if y is independent of x, near 1 if a function of it.

    Parameters
    ----------
    x : array_like, shape (n,) or (n, p)
        One feature, or a matrix whose columns are scored one by one.
    y : array_like, shape (n,)
    ties, missing, y_type, n_threads, random_state
        As in `foci`, except that missing values are an error by default.

    Returns
    -------
    float, or ndarray of shape (p,)
        NaN, with a warning, if y is constant.

    Examples
    --------
    >>> round(xi(range(10), range(10)), 4)
    0.7273
    """
    problem = make_problem(
        x, y, role="x", y_type=y_type, ties=ties, missing=missing, random_state=random_state
    )
    scores, _ = xi_scores(problem, thread_count(n_threads))
    return shaped_like_columns(x, scores)


def shaped_like_columns(x: Any, per_column: Floats) -> Any:
    return float(per_column[0]) if len(np.shape(x)) == 1 else per_column


def xi_scores(
    problem: Problem, n_threads: int, on_columns: Callable[[int], None] = lambda done: None
) -> tuple[Floats, int]:
    """Every column's xi, and how many missing values were filled."""
    features, y = problem.features, problem.response
    scores, n_filled = np.empty(features.source.n_features), 0
    for span, block in features.blocks():
        _core.xi(block, y.kernel, problem.ties, features.seed, n_threads, scores[span])
        features.check(block, span)
        n_filled += count_filled(block.n_missing, scores[span])
        on_columns(span.stop)
    if y.is_constant:
        warn("y is constant, so xi is undefined")
        scores[:] = np.nan
    return scores, n_filled


def xi_null_sd(y: Response) -> float:
    """xi's asymptotic standard deviation under independence, allowing for ties in y."""
    n = len(y.ranks)
    if y.nominal:
        shares = np.bincount(y.ranks) / n
        a = c = np.sum(shares**2)
        return math.sqrt((a - 2 * np.sum(shares**3) + c**2) / n) / float(1 - c)
    # Chatterjee's a - 2b + c^2 is the variance of the doubly centred kernel min(u_i, u_j). Lowering
    # every rank by the least leaves it unchanged, and stops it cancelling when most y are equal.
    u = np.sort(y.ranks - y.ranks.min()) / n
    above = np.arange(n - 1, -1, -1)
    a, c = np.mean((2 * above + 1) * u**2) / n, np.mean((2 * above + 1) * u) / n
    b = np.mean(((np.cumsum(u) + above * u) / n) ** 2)
    return math.sqrt(max(a - 2 * b + c**2, 0) / n) / (y.kernel.null_loss / n**2)


def xi_p_values(scores: Floats, y: Response) -> Floats:
    """One-sided asymptotic p-values, which never round to 0."""
    if y.is_constant:
        return np.full_like(scores, np.nan)
    z = scores / (xi_null_sd(y) * math.sqrt(2))
    return np.maximum([math.erfc(value) / 2 for value in z.tolist()], np.finfo(float).tiny)
