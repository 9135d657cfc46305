"""What the pipeline asks of a trait's null model. The defaults suit unrelated people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ranksieve._gwas.models.design import Design
from ranksieve._gwas.scan.passes import Job, KernelTest
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.execution.budget import Plan

#: The fold of the whole genome, with nothing left out.
WHOLE = -1


class Residual(NamedTuple):
    """What the covariates and the leads leave of a trait or a class, and its expected variance."""

    values: Floats
    variances: Floats


class NullModel(Protocol):
    if TYPE_CHECKING:  # a dataclass would take these for its fields' defaults

        @property
        def design(self) -> Design: ...

        @property
        def fitted(self) -> Floats:
            """The design's effect, as a column for the trait or for each class."""

    @property
    def scores(self) -> KernelTest: ...

    def given(self, design: Design, afresh: bool = False) -> "NullModel":
        """Return the model with further covariates, which must span `fitted` unless `afresh`."""

    def residuals(self, with_leads: "NullModel") -> list[Residual]:
        """Return what partners are tested against, from `fixed_effects` given the leads."""

    def effects(self, copies: Floats) -> Floats:
        """The coefficients of these rows, fitted together, and their standard errors.

        A row is centred, and has NaN for a missing call.
        """

    def decorrelated(self, residuals: list[Residual]) -> list[Residual]:
        return residuals

    @property
    def fixed_effects(self) -> "NullModel":
        return self

    @property
    def heritability(self) -> float | None:
        return None

    def folds(self, columns: Indices) -> dict[int, Indices]:
        """Split the columns into those that share their scores: under LOCO, the chromosomes."""
        return {WHOLE: columns} if len(columns) else {}

    def leaving_out(self, fold: int) -> "NullModel":
        return self

    def n_searches_at_once(self, folds: Sequence[int], bytes_each: float) -> int:
        return 1

    @property
    def is_approximate(self) -> bool:
        """Whether the kernel's results for some variants should be made again."""
        return False

    def worth_retesting(self, log_p: Floats, is_scan: bool) -> Indices:
        return np.empty(0, np.int64)

    def exact_tests(self, variants: ColumnSource, plan: Plan, is_thorough: bool) -> Floats:
        return Job([self.scores], is_thorough=is_thorough).results(variants, plan)
