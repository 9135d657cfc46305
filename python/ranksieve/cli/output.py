"""A command's result, as a table or as JSON."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ranksieve._checks import counted, listing, notice
from ranksieve._types import Floats

#: The version of the JSON layout. Keys may be added within a version; none changes or goes.
JSON_FORMAT = 1

_TEXT_COLUMNS = ("name", "equivalents")


@dataclass(frozen=True)
class Outcome:
    n_samples: int
    n_features: int
    selected: list[dict[str, Any]]
    stop_reason: str | None = None
    #: Closes the table.
    footer: str = ""
    keys: tuple[str, ...] = ("name", "index", "score")
    #: For --plot: the command's own figure, or else every column's score.
    figure: Callable[[], Any] | None = None
    all_scores: Floats | None = None

    def to_json(self) -> str:
        selected = [
            {key: None if is_absent(value) else value for key, value in entry.items()}
            for entry in self.selected
        ]
        envelope = {
            "format": JSON_FORMAT,
            "n_samples": self.n_samples,
            "n_features": self.n_features,
            "stop_reason": self.stop_reason,
            "selected": selected,
        }
        return json.dumps(envelope, allow_nan=False)

    def to_text(self) -> str:
        heading = f"{counted(self.n_samples, 'sample')}, {counted(self.n_features, 'feature')}"
        body = _table(self.selected) if self.selected else "No feature was selected."
        return "\n\n".join(part for part in (heading, body, self.footer) if part)


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _cell(key: str, value: Any) -> str:
    if is_absent(value):
        return ""
    if isinstance(value, list):
        return listing(value, 3)
    if isinstance(value, float):
        return f"{value:.3g}" if key == "p_value" else f"{value:.5f}"
    return str(value)


def _table(entries: list[dict[str, Any]]) -> str:
    """Aligned columns that are never wrapped or cut, so names can be copied and searched for."""
    columns = {"#": [str(number) for number in range(1, len(entries) + 1)]}
    columns |= {key: [_cell(key, entry[key]) for entry in entries] for key in entries[0]}
    aligned = []
    for key, cells in columns.items():
        if any(cells):
            width = max(map(len, [key, *cells]))
            align = str.ljust if key in _TEXT_COLUMNS else str.rjust
            aligned.append([align(cell, width) for cell in [key, *cells]])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


def notice_missing(n_dropped: int, n_filled: int, seed: int) -> None:
    if n_dropped:
        notice(f"dropped {counted(n_dropped, 'row')} with missing values")
    if n_filled:
        notice(f"filled {counted(n_filled, 'missing value')} by draws with seed {seed}")
