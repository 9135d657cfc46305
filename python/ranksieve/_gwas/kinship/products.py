"""Products of a GRM with vectors, in two passes over packed genotypes.

Each vector is rounded to 16 bits of its own largest value, and the sums are then exact. So no
product depends on the blocks, the threads, the workers or the vectors beside it.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ranksieve import _core
from ranksieve._gwas.kinship.markers import Markers
from ranksieve._gwas.kinship.solver import WORKSPACE
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._types import Array, Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan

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
