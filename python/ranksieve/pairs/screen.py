"""All pairs of some columns as the work of passes: one makes their planes, and one screens them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.data.schema import Storage
from ranksieve.data.source import ColumnSource
from ranksieve.data.spool import Spool
from ranksieve.data.views import ColumnSubset
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Needs, Plan

_WORD = np.dtype(np.uint64)
# In columns. The widest vector has a bit for each of the first.
_TILE, _WIDEST_BLOCK, _TIMED = 512, 4096, 128
_HELD_BYTES = 8 << 20


@dataclass(frozen=True)
class PairRules:
    """As in csrc/pairs/screen.h."""

    least: Sequence[float]
    most_kept: int
    places: Indices | None = None
    reach: int = 0
    most_r_squared: float = np.inf


def pair_needs(n_people: int, n_columns: int, most_kept: int) -> Needs:
    if n_people > _core.PairScreen.most_people:
        raise InputError(f"pairs are scanned in up to {_core.PairScreen.most_people:,} samples")
    # A tile at the least, with the planes that it is made from and as many that meet it.
    tile = 3 * _TILE * (n_people / 4 + 128)
    return Needs(
        f"the pairs of {n_columns:,} columns and {n_people:,} samples",
        shared=tile + 40 * n_people + 100 * most_kept + _HELD_BYTES,
        per_thread=64 * n_people + (1 << 20),
    )


@dataclass(eq=False)
class Planes(ColumnSource):
    """Columns as the pairs' kernel takes them, for one value of each of these rows."""

    rows: Rows
    values: Floats
    n_features: int = 0
    _spool: Spool = field(default_factory=partial(Spool, _HELD_BYTES))

    # Workers get them all with the work, so a shard needs only to say which it has.
    storage = Storage(0.25, "bed")

    def __post_init__(self) -> None:
        self.n_samples, self._length = len(self.rows), self.screen().row_length

    def screen(self) -> _core.PairScreen:
        return _core.PairScreen(self.rows, self.values)

    def extend(self, source: ColumnSource, plan: Plan) -> None:
        screen, load = self.screen(), partial(source.genotypes, n_threads=plan.n_threads)
        for _, block in source.loaded(load, plan.block_bytes // 2):
            out = np.empty((block.values.n_columns, self._length), _WORD)
            screen.make_planes(block.values, block.ploidy is not None, plan.n_threads, out)
            self._spool.put(out)
            self.n_features += len(out)

    def words(self, first: int, end: int) -> Array:
        stored = self._spool.get(0, first * self._length, (end - first) * self._length, _WORD)
        return np.require(stored, requirements="A").reshape(-1, self._length)

    def read(self, span: slice) -> Array:
        return np.empty((0, span.stop - span.start))

    def seconds_for(self, n_pairs: int, n_threads: int) -> float:
        """An estimate, from the kernel's time on a few."""
        count, screen = self.n_features, self.screen()
        tile = self.words(max(count // 2 - _TILE, 0), count // 2 + 1)[-_TILE:]
        few = np.concatenate(
            [self.words(k, k + 1) for k in (np.arange(_TIMED) * count // _TIMED).tolist()]
        )
        out, times = np.empty((_TIMED, len(tile), 2, 2), np.int32), []
        for some in (0, _TIMED):  # the first is the cost of the tile itself
            start = time.perf_counter()
            screen.sum_levels(few[:some], tile, 1, out[:some])
            times.append(time.perf_counter() - start)
        return max(times[1] - times[0], 0) * n_pairs / (_TIMED * len(tile) * n_threads)

    def shortlist(
        self, rules: PairRules, executor: Executor, plan: Plan, first: int = 0, key: str = ""
    ) -> Floats:
        """Rows of two columns' numbers and their excess, from the strongest.

        The second of a pair is at least `first`. With a `key`, blocks go to the checkpoint.
        """
        seconds = ColumnSubset(self, np.arange(first, self.n_features))
        work, found = _Screening(self, rules, first), np.empty((0, 3))
        for _, results in executor.map_blocks(work, seconds, plan, [key] if key else ()):
            found = _strongest([found, results[key or 0].reshape(-1, 3)], rules.most_kept)
        return found


def _strongest(parts: list[Floats], most: int) -> Floats:
    pairs = np.concatenate(parts)
    return pairs[np.lexsort((pairs[:, 1], pairs[:, 0], -pairs[:, 2]))[:most]]


@dataclass(frozen=True)
class _Screening:
    """A block's columns meet all those before them."""

    planes: Planes
    rules: PairRules
    offset: int

    def __call__(
        self, source: ColumnSource, first: int, plan: Plan
    ) -> Iterator[tuple[slice, list[Floats]]]:
        planes, screen, rules = self.planes, self.planes.screen(), self.rules
        n_tiles = 1 + plan.block_bytes // (8 * screen.row_length * _TILE)
        width, base = min(n_tiles * _TILE, _WIDEST_BLOCK), self.offset + first
        limits = rules.least, rules.places, rules.reach, rules.most_r_squared, rules.most_kept
        gpu = None
        if plan.device is not None:
            from ranksieve.pairs.device import DevicePairs

            gpu = DevicePairs(screen, rules.least, plan.device)
        for start in range(0, source.n_features, width):
            end = min(start + width, source.n_features)
            seconds, found = planes.words(base + start, base + end), np.empty((0, 3))
            passing = gpu.against(seconds) if gpu else lambda firsts: None
            for low in range(0, base + end, n_tiles * _TILE):
                firsts = planes.words(low, min(low + n_tiles * _TILE, base + end))
                new = screen.shortlist(
                    firsts, low, seconds, base + start, *limits, plan.n_threads, passing(firsts)
                )
                found = _strongest([found, new], rules.most_kept)
            yield slice(start, end), [found]
