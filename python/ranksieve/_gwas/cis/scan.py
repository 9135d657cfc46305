"""Each molecular trait's window of variants, and the one pass that tests them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ranksieve._checks import InputError
from ranksieve._gwas.models.design import SPARE_PEOPLE, Stratum, count_columns
from ranksieve._gwas.models.fitting import (
    fit_null_model,
    fitting_bytes,
    model_load,
    rank_normalised,
)
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.scan.columns import FIELDS, rows_named
from ranksieve._gwas.scan.passes import Job, needs_of
from ranksieve._gwas.traits import Trait
from ranksieve._runtime import in_threads
from ranksieve._types import Array, Floats, Indices
from ranksieve.data.schema import Schema
from ranksieve.data.source import ColumnSource, rows_of
from ranksieve.data.views import ColumnSubset
from ranksieve.execution.budget import Needs, Plan
from ranksieve.genotypes.block import Genotypes
from ranksieve.genotypes.chromosomes import Linkage, bare
from ranksieve.genotypes.filters import Filters, Verdict
from ranksieve.genotypes.variants import Variants
from ranksieve.io.positions import Start

#: No position, and no window, is larger. A place is a position with its chromosome above it.
FARTHEST = 1 << 40
_CHROMOSOME = 4 * FARTHEST
_LINKAGES = {"X": Linkage.X, "Y": Linkage.Y, "MT": Linkage.ORGANELLE}
_NUMBERED = {"23": "X", "24": "Y", "26": "MT"}


def places_of_starts(starts: Sequence[Start | None], variants: Variants) -> Indices:
    """Far below 0 for a trait that has no position, or is on a chromosome without variants."""
    names, codes = variants.coded
    code_of = {name: code for code, name in enumerate(names)}
    for letter, kind in _LINKAGES.items():  # one file may say X where the other says 23
        if len(on_it := codes[variants.are(kind)]):
            code_of.setdefault(letter, int(on_it[0]))
    if not any(name.isdecimal() and int(name) > 22 for name in names):
        code_of |= {k: code_of[letter] for k, letter in _NUMBERED.items() if letter in code_of}
    places = [
        code_of.get(bare(start.chromosome), -1) * _CHROMOSOME + start.position
        if start
        else -_CHROMOSOME
        for start in starts
    ]
    return np.array(places, np.int64)


@dataclass(frozen=True)
class Windows:
    #: The variants that lie in any window, along the genome.
    columns: Indices
    #: The traits that have any, along the genome; and each one's first of `columns`, and its end.
    traits: Indices
    ranges: Indices

    @classmethod
    def of(cls, variants: Variants, among: Indices, starts: Indices, reach: int) -> "Windows":
        codes, positions = variants.coded[1][among], variants.positions[among]
        is_placed = (codes >= 0) & (positions > 0) & (positions < FARTHEST)
        places = (codes * _CHROMOSOME + positions)[is_placed]
        order, traits = np.argsort(places, kind="stable"), np.argsort(starts, kind="stable")
        ranges = np.searchsorted(places[order], starts[traits, None] + [-reach, reach + 1])
        has_any = ranges[:, 0] < ranges[:, 1]
        opened, closed = (np.bincount(ends, minlength=len(order) + 1) for ends in ranges.T)
        is_used = np.cumsum(opened - closed)[:-1] > 0
        n_before = np.r_[0, np.cumsum(is_used)]
        return cls(among[is_placed][order][is_used], traits[has_any], n_before[ranges[has_any]])

    def open_in(self, first: int, end: int) -> range:
        """Places in `traits`."""
        low = np.searchsorted(self.ranges[:, 1], first, "right")
        return range(int(low), int(np.searchsorted(self.ranges[:, 0], end)))

    @property
    def block_width(self) -> int:
        """Half a usual window, since a trait's scores are summed over all of each of its blocks."""
        return int(np.clip(np.median(np.diff(self.ranges)) / 2, 32, 1024))

    @property
    def most_open(self) -> int:
        """In any block."""
        firsts, ends = self.ranges.T
        return int((np.searchsorted(firsts, ends + self.block_width) - np.arange(len(ends))).max())

    def source(self, whole: ColumnSource) -> ColumnSource:
        is_sorted = (np.diff(self.columns) > 0).all()
        return (ColumnSubset if is_sorted else _Reordered)(whole, self.columns)


