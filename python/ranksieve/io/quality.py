"""Imputation quality: the share of a genotype's variance that its dosages know."""

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Floats, Indices
from ranksieve.columns.source import ColumnSource, Concatenated

_BLOCK_BYTES = 16 << 20


def imputation_quality(source: ColumnSource, columns: Indices, rows: Indices) -> Floats:
    """IMPUTE's info where a file has probabilities, else MaCH's r squared. It takes a pass."""
    if isinstance(source, Concatenated):
        pieces = np.split(columns, np.searchsorted(columns, source.starts[1:-1]))
        shares = zip(source.parts, source.starts, pieces, strict=False)
        return np.concatenate(
            [imputation_quality(part, own - start, rows) for part, start, own in shares]
        )
    if source.encoding != "values" or source.loci is None:
        raise InputError("--min-info needs a BGEN, or the dosages of a .pgen or VCF (--dosages)")
    qualities = np.ones(len(columns))
    if (moments := getattr(source, "moments", None)) is not None:
        for k, (copies, squares) in enumerate(moments(columns)):
            qualities[k] = _quality(copies[rows], squares[rows])
        return qualities
    width = max(1, _BLOCK_BYTES // (4 * source.n_samples))
    for start in range(0, len(columns), width):
        block = source.take(columns[start : start + width])
        qualities[start : start + width] = [_quality(copies[rows]) for copies in block.T]
    return qualities


def _quality(copies: Floats, squares: Floats | None = None) -> float:
    is_called = ~np.isnan(copies)
    copies = copies[is_called].astype(float)
    mean = copies.mean() if len(copies) else 0
    if not (expected := mean * (1 - mean / 2)) > 0:
        return 1
    if squares is None:
        return float(copies.var() / expected)
    return float(np.clip(1 - np.mean(squares[is_called] - copies**2) / expected, 0, 1))
