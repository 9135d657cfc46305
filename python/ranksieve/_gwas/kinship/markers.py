"""The variants that a kinship is made from: chosen, packed, and grouped to be left out in turn."""

from dataclasses import dataclass

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, notice
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.data.schema import Storage
from ranksieve.data.source import ColumnSource
from ranksieve.data.spool import Spool
from ranksieve.data.views import ColumnSubset
from ranksieve.genotypes.block import could_be_genotypes, packed_calls
from ranksieve.genotypes.chromosomes import Linkage
from ranksieve.genotypes.variants import Variants

LEAST_MARKERS = 100
_LEAST_FREQUENCY, _MOST_MISSING = 0.01, 0.1
# Dogs and chickens have fewer chromosomes. More are scaffolds, which are left out in groups.
_MOST_FOLDS, _GROUPS = 40, 20
_TRIES, _BLOCK_BYTES = 10, 8 << 20


def _folds_of(variants: Variants | None, fold_by_name: dict[str, int], columns: Indices) -> Indices:
    if variants is None:
        return np.full(len(columns), WHOLE)
    names, codes = variants.coded
    return np.array([*(fold_by_name.get(name, WHOLE) for name in names), WHOLE])[codes[columns]]


class Packed(ColumnSource):
    """Some people's calls, or their dosages rounded, as a .bed holds them."""

    storage = Storage(0.25, "bed")

    def __init__(self, source: ColumnSource, rows: Rows) -> None:
        self.n_samples, self.n_features = len(rows), source.n_features
        self._spool, self._n_bytes = Spool(_BLOCK_BYTES), (len(rows) + 3) // 4
        for span in source.spans(_BLOCK_BYTES, widened=True):
            if not could_be_genotypes(values := source.dosages(span, rows)):
                raise InputError(
                    "a kinship needs genotypes, from 0 to 2, which these columns are not; name a "
                    "set of them with --kinship-from"
                )
            self._spool.put(packed_calls(np.nan_to_num(np.rint(values), copy=False, nan=-1)))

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

    def split(self, variants: Variants | None, columns: Indices) -> dict[int, Indices]:
        """Sort some of these tested variants by the fold that their GRM leaves out."""
        folds = _folds_of(variants, self.fold_by_name, columns)
        return {fold: columns[folds == fold] for fold in np.unique(folds).tolist()}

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
    candidates = _candidates(source)
    edges = np.linspace(0, len(candidates), min(most or len(candidates), len(candidates)) + 1)
    places, ends = edges[:-1].astype(int), edges[1:].astype(int)
    chosen, tallies = [np.empty(0, int)], [np.empty((0, 3), int)]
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
    fold_by_name = _fold_by_name(source, subset.variants) if subset.variants else {}
    folds = _folds_of(source.variants, fold_by_name, subset.columns)
    variances = counts @ [0, 1, 4] / len(rows) - means**2
    return Markers(
        packed, None if packed is subset else rows, fills, means, variances, folds, fold_by_name
    )


def _packed(source: ColumnSource, rows: Rows) -> tuple[ColumnSource, Rows]:
    """A .bed is read in place, unless most of its people would be read for nothing."""
    if source.storage.encoding == "bed" and 2 * len(rows) > source.n_samples:
        return source, rows
    return Packed(source, rows), np.arange(len(rows), dtype=np.int32)


def _count(packed: ColumnSource, rows: Rows, n_threads: int) -> Array:
    counts = np.empty((packed.n_features, 3), np.int64)
    for span in packed.spans(4 * _BLOCK_BYTES):
        _core.count_copies(packed.read(span).T, packed.n_samples, rows, n_threads, counts[span])
    return counts


def _whole_input(source: ColumnSource) -> Variants | None:
    """The variants before the user's filters."""
    return source.unfiltered.variants or source.variants


def _candidates(source: ColumnSource) -> Indices:
    """The autosomal variants or, in a bacterium whose chromosome is coded as MT, those."""
    if (variants := source.variants) is None or (whole := _whole_input(source)) is None:
        return np.arange(source.n_features)
    has_autosomes = any(each.are(Linkage.AUTOSOME).any() for each in (variants, whole))
    is_usable = variants.are(Linkage.AUTOSOME if has_autosomes else Linkage.ORGANELLE)
    names, codes = variants.coded
    return np.flatnonzero(
        is_usable & (codes >= 0) if names else is_usable
    )  # unplaced ones may lie anywhere


def _fold_by_name(source: ColumnSource, markers: Variants) -> dict[str, int]:
    """A chromosome is left out only if the others make a GRM without it."""
    (names, codes), whole = markers.coded, _whole_input(source)
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    folds = (
        np.arange(len(names))
        if len(names) <= _MOST_FOLDS
        else (np.cumsum(sizes) - sizes) * _GROUPS // sizes.sum()
    )
    n_others = len(codes) - np.bincount(folds, sizes)[folds].astype(int)
    for name, count in zip(names, n_others.tolist(), strict=True):
        if count >= LEAST_MARKERS:
            continue
        fact = f"chromosome {name} is tested with a GRM from the other chromosomes' variants, but "
        fact += f"there are only {count:,}, too few for one" if count else "there are none"
        if whole and len(whole) > source.n_features and _n_elsewhere(whole, name) >= LEAST_MARKERS:
            raise InputError(f"{fact}; name a genome-wide set with --kinship-from")
        notice(
            f"{fact}, so it stays in the GRM. That costs power; --kinship-from takes a set with "
            "more chromosomes"
        )
    return {
        name: int(fold)
        for name, fold, count in zip(names, folds, n_others, strict=True)
        if count >= LEAST_MARKERS
    }


def _n_elsewhere(variants: Variants, chromosome: str) -> int:
    names, codes = variants.coded
    is_other = np.array([name != chromosome for name in names] + [False])
    return int(np.count_nonzero(variants.are(Linkage.AUTOSOME) & is_other[codes]))
