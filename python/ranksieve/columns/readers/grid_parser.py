"""Splitting a delimited text file into rows of one field per column, for a grid."""

import csv
import itertools
from pathlib import Path

from ranksieve._checks import InputError, notice
from ranksieve.columns.readers.contents import ReadOptions
from ranksieve.columns.readers.grid import Grid
from ranksieve.columns.readers.grid_builder import FIELD_BREAK, GridBuilder
from ranksieve.columns.readers.layout import (
    SUMMARY_ROWS,
    Layout,
    find_layout,
    names_if_headerless,
    split,
)
from ranksieve.columns.readers.text import Lines, parse_lines

_LINES_EXAMINED = 30
_CELLS_PER_BATCH = 1 << 19


def read_grid(path: Path, options: ReadOptions, unnamed: str | None) -> Grid:
    def parse(lines: Lines) -> Grid:
        start = list(itertools.islice(lines, _LINES_EXAMINED))
        layout = find_layout(path, start)
        if unnamed and (names := names_if_headerless(layout.header, unnamed)):
            layout = Layout(layout.separator, names, layout.header_index - 1)
        body = itertools.chain(start[layout.header_index + 1 :], lines)
        builder = GridBuilder(path, layout, options)
        rows = _without_summary(path, _rows(path, layout, body))
        # A small first batch shows the decimal mark and the text columns, which speeds the rest.
        n_cells = _CELLS_PER_BATCH // 16
        while batch := list(itertools.islice(rows, n_cells // len(layout.header) + 1)):
            builder.add(batch)
            n_cells = _CELLS_PER_BATCH
        return builder.finish()

    try:
        return parse_lines(path, parse)
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table: {error}") from error


def _rows(path: Path, layout: Layout, lines: Lines) -> Lines:
    """Each row with its fields unquoted and joined by FIELD_BREAK."""
    separator, width = layout.separator, len(layout.header)
    for number, line in lines:
        if '"' in line or layout.is_spaced:
            while _ends_inside_quotes(line, separator):
                if (following := next(lines, None)) is None:
                    raise InputError(f"{path}, line {number}: a quote opens but never closes")
                line += " " + following[1]
            row = FIELD_BREAK.join(split(line, separator))
        else:
            row = line.replace(separator, FIELD_BREAK)
        if row.isspace() or not row:
            continue
        n_fields = row.count(FIELD_BREAK) + 1
        while n_fields > width and row.rstrip(" ").endswith(FIELD_BREAK):
            row, n_fields = row.rstrip(" ")[:-1], n_fields - 1
        if n_fields == width - 1 and not layout.header[-1]:
            row, n_fields = row + FIELD_BREAK, width
        if n_fields != width:
            raise InputError(
                f"{path}, line {number}: {n_fields} fields where the header has {width}; "
                "give every row one field per column"
            )
        yield number, row


def _without_summary(path: Path, rows: Lines) -> Lines:
    """Drops a spreadsheet's closing row of totals, unless such words are labels in other rows."""
    held, n_found = None, 0
    for row in rows:
        if held:
            yield held
        is_summary = row[1][:16].partition(FIELD_BREAK)[0].strip(" :").lower() in SUMMARY_ROWS
        held, n_found = row, n_found + is_summary
    if held and is_summary and n_found == 1:
        notice(f"{path}: skipped line {held[0]}, which summarises the rows above it")
    elif held:
        yield held


def _ends_inside_quotes(line: str, separator: str) -> bool:
    # A quote in the middle of a field, as in 5", opens nothing.
    return line.count('"') % 2 == 1 and len(split(f"{line}{separator}x", separator)) == len(
        split(line, separator)
    )
