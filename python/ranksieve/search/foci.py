"""Feature ordering by conditional independence: the forward search."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_count, check_flag, check_number
from ranksieve._runtime import thread_count
from ranksieve._types import Seed
from ranksieve.search.duplicates import warn_of_duplicates
from ranksieve.search.progress import Progress, Report, reporting
from ranksieve.search.result import FOCIResult
from ranksieve.stats.permutations import p_value
from ranksieve.stats.problem import SCORE_TOLERANCE, Problem, make_problem
from ranksieve.stats.step import Scan, scan


def foci(
    X: Any,
    y: Any,
    *,
    given: Any = None,
    max_features: int | None = None,
    stop: bool = True,
    alpha: float | None = None,
    n_permutations: int | None = None,
    standardize: str | None = "scale",
    ties: str = "mean",
    missing: str = "draw",
    y_type: str = "auto",
    n_threads: int | None = None,
    random_state: Seed = 0,
    progress: Report | bool | None = None,
) -> FOCIResult:
    """Select, one at a time, the columns that y depends on in any way.

    Each step adds the column that maximises T(y, given + selected + column).

    Parameters
    ----------
    X : matrix, shape (n, p)
        An array or memmap, a pandas or polars frame, a SciPy sparse matrix, a CPU tensor, an
        AnnData, or what `read` returns. It is never changed.
    y : array_like, shape (n,)
        Numbers, booleans, text or categories. Rows where it is missing are dropped.
    given : array_like, shape (n,) or (n, d), optional
        Covariates, in the model from the start. Text columns are one-hot coded.
    max_features : int, optional
    stop : bool
        Whether to stop once no column raises the score, or a step is not significant.
    alpha : float, optional
        Accept a step only if its gain beats the best gains under permutations of y at this level.
        Without it the stop is the paper's, which usually adds some noise columns.
    n_permutations : int, optional
        By default max(99, 5 / alpha - 1).
    standardize : {"scale", "bounded", None}
        Scale each column by its standard deviation, by its range, or not at all.
    ties : {"mean", "random"}
        Average over equally near neighbours exactly, or draw one as the paper does.
    missing : {"draw", "drop", "error"}
        Fill a missing value by a draw from its column, drop its row, or raise.
    y_type : {"auto", "ordered", "nominal"}
        "auto" takes text and unordered categories as nominal, and the rest as ordered.
    n_threads : int, optional
        By default OMP_NUM_THREADS, else all available CPUs. It never changes the result.
    random_state : int, Generator or None
        Seeds the draws for missing values and for random ties.
    progress : bool or callable, optional
        True shows a bar. A function is called with a `Progress` after each block of columns.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> foci(X, np.abs(X[:, 3]) + X[:, 7] ** 2).names
    ['x7', 'x3']
    """
    limit = None if max_features is None else check_count("max_features", max_features)
    stop = check_flag("stop", stop)
    threads = thread_count(n_threads)
    count = _permutation_count(alpha, n_permutations, ties)
    problem = make_problem(
        X,
        y,
        given,
        role="X",
        y_type=y_type,
        ties=ties,
        missing=missing,
        random_state=random_state,
        standardize=standardize,
        drops_missing_y=True,
    )
    problem = replace(problem, n_permutations=count)
    problem.require_varying_y()
    warn_of_duplicates(problem)
    with reporting(progress) as report:
        return _search(problem, threads, limit, stop, alpha, report)


def _permutation_count(alpha: float | None, asked: int | None, ties: str) -> int:
    if alpha is None:
        if asked is not None:
            raise InputError("n_permutations needs alpha")
        return 0
    check_number("alpha", alpha, above=0, below=1)
    if ties == "random":
        raise InputError("alpha needs ties='mean'")
    if asked is None:
        return max(99, math.ceil(5 / alpha - 1 - 1e-9))
    # With fewer, no p-value could reach alpha.
    return check_count("n_permutations", asked, least=math.ceil(1 / alpha - 1 - 1e-9))


@dataclass(frozen=True)
class _Pick:
    index: int
    score: float
    gain: float
    p_value: float
    equivalents: list[int]


def _search(
    problem: Problem,
    n_threads: int,
    limit: int | None,
    stop: bool,
    alpha: float | None,
    report: Report,
) -> FOCIResult:
    n_features = problem.features.source.n_features
    picks: list[_Pick] = []

    def on_columns(done: int) -> None:
        report(Progress(len(picks) + 1, done, n_features))

    base, score = problem.given, problem.given_score(n_threads)
    first = scan(problem, base, n_threads, (), on_columns)
    is_open = ~np.isnan(first.scores)
    while True:
        if score >= 1 - SCORE_TOLERANCE:
            return _result(problem, first, picks, "perfect_fit")
        if len(picks) == limit:
            return _result(problem, first, picks, "max_features")
        if not is_open.any():
            return _result(problem, first, picks, "exhausted")

        selected = [pick.index for pick in picks]
        found = scan(problem, base, n_threads, selected, on_columns) if picks else first
        scores = found.scores
        is_best = is_open & (scores >= scores[is_open].max() - SCORE_TOLERANCE)
        best, *equivalents = np.flatnonzero(is_best).tolist()
        gain = float(scores[best]) - score
        pick = _Pick(
            best, float(scores[best]), gain, p_value(gain, found.permuted_gains), equivalents
        )
        if stop and alpha is not None and pick.p_value > alpha:
            return _result(problem, first, picks, "not_significant")
        if stop and pick.gain <= SCORE_TOLERANCE:
            return _result(problem, first, picks, "no_gain")

        picks.append(pick)
        is_open[best] = False
        base, score = base + problem.features.points(slice(best, best + 1)), pick.score


def _result(problem: Problem, first: Scan, picks: list[_Pick], stop_reason: str) -> FOCIResult:
    source = problem.features.source
    return FOCIResult(
        indices=np.array([pick.index for pick in picks], dtype=np.int64),
        names=[source.name_of(pick.index) for pick in picks],
        scores=np.array([pick.score for pick in picks]),
        gains=np.array([pick.gain for pick in picks]),
        p_values=np.array([pick.p_value for pick in picks]) if problem.n_permutations else None,
        equivalents=[pick.equivalents for pick in picks],
        equivalent_names=[[source.name_of(i) for i in pick.equivalents] for pick in picks],
        marginal_scores=first.scores,
        stop_reason=stop_reason,
        n_samples=problem.features.n_samples,
        n_features=source.n_features,
        n_dropped=problem.n_dropped,
        n_skipped=int(np.isnan(first.scores).sum()),
        n_filled=first.n_filled,
        loci=source.loci,
    )
