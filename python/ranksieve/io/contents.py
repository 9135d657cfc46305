"""What a reader takes and gives: a file's columns, before the user's choices assign their roles."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import cast

import numpy as np

from ranksieve._checks import InputError, check_choice
from ranksieve._types import Array, Indices
from ranksieve.data.column import Column
from ranksieve.data.memory import as_column
from ranksieve.data.schema import MissingValues
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import Concatenated
from ranksieve.io.samples.ids import Standing
from ranksieve.io.samples.samples import Samples

_VALUES_READ = 1 << 17


@dataclass(frozen=True)
class ReadOptions:
    #: Casefolded: the columns that the user gave a role, which can't be guessed to be IDs, and
    #: those left out.
    named: set[str] = field(default_factory=set)
    excluded: set[str] = field(default_factory=set)
    id_column: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    transpose: bool = False
    dosages: bool = False
    layer: str | None = None
    sample: Path | None = None
    sheet: str | None = None
    #: Whether a table's columns of text are features too.
    text: bool = True
    missing_values: MissingValues = None
    #: For a joined table: what numbers its columns if it has no header, and the data's samples.
    unnamed: str | None = None
    known_ids: Sequence[str] = ()
    n_known: int = 0

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (".", ",", None))
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.encoding!r} is not a text encoding, as cp1250 is") from error


@dataclass(frozen=True)
class Naming:
    """One way in which a file could name its samples."""

    samples: Samples
    standing: Standing
    #: The column's name, if it is one.
    name: str = ""
    columns: tuple[int, ...] = ()
    in_header: bool = False


@dataclass
class Contents:
    """A file whose named columns are all numeric. Readers of richer files override the methods."""

    path: Path
    source: ColumnSource
    samples: Samples
    #: Whether its header shows that PLINK 2 wrote it.
    is_from_plink2 = False
    #: Of the IDs in `samples`.
    standing = Standing.STATED
    #: As in `Sites`.
    haploid_votes = cast("Mapping[str, Array]", MappingProxyType({}))
    _last_read = slice(-1, -1), np.empty((0, 0))

    def names(self) -> list[str]:
        """Everything that can be named as a target or a covariate: the source's columns first."""
        return list(self.source.names or map(self.source.name_of, range(self.source.n_features)))

    def variable_names(self) -> list[str]:
        """The names without those of the ID columns."""
        return self.names()

    def trait_names(self) -> list[str]:
        """What is studied when this is the phenotype file and no trait is named."""
        return self.variable_names()

    def values(self, column: int, as_labels: bool = False) -> Array:
        """Return the column at this place in `names`: floats, datetime64, or labels as objects."""
        span, block = self._last_read
        if not span.start <= column < span.stop:
            # Many traits are asked for in turn, and a block takes little longer to read than one.
            size = _VALUES_READ if column == span.stop else 1
            span = next(self.source.spans(8 * size, widened=True, start=column))
            self._last_read = span, (block := self.source.to_numpy(span))
        return np.array(block[:, column - span.start])

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_last_read"}

    def column(self, column: int) -> Column:
        """Return one of the `text_columns`, typed."""
        return as_column(self.values(column), f"{self.path}, column {column}")

    def is_ordered(self, column: int) -> bool:
        """Whether the file says that the column's values are ordered classes."""
        return False

    def candidates(self, taken: Indices) -> Indices:
        """The source's columns that can be features, once those in `taken` are set aside."""
        return np.flatnonzero(~np.isin(np.arange(self.source.n_features), taken))

    def text_columns(self) -> list[int]:
        """The source's columns whose `values` may differ from what the source itself reads."""
        return []

    def own_phenotype(self) -> Array | None:
        """The response to use when none is named, if it is no column."""
        return None

    def own_phenotype_names(self) -> list[str]:
        """The traits to study when none is named. One that is no column is `own_phenotype`."""
        return []

    def sex(self) -> Array | None:
        """1 for male and 2 for female, if the format has a place for it."""
        return None

    def other_namings(self) -> Iterator[Naming]:
        """Where else than in `samples` the IDs could be."""
        return iter(())

    def named_by(self, naming: Naming) -> "Contents":
        self.samples, self.standing = naming.samples, Standing.STATED
        return self

    def settle(self) -> None:
        """Check and report what depends on where the IDs are."""
        self.samples.require_valid()


class Annotated(Contents):
    """A numeric matrix with further columns about its samples, which are never features."""

    annotations: dict[str, Array]
    ordered: frozenset[str] = frozenset()

    def names(self) -> list[str]:
        return [*super().names(), *self.annotations]

    def variable_names(self) -> list[str]:
        return [*self.annotations, *super().names()]

    def values(self, column: int, as_labels: bool = False) -> Array:
        if column < self.source.n_features:
            return super().values(column)
        return list(self.annotations.values())[column - self.source.n_features].copy()

    def is_ordered(self, column: int) -> bool:
        return column >= self.source.n_features and self.names()[column] in self.ordered


class Several(Contents):
    """Files of the same samples, such as one per chromosome, as one matrix."""

    def __init__(self, files: list[Contents]) -> None:
        first = files[0]
        for file in files[1:]:
            if file.source.storage.encoding != first.source.storage.encoding:
                raise InputError(
                    f"{first.path} and {file.path} differ in format; convert them to one"
                )
        self.files, self.joined = files, Concatenated([file.source for file in files])
        super().__init__(first.path, self.joined, first.samples)
        self.standing = first.standing
        self.haploid_votes = {k: v for file in files for k, v in file.haploid_votes.items()}

    def other_namings(self) -> Iterator[Naming]:
        return self.files[0].other_namings()

    def named_by(self, naming: Naming) -> Contents:
        """Every file needs IDs of the same place or name."""
        files = []
        for file in self.files:
            place = naming.name, naming.in_header
            alike = (own for own in file.other_namings() if (own.name, own.in_header) == place)
            files.append(file.named_by(own) if (own := next(alike, None)) else file)
        return Several(files)

    def settle(self) -> None:
        for file in self.files:
            file.settle()
            self.samples.require_same(file.samples)

    def names(self) -> list[str]:
        return [*super().names(), *self.files[0].names()[self.files[0].source.n_features :]]

    def values(self, column: int, as_labels: bool = False) -> Array:
        first, starts = self.files[0], self.joined.starts
        if column >= starts[-1]:
            return first.values(column - starts[-1] + first.source.n_features, as_labels)
        part = int(np.searchsorted(starts, column, side="right")) - 1
        return self.files[part].values(column - int(starts[part]), as_labels)

    def column(self, column: int) -> Column:
        part = int(np.searchsorted(self.joined.starts, column, side="right")) - 1
        return self.files[part].column(column - int(self.joined.starts[part]))

    def candidates(self, taken: Indices) -> Indices:
        pairs = zip(self.files, self.joined.starts, strict=False)
        return np.concatenate([start + file.candidates(taken - start) for file, start in pairs])

    def text_columns(self) -> list[int]:
        pairs = zip(self.files, self.joined.starts.tolist(), strict=False)
        return [start + column for file, start in pairs for column in file.text_columns()]

    def own_phenotype(self) -> Array | None:
        return self.files[0].own_phenotype()

    def own_phenotype_names(self) -> list[str]:
        return self.files[0].own_phenotype_names()

    def sex(self) -> Array | None:
        return self.files[0].sex()
