"""The paper's step, which chooses by every column's exact score. screening.py has the default."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve._foci.search import Choice, Pick, StepRequest
from ranksieve._types import Floats, Indices
from ranksieve.data.memory import ArraySource
from ranksieve.data.source import ColumnSource
from ranksieve.dependence.points import Features, Points, count_filled
from ranksieve.dependence.problem import SCORE_TOLERANCE, Problem
from ranksieve.dependence.step import Scan, joined, scan_blocks, step_needs
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan
from ranksieve.execution.progress import Progress, Report


def best_of(columns: Indices, scores: Floats, score_before: float) -> Pick:
    """Pick the highest score among rising columns. Those that tie with it are its equivalents."""
    highest = np.flatnonzero(scores >= scores.max() - SCORE_TOLERANCE)
    best, *equivalents = columns[highest].tolist()
    score = float(scores[highest[0]])
    return Pick(best, score, score - score_before, 1.0, equivalents)


def open_columns(values: Floats, selected: Sequence[int]) -> Indices:
    """Return the columns that have a value, and are not selected yet."""
    is_open = ~np.isnan(values)
    is_open[[column for column in selected if 0 <= column < len(values)]] = False
    return np.flatnonzero(is_open)


def without_columns(features: Features) -> Features:
    """Return the features without their source, as work for a cluster, which has its own."""
    return replace(features, source=ArraySource(np.empty((0, 0))))


class ExactSteps:
    """The paper's step, which scores every column exactly, on threads, a cluster or a GPU."""

    def __init__(self, problem: Problem, executor: Executor) -> None:
        self.executor = executor
        self.plan = executor.plan(problem.features.source, step_needs(problem))
        self.problem = problem.with_block_bytes(self.plan.block_bytes)
        if self.plan.device is not None and problem.ties.name == "random":
            raise InputError("ties='random' runs on the CPU only; set device to cpu")

    def choose(self, request: StepRequest) -> Choice:
        found = self._scan(request.base, request.number)
        columns = open_columns(found.scores, request.selected)
        pick = best_of(columns, found.scores[columns], request.score) if len(columns) else None
        return Choice(pick, found.scores, found.n_filled)

    def _scan(self, base: Points, step: int) -> Scan:
        problem, executor = self.problem, self.executor
        if self.plan.device is not None:
            return scan_on_device(problem, base, self.plan.device, executor.report, step)
        bare = replace(problem, features=without_columns(problem.features))
        work = partial(_exact_work, bare, base)
        blocks = executor.map_blocks(work, problem.features.source, self.plan, step=step)
        return joined(part for _, part in blocks)


def _exact_work(
    problem: Problem, base: Points, source: ColumnSource, first: int, plan: Plan
) -> Iterator[tuple[slice, Scan]]:
    features = replace(problem.features, source=source, key_offset=first)
    return scan_blocks(replace(problem, features=features), base, plan.n_threads)


def scan_on_device(problem: Problem, base: Points, device: Any, report: Report, step: int) -> Scan:
    """Score every column exactly on a torch device, by comparing all pairs of rows."""
    import torch

    from ranksieve.execution.device import sent
    from ranksieve.ops._nearest_neighbor import ResponseTensors, Weighted, neighbor_scores

    def weighted(points: Points) -> Weighted:
        return Weighted(sent(points.columns, device), sent(points.weights, device))

    ranks = sent(np.array([y.ranks for y in problem.responses]), device)
    is_nominal = sent(np.array([y.nominal for y in problem.responses]), device)
    y = ResponseTensors.of(ranks.T, is_nominal, problem.neighborhood, torch.float64)
    features, on_device, n_filled = problem.features, weighted(base), 0
    scores = np.full(features.source.n_features, np.nan)
    for span in features.source.spans(features.block_bytes, widened=True):
        points, is_usable, n_missing = features.filled(span)
        by_response = neighbor_scores(on_device, weighted(points), y)
        scores[span][is_usable] = by_response.mean(1).cpu().numpy()
        n_filled += count_filled(n_missing, scores[span])
        report(Progress(step, span.stop, len(scores)))
    return Scan(scores, n_filled)
