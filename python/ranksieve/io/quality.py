"""The imputation quality of a file's variants. It takes a pass."""

from collections.abc import Iterator

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Array, Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset, Concatenated
from ranksieve.genotypes.quality import info_score, ploidy_by_person

_BLOCK_BYTES = 16 << 20


def imputation_quality(data: ColumnSubset, rows: Indices) -> Floats:
    if data.storage.encoding != "values" or data.variants is None:
        raise InputError("--min-info needs a BGEN, or the dosages of a .pgen or VCF (--dosages)")
    sexes, qualities = None if data.sexes is None else data.sexes[rows], []
    moments = _moments(data.source, data.columns)
    for ploidy, (dosages, squares) in zip(data.variants.ploidy, moments, strict=True):
        by_person = ploidy_by_person(ploidy, sexes, len(rows))
        qualities.append(
            info_score(dosages[rows], by_person, None if squares is None else squares[rows])
        )
    return np.array(qualities)


def _moments(source: ColumnSource, columns: Indices) -> Iterator[tuple[Array, Array | None]]:
    """Each variant's dosages and, where the file has probabilities, their expected squares."""
    if isinstance(source, Concatenated):
        for part, own in source.shares(columns):
            yield from _moments(part, own)
    elif (moments := getattr(source, "moments", None)) is not None:
        yield from moments(columns)
    else:
        subset = ColumnSubset(source, columns)
        for span in subset.spans(_BLOCK_BYTES, widened=True):
            yield from ((row, None) for row in subset.dosages(span))
