"""Files of blank-separated fields with no header, as PLINK's .fam and .bim are."""

from collections.abc import Sequence

import numpy as np

from ranksieve._checks import InputError
from ranksieve.io.text.lines import TextFile, lines_of


def read_fields(
    file: TextFile, least: int, wanted: tuple[int, ...], is_exact: bool = False
) -> tuple[Sequence[int], list[list[str]]]:
    """The line numbers and some columns. Unless `is_exact`, a line may have more fields."""
    numbers: list[int] = []
    columns: list[list[str]] = [[] for _ in wanted]
    for first, text in file.blocks():
        if _is_even(text, least):
            cells, lines = text.split(), list(range(first, first + text.count("\n") + 1))
        else:
            cells, lines = [], []
            for number, line in lines_of(first, text):
                is_tabbed = line.strip().count("\t") >= least - 1
                fields = line.split("\t", least) if is_tabbed else line.split(None, least)
                if len(fields) < least or (is_exact and "".join(fields[least:]).strip()):
                    raise InputError(
                        f"{file.path}, line {number}: {len(fields)} fields, "
                        f"where {least} are needed"
                    )
                cells += map(str.strip, fields[:least])
                lines.append(number)
        numbers += lines
        for column, index in zip(columns, wanted, strict=True):
            column += cells[index::least]
    if not numbers:
        raise InputError(f"{file.path} is empty")
    return range(1, len(numbers) + 1) if numbers[-1] == len(numbers) else numbers, columns


def _is_even(text: str, width: int) -> bool:
    """Whether every line has `width` fields and one blank between them, so can be split at once."""
    codes = np.frombuffer(f"{text}\n".encode(), np.int8)
    is_end = codes <= ord(" ")
    ends = codes[is_end]
    if len(ends) % width or is_end[0] or (is_end[1:] & is_end[:-1]).any():
        return False
    ends = ends.reshape(-1, width)
    return bool((ends[:, -1] == ord("\n")).all() and np.isin(ends[:, :-1], list(b" \t")).all())
