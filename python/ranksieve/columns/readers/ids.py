"""Telling a table's ID and text columns from its features."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._types import Indices, Mask
from ranksieve.columns.readers.contents import ReadOptions
from ranksieve.columns.readers.layout import is_number
from ranksieve.columns.readers.samples import Samples
from ranksieve.columns.readers.words import BOOLEANS, MISSING, MISSING_AMONG_NUMBERS

PLINK2_HEADERS = ("#FID", "#IID")
_ID_NAME = re.compile(r"|#?(iid|id|sample|sample[ ._-]?(id|name))|unnamed: 0", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"0\d+")
_NOT_WORDS = {word.lower() for word in (*MISSING, *MISSING_AMONG_NUMBERS, *BOOLEANS)}
# Text with this share of distinct values is an ID column with a repeat, not a category.
_NEARLY_UNIQUE = 0.9


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def fid_and_iid(header: list[str]) -> list[int]:
    """Their columns, if the header has both."""
    names = [name.lstrip("#").upper() for name in header]
    return [names.index("FID"), names.index("IID")] if "FID" in names and "IID" in names else []


def id_columns(
    header: list[str], texts_of: Callable[[int], list[str]], options: ReadOptions
) -> list[int]:
    """The IID column, after the FID column if there is one."""
    if options.id_column is not None and options.id_column in header:
        return [header.index(options.id_column)]
    if pair := fid_and_iid(header):
        return pair
    if header[0] not in options.named and (is_id_name(header[0]) or _looks_like_ids(texts_of(0))):
        return [0]
    return [
        i
        for i, name in enumerate(header)
        if name and is_id_name(name) and name not in options.named
    ][:1]


def _looks_like_ids(texts: list[str]) -> bool:
    numbers = [text for text in texts if is_number(text)]
    if all(text.isdecimal() for text in texts) and any(map(_ZERO_PADDED.fullmatch, texts)):
        return len(set(texts)) >= _NEARLY_UNIQUE * len(texts)
    n_words = sum(text.lower() not in _NOT_WORDS for text in texts) - len(numbers)
    if n_words > len(numbers):
        return len(set(texts)) >= _NEARLY_UNIQUE * len(texts)
    # One word among whole numbers is more likely a slip in a numeric column than an ID.
    return n_words > 1 and len(set(texts)) == len(texts) and all(map(str.isdecimal, numbers))


def samples_of(
    path: Path, count: int, ids: list[list[str]], lines: Sequence[int] | None = None
) -> Samples:
    """`ids` are the columns that `id_columns` found."""
    if ids and "" in ids[-1]:
        row = ids[-1].index("")
        place = f"line {lines[row]}" if lines else f"sample {row + 1}"
        raise InputError(f"{path}, {place}: the sample ID is empty")
    samples = Samples(
        path, count, ids[-1] if ids else None, ids[0] if len(ids) == 2 else None, lines
    )
    samples.require_unique()
    return samples


def skip_text_columns(path: Path, header: list[str], columns: Indices, is_text: Mask) -> Indices:
    if skipped := [header[column] for column in columns[is_text[columns]]]:
        notice(f"{path}: skipped {counted(len(skipped), 'text column')}: {listing(skipped)}")
    return np.asarray(columns[~is_text[columns]])