class _Reordered(ColumnSubset):
    """Columns in any order."""

    def _sliced_schema(self) -> Schema:
        return self.source.schema.of_columns(self.columns)

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        rising, places = np.unique(self.columns[columns], return_inverse=True)
        return np.asarray(self.source.take(rising).T[places].T)

    def write_rounded(self, columns: Indices, steps: int, out: Array) -> bool:
        return False

    def detached(self, span: slice) -> ColumnSource:
        rising, places = np.unique(self.columns[span], return_inverse=True)
        return _Reordered(ColumnSubset(self.source, rising).detached(slice(0, len(rising))), places)


#: What is kept of each test.
KEPT = (
    *("effect_allele_frequency", "n", "beta", "standard_error", "p_value", "p_any"),
    *("p_additive", "p_dominance", "p_spread", "p_shape"),
)
_ROWS = rows_named(KEPT)


@dataclass(frozen=True)
class CisScan:
    """Gives a row for each test: its trait, its variant's column in the study, and `KEPT`."""

    stratum: Stratum
    windows: Windows
    #: A row for each of the study's traits.
    values: Floats
    filters: Filters
    rint: bool

    def _trait(self, values: Floats) -> Trait:
        rows = rows_of(self.stratum.is_eligible & ~np.isnan(values))
        if len(rows) < SPARE_PEOPLE:
            raise InputError(f"fewer than {SPARE_PEOPLE} people have a value")
        if not np.ptp(values := values[rows]):
            raise InputError("the value is constant")
        n_covariates = count_columns(self.stratum.covariates, rows)
        return Trait("", self.stratum, "quantitative", rows, values, [], n_covariates)

    def model(self, trait: int) -> NullModel | InputError:
        try:
            own = self._trait(self.values[trait])
            return fit_null_model(rank_normalised(own) if self.rint else own)
        except InputError as error:
            return error

    def needs(self, source: ColumnSource) -> Needs:
        """Each thread has a block of its own, and one more is being prepared."""
        everybody = self._trait(np.arange(source.n_samples, dtype=float))
        each = needs_of(source, [model_load(everybody, False)] * self.windows.most_open)
        own = each.shared + each.per_thread + 3 * each.per_column * self.windows.block_width
        return replace(each, shared=own + fitting_bytes(everybody), per_thread=own, per_column=0)

    def __call__(
        self, source: ColumnSource, first: int, plan: Plan
    ) -> Iterator[tuple[slice, list[Floats]]]:
        widest = self.windows.block_width * source.storage.bytes_per_value * source.n_samples
        spans = source.spans(int(min(plan.block_bytes / plan.n_threads, widest)) + 1)
        blocks = self._blocks(source, spans, first)
        return in_threads(partial(self._test, source, first), blocks, plan.n_threads)

    def _blocks(
        self, source: ColumnSource, spans: Iterator[slice], first: int
    ) -> Iterator[tuple[slice, Genotypes, dict[int, NullModel]]]:
        """Each with the models of its open windows, by their places in `windows`."""
        fits: dict[int, NullModel | InputError] = {}
        for span in spans:
            fits = {
                k: fits.get(k) or self.model(int(self.windows.traits[k]))
                for k in self.windows.open_in(first + span.start, first + span.stop)
            }
            models = {k: fit for k, fit in fits.items() if not isinstance(fit, InputError)}
            yield span, source.genotypes(span), models

    def _test(
        self, source: ColumnSource, first: int, task: tuple[slice, Genotypes, dict[int, NullModel]]
    ) -> tuple[slice, list[Floats]]:
        span, block, models = task
        if not models:
            return span, [np.empty((0, 2 + len(KEPT)))]
        start, windows = first + span.start, self.windows
        tests = [model.scores for model in models.values()]
        job = Job(tests, self.filters, True, ranges=windows.ranges[[*models]] - start)
        results = np.stack(job.on_block(job.kernel(source.n_samples), source, span, block, 1), 1)
        is_tested = results[FIELDS.index("verdict")] == Verdict.tested.value
        traits, columns = np.nonzero(is_tested)
        places = windows.traits[[*models]][traits], windows.columns[start + columns]
        return span, [np.column_stack([*places, *(results[row][is_tested] for row in _ROWS)])]
