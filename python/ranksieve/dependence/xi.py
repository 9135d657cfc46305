"""Chatterjee's xi, and its test.

xi is a weighted sum over pairs of rows: the weights come from x alone, and the pair values from y.
So n xi is close to a sum of centred chi-squares, each weighted by an eigenvalue of the one times an
eigenvalue of the other. x's side is taken as equal eigenvalues with the right second and third
power sums. That is exact for a few large groups of equal x, and tends to the normal law
without ties. A rare value of y adds skewness of its own, since one pair of rows can then move xi.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ranksieve import _core
from ranksieve._checks import check_count, counted, notice, warn
from ranksieve._runtime import thread_count
from ranksieve._types import Floats, Seed
from ranksieve.data.prepare import Method, prepare
from ranksieve.dependence.permutations import Significance
from ranksieve.dependence.points import count_filled
from ranksieve.dependence.problem import (
    SCORE_TOLERANCE,
    Problem,
    RankedResponse,
    formula_problem,
    make_problem,
)
from ranksieve.dependence.step import step_needs
from ranksieve.execution.budget import Size, fit_budget, parse_size
from ranksieve.execution.progress import Progress, Report, reporting
from ranksieve.results import Ranking, best_first

XI = Method("xi", x_role="x", covariates_role=None, is_formula=True)
_RANKING = Method("xi", covariates_role=None)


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
        p_values = xi_p_values(found.scores, found.shapes, problem.response)
    return Significance(shaped_like_columns(x, found.scores), shaped_like_columns(x, p_values))


def xi_ranking(
    X: Any,
    y: Any,
    *,
    max_features: int | None = None,
    ties: str = "mean",
    missing: str = "draw",
    missing_values: Any = None,
    y_type: str = "auto",
    n_threads: int | None = None,
    random_state: Seed = 0,
    progress: Report | bool | None = None,
    memory: Size = None,
) -> Ranking:
    """Rank a table's columns by xi, each on its own, with the p-values of `xi_test`.

    The table is prepared as for `foci`, whose arguments these are.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> xi_ranking(X, np.cos(X[:, 3]), max_features=1).names
    ['x3']
    """
    most = None if max_features is None else check_count("max_features", max_features)
    prepared = prepare(
        _RANKING,
        X,
        y,
        y_type=y_type,
        missing=missing,
        missing_values=missing_values,
        memory=None if memory is None else parse_size(memory),
    )
    problem = make_problem(prepared, ties=ties, random_state=random_state)
    problem.require_varying_y()
    source = prepared.source
    plan = fit_budget(source, step_needs(problem), memory, thread_count(n_threads))
    problem = problem.with_block_bytes(plan.block_bytes)
    with reporting(progress) as report:
        found = xi_scores(
            problem, plan.n_threads, lambda done: report(Progress(1, done, source.n_features))
        )
    if found.n_filled:
        filled = counted(found.n_filled, "missing value")
        notice(f"filled {filled} by draws with seed {random_state}")
    best = best_first(found.scores, np.arange(source.n_features))[:most]
    return Ranking(
        best,
        list(map(source.name_of, best.tolist())),
        found.scores,
        problem.features.n_samples,
        xi_p_values(found.scores[best], found.shapes[best], problem.response),
        variants=source.variants,
    )


def shaped_like_columns(x: Any, per_column: Floats) -> Any:
    return float(per_column[0]) if len(np.shape(x)) == 1 else per_column


@dataclass(frozen=True)
class XiScan:
    scores: Floats
    n_filled: int
    #: By column, the fields of csrc/rank/xi.h's `XiShape`.
    shapes: Floats
    #: For each column, the permutations of y that scored as high.
    n_as_high: Floats


def xi_scores(
    problem: Problem, n_threads: int, on_columns: Callable[[int], None] = lambda done: None
) -> XiScan:
    """One pass: a block is scored under all the problem's permutations before the next."""
    features, y = problem.features, problem.response
    p, n_filled = features.source.n_features, 0
    scores = np.empty(p)
    n_as_high = np.zeros(p)
    shapes = np.tile([*5 * [np.nan], 0], (p, 1))
    for span, block in features.blocks():
        # Random ties are a draw of the untied statistic.
        wanted = shapes[span] if problem.ties.name == "mean" else None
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
    return XiScan(scores, n_filled, shapes, n_as_high)


