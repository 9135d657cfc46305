"""The few variants that a search tests again and again."""

import numpy as np

from ranksieve._types import Floats, Indices, Mask, Rows
from ranksieve.columns.chromosomes import code_chromosomes
from ranksieve.columns.source import BLOCK_BYTES, Loci
from ranksieve.columns.spool import Gathered, Spool
from ranksieve.study.cohort import Cohort
from ranksieve.study.passes import Job, Projections, Variants

#: A variant's region reaches this many base pairs to either side.
REGION = 1_000_000
SPOOLED_IN_MEMORY = 4 << 20
_PROXY_R_SQUARED = 0.8
# Columns without a position lie this far apart, where only the order of work is at stake.
_NOMINAL_SPACING = 1000


class WorkingSet:
    """Members are numbered from 0, in the order of their `columns` in the study's source."""

    def __init__(self, variants: Variants, columns: Indices, rows: Rows) -> None:
        self.columns, self.rows = columns, rows
        source = Gathered(
            variants.source, columns, variants.block_bytes or BLOCK_BYTES, Spool(SPOOLED_IN_MEMORY)
        )
        self.variants = variants.locally(source, columns)
        self.chromosomes, self.positions = _places(source.loci, columns)

    def copies(self, member: int) -> Floats:
        return np.asarray(self.covariates(member)[0])

    def covariates(self, member: int) -> Floats:
        """Its copies and, for a genotype, its heterozygotes: centred, with 0 for a missing call."""
        stored = self.variants.source.to_numpy(slice(member, member + 1))[:, 0]
        low, high = np.nanmin(stored), np.nanmax(stored)
        is_genotype = low >= 0 and high <= 2 and (self.variants.holds_genotypes or high >= 0.5)
        values = stored[self.rows]
        columns = np.array(
            [values, 1 - np.abs(values - 1)] if is_genotype else [values / (high - low)]
        )
        is_missing = np.isnan(values)
        columns[:, is_missing] = 0
        columns -= columns.sum(axis=1, keepdims=True) / np.count_nonzero(~is_missing)
        columns[:, is_missing] = 0
        return columns

    def distances(self, member: int, others: Indices | slice = slice(None)) -> Floats:
        """In base pairs; infinite to another chromosome."""
        gaps = np.abs(self.positions[others] - self.positions[member])
        return np.where(self.chromosomes[others] == self.chromosomes[member], gaps, np.inf)

    def in_region(self, member: int) -> Mask:
        """The members that are known to lie in its region."""
        return (self.distances(member) <= REGION) & (self.chromosomes >= 0)

    def r_squared(self, member: int, others: Indices) -> Floats:
        copies = self.copies(member)
        cohort = Cohort(self.rows, np.empty((0, len(self.rows))))
        test = Projections(cohort, copies[None] / np.sqrt(copies @ copies))
        return np.asarray(self.variants.among(others).run_whole(Job([test]))[1] ** 2)

    def proxies(self, member: int) -> Indices:
        """Where either has no position, correlation alone decides."""
        is_unplaced = self.chromosomes < 0
        is_near = self.in_region(member) | is_unplaced | is_unplaced[member]
        is_near[member] = False
        near = np.flatnonzero(is_near)
        return near[self.r_squared(member, near) >= _PROXY_R_SQUARED - 1e-6] if len(near) else near


def _places(loci: Loci | None, columns: Indices) -> tuple[Indices, Indices]:
    """Each variant's chromosome, which is -1 if it has no place, and its position."""
    if loci is None:
        return np.full(len(columns), -1), _NOMINAL_SPACING * columns
    codes = np.where(loci.positions > 0, code_chromosomes(loci.chromosomes)[1], -1)
    return codes, np.where(codes >= 0, loci.positions, _NOMINAL_SPACING * columns)
