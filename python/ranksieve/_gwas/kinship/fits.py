"""The fits of a study's mixed models: kept out of memory, and in a file that jobs can share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, notice, warn
from ranksieve._gwas.kinship.solver import Fit
from ranksieve._gwas.scan.passes import SPOOLED_IN_MEMORY
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats
from ranksieve.data.spool import Spool
from ranksieve.execution.checkpoints import CheckpointFile

FORMAT = 1
#: A trait, its class, the fold that is left out, and the stratum.
Key = tuple[str, int, int, str]


class Fits:
    def __init__(self, path: Path | None) -> None:
        self.file = path and CheckpointFile(path, "gwas", FORMAT, noun="null model")
        self._spool, self._places = Spool(SPOOLED_IN_MEMORY), dict[Key, tuple[int, int]]()

    def _values(self, key: Key) -> Floats:
        return self._spool.get(self._places[key][0], 0, self._places[key][1], np.dtype(float))

    def put(self, trait: Trait, k: int, fold: int, fit: Fit) -> None:
        values = np.append([fit.heritability, fit.ratio, fit.variation], fit.solved)
        self._places[trait.name, k, fold, trait.stratum.name] = self._spool.put(values), len(values)

    def get(self, trait: Trait, k: int, fold: int) -> Fit:
        values = self._values((trait.name, k, fold, trait.stratum.name))
        heritability, ratio, variation = values[:3].tolist()
        return Fit(heritability, ratio, variation, values[3:].reshape(-1, len(trait.rows)))

    def load(
        self, options: dict[str, Any], digests: Callable[[], dict[str, str]], folds: set[int]
    ) -> bool:
        """Return whether the file exists. It is never changed, so many jobs may read it at once."""
        if not self.file or (record := self.file.load(options, digests)) is None:
            return False
        n_found = 0
        for (trait, k, fold), values, _ in self.file.entries():
            n_found += 1
            if fold in folds:
                self._places[trait, k, fold, ""] = self._spool.put(values), len(values)
        if n_found != record["n_entries"]:
            raise InputError(
                f"{self.file.path} is damaged or cut short; delete it or name another file"
            )
        notice(f"{self.file.path}: took the fitted null model")
        return True

    def save(self) -> None:
        try:
            if self.file:
                entries = ((list(key[:3]), self._values(key)) for key in sorted(self._places))
                self.file.save(entries, n_entries=len(self._places))
        except InputError as error:
            warn(f"{error}; the study goes on without saving its null model")
