"""What a reader gives: a file's columns, before the user's choices assign their roles."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranksieve._types import Array, Indices
from ranksieve.columns.readers.samples import Samples
from ranksieve.columns.source import ColumnSource


@dataclass
class Contents:
    """A file whose named columns are all numeric. Readers of richer files override the methods."""

    path: Path
    source: ColumnSource
    samples: Samples

    def names(self) -> list[str]:
        """Everything that can be named as a target or a covariate."""
        return list(self.source.names or ())

    def variable_names(self) -> list[str]:
        """The names without those of the ID columns."""
        return self.names()

    def values(self, column: int, as_labels: bool = False) -> Array:
        """The column at this place in `names`: float64, or objects if it holds text."""
        return self.source.to_numpy(slice(column, column + 1))[:, 0]

    def candidates(self, taken: Indices) -> Indices:
        """The source's columns that can be features, once those in `taken` are set aside."""
        return np.setdiff1d(np.arange(self.source.n_features), taken)

    def own_phenotype(self) -> Array | None:
        """The response to use when none is named."""
        return None
