"""Fitting a study's passes into the memory budget, and running them with a progress report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ranksieve._types import Floats, Indices
from ranksieve.execution.budget import budget_bytes, fit_budget, least_bytes
from ranksieve.execution.options import Execution
from ranksieve.execution.progress import Progress, Report
from ranksieve.study.needs import Load, needs_of
from ranksieve.study.passes import Job, Variants


class Scheduler:
    def __init__(self, variants: Variants, execution: Execution, report: Report) -> None:
        self.variants, self.execution, self.report = variants, execution, report
        #: The bytes that are held throughout, or for a moment between passes.
        self.beside = 0.0
        self._n_passes = 0

    def fits(self, loads: Sequence[Load]) -> bool:
        """Whether these can share a pass, on all the threads."""
        source, memory = self.variants.source, self.execution.memory
        least = least_bytes(source, needs_of(source, loads, self.beside), self.execution.n_threads)
        return least <= budget_bytes(memory) / (2 if memory is None else 1)

    def _least(self, load: Load) -> float:
        source = self.variants.source
        return least_bytes(source, needs_of(source, [load], self.beside))

    def require_room_for_each(self, loads: Sequence[Load]) -> None:
        self.sized_for([max(loads, key=self._least)])

    def spare(self, loads: Sequence[Load]) -> float:
        """The bytes that the largest of these leaves."""
        memory = self.execution.memory
        return budget_bytes(memory) / (2 if memory is None else 1) - max(map(self._least, loads))

    def count_a_pass(self, n_variants: int) -> None:
        """Report one that was made elsewhere."""
        self._n_passes += 1
        self.report(Progress(self._n_passes, n_variants, n_variants))

    def sized_for(self, loads: Sequence[Load]) -> Variants:
        """With the block size and threads that the budget leaves. Refuses what it can't hold."""
        source, execution = self.variants.source, self.execution
        needs = needs_of(source, loads, self.beside)
        block_bytes, n_threads = fit_budget(source, needs, execution.memory, execution.n_threads)
        return replace(self.variants, block_bytes=block_bytes, n_threads=n_threads)

    def run(
        self, job: Job, loads: Sequence[Load], start: int = 0, columns: Indices | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """Over all the columns, or some, which are then numbered from 0."""
        variants, execution = self.sized_for(loads), self.execution
        variants = variants if columns is None else variants.among(columns)
        if execution.client is not None:
            n_threads = min(variants.n_threads, execution.n_task_threads)
            variants = replace(variants, client=execution.client, n_threads=n_threads)
        self._n_passes += 1
        for span, results in variants.run(job, start):
            yield span, results
            self.report(Progress(self._n_passes, span.stop, variants.source.n_features))
