"""The options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _input(help: str, metavar: str) -> object:
    return Option(help=help, metavar=metavar, rich_help_panel="Input", show_default=False)


def _flag(name: str, help: str, panel: str = "Input") -> object:
    return Option(name, help=help, rich_help_panel=panel)


def _output(help: str) -> object:
    return Option(help=help, metavar="FILE", rich_help_panel="Output")


@dataclasses.dataclass(frozen=True)
class Common:
    data: Annotated[
        list[Path],
        Argument(
            help="A table, Parquet, .npy, PLINK set, VCF or .h5ad; or several, side by side.",
            metavar="DATA...",
        ),
    ]
    target: Annotated[str | None, _input("The response. A PLINK set has its own.", "NAME")] = None
    pheno: Annotated[Path | None, _input("Phenotypes and covariates, joined by ID.", "FILE")] = None
    exclude: Annotated[list[str] | None, _input("Columns to leave out.", "A,B")] = None
    id_column: Annotated[str | None, _input("The column of sample IDs.", "NAME")] = None
    decimal: Annotated[str | None, _input("The decimal mark, if it is unclear.", "MARK")] = None
    transpose: Annotated[bool, _flag("--transpose", "The features are in rows.")] = False
    dosages: Annotated[bool, _flag("--dosages", "Read dosages, not genotype calls.")] = False
    layer: Annotated[str | None, _input("An .h5ad's layer, or raw.", "NAME")] = None
    y_type: Annotated[str, _input("auto (text is nominal), ordered or nominal.", "TYPE")] = "auto"
    missing: Annotated[str, _input("draw (fill from the column), drop or error.", "RULE")] = "draw"
    seed: Annotated[int, Option(help="Seeds every random draw.", metavar="S")] = 0
    threads: Annotated[int | None, Option(help="By default, all CPUs.", metavar="N")] = None
    as_json: Annotated[bool, _flag("--json", "Print JSON, not a table.", "Output")] = False
    out: Annotated[Path | None, _output("Save the result as .tsv, .csv or .json.")] = None
    plot: Annotated[Path | None, _output("Save a picture as .png, .pdf or .svg.")] = None


Given = Annotated[list[str] | None, _input("Covariates, in the model from the start.", "A,B")]
Ties = Annotated[str, Option(help="mean (exact) or random.", metavar="RULE")]
MaxFeatures = Annotated[int | None, Option(help="Keep at most this many.", metavar="K", min=1)]
Memory = Annotated[str | None, Option(help="Bounds working memory, as in 512MB.", metavar="SIZE")]
Device = Annotated[str, Option("--device", help="cpu, cuda or cuda:N.", metavar="DEVICE")]
Steps = Annotated[int | None, Option(help="Training steps.", metavar="N")]
LearningRate = Annotated[float | None, Option(help="The optimiser's step size.", metavar="RATE")]


def with_common_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Common` in place of the command's first parameter."""
    shared = inspect.signature(Common).parameters
    _, *own = inspect.signature(command).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(Common(**{name: options.pop(name) for name in shared}), **options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def names_in(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]
