"""The commands foci, sieve and xi."""

import re
import sys
from dataclasses import replace
from typing import Annotated

import numpy as np
from typer import Option

from ranksieve._checks import counted, listing, look_up, notice, printable
from ranksieve._foci.foci import foci
from ranksieve._foci.result import STOP_REASONS, FOCIResult
from ranksieve._runtime import thread_count
from ranksieve._sieve.result import SieveResult
from ranksieve._sieve.search import STOP_REASONS as SIEVE_STOPS
from ranksieve._sieve.sieve import sieve
from ranksieve.cli import options
from ranksieve.cli.inputs import filtered, opened
from ranksieve.cli.output import Outcome, deliver, notice_of_draws
from ranksieve.data.prepare import prepare
from ranksieve.data.responses import warn_of_class_codes
from ranksieve.dependence.problem import make_problem
from ranksieve.dependence.step import within_budget
from ranksieve.dependence.xi import XI, xi_p_values, xi_scores
from ranksieve.execution.cluster import connected
from ranksieve.execution.progress import Progress, reporting

_STANDARDIZE = {"scale": "scale", "bounded": "bounded", "rank": "rank", "none": None}


def foci_command(
    common: options.Common,
    subset: options.Subset,
    given: options.Given = None,
    groups: options.Groups = None,
    neighbors: Annotated[
        str, Option(help="Per row: a number, or auto, which finds weaker effects.", metavar="K")
    ] = "1",
    centered: Annotated[
        bool | None, Option(help="Centre the pair values. By default, with several neighbours.")
    ] = None,
    prune: Annotated[
        bool, Option("--prune", help="Drop features that later ones made redundant.")
    ] = False,
    max_features: options.MaxFeatures = None,
    alpha: Annotated[
        float | None, Option(help="Accept only steps significant at this level.", metavar="A")
    ] = None,
    permutations: Annotated[int | None, Option(help="For --alpha.", metavar="B")] = None,
    stop: Annotated[bool, Option(help="Stop once no column raises the score.")] = True,
    standardize: Annotated[
        str, Option(help="scale (by deviation), bounded (by range), rank or none.", metavar="HOW")
    ] = "scale",
    ties: options.Ties = "mean",
    device: options.Device = "cpu",
    memory: options.Memory = None,
    checkpoint: options.Checkpoint = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Select the features that the response depends on, in any way."""
    scaling = look_up("--standardize", standardize, _STANDARDIZE)
    common = replace(common, exclude=[*(common.exclude or ()), *filter(None, [groups])])
    with (
        opened(common, given, subset, checkpoint) as data,
        connected(workers, scheduler) as client,
    ):
        y = data.traits if len(data.targets) > 1 else data.y
        warn_of_class_codes(y, "ordered" if data.has_ordered_y else common.y_type)
        data = filtered(data, y, subset, common.threads, memory)
        result = foci(
            data,
            y,
            groups=groups and data.column(groups, as_labels=True),
            neighbors=int(neighbors) if re.fullmatch(r"-?\d{1,12}", neighbors) else neighbors,
            centered=centered,
            prune=prune,
            max_features=max_features,
            stop=stop,
            alpha=alpha,
            n_permutations=permutations,
            standardize=scaling,
            ties=ties,
            missing=common.missing,
            y_type=common.y_type,
            n_threads=common.threads,
            random_state=common.seed,
            progress=sys.stderr.isatty(),
            memory=memory,
            checkpoint=checkpoint,
            client=client,
            device=device,
        )
    notice_of_draws(result.n_filled, common.seed)
    if result.n_skipped:
        notice(f"skipped {counted(result.n_skipped, 'constant or empty column')}")
    if alpha is None and stop:
        notice(
            "this stop is uncalibrated and tends to add noise features; --alpha 0.05 calibrates it"
        )
    deliver(outcome_of(result), data, common)


def outcome_of(result: FOCIResult) -> Outcome:
    footer = f"Stopped ({result.stop_reason}): {STOP_REASONS[result.stop_reason]}."
    if result.pruned:
        footer += f" Pruned as redundant: {printable(listing(result.pruned, 20))}."
    return Outcome(
        result.n_samples,
        result.n_features,
        result.records(),
        result.stop_reason,
        footer,
        result.record_keys,
        result.plot,
    )


def sieve_command(
    common: options.Common,
    subset: options.Subset,
    given: options.Given = None,
    alpha: Annotated[float, Option(help="The error rate.", metavar="A")] = 0.1,
    control: Annotated[
        str, Option(help="fdr (the share of false terms) or fwer (any).", metavar="RATE")
    ] = "fdr",
    pairs: Annotated[bool, Option(help="Scan all pairs of columns too.")] = True,
    groups: options.Groups = None,
    weights: Annotated[
        str | None,
        options.about_input("The column of the rows' weights.", "NAME", "--sample-weight"),
    ] = None,
    max_features: options.MaxFeatures = None,
    device: options.Device = "cpu",
    memory: options.Memory = None,
) -> None:
    """Select all the features that matter, and their pairs, at a set false discovery rate."""
    about_rows = [name for name in (groups, weights) if name]
    common = replace(common, exclude=[*(common.exclude or ()), *about_rows])
    with opened(common, given, subset) as data:
        warn_of_class_codes(data.y, "ordered" if data.has_ordered_y else common.y_type)
        data = filtered(data, data.y, subset, common.threads, memory)
        result = sieve(
            data,
            data.y,
            missing=common.missing,
            alpha=alpha,
            control=control,
            pairs=pairs,
            groups=groups and data.column(groups, as_labels=True),
            sample_weight=weights and data.column(weights),
            y_type=common.y_type,
            max_features=max_features,
            n_threads=common.threads,
            memory=memory,
            progress=sys.stderr.isatty(),
            device=device,
        )
    deliver(sieve_outcome(result), data, common)


def sieve_outcome(result: SieveResult) -> Outcome:
    """A column has the figures of the term that brought it in."""
    terms, selected, explained = result.records(), dict[int, dict[str, object]](), 0.0
    equivalents = dict(zip(result.indices.tolist(), result.equivalent_names, strict=True))
    for term in terms:
        explained += term["share"]
        for name, index in zip(term["names"], term["indices"], strict=True):
            entry = {"name": name, "index": index, "score": explained, "gain": term["share"]}
            entry |= {"p_value": term["p_value"], "equivalents": equivalents[index]}
            selected.setdefault(index, entry | {"term": term["term"]})
    return Outcome(
        result.n_samples,
        result.n_features,
        [*selected.values()],
        result.stop_reason,
        f"Stopped ({result.stop_reason}): {SIEVE_STOPS[result.stop_reason]}.",
        ("name", "index", "score", "gain", "p_value", "equivalents", "term"),
        result.plot,
        more={"terms": terms},
        table=result.to_text(),
    )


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
