"""ranksieve foci"""

import sys
from typing import Annotated

from typer import Option

from ranksieve._checks import counted, look_up, notice
from ranksieve.cli import options
from ranksieve.cli.inputs import opened
from ranksieve.cli.output import Outcome, show
from ranksieve.search.foci import foci
from ranksieve.search.result import STOP_REASONS, FOCIResult

_STANDARDIZE = {"scale": "scale", "bounded": "bounded", "none": None}


def foci_command(
    data: options.Data,
    target: options.Target = None,
    pheno: options.Pheno = None,
    given: options.Given = None,
    exclude: options.Exclude = None,
    id_column: options.IdColumn = None,
    decimal: options.Decimal = None,
    y_type: options.YType = "auto",
    missing: options.Missing = "draw",
    max_features: Annotated[
        int | None, Option(help="Select at most this many.", metavar="K")
    ] = None,
    stop: Annotated[bool, Option(help="Stop once no column raises the score.")] = True,
    standardize: Annotated[
        str,
        Option(help="Scale columns by deviation, by range, or not.", metavar="scale|bounded|none"),
    ] = "scale",
    ties: options.Ties = "mean",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Select the features that the response depends on, in any way."""
    scaling = look_up("--standardize", standardize, _STANDARDIZE)
    with opened(data, target, pheno, given, exclude, id_column, decimal, y_type) as dataset:
        result = foci(
            dataset,
            dataset.y,
            given=dataset.given,
            max_features=max_features,
            stop=stop,
            standardize=scaling,
            ties=ties,
            missing=missing,
            y_type=y_type,
            n_threads=threads,
            random_state=seed,
            progress=sys.stderr.isatty(),
        )
    if result.n_dropped:
        notice(f"dropped {counted(result.n_dropped, 'row')} with missing values")
    if result.n_skipped:
        notice(f"skipped {counted(result.n_skipped, 'constant or empty column')}")
    if result.n_filled:
        notice(f"filled {counted(result.n_filled, 'missing value')} by draws with seed {seed}")
    show(outcome_of(result), as_json)


def outcome_of(result: FOCIResult) -> Outcome:
    footer = f"Stopped ({result.stop_reason}): {STOP_REASONS[result.stop_reason]}."
    return Outcome(
        result.n_samples, result.n_features, result.records(), result.stop_reason, footer
    )
