"""Where molecular traits lie: from a phenotype BED, or from a table of their positions."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ranksieve._checks import InputError, clipped, listing
from ranksieve.data.words import MISSING

_CHROMOSOME = r"#?\s*(chr(om(osome)?)?([ _]?name)?|seq_?(names?|id)|chromosome/scaffold name)"
_START = r"(gene[ _]?|chrom|tx)?start([ _]?pos(ition)?)?( \(bp\))?|left|s1"
_END = r"(gene[ _]?|chrom|tx)?end([ _]?pos(ition)?)?( \(bp\))?|right|s2"
_POINT = r"tss|transcription start site \(tss\)|pos(ition)?|bp|base_pair_location"
_STRAND = r"strand|strd"
_MINUS = ("-", "-1", "-1.0", "\u2212")
# A table's other columns hold values.
_COLUMNS_READ = 24
_GROUPED = r"\d{1,3}([,.\s]\d{3})+"
_WHOLE = re.compile(r"\d+(\.\d*)?(e\+?\d\d?)?|" + _GROUPED, re.IGNORECASE)


class Start(NamedTuple):
    chromosome: str
    #: Of the first base, counted from 1.
    position: int
    #: Of the last, for an interval whose strand is unknown: either end may then be its start.
    last: int | None = None


def read_starts(path: Path, traits: Collection[str], encoding: str | None) -> dict[str, Start]:
    from ranksieve._arrow import to_texts
    from ranksieve.data import arrow
    from ranksieve.io.formats import as_text
    from ranksieve.io.text.layout import batches, find_layout

    layout = find_layout(file := as_text(path, encoding))
    if not any(re.fullmatch(_CHROMOSOME, name, re.IGNORECASE) for name in layout.header):
        layout = layout.under([]) if any(map(_WHOLE.fullmatch, layout.header)) else layout
    width = len(layout.header)
    columns: list[list[str]] = [[] for _ in range(min(width, _COLUMNS_READ))]
    for cells, _ in batches(file, layout):
        for k, column in enumerate(columns):
            column += to_texts(arrow.take(cells, np.arange(k, len(cells), width)))
    return starts_in(str(path), layout.header[: len(columns)], columns, traits)


def starts_of(positions: Any, traits: Collection[str]) -> dict[str, Start]:
    """From a frame, or a mapping of each trait to its chromosome and position."""
    if hasattr(positions, "columns"):
        header = list(map(str, positions.columns[:_COLUMNS_READ]))
        columns = [list(positions[name]) for name in positions.columns[:_COLUMNS_READ]]
        if hasattr(positions, "index"):
            header, columns = [*header, ""], [*columns, list(positions.index)]
    elif isinstance(positions, Mapping) and all(np.shape(v) == (2,) for v in positions.values()):
        header = ["", "chromosome", "position"]
        columns = [list(positions), *([v[k] for v in positions.values()] for k in (0, 1))]
    else:
        raise InputError(
            "positions must be a file, a frame, or a mapping of each trait to its chromosome and "
            "position"
        )
    texts = [["" if v is None else str(v) for v in column] for column in columns]
    return starts_in("positions", header, texts, traits)


def starts_in(
    role: str, header: Sequence[str], columns: list[list[str]], traits: Collection[str]
) -> dict[str, Start]:
    """An interval starts at its end if it is on the minus strand. BED counts its start from 0."""
    wanted = set(traits)
    names = max(range(len(columns)), key=lambda k: len(wanted.intersection(columns[k])))
    if wanted.isdisjoint(columns[names]):
        raise InputError(f"{role} names none of the traits, such as {listing([*traits], 3)}")
    header = header if any(header) else _header_for(names, columns)

    def column(pattern: str) -> int | None:
        found = (k for k, name in enumerate(header) if re.fullmatch(pattern, name, re.IGNORECASE))
        return next(found, None)

    chromosome, point, start, end, strand = map(
        column, (_CHROMOSOME, _POINT, _START, _END, _STRAND)
    )
    if chromosome is None or (first := start if point is None else point) is None:
        raise InputError(
            f"{role} needs columns named chromosome and position (or start), but has "
            f"{listing([name for name in header if name], 8) or 'no names'}"
        )
    is_bed = point is None and (chromosome, start, end) == (0, 1, 2) and names > 2
    starts: dict[str, Start] = {}
    for row in (row for row in zip(*columns, strict=True) if row[names] in wanted):
        is_reversed = point is None and strand is not None and row[strand] in _MINUS
        at, name = end if is_reversed and end is not None else first, row[names]
        if row[at].upper() in MISSING or row[chromosome].upper() in MISSING:
            continue
        position = _position(role, name, row[at]) + (is_bed and at == start)
        last = None
        has_strand = strand is not None and row[strand] not in ("", ".")
        if point is None and end is not None and not has_strand and row[end].upper() not in MISSING:
            last = max(_position(role, name, row[end]), position)
        own = Start(row[chromosome].removesuffix(".0"), position, last)
        if starts.setdefault(name, own) != own:
            raise InputError(f"{role} gives {clipped(name)!r} two positions; keep one")
    return starts


def _header_for(names: int, columns: list[list[str]]) -> list[str]:
    """A BED's, or else the names followed by a chromosome and a position."""
    header = ["chr", "start", "end"] if names == 3 else ["", "chr", "start", "end"] * (names == 0)
    header = [*header, *[""] * len(columns)][: len(columns)]
    return [
        "strand" if set(c) <= {"+", "-", "."} else h for h, c in zip(header, columns, strict=True)
    ]


def base_pairs(text: str) -> int | None:
    """Read a position such as 1000000, 1e+06 or 1,000,000. Return None if the text is none."""
    digits = re.sub(r"\D", "", text) if re.fullmatch(_GROUPED, text) else text
    value = float(digits) if _WHOLE.fullmatch(text) else -1.0
    return int(value) if 0 <= value < 2**40 and value.is_integer() else None


def _position(role: str, name: str, text: str) -> int:
    if (position := base_pairs(text)) is None:
        raise InputError(
            f"{role}: the position of {clipped(name)!r} is {clipped(text)!r}, which is no count of "
            "base pairs"
        )
    return position
