"""ranksieve foci"""

import re
import sys
from dataclasses import replace
from typing import Annotated

from typer import Option

from ranksieve._checks import counted, listing, look_up, notice, printable
from ranksieve._foci.foci import foci
from ranksieve._foci.result import STOP_REASONS, FOCIResult
from ranksieve.cli import options
from ranksieve.cli.inputs import filtered, opened
from ranksieve.cli.output import Outcome, notice_of_draws
from ranksieve.cli.saving import deliver
from ranksieve.data.responses import warn_of_class_codes
from ranksieve.execution.cluster import connected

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
