"""The response as the kernels need it: ranks, and whether their order means anything."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, check_choice, listing, notice, warn
from ranksieve._types import Floats, Rows
from ranksieve.columns.labels import code_vector
from ranksieve.stats.rank import rank

Y_TYPES = ("auto", "ordered", "nominal")


@dataclass(frozen=True)
class Response:
    ranks: Rows
    nominal: bool

    @classmethod
    def of(cls, values: Floats, nominal: bool) -> "Response":
        response = cls(rank(values).astype(np.int32), nominal)
        if nominal and len(values) > 2 and np.bincount(response.ranks).max() == 1:
            raise InputError(
                "y is nominal, but every row has a class of its own, so nothing can predict it"
            )
        return response

    @cached_property
    def kernel(self) -> _core.Response:
        return _core.Response(self.ranks, self.nominal)

    def __getstate__(self) -> dict[str, Any]:
        return {"ranks": self.ranks, "nominal": self.nominal}

    @property
    def is_constant(self) -> bool:
        return bool(self.ranks.min() == len(self.ranks))


def response_values(y: Any, y_type: str) -> tuple[Floats, bool]:
    """y as numbers, with NaN for missing, and whether it is nominal."""
    check_choice("y_type", y_type, Y_TYPES)
    coded = code_vector(y, "y")
    values, classes = coded.values, coded.classes
    if np.isinf(values).any():
        raise InputError(f"y is infinite in row {np.isinf(values).argmax()}")
    if classes is None or y_type != "ordered":
        return values, y_type == "nominal" or classes is not None
    if all(isinstance(label, Real) for label in classes):
        return np.append(classes, np.nan)[np.nan_to_num(values, nan=-1).astype(int)], False
    if len(classes) > 2:
        raise InputError(
            f"y holds text ({listing(classes)}), whose order is unknown; "
            "code it as numbers or as an ordered categorical, or treat it as nominal"
        )
    notice(f"ordered y as {' < '.join(map(str, classes))}")
    return values, False


def warn_of_class_codes(y: Any, y_type: str) -> None:
    """Class codes are ranked like any numbers unless they are declared nominal."""
    values, nominal = response_values(y, y_type)
    levels = np.unique(values[~np.isnan(values)])
    is_declared = y_type != "auto" or nominal or hasattr(getattr(y, "dtype", None), "categories")
    if not is_declared and 3 <= len(levels) <= 20 and not (levels % 1).any():
        warn(
            f"y has {len(levels)} whole-number levels and is treated as ordered; if they are "
            "class codes, use y_type='nominal' (--y-type nominal)"
        )