_MOST_LEVELS, _MOST_EIGENVALUES = 128, 24
# Past this many degrees of freedom the law is normal.
_MOST_DF = 1e6
# Pair values this skewed come from a class of under a fifth of the rows, or from 7 equal classes.
_RARE_SKEWNESS = 2


def xi_null_sd(y: RankedResponse) -> float:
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


class _PairValues(NamedTuple):
    """y's side of xi: how alike two rows' values are, over y's levels."""

    #: The largest of the doubly centred pair values.
    eigenvalues: Floats
    skewness: float
    #: The variance and third moment of how unlike all the others a row is, in the pair values' sd.
    row_variance: float
    row_third_moment: float

    @classmethod
    def of(cls, y: RankedResponse) -> "_PairValues":
        n = len(y.ranks)
        levels, counts = np.unique(y.ranks.astype(float), return_counts=True)
        if len(levels) > _MOST_LEVELS and y.nominal:
            chance_of_a_match = float(np.sum((counts / n) ** 2))
            return cls(np.sort(counts / n)[-_MOST_EIGENVALUES:], chance_of_a_match**-0.5, 0, 0)
        if len(levels) > _MOST_LEVELS:
            groups = np.arange(len(levels)) * _MOST_LEVELS // len(levels)
            starts = np.unique(groups, return_index=True)[1]
            totals = np.add.reduceat(levels * counts, starts)
            counts = np.add.reduceat(counts, starts)
            levels = totals / counts
        shares = counts / n
        values = np.eye(len(levels)) if y.nominal else -np.abs(levels - levels[:, None]) / (2 * n)
        means = values @ shares
        centred = values - means - means[:, None] + means @ shares
        found = np.linalg.eigvalsh(centred * np.sqrt(np.outer(shares, shares)))[-_MOST_EIGENVALUES:]
        deviation = math.sqrt(shares @ centred**2 @ shares)
        unlikeness = (means @ shares - means) / deviation
        return cls(
            found[found > 1e-9 * found[-1]],
            float(shares @ (centred / deviation) ** 3 @ shares),
            float(shares @ unlikeness**2),
            float(shares @ unlikeness**3),
        )


def xi_p_values(scores: Floats, shapes: Floats, y: RankedResponse) -> Floats:
    """Return one-sided p-values, none of them 0. `shapes` are an `XiScan`'s."""
    if y.is_constant:
        return np.full_like(scores, np.nan)
    n = len(y.ranks)
    pairs = _PairValues.of(y)
    is_tied = ~np.isnan(shapes[:, 0])
    untied = [n / 2, 0, n / 4, np.inf, np.inf]
    square, cube, sum_of_cubes, first, last = np.where(is_tied[:, None], shapes[:, :-1], untied).T
    is_flat = square < 1e-9

    # The variance. An odd row costs less at either end of x, where it has one neighbour.
    square = square + pairs.row_variance * (1 / first + 1 / last) / 2
    z = scores / xi_null_sd(y) / np.sqrt(np.where(is_flat, 1, 2 * square / n))
    p = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in z.tolist()])

    # The third cumulant has terms for triangles of rows, for single pairs, and for those ends.
    # Without ties in x or rare values in y, the paper's normal limit stays.
    weights = pairs.eigenvalues
    further = 4 * max(pairs.skewness, 0) * sum_of_cubes
    further += max(pairs.row_third_moment, 0) * (first**-2 + last**-2)
    cube = cube + further * (weights @ weights) ** 1.5 / (8 * np.sum(weights**3))
    is_skewed = (is_tied | (pairs.skewness > _RARE_SKEWNESS)) & ~is_flat & ~np.isnan(z)
    is_skewed &= (cube > 0) & (square**3 < _MOST_DF * cube**2)
    if is_skewed.any():
        df = square[is_skewed] ** 3 / cube[is_skewed] ** 2
        mean = df * weights.sum()
        x = np.maximum(mean + z[is_skewed] * np.sqrt(2 * df * (weights @ weights)), 1e-4 * mean)
        p[is_skewed] = np.exp(_core.log_chi_square_sum(weights, x, df))

    # No p-value is below the chance of the very table of x by y that was seen. Where a rare value
    # meets a rare class, that chance is most of it.
    counts = np.bincount(y.ranks)
    log_all_orders = math.lgamma(n + 1) - sum(map(math.lgamma, (counts[counts > 1] + 1).tolist()))
    p = np.maximum(p, np.exp(np.minimum(shapes[:, -1] - log_all_orders, 0)))
    return np.asarray(np.maximum(np.where(is_flat, 1, p), np.finfo(float).tiny))
