"""The few variants that a search tests again and again."""

from collections.abc import Sequence

import numpy as np

from ranksieve._gwas.models.design import Design
from ranksieve._gwas.scan.passes import SPOOLED_IN_MEMORY, Job, Projections
from ranksieve._types import Floats, Indices, Mask, Rows
from ranksieve.data.source import ColumnSource
from ranksieve.data.spool import Spool
from ranksieve.data.views import ColumnSubset, Gathered
from ranksieve.execution.budget import Plan
from ranksieve.genotypes.block import could_be_genotypes
from ranksieve.genotypes.variants import Variants
from ranksieve.numerics.least_squares import adjusted

#: A variant's region reaches this many base pairs to either side.
REGION = 1_000_000
#: Beyond this, variants are taken to be unlinked.
NEAR = 5 * REGION
_PROXY_R_SQUARED = 0.8
# Columns without a position lie this far apart, where only the order of work is at stake.
_NOMINAL_SPACING = 1000


class WorkingSet:
    """Members are numbered from 0, in the order of their `columns` in the study's source."""

    def __init__(self, source: ColumnSource, columns: Indices, rows: Rows, plan: Plan) -> None:
        self.columns, self.rows, self.plan = columns, rows, plan
        self.source = Gathered(source, columns, plan.block_bytes, Spool(SPOOLED_IN_MEMORY))
        self.chromosomes, self.positions = _places(self.source.variants, columns)
        self._last = -1, np.empty(0)

    def member(self, column: int) -> int:
        return int(np.searchsorted(self.columns, column))

    def _stored(self, member: int) -> Floats:
        """The last one is kept, since several of these methods are mostly called in turn."""
        if self._last[0] != member:
            self._last = member, self.source.dosages(slice(member, member + 1))[0]
        return self._last[1]

    def _is_genotype(self, member: int) -> bool:
        return could_be_genotypes(self._stored(member), self.source.variants is not None)

    def is_called(self, members: Sequence[int]) -> Mask:
        return np.asarray(~np.any([np.isnan(self._stored(m)) for m in members], axis=0)[self.rows])

    def covariates(self, member: int) -> Floats:
        return as_covariates(self._stored(member), self.rows, self.source.variants is not None)

    def copies(self, member: int) -> Floats:
        return np.asarray(self.covariates(member)[0])

    def adjusted(self, member: int, basis: Floats) -> Floats:
        return adjusted(self.copies(member), basis)

    def own_effects(self, member: int) -> Floats:
        """Its covariates, with a continuous column's square in place of the heterozygotes."""
        columns = self.covariates(member)
        return columns if len(columns) == 2 else np.vstack([columns, columns**2])

    def unit(self, member: int) -> float:
        """The alleles, or the column's own units, in one of `copies`."""
        if not self._is_genotype(member):
            return _range_of(self._stored(member))
        variants = self.source.variants
        return 1 if variants is None else float(variants.ploidy[member].max() / 2)

    def genotypes(self, member: int) -> Indices | None:
        """Each person's nearest count of the allele, or 3; unless it is continuous or polyploid."""
        if not self._is_genotype(member) or (unit := self.unit(member)) > 1:
            return None
        return np.fmin(np.rint(unit * self._stored(member)[self.rows]), 3).astype(np.int64)

    def distances(self, member: int, others: Indices | slice = slice(None)) -> Floats:
        """In base pairs; infinite to another chromosome."""
        gaps = np.abs(self.positions[others] - self.positions[member])
        return np.where(self.chromosomes[others] == self.chromosomes[member], gaps, np.inf)

    def in_region(self, member: int) -> Mask:
        """The members that are known to lie in its region."""
        return (self.distances(member) <= REGION) & (self.chromosomes >= 0)

    def r_squared(self, member: int, others: Indices) -> Floats:
        copies = self.copies(member)
        design = Design(self.rows, np.empty((0, len(self.rows))))
        job = Job([Projections(design, copies[None] / np.sqrt(copies @ copies or 1))])
        return np.asarray(job.results(ColumnSubset(self.source, others), self.plan)[1] ** 2)

    def proxies(self, member: int) -> Indices:
        """Where either has no position, correlation alone decides."""
        is_unplaced = self.chromosomes < 0
        is_near = self.in_region(member) | is_unplaced | is_unplaced[member]
        is_near[member] = False
        near = np.flatnonzero(is_near)
        return near[self.r_squared(member, near) >= _PROXY_R_SQUARED - 1e-6] if len(near) else near


def as_covariates(stored: Floats, rows: Rows, is_placed: bool) -> Floats:
    """Its copies and, for a genotype, its heterozygotes: centred, with 0 for a missing call."""
    values = stored[rows]
    if could_be_genotypes(stored, is_placed):
        columns = np.array([values, 1 - np.abs(values - 1)])
    else:
        columns = values[None] / _range_of(stored)
    gaps = np.flatnonzero(np.isnan(values))
    columns[:, gaps] = 0
    columns -= columns.sum(axis=1, keepdims=True) / max(len(values) - len(gaps), 1)
    columns[:, gaps] = 0
    return columns


def _range_of(values: Floats) -> float:
    return float(np.nanmax(values) - np.nanmin(values)) or 1


def _places(variants: Variants | None, columns: Indices) -> tuple[Indices, Indices]:
    """Each variant's chromosome, which is -1 if it has no place, and its position."""
    if variants is None:
        return np.full(len(columns), -1), _NOMINAL_SPACING * columns
    codes = np.where(variants.positions > 0, variants.coded[1], -1)
    return codes, np.where(codes >= 0, variants.positions, _NOMINAL_SPACING * columns)
