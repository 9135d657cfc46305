"""What a user says of the kinship: where it comes from, and where its fit is kept."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_choice
from ranksieve._types import Indices
from ranksieve.columns.memory import as_source
from ranksieve.columns.source import ColumnSource
from ranksieve.io.dataset import Dataset, read
from ranksieve.io.samples import Samples, join


@dataclass(frozen=True)
class Relatives:
    kinship_from: ColumnSource | None
    null_model: Path | None

    def rows_for(self, source: ColumnSource) -> Indices:
        """Each sample's row in the kinship's source, or -1."""
        if self.kinship_from is None:
            return np.arange(source.n_samples)
        rows = join(_samples(source, "X"), _samples(self.kinship_from, "kinship_from"))
        kept = self.kinship_from.kept
        return rows if kept is None else np.where(kept[rows], rows, -1)


def _samples(source: ColumnSource, role: str) -> Samples:
    if isinstance(source, Dataset):
        return source.samples
    return Samples(Path(role), source.n_samples, source.sample_ids)


def checked_relatives(
    relatives: str, kinship_from: Any, null_model: str | PathLike[str] | None, checkpoint: Any
) -> Relatives | None:
    if check_choice("relatives", relatives, ("none", "mixed")) == "none":
        if kinship_from is not None or null_model is not None:
            raise InputError("--kinship-from and --null-model are for --relatives mixed; add that")
        return None
    is_path = isinstance(kinship_from, str | PathLike)
    if is_path or (
        isinstance(kinship_from, list | tuple)
        and all(isinstance(p, str | PathLike) for p in kinship_from)
    ):
        kinship_from = read(kinship_from)
    source = None if kinship_from is None else as_source(kinship_from, "kinship_from")
    return Relatives(source, null_model_path(null_model, checkpoint))


def null_model_path(null_model: str | PathLike[str] | None, checkpoint: Any) -> Path | None:
    path = null_model or (checkpoint and f"{checkpoint}.null")
    return Path(path) if path else None
