"""A GRM as its variants: chosen, packed, grouped for LOCO, and multiplied with vectors.

Each vector is rounded to 16 bits of its own largest value, and the sums are then exact. So no
product depends on the blocks, the threads, the workers or the vectors beside it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, notice
from ranksieve._gwas.kinship.solver import WORKSPACE
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.data.schema import Storage
from ranksieve.data.source import ColumnSource
from ranksieve.data.spool import Spool
from ranksieve.data.views import ColumnSubset
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan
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


LANES, _MOST_LANES = _core.kinship_lanes, 96
_LEAST_BLOCK, _MOST_BLOCK = 4 << 20, 64 << 20
Blocks = Iterator[tuple[slice, Floats]]


class Room:
    """The markers are held if that leaves two batches of lanes, and else read in every pass."""

    def __init__(self, markers: Markers, spare: float, executor: Executor) -> None:
        n, m = markers.source.shape
        # A lane holds three vectors and their next values, its rounded copies, and its product.
        batch, packed = LANES * (48 * n + 24 * m), m * (n + 3) // 4
        self.block_bytes = int(min(max(spare / 16, _LEAST_BLOCK), _MOST_BLOCK))
        spare -= (fixed := max(2 * self.block_bytes, WORKSPACE))
        self.holds, self.executor = spare >= packed + 2 * batch, executor
        n_batches = int(min(max((spare - self.holds * packed) // batch, 1), _MOST_LANES // LANES))
        self.n_lanes, self.n_bytes = (
            n_batches * LANES,
            fixed + self.holds * packed + n_batches * batch,
        )


def _calls(source: ColumnSource, plan: Plan) -> Iterator[tuple[slice, Array]]:
    width = max(1, plan.block_bytes // ((source.n_samples + 3) // 4))
    for first in range(0, source.n_features, width):
        yield (span := slice(first, min(first + width, source.n_features))), source.read(span).T


def _by_people(fills: Array, values: Array, source: ColumnSource, first: int, plan: Plan) -> Blocks:
    for span, calls in _calls(source, plan):
        out = np.empty((len(calls), len(values)))
        _core.multiply_by_people(calls, fills[first:][span], values, plan.n_threads, out)
        yield span, out


def _by_variants(
    fills: Array, values: Array, source: ColumnSource, first: int, plan: Plan
) -> Blocks:
    out = np.zeros((len(values), source.n_samples))
    for span, calls in _calls(source, plan):
        _core.multiply_by_variants(
            calls, fills[first:][span], values[:, first:][:, span], plan.n_threads, out
        )
    yield slice(0, source.n_features), out


class Products:
    def __init__(self, markers: Markers, room: Room) -> None:
        self.markers, self.executor = markers, room.executor
        self.source = (
            self.executor.resident(markers.source, room.block_bytes)
            if room.holds
            else markers.source
        )
        self.plan = Plan(
            room.block_bytes if self.source is markers.source else 1 << 62, self.executor.n_threads
        )

    def times(
        self, vectors: Sequence[Floats], places: Sequence[Indices], folds: Sequence[int]
    ) -> Iterator[Floats]:
        """Yield each vector, over the people at its places, times the GRM without its fold."""
        markers, n_lanes = self.markers, -(-len(vectors) // LANES) * LANES
        values, units = np.zeros((n_lanes, markers.source.n_samples), np.int16), []
        for lane, (vector, rows) in enumerate(zip(vectors, places, strict=True)):
            values[lane, rows], unit = _rounded(vector)
            units.append(unit)
        blocks = self.executor.map_blocks(
            partial(_by_people, markers.fills, values), self.source, self.plan
        )
        sums = np.concatenate([part for _, part in blocks])
        weights = np.zeros((n_lanes, len(sums)), np.int16)
        for lane, fold in enumerate(folds):
            centred = sums[:, lane] - markers.means * values[lane].sum(dtype=np.int64)
            is_in = (markers.folds != fold) | (fold == WHOLE)
            weights[lane], unit = _rounded(is_in * centred / markers.variances)
            units[lane] *= unit / markers.count_without(fold)
        blocks = self.executor.map_blocks(
            partial(_by_variants, markers.fills, weights), self.source, self.plan
        )
        out = next(blocks)[1]
        for _, part in blocks:
            out += part
        for lane, (rows, unit) in enumerate(zip(places, units, strict=True)):
            yield (out[lane, rows] - markers.means @ weights[lane].astype(float)) * unit


def _rounded(vector: Floats) -> tuple[Floats, float]:
    unit = max(vector.max(), -vector.min()) / np.iinfo(np.int16).max or 1.0
    return np.rint(vector / unit), float(unit)
