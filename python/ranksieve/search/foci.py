"""FOCI: checking the request, and setting up the search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_count, check_flag, check_number, notice
from ranksieve._devices import accelerator
from ranksieve._runtime import thread_count
from ranksieve._types import Seed
from ranksieve.execution.budget import Size
from ranksieve.execution.progress import Report, reporting
from ranksieve.search.budget import within_budget
from ranksieve.search.checkpoint import Checkpoint
from ranksieve.search.cluster import ClusterScorer
from ranksieve.search.device import DeviceScorer
from ranksieve.search.duplicates import warn_of_duplicates
from ranksieve.search.loop import Rules, Scorer, Steps, search
from ranksieve.search.result import FOCIResult
from ranksieve.stats.problem import Points, Problem, make_problem
from ranksieve.stats.step import Scan, scan

_MOST_DISCRETE_LEVELS = 10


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
    memory: Size = None,
    checkpoint: str | PathLike[str] | None = None,
    client: Any = None,
    device: Any = "cpu",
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
    memory : int or str, optional
        A bound, such as "512MB", on the search's working memory. It never changes the result.
    checkpoint : path, optional
        A file that is rewritten after each step, and from which a rerun resumes.
    client : dask.distributed.Client, optional
        Score on this cluster. `memory` and `n_threads` (by default 1) then apply to each task.
    device : str
        "cuda" scores on a GPU, through torch, by comparing all pairs of rows.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> foci(X, np.abs(X[:, 3]) + X[:, 7] ** 2).names
    ['x7', 'x3']
    """
    limit = None if max_features is None else check_count("max_features", max_features)
    stop = check_flag("stop", stop)
    threads = thread_count(n_threads)
    gpu = accelerator(device)
    if gpu is not None and client is not None:
        raise InputError("a cluster scores on its CPUs; give client or device, not both")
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
    _notice_of_many_covariates(problem)
    problem, threads = within_budget(problem, memory, threads)
    warn_of_duplicates(problem)
    store = None if checkpoint is None else Checkpoint(Path(checkpoint), problem)
    steps, save = (store.load(), store.save) if store else (Steps(), lambda steps: None)

    def score_here(
        base: Points, selected: Sequence[int], on_columns: Callable[[int], None]
    ) -> Scan:
        return scan(problem, base, threads, selected, on_columns)

    scorer: Scorer = score_here
    if client is not None:
        scorer = ClusterScorer(client, problem, threads if n_threads else 1)
    elif gpu is not None:
        scorer = DeviceScorer(gpu, problem)
    with reporting(progress) as report:
        return search(
            problem,
            scorer,
            Rules(limit, stop, alpha),
            problem.given_score(threads),
            steps,
            save,
            report,
        )


def _notice_of_many_covariates(problem: Problem) -> None:
    n_levels = [len(np.unique(column)) for column in problem.given.columns]
    n_continuous = sum(count > _MOST_DISCRETE_LEVELS for count in n_levels)
    if n_continuous > 2:
        notice(
            f"with {n_continuous} continuous covariates FOCI loses most of its power, as they "
            "decide who is whose neighbour; `ranksieve gwas` (rs.gwas) adjusts for them instead"
        )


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
