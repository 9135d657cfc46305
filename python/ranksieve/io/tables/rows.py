"""A table's rows, a batch at a time, as one flat Arrow array of trimmed cells."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ranksieve._checks import InputError
from ranksieve._types import Indices
from ranksieve.io import arrow, limits
from ranksieve.io.tables.dialects import FENCE, RULE
from ranksieve.io.tables.layout import SPACES, Layout, Row, split_lines, unclosed_quote
from ranksieve.io.text import Numbered, TextFile, lines_of

_BLANKS = " \t\u00a0\u202f\u200b"


class Batch(NamedTuple):
    cells: Any
    lines: Indices


def batches(file: TextFile, layout: Layout) -> Iterator[Batch]:
    unfinished = list[Numbered]()
    for number, text in file.blocks():
        if number < layout.first_line:
            parts = text.split("\n", layout.first_line - number)
            if number + len(parts) <= layout.first_line:
                continue
            number, text = layout.first_line, parts[-1]
        batch = None if unfinished else _as_written(number, text, layout)
        if batch is None:
            lines = unfinished + lines_of(number, text)
            lines = [(n, line) for n, line in lines if not (FENCE.match(line) or RULE.match(line))]
            rows, open_line = split_lines(file.path, lines, layout.separator)
            unfinished = [line for line in lines if 0 < open_line <= line[0]]
            batch = _tidied(file.path, rows, layout)
        if len(batch.lines):
            lengths = np.diff(arrow.offsets(batch.cells))
            line = batch.lines[lengths.argmax() // len(layout.header)]
            limits.require_within(
                limits.LONGEST_CELL, lengths.max(), file.path, line, "characters in a cell"
            )
            yield batch
    if unfinished:
        raise unclosed_quote(file.path, unfinished[0][0])


def _trimmed(cells: Any) -> Any:
    content = arrow.content(cells)
    return pc.utf8_trim(cells, _BLANKS) if (content.view(np.int8) <= ord(" ")).any() else cells


def _as_written(number: int, text: str, layout: Layout) -> Batch | None:
    """For whole rows without quotes, which is how programs write them."""
    is_spaced, width = layout.separator == SPACES, len(layout.header)
    if '"' in text or "---" in text or (is_spaced and ("\t" in text or not text.isascii())):
        return None
    lines = pc.split_pattern(arrow.from_texts([text]), "\n").flatten()
    rows = pc.split_pattern(lines, layout.separator, max_splits=width)
    if (np.diff(arrow.offsets(rows)) != width).any():
        return None
    cells = _trimmed(rows.flatten())
    ends = arrow.offsets(cells)
    if not np.diff(ends[:: 1 if is_spaced else width]).all():
        return None
    return Batch(cells, np.arange(number, number + len(rows)))


def _tidied(path: Path, rows: list[Row], layout: Layout) -> Batch:
    width, texts, lines = len(layout.header), [], []
    for number, fields in rows:
        if not any(map(str.strip, fields)):
            continue
        while len(fields) > width and not fields[-1].strip():
            fields.pop()
        if len(fields) == width - 1 and not layout.header[-1]:
            fields.append("")
        if len(fields) < width and layout.separator == "\t" and all(fields):
            words = " ".join(fields).split()  # blanks where tabs were meant
            fields = words if len(words) == width and " " not in "".join(layout.header) else fields
        if len(fields) != width:
            raise InputError(
                f"{path}, line {number}: {len(fields):,} fields where the header has {width:,}; "
                "give every row one field per column"
            )
        texts.append("\0".join(fields))
        lines.append(number)
    cells = pc.split_pattern(arrow.from_texts(texts), "\0").flatten()
    return Batch(_trimmed(cells), np.array(lines, np.int64))
