"""Lists of samples and of variants, for --keep, --remove and --extract."""

import re
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Mask
from ranksieve.columns.readers.ids import fid_and_iid, is_id_name
from ranksieve.columns.readers.layout import split
from ranksieve.columns.readers.samples import Samples, matching_keys
from ranksieve.columns.readers.text import Lines, parse_lines

_LINES_EXAMINED = 30


def _fields(line: str, known: set[str]) -> list[str]:
    if line.strip() in known:  # an ID may hold any separator
        return [line.strip()]
    separator = next((mark for mark in "\t,;" if mark in line), " ")
    return [field.strip() for field in split(line, separator) if field.strip()]


def listed_samples(path: Path, data: Samples) -> tuple[Mask, int]:
    """Which of the data's samples a file lists, and how many it lists in all.

    A line is an IID alone, or starts with FID and IID. A header is optional.
    """
    if data.iids is None:
        raise InputError(f"{path} lists samples, but {data.path} has no sample IDs")
    known = set(data.iids)

    def parse(lines: Lines) -> Samples:
        rows = [(number, row) for number, line in lines if (row := _fields(line, known))]
        rows = [
            (n, row) for n, row in rows if row[0] != "#" and not row[0].startswith(("# ", "##"))
        ]
        is_paired = bool(rows) and len(rows[0][1]) > 1
        # A header may have titles above it, but no sample.
        for place, (_, row) in enumerate(rows[:_LINES_EXAMINED]):
            has_both = fid_and_iid(row) == [0, 1]
            if not known.isdisjoint(row[:2]):
                break
            if has_both or is_id_name(row[0]):
                rows, is_paired = rows[place + 1 :], has_both
                break
        for number, row in rows:
            if is_paired and len(row) < 2:
                raise InputError(f"{path}, line {number}: one ID, where others have FID and IID")
        iids = [row[is_paired] for _, row in rows]
        return Samples(path, len(rows), iids, [row[0] for _, row in rows] if is_paired else None)

    _, data_keys, listed_keys = matching_keys(data, parse_lines(path, parse))
    listed = set(listed_keys)
    return np.array([key in listed for key in data_keys]), len(listed)


def listed_variants(path: Path) -> set[str]:
    """Every field of the file. A name may hold a separator, so a line is cut in every way."""

    def parse(lines: Lines) -> set[str]:
        names = set()
        for _, line in lines:
            names.update([line.strip(), *line.split()])
            if re.search(r'[,;"\t]', line):
                names.update(field.strip(' "') for field in re.split(r"[,;\t]", line))
        return names

    return parse_lines(path, parse)
