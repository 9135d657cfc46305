"""Lists of samples and of variants, for --keep, --remove and --extract."""

import re
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Mask
from ranksieve.io.ids import fid_and_iid, is_likely_id_name
from ranksieve.io.samples import Samples, matching_keys
from ranksieve.io.tables.layout import split_lines
from ranksieve.io.text import TextFile

_LINES_EXAMINED = 30


def _fields(path: Path, number: int, line: str, known: set[str]) -> list[str]:
    if line.strip() in known:  # an ID may hold any separator
        return [line.strip()]
    # Of the separators in the line, the first that bares a known ID.
    rows = []
    for separator in [*(mark for mark in "\t,;" if mark in line), " "]:
        found, _ = split_lines(path, [(number, line)], separator)
        rows.append([field.strip() for _, fields in found for field in fields if field.strip()])
    return next((row for row in rows if not known.isdisjoint(row[:2])), rows[0])


def listed_samples(file: TextFile, data: Samples) -> tuple[Mask, int]:
    """Which of the data's samples a file lists, and how many it lists in all.

    A line is an IID alone, or starts with FID and IID. A header is optional.
    """
    path = file.path
    if data.iids is None:
        raise InputError(f"{path} lists samples, but {data.path} has no sample IDs")
    known = set(data.iids)
    rows = [(n, row) for n, line in file.lines() if (row := _fields(path, n, line, known))]
    rows = [(n, row) for n, row in rows if row[0] != "#" and not row[0].startswith(("# ", "##"))]
    is_paired = bool(rows) and len(rows[0][1]) > 1
    # A header may have titles above it, but no sample.
    for place, (_, row) in enumerate(rows[:_LINES_EXAMINED]):
        has_both = fid_and_iid(row)[:2] == [0, 1]
        if not known.isdisjoint(row[:2]):
            break
        if has_both or is_likely_id_name(row[0]):
            rows, is_paired = rows[place + 1 :], has_both
            break
    for number, row in rows:
        if is_paired and len(row) < 2:
            raise InputError(f"{path}, line {number}: one ID, where others have FID and IID")
    ids = [[row[k] for _, row in rows] for k in range(1 + is_paired)]
    _, data_keys, listed_keys = matching_keys(data, Samples.of(path, len(rows), ids))
    listed = set(listed_keys)
    return np.array([key in listed for key in data_keys]), len(listed)


def listed_variants(file: TextFile) -> set[str]:
    """Every field of the file. A name may hold a separator, so a line is cut in every way."""
    names = set()
    for _, line in file.lines():
        names.update([line.strip(), *line.split()])
        if re.search(r'[,;"\t]', line):
            names.update(field.strip(' "') for field in re.split(r"[,;\t]", line))
    return names
