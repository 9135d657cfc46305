"""Products of a kinship with vectors, in two passes over packed genotypes, here or on a cluster.

Each vector is rounded to 16 bits of its own largest value, and the sums are then exact. So no
product depends on the blocks, the threads, the workers or the vectors beside it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._types import Array, Floats, Indices
from ranksieve.columns.source import ColumnSource
from ranksieve.execution.cluster import Shards
from ranksieve.study.mixed.markers import WHOLE, Markers

LANES = _core.kinship_lanes


@dataclass(frozen=True)
class Room:
    """What the budget allows."""

    n_lanes: int
    block_bytes: int
    holds_markers: bool
    n_threads: int
    client: Any = None


@dataclass(frozen=True, eq=False)
class _Part:
    """Consecutive markers."""

    source: ColumnSource
    fills: Array
    span: slice
    room: Room
    held: Array | None = None

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        if self.held is not None:
            yield slice(0, len(self.held)), self.held
            return
        width = max(1, self.room.block_bytes // ((self.source.n_samples + 3) // 4))
        for first in range(0, len(self.fills), width):
            span = slice(first, min(first + width, len(self.fills)))
            yield span, self.source.read(span).T

    def holding(self) -> "_Part":
        held = np.empty((len(self.fills), (self.source.n_samples + 3) // 4), np.uint8)
        for span, calls in self._blocks():
            held[span] = calls
        return replace(self, held=held)

    def by_people(self, values: Array) -> Floats:
        out = np.empty((len(self.fills), len(values)))
        for span, calls in self._blocks():
            _core.multiply_by_people(
                calls, self.fills[span], values, self.room.n_threads, out[span]
            )
        return out

    def by_variants(self, values: Array) -> Floats:
        out, values = np.zeros((len(values), self.source.n_samples)), values[:, self.span]
        for span, calls in self._blocks():
            _core.multiply_by_variants(
                calls, self.fills[span], values[:, span], self.room.n_threads, out
            )
        return out


class Products:
    def __init__(self, markers: Markers, room: Room) -> None:
        self.markers, source = markers, markers.source
        self.whole = _Part(source, markers.fills, slice(None), replace(room, client=None))
        self.shards = room.client and Shards(
            room.client,
            source,
            lambda s: _Part(source.shard(s), markers.fills[s], s, self.whole.room),
        )
        if room.holds_markers and not self.shards:
            self.whole = self.whole.holding()

    def _map(self, method: Any, values: Array) -> Iterator[Floats]:
        if not self.shards:
            return iter([method(self.whole, values)])
        return (result for _, result in self.shards.map(method, self.shards.send(values)))

    def times(
        self, vectors: Sequence[Floats], places: Sequence[Indices], folds: Sequence[int]
    ) -> Iterator[Floats]:
        """Each vector, over the people at its places, times the kinship without its fold."""
        markers, n_lanes = self.markers, -(-len(vectors) // LANES) * LANES
        values, units = np.zeros((n_lanes, markers.source.n_samples), np.int16), []
        for lane, (vector, rows) in enumerate(zip(vectors, places, strict=True)):
            values[lane, rows], unit = _rounded(vector)
            units.append(unit)
        sums = np.concatenate(list(self._map(_Part.by_people, values)))
        weights = np.zeros((n_lanes, len(sums)), np.int16)
        for lane, fold in enumerate(folds):
            centred = sums[:, lane] - markers.means * values[lane].sum(dtype=np.int64)
            is_in = (markers.folds != fold) | (fold == WHOLE)
            weights[lane], unit = _rounded(is_in * centred / markers.variances)
            units[lane] *= unit / markers.count_without(fold)
        out = next(parts := self._map(_Part.by_variants, weights))
        for part in parts:
            out += part
        for lane, (rows, unit) in enumerate(zip(places, units, strict=True)):
            yield (out[lane, rows] - markers.means @ weights[lane].astype(float)) * unit


def _rounded(vector: Floats) -> tuple[Floats, float]:
    unit = max(vector.max(), -vector.min()) / np.iinfo(np.int16).max or 1.0
    return np.rint(vector / unit), float(unit)
