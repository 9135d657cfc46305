"""CSV, TSV and their kin: samples, and variables that are typed one at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, clipped, counted, listing, notice
from ranksieve._types import Array, Indices
from ranksieve.columns.integers import EXACT_IN_FLOAT64, exact_floats
from ranksieve.columns.spool import SpooledSource
from ranksieve.io import arrow
from ranksieve.io.contents import Contents, Naming, ReadOptions
from ranksieve.io.ids import Standing
from ranksieve.io.pedigree import coded_phenotype, coded_sex
from ranksieve.io.samples import Samples
from ranksieve.io.tables.cells import OTHER_MARK, Kind, parse
from ranksieve.io.tables.dialects import HTSEQ, PEDIGREE
from ranksieve.io.tables.grid import Grid, is_text
from ranksieve.io.tables.layout import Layout, find_layout, over_numbers, with_header
from ranksieve.io.tables.parsing import parse_table
from ranksieve.io.tables.rows import batches
from ranksieve.io.tabular import Tabular
from ranksieve.io.text import TextFile
from ranksieve.io.variants import loci_in_text
from ranksieve.io.words import MISSING, is_number, is_word

_FAULTS = {
    Kind.WORD: "{!r} is not a number, though most of the column is; correct it, write NA, or "
    "--exclude the column",
    Kind.FOREIGN: "{!r} has another decimal mark than the rest of the file; use one throughout, or "
    "--exclude the column",
    Kind.INFINITE: "the value is infinite; correct it or write NA",
    Kind.UNCLEAR: "{} is ambiguous, as its separator could be a decimal mark or mark thousands; "
    "name the decimal mark with --decimal , or --decimal .",
}


def read_table(path: Path, options: ReadOptions) -> "Table":
    file = TextFile(path, options.encoding)
    return Table(file, find_layout(file), options)


class Table(Tabular):
    def __init__(self, file: TextFile, layout: Layout, options: ReadOptions) -> None:
        self.path, self.file, self.as_found, self.options = file.path, file, layout, options
        self._parse(with_header(layout, file.path, options))
        if self.grid.n_counters > 1 and not layout.dialect.name:
            has_header = not layout.header[0] or not is_number(layout.header[-1])
            bare = replace(layout, header=[""] * len(layout.header), first_line=layout.header_line)
            self._parse(replace(layout if has_header else bare, dialect=HTSEQ))
        grid, header, dialect = self.grid, self.layout.header, self.layout.dialect
        self.source = source = SpooledSource(grid.numbers, transposed=grid.in_rows)
        self.is_text, self.is_from_plink2 = is_text(grid.counts), header[0] in ("#FID", "#IID")
        if grid.plan.samples is not None:
            ids = [header[k] for k in grid.plan.samples]
            self.header, self.samples = grid.column_texts.get(grid.plan.ids[0]), self._named(ids)
            self.not_features, source.sample_ids = set(), self.samples.iids
            self.annotations = range(dialect.n_annotation_rows)
            source.loci = loci_in_text([grid.column_texts.get(k) for k in dialect.loci_at])
        else:
            is_empty = grid.counts[: Kind.ABSENT].sum(axis=0) == 0
            self.header, self.lines = header, grid.lines.tolist()
            self.not_features = {k for k in np.flatnonzero(is_empty).tolist() if not header[k]}
            self.annotations = range(dialect.n_annotations)
            self._find_ids(next((k for k in range(len(header)) if k not in self.not_features), 0))
        source.names = self.header
        for k in np.flatnonzero(grid.counts[Kind.INEXACT] * ~self.is_text).tolist():
            values = source.read(slice(k, k + 1))[:, 0]
            if (np.abs(values) >= EXACT_IN_FLOAT64).any() and np.isfinite(
                values[values == values]
            ).all():
                texts = np.where(values == values, np.array(self.texts(k), object), "0")
                if all(text.lstrip("+-").isdecimal() and len(text) < 400 for text in texts):
                    source.corrected[k] = exact_floats(
                        np.frompyfunc(int, 1, 1)(texts), values == values
                    )

    def _parse(self, layout: Layout) -> None:
        options, names_at = self.options, layout.dialect.names_at
        # A user who names a column of such a table takes its rows for samples.
        if not options.transpose and not options.named.isdisjoint(map(str.casefold, layout.header)):
            names_at = None
        if options.transpose and options.id_column is not None and options.unnamed is None:
            if options.id_column not in layout.header:
                raise InputError(
                    f"{self.path} has no column {options.id_column!r} to name its features"
                )
            names_at = layout.header.index(options.id_column)
        names_at = (names_at or 0) if options.transpose else names_at
        self.layout, self.grid = layout, parse_table(self.file, layout, options, names_at)

    def _named(self, ids: list[str]) -> Samples:
        return Samples(self.path, len(ids), ids if any(ids) else None)

    def texts(self, column: int) -> list[str]:
        grid, n = self.grid, self.source.n_samples
        if len(texts := (grid.row_texts if grid.in_rows else grid.column_texts).get(column)) == n:
            return texts
        if not grid.counts[Kind.UNCLEAR : Kind.ABSENT, column].any():
            values = self.source.read(slice(column, column + 1))[:, 0].tolist()
            return ["" if value != value else f"{value:.16g}" for value in values]
        held = (*grid.plan.held, *np.flatnonzero(grid.is_held).tolist())
        self.grid = Grid(batches(self.file, self.layout), grid.width, replace(grid.plan, held=held))
        return self.grid.column_texts.get(column)

    def other_namings(self) -> Iterator[Naming]:
        if not self.grid.in_rows:
            yield from super().other_namings()
            yield Naming(self._named(self.as_found.header[1:]), Standing.FIRST, in_header=True)

    def named_by(self, naming: Naming) -> Contents:
        if not naming.in_header:
            return super().named_by(naming)
        options = replace(
            self.options, transpose=True, id_column=None, known_ids=naming.samples.iids or ()
        )
        return Table(self.file, self.as_found, options)

    def settle(self) -> None:
        layout, grid, (top, *below) = self.layout, self.grid, self.layout.first_rows or [[]]
        fields = over_numbers(top, below) if len(below) > 1 and not grid.in_rows else []
        if any(map(is_word, fields)) and len(fields) > 1 and not any(map(is_number, top)):
            raise InputError(
                f"{self.path}, line {layout.first_line}: this looks like a row of units or a second "
                f"header ({listing(list(filter(None, fields)), 3)}), not a sample; delete it"
            )
        super().settle()
        columns = set(range(grid.width)).difference(
            grid.plan.samples or range(grid.width), grid.plan.ids
        )
        skipped = list(filter(None, (layout.header[k] for k in sorted(columns))))
        facts = {
            f"read as {layout.dialect.name}": layout.dialect.name,
            "its samples are in columns": grid.in_rows,
            f"skipped {counted(len(skipped), 'annotation column')}: {listing(skipped)}": skipped,
            f"the header is line {layout.header_line}": layout.header_line > 1
            and not layout.dialect.name,
            f"skipped line {grid.summary_line}, which summarises the rows above it": grid.summary_line,
            "the comma is its decimal mark": grid.plan.mark == "," and not self.options.decimal,
        }
        if said := [fact for fact, applies in facts.items() if applies]:
            notice(f"{self.path}: {'; '.join(said)}")

    def trait_names(self) -> list[str]:
        is_annotation = {self.header[k] for k in self.annotations}.difference(
            self.own_phenotype_names()
        )
        return [name for name in self.variable_names() if name not in is_annotation]

    def own_phenotype_names(self) -> list[str]:
        last = self.header[: len(self.annotations)][-1:]
        is_pedigree = self.layout.dialect.name == PEDIGREE.name
        return [name for name in last if is_pedigree and name.upper().startswith("PHENO")]

    def values(self, column: int, as_labels: bool = False) -> Array:
        name, is_pedigree = self.header[column], self.layout.dialect.name == PEDIGREE.name
        if is_pedigree and name.upper() == "SEX":
            return coded_sex(self.path, self.texts(column))
        values = self.stored_values(column, as_labels)
        is_coded = name in self.own_phenotype_names() and values.dtype != object
        return coded_phenotype(self.path, values, repr(name)) if is_coded else values

    def stored_values(self, column: int, as_labels: bool) -> Array:
        if column in self.id_columns[:2][-1:]:
            raise InputError(f"{self.path}: column {self.header[column]!r} holds sample IDs")
        if self.is_text[column] or (as_labels and self.grid.counts[Kind.WORD, column]):
            texts = self.texts(column)
            label_of = {text: text for text in set(texts).difference(MISSING)}
            return np.array(list(map(label_of.get, texts)), dtype=object)
        self._require_numbers(np.array([column]))
        return super().values(column)

    def candidates(self, taken: Indices) -> Indices:
        columns = super().candidates(np.r_[taken, self.annotations])
        self._require_numbers(columns)
        return columns

    def _require_numbers(self, columns: Indices) -> None:
        grid, mark = self.grid, self.grid.plan.mark
        votes, counts = grid.votes(), grid.counts[:, columns] > 0
        # 1,234 or 1.234 takes the mark of its own column, or else that of all the others.
        is_agreed = votes[mark] and not votes[OTHER_MARK[mark]] and mark != self.layout.separator
        counts[Kind.UNCLEAR] &= ~counts[Kind.SHOWS_MARK] & (not (is_agreed or self.options.decimal))
        for kind, fault in _FAULTS.items():
            for column in columns[counts[kind]][:1].tolist():
                texts = self.texts(column)
                nowhere = np.zeros(len(texts), bool)
                row = int(
                    np.argmax(parse(arrow.from_texts(texts), mark, ~nowhere, nowhere)[1] == kind)
                )
                line, field = (
                    (column, grid.plan.samples[row]) if grid.plan.samples else (row, column)
                )
                raise InputError(
                    f"{self.path}, line {grid.lines[line]}, column "
                    f"{clipped(self.layout.header[field])!r}: {fault.format(clipped(texts[row]))}"
                )
