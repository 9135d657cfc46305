"""What a reader takes and gives: a file's columns, before the user's choices assign their roles."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import cast

import numpy as np

from ranksieve._checks import InputError, check_choice, counted, listing, notice
from ranksieve._types import Array, Indices, Mask
from ranksieve.data.column import Column
from ranksieve.data.memory import as_column
from ranksieve.data.schema import MissingValues
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import Concatenated
from ranksieve.data.words import NEARLY_UNIQUE, is_likely_id_name
from ranksieve.io.samples.samples import (
    Samples,
    Standing,
    guess_ids,
    is_index_name,
    named_ids,
    starts_with_fid,
)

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
    #: By default, dosages are read from a file that has them.
    dosages: bool | None = None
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
    #: Whether each column that it offers is a feature, such as a gene, whatever its name.
    has_only_features = False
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


# Of a wide table, the columns at either end that could be IDs under any name.
_COLUMNS_TRIED, _ROWS_TRIED = 50, 1000


class Tabular(Contents, ABC):
    options: ReadOptions
    header: list[str]
    is_text: Mask
    #: IDs and padding.
    not_features: set[int]
    id_columns: Sequence[int] = ()
    #: Columns that describe the samples, which can be named but are otherwise left out.
    annotations: Sequence[int] = ()
    lines: Sequence[int] | None = None

    @abstractmethod
    def texts(self, column: int) -> list[str]: ...

    def _find_ids(self) -> None:
        header, options = self.header, self.options
        columns = named_ids(header, options.id_column, options.named)
        is_stated = [header[k].casefold() for k in columns] == [str(options.id_column).casefold()]
        standing = Standing.STATED
        if not is_stated:
            first = next((k for k in range(len(header)) if k not in self.not_features), 0)
            first = -1 if header[first].casefold() in options.named else first
            columns, standing = guess_ids(header, first, self.texts, columns)
        self._take_ids(self._naming(columns, standing))

    def _naming(self, columns: Sequence[int], standing: Standing) -> Naming:
        ids = [self.texts(column) for column in columns]
        names = [self.header[column] for column in columns]
        count, has_fids = self.source.n_samples, starts_with_fid(names)
        samples = Samples.of(self.path, count, ids, self.lines, has_fids)
        return Naming(samples, standing, " and ".join(names), tuple(columns))

    def _take_ids(self, naming: Naming) -> None:
        self.samples, self.standing, self.id_columns = (
            naming.samples,
            naming.standing,
            naming.columns,
        )
        self.not_features.update(naming.columns)

    def named_by(self, naming: Naming) -> Contents:
        self._take_ids(naming)
        self.standing = Standing.STATED
        return self

    def settle(self) -> None:
        # A frame's unnamed index repeats after a concatenation, and so do the IDs that name groups,
        # which are left out of the features. Only a join needs them unique.
        names = [self.header[column] for column in self.id_columns]
        if any(is_index_name(name) or name.casefold() in self.options.excluded for name in names):
            return
        try:
            super().settle()
        except InputError as error:
            ids = self.samples.iids or ()
            if len(names) == 1 and all(ids) and len(set(ids)) < NEARLY_UNIQUE * len(ids):
                raise InputError(f"{error}, or give --groups {names[0]} for subjects") from None
            raise

    def other_namings(self) -> Iterator[Naming]:
        header = self.header
        free = [
            k
            for k, name in enumerate(header)
            if k not in self.id_columns and name.casefold() not in self.options.named
        ]
        if len(self.variable_names()) == 1 and self.options.unnamed:
            free = [k for k in free if k in self.not_features]  # the other is the trait
        ends = {*free[:_COLUMNS_TRIED], *free[-_COLUMNS_TRIED:]}
        for k in free:
            is_likely = is_likely_id_name(header[k])
            if (is_likely or k in ends) and self._could_be_ids(k, is_likely):
                standing = Standing.FIRST if set(range(k)) <= self.not_features else Standing.ANY
                yield self._naming([k], Standing.LIKELY if is_likely else standing)
        if {0, 1} <= {*free, *self.id_columns[:1]} and all(self._is_whole(k) for k in (0, 1)):
            yield self._naming([0, 1], Standing.FIRST)

    def _is_whole(self, column: int) -> bool:
        """Text, or whole numbers."""
        if self.is_text[column]:
            return True
        values = self.source.to_numpy(slice(column, column + 1))[:, 0]
        return bool(np.mean(values == np.floor(values)) >= NEARLY_UNIQUE)

    def _could_be_ids(self, column: int, is_likely: bool) -> bool:
        if not self._is_whole(column):
            return False
        if self.is_text[column]:
            first: Sequence[object] = self.texts(column)[:_ROWS_TRIED]
        else:
            first = self.source.to_numpy(slice(column, column + 1))[:_ROWS_TRIED, 0].tolist()
        return is_likely or len(set(first)) >= len(first) / 2

    def variable_names(self) -> list[str]:
        return [name for k, name in enumerate(self.header) if name and k not in self.not_features]

    def trait_names(self) -> list[str]:
        about = {self.header[k] for k in self.annotations}.difference(self.own_phenotype_names())
        return [name for name in self.variable_names() if name not in about]

    def candidates(self, taken: Indices) -> Indices:
        columns = super().candidates(np.r_[taken, [*self.not_features, *self.annotations]])
        if self.options.text:
            return columns
        if skipped := [self.header[column] for column in columns[self.is_text[columns]]]:
            notice(
                f"{self.path}: skipped {counted(len(skipped), 'text column')}: {listing(skipped)}"
            )
        return np.asarray(columns[~self.is_text[columns]])

    def text_columns(self) -> list[int]:
        return np.flatnonzero(self.is_text).tolist()
