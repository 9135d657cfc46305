"""Running a recipe, and printing its results over seeds."""

import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from ranksieve._checks import InputError
from ranksieve._extras import MissingExtraError
from ranksieve.reporting.figures import save_figure

Seeds = Annotated[int, typer.Option(help="How many seeds to run.", min=1)]
Steps = Annotated[int, typer.Option(help="Training steps.", min=1)]
Picture = Annotated[Path, typer.Option(help="Where to save the picture.")]


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, MissingExtraError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


@contextmanager
def without_notices() -> Iterator[None]:
    """For recipes that would repeat the same notices for every seed."""
    logger = logging.getLogger("ranksieve")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def run(recipe: Callable[..., object]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(recipe)
    with plain_errors():
        app()


def save_picture(figure: Any, path: Path) -> None:
    save_figure(figure, path)
    print(f"\nSaved {path}")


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
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        print(f"\n{self.title}\n")
        for cells in rows:
            print("| " + " | ".join(map(str.ljust, cells, widths)) + " |", flush=True)
        return self
