"""What text and Parquet tables share: any column may hold IDs, text or numbers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ranksieve._checks import counted, listing, notice
from ranksieve._types import Indices, Mask
from ranksieve.data.words import NEARLY_UNIQUE, is_likely_id_name
from ranksieve.io.contents import Contents, Naming, ReadOptions
from ranksieve.io.samples.ids import Standing, guess_ids, is_index_name, named_ids, starts_with_fid
from ranksieve.io.samples.samples import Samples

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
        # A frame's unnamed index repeats after a concatenation. Only a join needs it unique.
        if not any(is_index_name(self.header[column]) for column in self.id_columns):
            super().settle()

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
