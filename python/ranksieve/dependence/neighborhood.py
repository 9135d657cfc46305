"""How many neighbours a row has, and whether their pair values are centred."""

import math
from dataclasses import dataclass
from numbers import Integral

from ranksieve._checks import InputError, check_flag

_MOST_AUTOMATIC = 20


@dataclass(frozen=True)
class Neighborhood:
    k: int = 1
    centered: bool = False

    @classmethod
    def checked(cls, neighbors: int | str, centered: bool | None, n_rows: int) -> "Neighborhood":
        if isinstance(neighbors, str) and neighbors == "auto":
            k = min(_MOST_AUTOMATIC, math.isqrt(n_rows - 1) + 1, n_rows - 1)
        elif isinstance(neighbors, Integral) and not isinstance(neighbors, bool):
            k = int(neighbors)
        else:
            raise InputError(f"neighbors must be a whole number or 'auto'; got {neighbors!r}")
        if not 1 <= k < n_rows:
            raise InputError(
                f"neighbors must lie between 1 and {n_rows - 1:,}, as there are {n_rows:,} rows; "
                f"got {k:,}"
            )
        return cls(k, k > 1 if centered is None else check_flag("centered", centered))

    @property
    def is_plain(self) -> bool:
        """As in the papers."""
        return self.k == 1 and not self.centered
