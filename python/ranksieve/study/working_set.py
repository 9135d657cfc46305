"""The few variants that a search tests again and again."""

import numpy as np

from ranksieve._types import Floats, Indices, Mask, Rows
from ranksieve.columns.source import ColumnSource, ColumnSubset
from ranksieve.columns.spool import Gathered, Spool
from ranksieve.execution.budget import Plan
from ranksieve.genotypes.block import could_be_genotypes
from ranksieve.genotypes.variants import Variants
from ranksieve.study.design import Design
from ranksieve.study.passes import SPOOLED_IN_MEMORY, Job, Projections

#: A variant's region reaches this many base pairs to either side.
REGION = 1_000_000
_PROXY_R_SQUARED = 0.8
# Columns without a position lie this far apart, where only the order of work is at stake.
_NOMINAL_SPACING = 1000


class WorkingSet:
    """Members are numbered from 0, in the order of their `columns` in the study's source."""

    def __init__(self, source: ColumnSource, columns: Indices, rows: Rows, plan: Plan) -> None:
        self.columns, self.rows, self.plan = columns, rows, plan
        self.source = Gathered(source, columns, plan.block_bytes, Spool(SPOOLED_IN_MEMORY))
        self.chromosomes, self.positions = _places(self.source.variants, columns)

    def copies(self, member: int) -> Floats:
        return np.asarray(self.covariates(member)[0])

    def covariates(self, member: int) -> Floats:
        """Its copies and, for a genotype, its heterozygotes: centred, with 0 for a missing call."""
        (stored,) = self.source.dosages(slice(member, member + 1))
        values = stored[self.rows]
        if could_be_genotypes(stored, is_placed=self.source.variants is not None):
            columns = np.array([values, 1 - np.abs(values - 1)])
        else:
            columns = values[None] / (np.nanmax(stored) - np.nanmin(stored))
        is_missing = np.isnan(values)
        columns[:, is_missing] = 0
        columns -= columns.sum(axis=1, keepdims=True) / max(np.count_nonzero(~is_missing), 1)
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


def _places(variants: Variants | None, columns: Indices) -> tuple[Indices, Indices]:
    """Each variant's chromosome, which is -1 if it has no place, and its position."""
    if variants is None:
        return np.full(len(columns), -1), _NOMINAL_SPACING * columns
    codes = np.where(variants.positions > 0, variants.coded[1], -1)
    return codes, np.where(codes >= 0, variants.positions, _NOMINAL_SPACING * columns)
