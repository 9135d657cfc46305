"""Chatterjee's xi."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import warn
from ranksieve._runtime import thread_count
from ranksieve._types import Floats, Seed
from ranksieve.data.prepare import Method
from ranksieve.dependence.points import count_filled
from ranksieve.dependence.problem import SCORE_TOLERANCE, Problem, formula_problem

XI = Method("xi", x_role="x", covariates_role=None, is_formula=True)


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
    problem = formula_problem(
        XI, x, y, y_type=y_type, ties=ties, missing=missing, random_state=random_state
    )
    return shaped_like_columns(x, xi_scores(problem, thread_count(n_threads)).scores)


def shaped_like_columns(x: Any, per_column: Floats) -> Any:
    return float(per_column[0]) if len(np.shape(x)) == 1 else per_column


@dataclass(frozen=True)
class XiScan:
    scores: Floats
    n_filled: int
    #: For `xi_p_values`.
    traces: Floats
    #: For each column, the permutations of y that scored as high.
    n_as_high: Floats


def xi_scores(
    problem: Problem, n_threads: int, on_columns: Callable[[int], None] = lambda done: None
) -> XiScan:
    """One pass: a block is scored under all the problem's permutations before the next."""
    features, y = problem.features, problem.response
    p, n_filled = features.source.n_features, 0
    scores, traces, n_as_high = np.empty(p), np.full((p, 2), np.nan), np.zeros(p)
    for span, block in features.blocks():
        # Random ties are a draw of the untied statistic.
        wanted = traces[span] if problem.ties.name == "mean" else None
        _core.xi(block, y.kernel, problem.ties, features.seed, n_threads, scores[span], wanted)
        features.check(block, span)
        n_filled += count_filled(block.n_missing, scores[span])
        rng, permuted = np.random.default_rng(features.seed), np.empty(block.n_columns)
        for _ in range(problem.n_permutations):
            shuffled = _core.Response(rng.permutation(y.ranks), y.nominal)
            _core.xi(block, shuffled, problem.ties, features.seed, n_threads, permuted)
            n_as_high[span] += permuted >= scores[span] - SCORE_TOLERANCE
        on_columns(span.stop)
    if y.is_constant:
        warn("y is constant, so xi is undefined")
        scores[:] = np.nan
    return XiScan(scores, n_filled, traces, n_as_high)
