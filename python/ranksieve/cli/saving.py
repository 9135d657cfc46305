"""--out and --plot."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranksieve._checks import InputError, counted, notice
from ranksieve.cli.options import Common
from ranksieve.cli.output import Outcome
from ranksieve.columns.dataset import Dataset
from ranksieve.reporting.figures import new_figure, picture_format, save_figure
from ranksieve.reporting.files import check_apart, write_atomically
from ranksieve.reporting.plots import draw_manhattan
from ranksieve.reporting.tables import is_absent
from ranksieve.reporting.text import changes_in_a_spreadsheet

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def check_destinations(options: Common, other_inputs: list[Path]) -> None:
    if options.out and options.out.suffix.lower() not in (*_SEPARATORS, ".json"):
        raise InputError(f"--out {options.out}: the name must end in .tsv, .csv or .json")
    if options.plot:
        picture_format(options.plot)
    check_apart(filter(None, (options.out, options.plot)), [*options.paths, *other_inputs])


def deliver(outcome: Outcome, data: Dataset, options: Common) -> None:
    """Print the result first, so that it survives a failure to save it."""
    print(outcome.to_json() if options.as_json else outcome.to_text(), flush=True)
    if options.out:
        write_atomically(options.out, _as_file(_with_loci(outcome, data), options.out).encode())
    if options.plot:
        save_figure(
            outcome.figure() if outcome.figure else _scores_figure(outcome, data), options.plot
        )


def _with_loci(outcome: Outcome, data: Dataset) -> Outcome:
    if (loci := data.loci) is None:
        return outcome
    return replace(
        outcome,
        keys=(*outcome.keys, "chromosome", "position"),
        selected=[
            entry
            | {
                "chromosome": str(loci.chromosomes[entry["index"]]),
                "position": int(loci.positions[entry["index"]]),
            }
            for entry in outcome.selected
        ],
    )


def _as_file(outcome: Outcome, path: Path) -> str:
    if path.suffix.lower() == ".json":
        return outcome.to_json() + "\n"
    guarded = []

    def cell(key: str, value: Any) -> Any:
        if key not in ("name", "equivalents", "separates"):
            return "" if is_absent(value) else value
        text = value if key == "name" else ";".join(value)
        if not changes_in_a_spreadsheet(text):
            return text
        guarded.append(text)
        return f"'{text}"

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
        data.loci,
    )
    axes[0, 0].set_ylabel("score")
    return figure
