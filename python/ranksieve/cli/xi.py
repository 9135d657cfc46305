"""ranksieve xi"""

import sys
from dataclasses import replace

import numpy as np

from ranksieve._foci.budget import within_budget
from ranksieve._runtime import thread_count
from ranksieve.cli import options
from ranksieve.cli.inputs import opened
from ranksieve.cli.output import Outcome, notice_of_draws
from ranksieve.cli.saving import deliver
from ranksieve.data.prepare import prepare
from ranksieve.data.responses import warn_of_class_codes
from ranksieve.dependence.problem import make_problem
from ranksieve.dependence.xi import XI, xi_scores
from ranksieve.dependence.xi_law import xi_p_values
from ranksieve.execution.progress import Progress, reporting


def xi_command(
    common: options.Common,
    max_features: options.MaxFeatures = None,
    ties: options.Ties = "mean",
    memory: options.Memory = None,
) -> None:
    """Score every column on its own with Chatterjee's xi, best first."""
    with opened(common) as dataset:
        warn_of_class_codes(dataset.y, "ordered" if dataset.has_ordered_y else common.y_type)
        method = replace(XI, x_role="X", is_formula=False)
        missing = "draw" if common.missing == "auto" else common.missing
        prepared = prepare(method, dataset, dataset.y, missing=missing)
        problem = make_problem(prepared, ties=ties, random_state=common.seed)
        problem.require_varying_y()
        problem, plan = within_budget(problem, memory, thread_count(common.threads))
        with reporting(sys.stderr.isatty()) as report:
            found = xi_scores(
                problem, plan.n_threads, lambda done: report(Progress(1, done, dataset.n_features))
            )
    scores = found.scores
    notice_of_draws(found.n_filled, common.seed)
    best = np.argsort(-scores, kind="stable")[:max_features]
    p_values = xi_p_values(scores[best], found.traces[best], problem.response)
    entries = [
        {"name": dataset.name_of(i), "index": i, "score": float(scores[i]), "p_value": p_value}
        for i, p_value in zip(best.tolist(), p_values.tolist(), strict=True)
    ]
    shape = problem.features.n_samples, dataset.n_features
    deliver(Outcome(*shape, entries, keys=tuple(entries[0]), all_scores=scores), dataset, common)
