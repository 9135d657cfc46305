"""Results as tables: aligned for a terminal, or tab-separated for other tools."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._arrow import from_texts, text_layout, to_texts
from ranksieve._checks import listing, printable
from ranksieve._types import Array, Floats
from ranksieve.io.writing import cell_for_tools

MISSING = "#NA"
_TEXT_COLUMNS = {"name", "equivalents", "separates", "effect", "partner_of", "proxies"}
_TEXT_COLUMNS |= {
    "effect_allele",
    "also",
    "mode",
    "flags",
    "trait",
    "name_1",
    "name_2",
    "test",
    "term",
}
# No cell made only of these needs a guard.
_ORDINARY = bytes(set(range(33, 127)) - set(b'=+-@"'))


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _cell(key: str, value: Any) -> str:
    if is_absent(value):
        return ""
    if isinstance(value, Logarithms):
        mantissa, _, power = tsv_rows([value], 1).decode().strip().partition("e")
        return f"{float(mantissa):.3g}" + (f"e{power}" if power else "")
    if isinstance(value, list):
        return printable(listing(value, 3))
    if isinstance(value, float):
        return f"{value:.3g}" if key.startswith(("p_", "q_", "beta")) else f"{value:.5f}"
    return printable(str(value))


def aligned_table(entries: list[dict[str, Any]]) -> str:
    """Aligned columns that are never wrapped or cut, so names can be copied and searched for."""
    columns = {"#": [str(number) for number in range(1, len(entries) + 1)]}
    columns |= {key: [_cell(key, entry[key]) for entry in entries] for key in entries[0]}
    aligned = []
    for key, cells in columns.items():
        if any(cells):
            width = max(map(len, [key, *cells]))
            align = str.ljust if key in _TEXT_COLUMNS else str.rjust
            aligned.append([align(cell, width) for cell in [key, *cells]])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


@dataclass(frozen=True)
class Logarithms:
    """Probabilities as natural logarithms."""

    values: Floats

    def probabilities(self) -> Floats:
        """Those too small for a float become the least one, never 0."""
        # For a strided input, NumPy 1.26 picks its routine, and so its last bit, by address.
        return np.maximum(np.exp(self.values.copy()), np.finfo(float).tiny)


@dataclass(frozen=True)
class Texts:
    """An Arrow array of large strings, which a file takes without a Python object for each."""

    array: Any


#: Text has None for missing, and numbers have NaN.
Column = Sequence[str | None] | Array | Logarithms | Texts


def tsv_header(columns: Sequence[str]) -> bytes:
    return "\t".join(map(printable, columns)).encode() + b"\n"


def tsv_rows(columns: Sequence[Column], n_rows: int, n_threads: int = 1) -> bytes:
    return _core.format_rows([_for_the_kernel(column) for column in columns], n_rows, n_threads)


def _for_the_kernel(column: Column) -> tuple[bytes, Array] | tuple[Floats, _core.Notation]:
    if isinstance(column, Logarithms):
        return column.values, _core.Notation.logarithm
    if isinstance(column, np.ndarray):
        is_whole = column.dtype.kind in "iu"
        return column, _core.Notation.integer if is_whole else _core.Notation.number
    content, ends = text_layout(
        column.array if isinstance(column, Texts) else from_texts([t or "" for t in column], True)
    )
    if content.translate(None, _ORDINARY) or not np.diff(ends).all():
        cells = [cell_for_tools(text or MISSING) for text in _plain(column)]
        return text_layout(from_texts(cells, large=True))
    return content, ends


def _plain(column: Column) -> Any:
    if isinstance(column, Texts):
        return to_texts(column.array)
    return column.probabilities() if isinstance(column, Logarithms) else column


def frame_of(columns: dict[str, Column]) -> Any:
    import pandas as pd

    return pd.DataFrame({key: _plain(column) for key, column in columns.items()})
