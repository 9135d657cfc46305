"""A text table's separator and header, and then its rows as batches of trimmed cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, listing
from ranksieve._types import Indices
from ranksieve.data import arrow
from ranksieve.data.words import is_number, is_word
from ranksieve.io.text.dialects import (
    BED,
    COMMENT,
    FACTOR_TYPES,
    FENCE,
    RES,
    RULE,
    Dialect,
    dialect_of,
)
from ranksieve.io.text.lines import Numbered, TextFile, lines_of, require_within

#: Fields, with the number of their first line.
Row = tuple[int, list[str]]

_LINES_EXAMINED, _CHARACTERS_EXAMINED, _FIELDS_JUDGED = 30, 1 << 20, 200


@dataclass(frozen=True)
class Layout:
    separator: str
    #: A name for each field of a row; "" where there is none.
    header: list[str]
    header_line: int
    first_line: int
    first_rows: list[list[str]]
    dialect: Dialect
    as_found: "Layout | None" = None
    #: The columns that a row of types declares to hold classes.
    factors: tuple[int, ...] = ()

    def under(self, header: list[str]) -> "Layout":
        """With what was taken for the header as the first row."""
        header, rows = header or [""] * len(self.header), [self.header, *self.first_rows]
        return replace(
            self, header=header, first_line=self.header_line, first_rows=rows, as_found=self
        )


def split_lines(path: Path, lines: list[Numbered], separator: str) -> tuple[list[Row], int]:
    """The rows, and the line of a quote that is still open at the end, or 0."""
    rows, remaining = list[Row](), iter(lines)
    for number, line in remaining:
        line = " ".join(line.split()) if separator == " " else line
        require_within("columns", line.count(separator) + 1, path, number)
        if '"' not in line:
            rows.append((number, line.split(separator)))
            continue
        source = itertools.chain([line], (f" {text}" for _, text in remaining), ["\0"])
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
        try:
            fields = next(reader)
        except csv.Error as error:
            raise unclosed_quote(path, number, f" within the {error}") from error
        if fields[-1].endswith("\0"):
            return rows, number
        # Two stray quotes in one column would swallow the rows between them.
        swallowed = (reader.line_num - 1) * (len(fields) - 1)
        is_whole_row = swallowed > 1 and line.count(separator) == len(fields) - 1
        if is_whole_row and any(field.count(separator) == swallowed for field in fields):
            raise unclosed_quote(path, number, " in its row")
        rows.append((number, fields))
    return rows, 0


def unclosed_quote(path: Path, line: int, where: str = "") -> InputError:
    return InputError(f"{path}, line {line}: a quote opens but never closes{where}; remove it")


def find_layout(file: TextFile) -> Layout:
    lines = _first_lines(file)
    separator = file.separator or _find_separator(file.path, lines)
    rows, open_line = split_lines(file.path, lines, separator)
    rows = [(n, row) for n, fields in rows if any(row := list(map(str.strip, fields)))]
    if open_line and len(rows) < 2:
        raise unclosed_quote(file.path, open_line)
    if not rows:
        raise InputError(f"{file.path} is empty")
    body = [row for _, row in rows]
    start = 2 if len(body) > 2 and dialect_of([], body[:2]).name else 0
    width = _usual_width(body[start:])
    n_used = sum(map(any, zip(*(row for row in body if len(row) == width), strict=True)))
    while len(body) > start + 1 and _is_title(body[start:], n_used, width):
        start += 1
    header, first = _fit_header(body[start], body[start + 1 :], width), start + 1
    dialect = dialect_of(header, body[:start])
    while first < len(body) and re.fullmatch(dialect.skipped_rows, "\t".join(body[first])):
        first += 1
    first_line = rows[first][0] if first < len(rows) else open_line or lines[-1][0] + 1
    types = body[start + 1] if first > start + 1 else ()
    factors = tuple(k for k, kind in enumerate(types) if kind in FACTOR_TYPES)
    return Layout(
        separator, header, rows[start][0], first_line, body[first:], dialect, None, factors
    )


def _first_lines(file: TextFile) -> list[Numbered]:
    """From the last of the opening comments, or from within a fence."""
    lines, size, is_inside = list[Numbered](), 0, False
    for number, line in file.lines():
        if FENCE.match(line):
            if is_inside:
                break
            lines, is_inside = [], True
        elif not RULE.match(line):
            is_comment = len(lines) == 1 and COMMENT.match(lines[0][1]) and COMMENT.match(line)
            lines, size = [*([] if is_comment else lines), (number, line)], size + len(line)
        if len(lines) == _LINES_EXAMINED or (len(lines) > 8 and size > _CHARACTERS_EXAMINED):
            break
    return lines


def _usual_width(rows: list[list[str]]) -> int:
    # Reversed, so that a data row outvotes a header or a title when they are level.
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def _count_numbers(row: list[str]) -> int:
    return sum(is_number(field.strip()) for field in row[:_FIELDS_JUDGED])


def _find_separator(path: Path, lines: list[Numbered]) -> str:
    """One that splits every line alike, or else most; among several, what bares most numbers."""
    texts, scores = [line for _, line in lines], {}
    if not texts or ("," not in texts[0] and all(is_number(text.strip()) for text in texts[1:])):
        return "\t"
    for mark in (mark for mark in "\t;,|" if any(mark in text for text in texts)):
        rows = [row for _, row in split_lines(path, lines, mark)[0]]
        if 2 * len(split := [row for row in rows if len(row) > 1]) >= len(rows) > 0:
            # R writes no name above its row names.
            has_row_names = len(rows[0]) > 1 and {len(row) for row in rows[1:]} == {
                len(rows[0]) + 1
            }
            is_even = len(set(map(len, rows))) == 1 or has_row_names
            scores[mark] = is_even, sum(map(_count_numbers, split)), len(split)
    best = max(scores, key=scores.__getitem__, default=" ")
    rows = [text.split(None, _FIELDS_JUDGED) for text in texts]
    if best == " " or len(set(map(len, rows))) > 1 or not any(map(_count_numbers, rows[1:2])):
        return best
    # Blanks split every line alike too: the other mark may be in an ID, or mixed with them.
    is_even, n_numbers, _ = scores[best]
    is_in_ids = not is_even or (not n_numbers and _count_numbers(rows[0]))
    is_spaced = is_in_ids or re.match(r"#?FID +IID\s", texts[0])
    has_title = any(map(is_word, over_numbers(rows[1], rows[2:])))
    return (
        " " if is_spaced and not (has_title or re.search(r"[,;:|]\s", "".join(texts[:2]))) else best
    )


def _is_title(rows: list[list[str]], n_used: int, width: int) -> bool:
    line, following = rows[0], rows[1]
    if dialect_of(line, []).name == BED.name:
        return False
    n_filled = sum(map(bool, line))
    if n_filled >= n_used:
        return line[0].startswith(("# ", "##")) and not _count_numbers(following)
    if 2 * n_filled < n_used or len(line) < min(n_used, width - 1):
        return True
    # Nearly full: a header with an unnamed column, unless the real header follows.
    is_header = all(following[1:]) and len(set(following)) == len(following)
    return is_header and not _count_numbers(following) and any(map(_count_numbers, rows[2:]))


def _fit_header(header: list[str], rows: list[list[str]], width: int) -> list[str]:
    is_short_bed = len(header) == width - 2 and dialect_of(header, []).name == BED.name
    if is_short_bed and all(row[5:6] in (["+"], ["-"]) for row in rows):
        # `QTLtools correct` leaves these two out of its header.
        return [*header[:4], "gid", "strand", *header[4:]]
    if len(header) == width - 1:
        ends_unnamed = not any(row[-1] for row in rows) or re.match(
            RES.start, "\t".join(header[:3])
        )
        # Otherwise it is R's layout, which gives the row names no header.
        return [*header, ""] if ends_unnamed else ["", *header]
    return header[:width] if not any(header[width:]) else header


def over_numbers(row: list[str], below: list[list[str]]) -> list[str]:
    """The row's fields in the columns that hold numbers and no word further down."""
    columns = zip(row[:_FIELDS_JUDGED], *(r for r in below if len(r) >= len(row)), strict=False)
    return [
        top for top, *rest in columns if any(map(is_number, rest)) and not any(map(is_word, rest))
    ]


def require_no_units(path: Path, layout: Layout) -> None:
    top, *below = layout.first_rows or [[]]
    fields = over_numbers(top, below) if len(below) > 1 else []
    is_units = len(fields) > 1 and any(map(is_word, fields))
    if (is_units or (any(fields) and not top[0])) and not _count_numbers(top):
        raise InputError(
            f"{path}, line {layout.first_line}: this looks like a row of units or a second header "
            f"({listing(list(filter(None, fields)), 3)}), not a sample; delete it"
        )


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
        require_within("cell", lengths.max(), file.path, numbers[lengths.argmax() // width])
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
