"""The largest text that is read. Each limit is several times what real files reach."""

from pathlib import Path

from ranksieve._checks import InputError

#: In characters. A line of a million methylation values has 20 million.
LONGEST_LINE = 64_000_000
#: featureCounts lists a gene's exons in one cell, which can pass 50,000 characters.
LONGEST_CELL = 1_000_000
MOST_COLUMNS = 5_000_000


_LIMITS = {
    "line": (LONGEST_LINE, "characters in a line"),
    "cell": (LONGEST_CELL, "characters in a cell"),
    "columns": (MOST_COLUMNS, "columns"),
}


def require_within(kind: str, count: int, path: Path, line: int) -> None:
    limit, what = _LIMITS[kind]
    if count > limit:
        raise InputError(
            f"{path}, line {line}: the limit of {limit:,} {what} is passed; check that this is a "
            "table with line breaks and separators, or save so large a one in a binary format"
        )
