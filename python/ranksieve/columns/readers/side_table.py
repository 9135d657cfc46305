"""Phenotype and covariate files. Arrow parses a regular one of numbers and plain labels whole."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ranksieve._types import Array
from ranksieve.columns.memory import ArraySource
from ranksieve.columns.readers.arrow import to_floats, to_texts
from ranksieve.columns.readers.contents import Annotated, Contents, ReadOptions
from ranksieve.columns.readers.ids import PLINK2_HEADERS, fid_and_iid, is_id_name, samples_of
from ranksieve.columns.readers.layout import SUMMARY_ROWS, names_if_headerless
from ranksieve.columns.readers.regular import Batch, IrregularError, regular_batches
from ranksieve.columns.readers.words import BOOLEANS, MISSING, MISSING_AMONG_NUMBERS

_OTHER_SEPARATORS = frozenset(";|,")
_NOT_LABELS = {*BOOLEANS, "inf", "infinity", "nan", *map(str.lower, MISSING_AMONG_NUMBERS)}


def read_side_table(path: Path, options: ReadOptions, unnamed: str) -> Contents:
    """`unnamed` numbers the columns of a file without a header."""
    if options.id_column is None and options.decimal != ",":
        with suppress(IrregularError):
            return RegularTable(path, options, unnamed)
    from ranksieve.columns.readers.table import Table

    return Table(path, options, unnamed)


class RegularTable(Annotated):
    def __init__(self, path: Path, options: ReadOptions, unnamed: str) -> None:
        batches = regular_batches(path, "\t, ")
        first = next(batches)
        top = [column[0] for column in first.columns()]
        header = names_if_headerless(top, unnamed) or top
        if (pair := fid_and_iid(header)) not in ([], [0, 1]):
            raise IrregularError
        n_ids = len(pair) or 1
        is_plain = len(set(header)) == len(header) and _OTHER_SEPARATORS.isdisjoint("".join(top))
        if not (is_plain and is_id_name(header[n_ids - 1]) and header[0] not in options.named):
            raise IrregularError

        has_header = header is top
        rows = batches if has_header else itertools.chain([first], batches)
        tables = [_parsed(batch, header, n_ids) for batch in rows]
        ids = [[text for t in tables for text in to_texts(t[name])] for name in header[:n_ids]]
        n = len(ids[0])
        if not n or ids[0][-1].strip(":").lower() in SUMMARY_ROWS:
            raise IrregularError
        samples = samples_of(path, n, ids, range(1 + has_header, 1 + has_header + n))
        super().__init__(path, ArraySource(np.empty((n, 0)), []), samples)
        self.annotations = {name: _values([t[name] for t in tables]) for name in header[n_ids:]}
        self.is_from_plink2 = header[0] in PLINK2_HEADERS


def _parsed(batch: Batch, header: list[str], n_ids: int) -> Any:
    """A column holds numbers unless one of the batch's first cells starts a word."""
    start = b"".join(line + b"\n" for line in batch.content.split(b"\n", 20)[:-1])
    is_text = [
        k < n_ids or any(cell[0].isalpha() and cell not in MISSING for cell in cells)
        for k, cells in enumerate(Batch(start, batch.separator, batch.width).columns())
    ]
    types = [pa.string() if text else pa.float64() for text in is_text]
    try:
        return pa.csv.read_csv(
            pa.py_buffer(batch.content),
            pa.csv.ReadOptions(
                use_threads=False, block_size=len(batch.content) + 1, column_names=header
            ),
            pa.csv.ParseOptions(delimiter=batch.separator),
            pa.csv.ConvertOptions(
                column_types=dict(zip(header, types, strict=True)), null_values=MISSING
            ),
        )
    except pa.ArrowInvalid as error:
        raise IrregularError from error


def _values(parts: list[Any]) -> Array:
    """Finite numbers, or labels of which none could be read as anything else."""
    if len({part.type for part in parts}) > 1:
        raise IrregularError
    if parts[0].type == pa.float64():
        values = np.concatenate([to_floats(part) for part in parts])
        if np.count_nonzero(~np.isfinite(values)) != sum(part.null_count for part in parts):
            raise IrregularError
        return values
    cells = [text for part in parts for text in to_texts(part)]
    labels = {label: label for label in set(cells).difference(MISSING)}
    for label in labels:
        if not label[0].isalpha() or label.lower() in _NOT_LABELS or _OTHER_SEPARATORS & set(label):
            raise IrregularError
    return np.array(list(map(labels.get, cells)), dtype=object)
