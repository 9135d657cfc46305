"""Cholesky factors of a fold's covariance, for cohorts on which conjugate gradients are slow.

That is at a high heritability with about as many markers as people, where the GRM is nearly
singular. The choice rests on those numbers alone, so it is the same under any budget.
"""

import math
import tempfile
from functools import cache
from typing import Any

import numpy as np

from ranksieve._gwas.kinship.markers import Markers
from ranksieve._gwas.kinship.solver import Precision
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._types import Array, Floats
from ranksieve.data.spool import writing_temporarily

_MOST_PEOPLE, _HIGH_CONDITION, _MARKERS_AT_ONCE = 8192, 15, 128
#: In bytes. The factors are mapped from temporary files.
_MOST_KEPT = 2 << 30


@cache
def _controller() -> Any:
    """SciPy's own BLAS is loaded after the study has set NumPy's to one thread."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class Factors:
    def __init__(self, markers: Markers) -> None:
        self.markers, self._kept = markers, dict[tuple[bytes, int, float], Array]()

    def repay(self, precision: Precision) -> bool:
        n, h = len(precision.linear.places), precision.heritability
        root = math.sqrt(n / self.markers.count_without(precision.fold))
        if precision.fold == WHOLE or n > _MOST_PEOPLE or root > 2:
            return False
        # Marchenko and Pastur's bounds on the GRM's eigenvalues.
        low, high = (h * max(1 + side * root, 0) ** 2 + 1 - h for side in (-1, 1))
        return high > _HIGH_CONDITION * low

    def solve(self, precision: Precision, columns: Floats) -> Floats:
        from scipy.linalg import lapack

        fixed = np.vstack([precision.linear.roots, precision.linear.basis])
        sides = np.vstack([fixed, columns]).astype(np.float32)
        with _controller().limit(limits=1, user_api="blas"):
            solved = lapack.spotrs(self._factor(precision), sides.T)[0].T.astype(float)
        of_fixed, solved = solved[: len(fixed)], solved[len(fixed) :]
        return np.asarray(
            solved - np.linalg.solve(fixed @ of_fixed.T, fixed @ solved.T).T @ of_fixed
        )

    def _factor(self, precision: Precision) -> Array:
        from scipy.linalg import blas, lapack

        places, fold, h = precision.linear.places, precision.fold, precision.heritability
        if (key := (places.tobytes(), fold, h)) not in self._kept:
            n, used = len(places), np.flatnonzero(self.markers.folds != fold)
            while sum(each.nbytes for each in self._kept.values()) + 4 * n * n > _MOST_KEPT:
                self._kept.popitem()
            with writing_temporarily(), tempfile.TemporaryFile() as file:
                file.writelines(bytes(4 * n) for _ in range(n))  # a full disk must fail here
                file.flush()
                matrix = np.memmap(file, np.float32, "r+", shape=(n, n), order="F")
            np.fill_diagonal(matrix, 1 - h)
            for first in range(0, len(used), _MARKERS_AT_ONCE):
                values = self.markers.standardised(used[first : first + _MARKERS_AT_ONCE], places)
                blas.ssyrk(h / len(used), values.T.astype(np.float32), 1, matrix, overwrite_c=True)
            self._kept[key] = lapack.spotrf(matrix, clean=False, overwrite_a=True)[0]
        return self._kept[key]
