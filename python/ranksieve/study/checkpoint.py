"""A study's finished blocks, appended to a file as they come."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, notice, warn
from ranksieve._types import Floats, Indices
from ranksieve.execution.checkpoints import CheckpointFile
from ranksieve.study.passes import FIELDS
from ranksieve.study.scan_table import ScanTable

FORMAT = 1


class Hits:
    """A screen's hits so far: pairs of its row and a variant's column."""

    def __init__(self) -> None:
        self.n_done = 0
        self.pairs: list[Indices] = [np.empty((0, 2), np.int64)]

    def add(self, stop: int, pairs: Any) -> None:
        self.pairs.append(np.asarray(pairs, np.int64).reshape(-1, 2))
        self.n_done = stop


class Checkpoint:
    """Without a path it saves nothing."""

    def __init__(self, path: Path | None) -> None:
        self._file = None if path is None else CheckpointFile(path, "gwas", FORMAT)
        #: By a key that says what was screened.
        self.hits: dict[str, Hits] = defaultdict(Hits)

    def load(
        self,
        options: dict[str, Any],
        digests: Callable[[], dict[str, str]],
        tables: dict[str, ScanTable],
    ) -> None:
        if self._file is None:
            return
        if self._file.load(options, digests, {"relatives": "none"}) is None:
            self._file.save()
            return
        for (kind, key, column), values in self._file.entries():
            if kind == "scan":
                tables[key].add(column, values.reshape(len(FIELDS), -1))
            else:
                self.hits[key].add(column, values)
        n_done = sum(table.n_done for table in tables.values()) // len(options["the traits"])
        notice(f"{self._file.path}: resuming after {counted(n_done, 'variant')}")

    def save_scan(self, trait: str, start: int, results: Floats) -> None:
        self._append(["scan", trait, start], results)

    def save_hits(self, key: str, stop: int, pairs: Indices) -> None:
        self.hits[key].add(stop, pairs)
        self._append(["screen", key, stop], pairs.astype(float))

    def _append(self, label: list[Any], values: Floats) -> None:
        try:
            if self._file is not None:
                self._file.append(label, values)
        except InputError as error:
            self._file = None
            warn(f"{error}; the study goes on without its checkpoint")
