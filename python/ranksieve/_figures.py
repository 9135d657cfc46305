"""Figures that need no display, and leave pyplot's global state alone."""

from pathlib import Path
from typing import Any

from ranksieve._checks import InputError
from ranksieve._extras import require


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4)
) -> tuple[Any, Any]:
    """A figure and its axes, as a 2-D array."""
    figure = require("matplotlib.figure").Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def save_figure(figure: Any, path: Path) -> None:
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError) as error:
        raise InputError(f"can't save {path}: {error}") from error
