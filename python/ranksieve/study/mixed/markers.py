"""The variants that a kinship is made from: chosen, packed, and grouped to be left out in turn."""

from dataclasses import dataclass

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.columns.chromosomes import NOT_AUTOSOMES, code_chromosomes, on_chromosomes
from ranksieve.columns.packing import packed_calls
from ranksieve.columns.source import ColumnSource, ColumnSubset
from ranksieve.columns.spool import Spool

LEAST_MARKERS = 100
#: The fold of the whole genome, with nothing left out.
WHOLE = -1
_LEAST_FREQUENCY, _MOST_MISSING = 0.01, 0.1
# Dogs and chickens have fewer chromosomes. More are scaffolds, which are left out in groups.
_MOST_FOLDS, _GROUPS = 40, 20
_TRIES, _BLOCK_BYTES = 10, 8 << 20


def folds_of(chromosomes: Array, fold_by_name: dict[str, int]) -> Indices:
    names, codes = code_chromosomes(chromosomes)
    return np.array([*(fold_by_name.get(name, WHOLE) for name in names), WHOLE])[codes]


class Packed(ColumnSource):
    """Some people's calls, or their dosages rounded, as a .bed holds them."""

    encoding, bytes_per_value = "bed", 0.25

    def __init__(self, source: ColumnSource, rows: Rows) -> None:
        self.n_samples, self.n_features = len(rows), source.n_features
        self._spool, self._n_bytes = Spool(_BLOCK_BYTES), (len(rows) + 3) // 4
        for span in source.spans(_BLOCK_BYTES, widened=True):
            values = source.to_numpy(span, rows).T
            if np.fmin.reduce(values, axis=None) < 0 or np.fmax.reduce(values, axis=None) > 2:
                raise InputError(
                    "a kinship needs genotypes, from 0 to 2, which these columns are not; name a "
                    "set of them with --kinship-from"
                )
            copies = np.nan_to_num(np.rint(values), copy=False, nan=3).astype(np.uint8)
            self._spool.put(packed_calls(copies))

    def read(self, span: slice) -> Array:
        first, count = span.start * self._n_bytes, (span.stop - span.start) * self._n_bytes
        return self._spool.get(0, first, count, np.dtype(np.uint8)).reshape(-1, self._n_bytes).T


@dataclass(frozen=True, eq=False)
class Markers:
    #: Packed. It may hold more people than those that were asked for.
    source: ColumnSource
    #: The rows of the original source that it holds, if not all.
    rows: Rows | None
    #: A missing call counts as its variant's fill. The moments are those of the filled calls.
    fills: Array
    means: Floats
    variances: Floats
    folds: Indices
    fold_by_name: dict[str, int]

    def places(self, rows: Indices) -> Indices:
        """Where these rows of the original source are."""
        return rows if self.rows is None else np.searchsorted(self.rows, rows)

    def count_without(self, fold: int) -> int:
        return len(self.folds) if fold == WHOLE else int(np.count_nonzero(self.folds != fold))

    def standardised(self, columns: Indices, places: Indices) -> Floats:
        """A row for each."""
        values = ColumnSubset(self.source, columns).to_numpy().T[:, places]
        values = np.where(np.isnan(values), self.fills[columns, None], values)
        return np.asarray(
            (values - self.means[columns, None]) / np.sqrt(self.variances[columns, None])
        )


def choose_markers(source: ColumnSource, rows: Rows, most: int | None, n_threads: int) -> Markers:
    """Those that are common among these people. With `most`, one from each of so many stretches."""
    candidates = np.arange(source.n_features)
    if source.loci is not None:
        is_usable = ~on_chromosomes(source.loci.chromosomes, NOT_AUTOSOMES)
        if (
            len(codes := np.unique(code_chromosomes(source.loci.chromosomes)[1])) > 1
            and codes[0] < 0
        ):
            is_usable &= ~on_chromosomes(
                source.loci.chromosomes, {"0"}
            )  # these may be linked to any
        candidates = candidates[is_usable]
    edges = np.linspace(
        0, len(candidates), min(most or len(candidates), len(candidates)) + 1
    ).astype(int)
    places, ends, chosen, tallies = (
        edges[:-1],
        edges[1:],
        [np.empty(0, int)],
        [np.empty((0, 3), int)],
    )
    for _ in range(_TRIES):
        if not len(places):
            break
        counts = _count(*_packed(ColumnSubset(source, candidates[places]), rows), n_threads)
        n_called, minor = counts.sum(axis=1), np.minimum(counts @ [0, 1, 2], counts @ [2, 1, 0])
        passes = (n_called >= (1 - _MOST_MISSING) * len(rows)) & (counts.max(axis=1) < n_called)
        passes &= minor >= 2 * _LEAST_FREQUENCY * n_called
        chosen.append(candidates[places[passes]])
        tallies.append(counts[passes])
        goes_on = ~passes & (places + 1 < ends)
        places, ends = places[goes_on] + 1, ends[goes_on]
    order = np.argsort(columns := np.concatenate(chosen))
    if len(columns) < LEAST_MARKERS:
        raise InputError(
            f"too few variants for a kinship: {len(columns):,} are autosomal, with a minor allele "
            f"frequency of {_LEAST_FREQUENCY:.0%} and {1 - _MOST_MISSING:.0%} of their calls. It "
            f"needs {LEAST_MARKERS}, and is good with thousands; name a set with --kinship-from"
        )
    subset, counts = ColumnSubset(source, columns[order]), np.concatenate(tallies)[order]
    fills = np.rint(counts @ [0, 1, 2] / counts.sum(axis=1)).astype(np.uint8)
    counts[np.arange(len(counts)), fills] += len(rows) - counts.sum(axis=1)
    means = counts @ [0, 1, 2] / len(rows)
    packed, _ = _packed(subset, rows)
    fold_by_name = {} if subset.loci is None else _fold_by_name(subset.loci.chromosomes)
    folds = (
        np.full(len(columns), WHOLE)
        if subset.loci is None
        else folds_of(subset.loci.chromosomes, fold_by_name)
    )
    variances = counts @ [0, 1, 4] / len(rows) - means**2
    return Markers(
        packed, None if packed is subset else rows, fills, means, variances, folds, fold_by_name
    )


def _packed(source: ColumnSource, rows: Rows) -> tuple[ColumnSource, Rows]:
    """A .bed is read in place, unless most of its people would be read for nothing."""
    if source.encoding == "bed" and 2 * len(rows) > source.n_samples:
        return source, rows
    return Packed(source, rows), np.arange(len(rows), dtype=np.int32)


def _count(packed: ColumnSource, rows: Rows, n_threads: int) -> Array:
    counts = np.empty((packed.n_features, 3), np.int64)
    for span in packed.spans(4 * _BLOCK_BYTES):
        _core.count_copies(packed.read(span).T, packed.n_samples, rows, n_threads, counts[span])
    return counts


def _fold_by_name(chromosomes: Array) -> dict[str, int]:
    names, codes = code_chromosomes(chromosomes)
    if len(names) <= _MOST_FOLDS:
        return {name: code for code, name in enumerate(names)}
    sizes = np.bincount(codes[codes >= 0])
    groups = (np.cumsum(sizes) - sizes) * _GROUPS // sizes.sum()
    return dict(zip(names, groups.tolist(), strict=True))
