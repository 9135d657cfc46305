"""Which of a table's columns hold its sample IDs, as far as the table alone can say."""

import itertools
from collections.abc import Callable
from enum import IntEnum

from ranksieve.data.typer import holds_values
from ranksieve.data.words import NEARLY_UNIQUE, is_id_name, is_number, is_word


class Standing(IntEnum):
    """How far a column can be trusted to hold IDs before any other file is seen."""

    #: Unnamed numbers, as pandas and R write for rows that have no names.
    ROW_NUMBERS = 0
    ANY = 1
    FIRST = 2
    LIKELY = 3
    NAMED = 4
    STATED = 5


def is_index_name(name: str) -> bool:
    """What pandas writes for an index that has no name."""
    return name in ("", "Unnamed: 0", "__index_level_0__")


def plink_ids(header: list[str]) -> list[int]:
    """The columns of FID, IID and PLINK 2's SID, if the header has IID and one of the others."""
    if header[:2] == ["ID_1", "ID_2"]:
        return [0, 1]
    names = [name.lstrip("#").upper() for name in header]
    columns = [names.index(name) for name in ("FID", "IID", "SID") if name in names]
    return columns if {"FID", "IID"} <= set(names) or names[:2] == ["IID", "SID"] else []


def starts_with_fid(names: list[str]) -> bool:
    """Of the names of ID columns."""
    return len(names) > 2 or (len(names) == 2 and names[1].upper() != "SID")


def named_ids(header: list[str], id_column: str | None, named: set[str]) -> list[int]:
    """The ID columns that the user or the header names. `named` have another role."""
    if id_column is not None:
        alike = [k for k, name in enumerate(header) if name.casefold() == id_column.casefold()]
        if id_column in header or len(alike) == 1:
            return [header.index(id_column)] if id_column in header else alike
    found = (name for name in filter(is_id_name, header) if name and name.casefold() not in named)
    return plink_ids(header) or [header.index(name) for name in itertools.islice(found, 1)]


def guess_ids(
    header: list[str], first: int, texts_of: Callable[[int], list[str]], by_name: list[int]
) -> tuple[list[int], Standing]:
    """`first` is the first column that holds anything, if it has no other role."""
    if first < 0 or len(by_name) > 1 or by_name == [first]:
        return by_name, Standing.NAMED
    texts = texts_of(first)
    if is_id_name(header[first]):
        return [first], Standing.LIKELY if _looks_like_ids(texts) else Standing.ROW_NUMBERS
    return ([first], Standing.LIKELY) if _looks_like_ids(texts) else (by_name, Standing.NAMED)


def _looks_like_ids(texts: list[str]) -> bool:
    if len(set(texts)) < NEARLY_UNIQUE * len(texts):
        return False
    if all(map(str.isdecimal, texts)):
        return any(len(text) > 1 and text[0] == "0" for text in texts)
    sample = texts[:: len(texts) // 100 + 1]
    if holds_values(sample):
        return False
    if all(map(is_word, sample)) and len(texts) > 100:
        return True
    numbers, n_words = list(filter(is_number, texts)), sum(map(is_word, texts))
    # One word among whole numbers is more likely a slip in a numeric column than an ID.
    is_mixed = n_words > 1 and len(set(texts)) == len(texts) and all(map(str.isdecimal, numbers))
    return n_words > len(numbers) or is_mixed
