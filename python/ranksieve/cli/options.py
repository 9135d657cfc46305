"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _input(help: str, metavar: str) -> object:
    return Option(help=help, metavar=metavar, rich_help_panel="Input", show_default=False)


Data = Annotated[Path, Argument(help="A CSV or TSV table, gzipped or not, or a PLINK .bed.")]
Target = Annotated[str | None, _input("The response. A PLINK set has its own.", "NAME")]
Pheno = Annotated[Path | None, _input("Phenotypes and covariates, joined by sample ID.", "FILE")]
Given = Annotated[list[str] | None, _input("Covariates, in the model from the start.", "A,B")]
Exclude = Annotated[list[str] | None, _input("Columns to leave out.", "A,B")]
IdColumn = Annotated[str | None, _input("The column of sample IDs.", "NAME")]
Decimal = Annotated[str | None, _input("The decimal mark, if the table doesn't show it.", ".|,")]
YType = Annotated[
    str, _input("auto takes text as nominal, and numbers as ordered.", "auto|ordered|nominal")
]
Missing = Annotated[
    str,
    _input("Fill missing values by a draw (default), drop their rows, or stop.", "draw|drop|error"),
]

Ties = Annotated[str, Option(help="Average over ties exactly, or draw one.", metavar="mean|random")]
Seed = Annotated[int, Option(help="Seeds every random draw.", metavar="S")]
Threads = Annotated[
    int | None, Option(help="By default, all CPUs.", metavar="N", show_default=False)
]

Json = Annotated[bool, Option("--json", help="Print JSON, not a table.", rich_help_panel="Output")]


def names_in(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]
