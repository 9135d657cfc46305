"""A command's result: printed as a table or JSON, and saved by --out and --plot."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ranksieve._checks import InputError, counted, notice, printable
from ranksieve._types import Floats
from ranksieve.cli.messages import show
from ranksieve.cli.options import Common
from ranksieve.io.dataset import Dataset
from ranksieve.io.result_tables import aligned_table, is_absent
from ranksieve.io.writing import (
    changes_in_a_spreadsheet,
    check_apart,
    starts_a_formula,
    write_atomically,
)
from ranksieve.plots.figures import new_figure, picture_format, save_figure
from ranksieve.plots.selection import draw_manhattan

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


_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def check_destinations(options: Common, other_inputs: list[Path], checkpoint: Path | None) -> None:
    if options.out and options.out.suffix.lower() not in (*_SEPARATORS, ".json"):
        raise InputError(f"--out {options.out}: the name must end in .tsv, .csv or .json")
    if options.plot:
        picture_format(options.plot)
    check_apart(
        filter(None, (options.out, options.plot, checkpoint)), [*options.paths, *other_inputs]
    )


def deliver(outcome: Outcome, data: Dataset, options: Common) -> None:
    """Files first, then standard output. None that fails costs another."""
    problems: list[str] = []
    if options.out:
        content = _as_file(_with_places(outcome, data), options.out).encode()
        attempt(problems, write_atomically, options.out, content)
    if options.plot:
        figure = outcome.figure or partial(_scores_figure, outcome, data)
        attempt(problems, lambda path: save_figure(figure(), path), options.plot)
    attempt(problems, show, outcome.to_json() if options.as_json else outcome.to_text())
    if problems:
        raise InputError("; ".join(problems))


def attempt(problems: list[str], save: Callable[..., None], *arguments: Any) -> None:
    try:
        save(*arguments)
    except InputError as error:
        problems.append(str(error))


def _with_places(outcome: Outcome, data: Dataset) -> Outcome:
    if (variants := data.variants) is None:
        return outcome
    return replace(
        outcome,
        keys=(*outcome.keys, "chromosome", "position"),
        selected=[
            entry
            | {
                "chromosome": str(variants.chromosomes[entry["index"]]),
                "position": int(variants.positions[entry["index"]]),
            }
            for entry in outcome.selected
        ],
    )


def _as_file(outcome: Outcome, path: Path) -> str:
    if path.suffix.lower() == ".json":
        return outcome.to_json() + "\n"
    guarded = []

    def as_text(name: str, is_risky: Callable[[str], bool]) -> str:
        if not is_risky(name := printable(name)):
            return name
        guarded.append(name)
        return f"'{name}"

    def cell(key: str, value: Any) -> Any:
        if key in ("equivalents", "separates"):
            # Where semicolons separate cells, each of these names starts one.
            rest = (as_text(name, starts_a_formula) for name in value[1:])
            return as_text(";".join([*value[:1], *rest]), changes_in_a_spreadsheet)
        if key in ("name", "term", "chromosome"):
            return as_text(
                value, changes_in_a_spreadsheet if key != "chromosome" else starts_a_formula
            )
        return "" if is_absent(value) else value

    content = io.StringIO()
    writer = csv.writer(content, delimiter=_SEPARATORS[path.suffix.lower()], lineterminator="\n")
    writer.writerow(outcome.keys)
    writer.writerows([cell(key, entry[key]) for key in outcome.keys] for entry in outcome.selected)
    if guarded:
        notice(
            f"{path}: put ' before {counted(len(guarded), 'name')} that a spreadsheet would not "
            f"keep as text, such as {guarded[0]}; JSON keeps names exactly"
        )
    return content.getvalue()


def _scores_figure(outcome: Outcome, data: Dataset) -> Any:
    assert outcome.all_scores is not None
    figure, axes = new_figure(size=(10, 4))
    marked = outcome.selected[:5] if len(outcome.selected) == data.n_features else outcome.selected
    draw_manhattan(
        axes[0, 0],
        outcome.all_scores,
        [e["index"] for e in marked],
        [e["name"] for e in marked],
        data.variants,
    )
    axes[0, 0].set_ylabel("score")
    return figure
