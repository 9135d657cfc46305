"""The response as the kernels need it: ranks, and whether their order means anything."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Array, Mask, Rows
from ranksieve.data.responses import Response
from ranksieve.numerics.ranks import rank


@dataclass(frozen=True)
class RankedResponse:
    ranks: Rows
    nominal: bool
    #: For messages.
    name: str = "y"
    #: A nominal response's labels, in the order of their ranks.
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: Array, nominal: bool) -> "RankedResponse":
        response = cls(rank(values).astype(np.int32), nominal)
        if nominal and len(values) > 2 and np.bincount(response.ranks).max() == 1:
            raise InputError(
                "y is nominal, but every row has a class of its own, so nothing can predict it"
            )
        return response

    @classmethod
    def among(cls, response: Response, rows: Mask) -> "RankedResponse":
        values = response.values[rows]
        classes = response.column.labels(np.unique(values)) if response.nominal else []
        return replace(cls.of(values, response.nominal), name=response.role, classes=tuple(classes))

    @cached_property
    def kernel(self) -> _core.Response:
        return _core.Response(self.ranks, self.nominal)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "kernel"}

    @property
    def is_constant(self) -> bool:
        return bool(self.ranks.min() == len(self.ranks))
