"""What a reader takes and gives: a file's columns, before the user's choices assign their roles."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Array, Indices
from ranksieve.columns.readers.samples import Samples
from ranksieve.columns.source import ColumnSource, Concatenated


@dataclass(frozen=True)
class ReadOptions:
    #: The columns that the user gave a role, which can't be guessed to be IDs.
    named: list[str] = field(default_factory=list)
    id_column: str | None = None
    decimal: str | None = None
    transpose: bool = False
    dosages: bool = False
    layer: str | None = None


@dataclass
class Contents:
    """A file whose named columns are all numeric. Readers of richer files override the methods."""

    path: Path
    source: ColumnSource
    samples: Samples
    #: Whether its header shows that PLINK 2 wrote it.
    is_from_plink2 = False

    def names(self) -> list[str]:
        """Everything that can be named as a target or a covariate: the source's columns first."""
        return list(self.source.names or map(self.source.name_of, range(self.source.n_features)))

    def variable_names(self) -> list[str]:
        """The names without those of the ID columns."""
        return self.names()

    def values(self, column: int, as_labels: bool = False) -> Array:
        """The column at this place in `names`: float64, or objects if it holds text."""
        return self.source.to_numpy(slice(column, column + 1))[:, 0]

    def candidates(self, taken: Indices) -> Indices:
        """The source's columns that can be features, once those in `taken` are set aside."""
        return np.flatnonzero(~np.isin(np.arange(self.source.n_features), taken))

    def own_phenotype(self) -> Array | None:
        """The response to use when none is named."""
        return None

    def own_phenotype_names(self) -> list[str]:
        """The traits to study when none is named. One that is no column is `own_phenotype`."""
        return []

    def sex(self) -> Array | None:
        """1 for male and 2 for female, if the format has a place for it."""
        return None


class Annotated(Contents):
    """A numeric matrix with further columns about its samples, which are never features."""

    annotations: dict[str, Array]

    def names(self) -> list[str]:
        return [*super().names(), *self.annotations]

    def variable_names(self) -> list[str]:
        return [*self.annotations, *super().names()]

    def values(self, column: int, as_labels: bool = False) -> Array:
        if column < self.source.n_features:
            return super().values(column)
        return list(self.annotations.values())[column - self.source.n_features].copy()


class Several(Contents):
    """Files of the same samples, such as one per chromosome, as one matrix."""

    def __init__(self, files: list[Contents]) -> None:
        first = files[0]
        for file in files[1:]:
            if file.source.encoding != first.source.encoding:
                raise InputError(
                    f"{first.path} and {file.path} differ in format; convert them to one"
                )
            first.samples.require_same(file.samples)
        self.files, self.joined = files, Concatenated([file.source for file in files])
        super().__init__(first.path, self.joined, first.samples)

    def names(self) -> list[str]:
        return [*super().names(), *self.files[0].names()[self.files[0].source.n_features :]]

    def values(self, column: int, as_labels: bool = False) -> Array:
        first, starts = self.files[0], self.joined.starts
        if column >= starts[-1]:
            return first.values(column - starts[-1] + first.source.n_features, as_labels)
        part = int(np.searchsorted(starts, column, side="right")) - 1
        return self.files[part].values(column - int(starts[part]), as_labels)

    def candidates(self, taken: Indices) -> Indices:
        pairs = zip(self.files, self.joined.starts, strict=False)
        return np.concatenate([start + file.candidates(taken - start) for file, start in pairs])

    def own_phenotype(self) -> Array | None:
        return self.files[0].own_phenotype()

    def own_phenotype_names(self) -> list[str]:
        return self.files[0].own_phenotype_names()

    def sex(self) -> Array | None:
        return self.files[0].sex()


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises for a bad file into our error."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else error
        raise InputError(
            f"{path} is damaged, or is not {kind}: {' '.join(str(cause).split())}"
        ) from error
