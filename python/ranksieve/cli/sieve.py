"""ranksieve sieve"""

import sys
from dataclasses import replace
from typing import Annotated

from typer import Option

from ranksieve._sieve.result import SieveResult
from ranksieve._sieve.search import STOP_REASONS
from ranksieve._sieve.sieve import sieve
from ranksieve.cli import options
from ranksieve.cli.inputs import filtered, opened
from ranksieve.cli.output import Outcome
from ranksieve.cli.saving import deliver
from ranksieve.data.responses import warn_of_class_codes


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
    deliver(outcome_of(result), data, common)


def outcome_of(result: SieveResult) -> Outcome:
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
        f"Stopped ({result.stop_reason}): {STOP_REASONS[result.stop_reason]}.",
        ("name", "index", "score", "gain", "p_value", "equivalents", "term"),
        result.plot,
        more={"terms": terms},
        table=result.to_text(),
    )
