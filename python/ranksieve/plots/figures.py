"""Figures that need no display."""

import io
import sys
from pathlib import Path
from typing import Any

from ranksieve._checks import InputError
from ranksieve._extras import require
from ranksieve.io.writing import write_atomically


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4), **grid: Any
) -> tuple[Any, Any]:
    """A figure and its axes, as a 2-D array. It joins pyplot only where that could show it."""
    if "matplotlib.pyplot" in sys.modules or "ipykernel" in sys.modules:
        figure = require("matplotlib.pyplot").figure(figsize=size, layout="constrained")
    else:
        figure = require("matplotlib.figure").Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **grid)


def picture_format(path: Path) -> str:
    require("matplotlib")
    if (suffix := path.suffix[1:].lower()) not in ("png", "pdf", "svg", "jpg", "jpeg"):
        raise InputError(f"{path}: a picture's name must end in .png, .pdf, .svg or .jpg")
    return suffix


def save_figure(figure: Any, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=picture_format(path), dpi=130)
    write_atomically(path, content.getvalue())
