"""Responses as numbers, and whether their order means anything."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_choice, listing, notice, warn
from ranksieve._types import Floats
from ranksieve.data.column import Coded, code_vector, named_columns

Y_TYPES = ("auto", "ordered", "nominal")
MOST_RESPONSES = 10_000


@dataclass(frozen=True)
class ResponseColumn:
    """A response before its rows are chosen."""

    name: str
    values: Floats
    nominal: bool
    coded: Coded


def response_columns(y: Any, y_type: str, takes_several: bool) -> list[ResponseColumn]:
    named, is_several = named_columns(y) if takes_several else ({"y": y}, False)
    if len(named) > MOST_RESPONSES:
        raise InputError(f"y has {len(named):,} columns, and one search takes {MOST_RESPONSES:,}")
    columns = []
    for key, data in named.items():
        name = f"the response {key!r}" if is_several and len(named) > 1 else "y"
        coded = code_vector(data, name)
        columns.append(ResponseColumn(name, *as_numbers(coded, y_type, name), coded))
    if len({len(column.values) for column in columns}) > 1:
        raise InputError("y has columns of unequal lengths")
    return columns


def response_values(y: Any, y_type: str) -> tuple[Floats, bool]:
    """y as numbers, with NaN for missing, and whether it is nominal."""
    return as_numbers(code_vector(y, "y"), y_type, "y")


def as_numbers(coded: Coded, y_type: str, name: str) -> tuple[Floats, bool]:
    check_choice("y_type", y_type, Y_TYPES)
    values, classes = coded.values, coded.classes
    if np.isinf(values).any():
        raise InputError(f"{name} is infinite in row {np.isinf(values).argmax()}")
    if classes is None or y_type != "ordered":
        return values, y_type == "nominal" or classes is not None
    if all(isinstance(label, Real) for label in classes):
        return np.append(classes, np.nan)[np.nan_to_num(values, nan=-1).astype(int)], False
    if len(classes) > 2:
        raise InputError(
            f"{name} holds text ({listing(classes)}), whose order is unknown; "
            "code it as numbers or as an ordered categorical, or treat it as nominal"
        )
    notice(f"ordered {name} as {' < '.join(map(str, classes))}")
    return values, False


def warn_of_class_codes(y: Any, y_type: str) -> None:
    """Class codes are ranked like any numbers unless they are declared nominal."""
    for column in named_columns(y)[0].values():
        _warn_of_class_codes(column, y_type)


def _warn_of_class_codes(y: Any, y_type: str) -> None:
    values, nominal = response_values(y, y_type)
    levels = np.unique(values[~np.isnan(values)])
    is_declared = y_type != "auto" or nominal or hasattr(getattr(y, "dtype", None), "categories")
    if not is_declared and 3 <= len(levels) <= 20 and not (levels % 1).any():
        warn(
            f"y has {len(levels)} whole-number levels and is treated as ordered; if they are "
            "class codes, use y_type='nominal' (--y-type nominal)"
        )
