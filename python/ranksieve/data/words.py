"""What a cell may hold where a number belongs."""

import re

MISSING = (
    *("", ".", "NA", "Na", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>"),
    *("NaN", "nan", "NAN", "-nan", "NULL", "null", "Null", "\\N"),
)
#: Missing among numbers, but ordinary labels among text.
MISSING_AMONG_NUMBERS = ("-", "--", "\u2013", "\u2014", "?", "None", "none", "missing")
BOOLEANS = {"true": 1.0, "false": 0.0}

_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_NOT_WORDS = {word.lower() for word in (*MISSING, *MISSING_AMONG_NUMBERS, *BOOLEANS)}


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def is_word(field: str) -> bool:
    return field.lower() not in _NOT_WORDS and not is_number(field)
