"""The fits of a study's mixed models: kept out of memory, and in a file that jobs can share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, notice, warn
from ranksieve._types import Floats
from ranksieve.columns.spool import Spool
from ranksieve.execution.checkpoints import CheckpointFile
from ranksieve.study.mixed.linear import Fit
from ranksieve.study.working_set import SPOOLED_IN_MEMORY

FORMAT = 1
#: A trait, its class, and the fold that is left out.
Key = tuple[str, int, int]


class NullModels:
    def __init__(self, path: Path | None) -> None:
        self.file = path and CheckpointFile(path, "gwas", FORMAT, noun="null model")
        self._spool, self._places = Spool(SPOOLED_IN_MEMORY), dict[Key, tuple[int, int]]()

    def put(self, key: Key, values: Floats) -> None:
        self._places[key] = self._spool.put(values), len(values)

    def _values(self, key: Key) -> Floats:
        return self._spool.get(self._places[key][0], 0, self._places[key][1], np.dtype(float))

    def get(self, key: Key, n_people: int) -> Fit:
        return Fit.from_flat(self._values(key), n_people)

    def load(
        self, options: dict[str, Any], digests: Callable[[], dict[str, str]], folds: set[int]
    ) -> bool:
        """Whether the file exists. It is never changed, so many jobs may read it at once."""
        if not self.file or (record := self.file.load(options, digests)) is None:
            return False
        n_found = 0
        for (trait, k, fold), values in self.file.entries():
            n_found += 1
            if fold in folds:
                self.put((trait, k, fold), values)
        if n_found != record["n_entries"]:
            raise InputError(
                f"{self.file.path} is damaged or cut short; delete it or name another file"
            )
        notice(f"{self.file.path}: took the fitted null model")
        return True

    def save(self) -> None:
        def entries() -> Iterator[tuple[list[Any], Floats]]:
            return ((list(key), self._values(key)) for key in sorted(self._places))

        try:
            if self.file:
                self.file.save(entries(), n_entries=len(self._places))
        except InputError as error:
            warn(f"{error}; the study goes on without saving its null model")
