"""A table's rows, a batch at a time, as one flat Arrow array of trimmed cells."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Indices
from ranksieve.data import strings as arrow
from ranksieve.io.text import limits
from ranksieve.io.text.dialects import FENCE, RULE
from ranksieve.io.text.layout import Layout, Row, split_lines, unclosed_quote
from ranksieve.io.text.lines import Numbered, TextFile, lines_of

#: Cells, and each row's line.
Batch = tuple[Any, Indices]


def batches(file: TextFile, layout: Layout) -> Iterator[Batch]:
    unfinished, width = list[Numbered](), len(layout.header)
    for number, text in file.blocks(layout.first_line):
        if not unfinished and (cells := _as_written(text, layout)) is not None:
            numbers = number + np.arange(len(cells) // width)
        else:
            lines = [*unfinished, *lines_of(number, text)]
            lines = [(n, line) for n, line in lines if not (FENCE.match(line) or RULE.match(line))]
            rows, open_line = split_lines(file.path, lines, layout.separator)
            unfinished = [line for line in lines if 0 < open_line <= line[0]]
            if not (rows := [row for row in rows if any(map(str.strip, row[1]))]):
                continue
            tidy = "\n".join("\0".join(_fitted(file.path, row, layout)) for row in rows)
            cells, numbers = arrow.split(tidy, "\0", width), np.array([n for n, _ in rows])
        lengths = np.diff(arrow.offsets(cells))
        limits.require_within("cell", lengths.max(), file.path, numbers[lengths.argmax() // width])
        yield cells, numbers
    if unfinished:
        raise unclosed_quote(file.path, unfinished[0][0])


def _as_written(text: str, layout: Layout) -> Any:
    """The cells of whole rows with plain quotes at most, as programs write them; or else None."""
    is_spaced, width = layout.separator == " ", len(layout.header)
    if is_spaced and ("\t" in text or not text.isascii()):
        return None
    cells = arrow.split(text, layout.separator, width, is_quoted='"' in text)
    # An empty row is skipped, and between blanks no cell is empty.
    is_filled = cells and np.diff(arrow.offsets(cells)[:: 1 if is_spaced else width]).all()
    return cells if is_filled and not RULE.match(text) else None


def _fitted(path: Path, row: Row, layout: Layout) -> list[str]:
    (number, fields), width = row, len(layout.header)
    while len(fields) > width and not fields[-1].strip():
        fields.pop()
    if len(fields) == width - 1 and not layout.header[-1]:
        fields.append("")
    if len(fields) < width and layout.separator == "\t" and " " not in "".join(layout.header):
        words = " ".join(fields).split()  # blanks where tabs were meant
        fields = words if len(words) == width and all(fields) else fields
    if len(fields) != width:
        raise InputError(
            f"{path}, line {number}: {len(fields):,} fields where the header has {width:,}; "
            "give every row one field per column"
        )
    return fields
