"""Running a recipe, and printing its results over seeds."""

import functools
import logging
import sys
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import typer
from typer.core import TyperCommand

from ranksieve._checks import InputError, printable
from ranksieve._option_groups import with_option_groups
from ranksieve._runtime import MissingExtraError
from ranksieve.plots.figures import save_figure

Result = TypeVar("Result")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}

Seeds = Annotated[int, typer.Option(help="How many seeds to run.", min=1)]
Steps = Annotated[int, typer.Option(help="Training steps.", min=1)]
Picture = Annotated[Path, typer.Option(help="Where to save the picture.")]


@contextmanager
def without_notices() -> Iterator[None]:
    """For recipes that would repeat the same notices for every seed."""
    logger = logging.getLogger("ranksieve")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*inflation factor")
            yield
    finally:
        logger.setLevel(level)


class _RecipeCommand(TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        """Also takes what the ICO authors' scripts do: --flag=false, and a name's unique start."""
        options = {name: each for each in self.get_params(context) for name in each.opts}
        names = [*options, *(name for each in self.params for name in each.secondary_opts)]
        waiting, spelled = deque(arguments), []
        while waiting:
            name, equals, value = waiting.popleft().partition("=")
            longer = [each for each in names if name.startswith("--") and each.startswith(name)]
            name = longer[0] if len(longer) == 1 else name
            if name in options and options[name].secondary_opts:
                if not equals and waiting and waiting[0].lower() in _TRUTHS:
                    value = waiting.popleft()
                if (is_on := _TRUTHS.get(value.lower())) is not None:
                    name, equals, value = name if is_on else options[name].secondary_opts[0], "", ""
            spelled.append(name + equals + value)
        return super().parse_args(context, spelled)


def app_of(recipe: Callable[..., Any], keep: Callable[[Any], None] | None = None) -> typer.Typer:
    """The recipe as a command, whose result goes to `keep`."""
    grouped = with_option_groups(recipe)

    @functools.wraps(grouped)
    def command(**options: Any) -> None:
        result = grouped(**options)
        if keep:
            keep(result)

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(cls=_RecipeCommand, context_settings={"help_option_names": ["-h", "--help"]})(
        command
    )
    return app


def call(
    recipe: Callable[..., Result], arguments: Sequence[str] | None, name: str | None = None
) -> Result:
    """The recipe's result for a command line. Only --help and a wrong flag exit."""
    results: list[Result] = []
    try:
        app_of(recipe, results.append)(arguments, prog_name=name)
    except SystemExit:
        if not results:
            raise
    return results[0]


def run(
    recipe: Callable[..., object], arguments: Sequence[str] | None = None, name: str | None = None
) -> None:
    try:
        call(recipe, arguments, name)
    except (InputError, MissingExtraError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)


def save_picture(figure: Any, path: Path) -> None:
    save_figure(figure, path)
    print(f"\nSaved {path}")


def print_table(rows: list[list[str]]) -> None:
    """Print a Markdown table, of which the first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = rows
    for cells in (header, ["-" * width for width in widths], *body):
        print("| " + " | ".join(map(str.ljust, cells, widths)) + " |", flush=True)


class Results:
    """Measures by method, with one value per seed."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, method: str, measures: dict[str, Any]) -> None:
        for measure, value in measures.items():
            self.values[method][measure].append(float(value))

    def mean(self, method: str, measure: str) -> float:
        return float(np.mean(self.values[method][measure]))

    def means(self, measure: str) -> dict[str, float]:
        """Return a measure's mean for each method that has it."""
        return {
            name: self.mean(name, measure) for name, row in self.values.items() if measure in row
        }

    def show(self, digits: int = 3) -> "Results":
        """Print a Markdown table of means and standard deviations."""

        def cell(values: list[float]) -> str:
            if len(values) < 2:
                return "".join(f"{value:.{digits}f}" for value in values)
            return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"

        measures = list(dict.fromkeys(name for row in self.values.values() for name in row))
        rows = [["method", *measures]]
        rows += [
            [name, *(cell(row.get(m, [])) for m in measures)] for name, row in self.values.items()
        ]
        print(f"\n{self.title}\n")
        print_table(rows)
        return self
