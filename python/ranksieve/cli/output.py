"""A command's result, as a table or as JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ranksieve._checks import counted, notice
from ranksieve._types import Floats
from ranksieve.io.result_tables import aligned_table, is_absent

#: The version of the JSON layout. Keys may be added within a version; none changes or goes.
JSON_FORMAT = 1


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
    #: Further keys of the JSON, and a table to show in place of that of `selected`.
    more: dict[str, Any] = field(default_factory=dict)
    table: str = ""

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
        return json.dumps(envelope | self.more, allow_nan=False)

    def to_text(self) -> str:
        heading = f"{counted(self.n_samples, 'sample')}, {counted(self.n_features, 'feature')}"
        body = aligned_table(self.selected) if self.selected else "No feature was selected."
        return "\n\n".join(part for part in (heading, self.table or body, self.footer) if part)


def notice_of_draws(n_filled: int, seed: int) -> None:
    if n_filled:
        notice(f"filled {counted(n_filled, 'missing value')} by draws with seed {seed}")
