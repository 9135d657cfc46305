"""ranksieve xi"""

import sys
from typing import Annotated

import numpy as np
from typer import Option

from ranksieve._checks import check_count, counted, notice
from ranksieve._runtime import thread_count
from ranksieve.cli import options
from ranksieve.cli.inputs import opened
from ranksieve.cli.output import Outcome, show
from ranksieve.search.progress import Progress, reporting
from ranksieve.stats.problem import make_problem
from ranksieve.stats.xi import xi_p_values, xi_scores


def xi_command(
    data: options.Data,
    target: options.Target = None,
    pheno: options.Pheno = None,
    exclude: options.Exclude = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    y_type: options.YType = "auto",
    missing: options.Missing = "draw",
    max_features: Annotated[int | None, Option(help="Show only the best K.", metavar="K")] = None,
    ties: options.Ties = "mean",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Score every column on its own with Chatterjee's xi, best first."""
    if max_features is not None:
        check_count("--max-features", max_features)
    with opened(data, target, pheno, None, exclude, id_column, decimal, y_type) as dataset:
        problem = make_problem(
            dataset,
            dataset.y,
            role="X",
            y_type=y_type,
            ties=ties,
            missing=missing,
            random_state=seed,
            drops_missing_y=True,
        )
        problem.require_varying_y()
        with reporting(sys.stderr.isatty()) as report:
            scores = xi_scores(
                problem,
                thread_count(threads),
                lambda done: report(Progress(1, done, dataset.n_features)),
            )
    if problem.n_dropped:
        notice(f"dropped {counted(problem.n_dropped, 'row')} with missing values")
    best = np.argsort(-scores, kind="stable")[:max_features]
    p_values = xi_p_values(scores[best], problem.response)
    entries = [
        {"name": dataset.name_of(i), "index": i, "score": float(scores[i]), "p_value": p_value}
        for i, p_value in zip(best.tolist(), p_values.tolist(), strict=True)
    ]
    show(Outcome(problem.features.n_samples, dataset.n_features, entries), as_json)
