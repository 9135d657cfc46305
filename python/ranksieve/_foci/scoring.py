"""Scoring one FOCI step: as a pass on threads or a cluster, or on a GPU."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve.data.memory import ArraySource
from ranksieve.data.source import ColumnSource
from ranksieve.dependence.permutations import Permutations
from ranksieve.dependence.points import Points, count_filled
from ranksieve.dependence.problem import Problem
from ranksieve.dependence.step import Question, Scan, joined, scan_blocks
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan
from ranksieve.execution.progress import Progress, Report


def score_step(executor: Executor, problem: Problem, plan: Plan, question: Question) -> Scan:
    features, step = problem.features, len(question.selected) + 1
    # The work is pickled for workers, which get their own columns.
    bare = replace(problem, features=replace(features, source=ArraySource(np.empty((0, 0)))))
    blocks = executor.map_blocks(partial(_work, bare, question), features.source, plan, step=step)
    return joined(part for _, part in blocks)


def _work(
    problem: Problem, question: Question, source: ColumnSource, first: int, plan: Plan
) -> Iterator[tuple[slice, Scan]]:
    features = replace(problem.features, source=source, key_offset=first)
    return scan_blocks(replace(problem, features=features), question, plan.n_threads)


class DeviceScorer:
    def __init__(self, device: Any, problem: Problem, report: Report, n_threads: int) -> None:
        if problem.ties.name == "random":
            raise InputError("ties='random' runs on the CPU only; set device to cpu")
        self.device, self.problem, self.report, self.n_threads = device, problem, report, n_threads

    def __call__(self, question: Question) -> Scan:
        import torch

        from ranksieve.execution.device import sent
        from ranksieve.ops._arguments import chunks
        from ranksieve.ops._nearest_neighbor import ResponseTensors, Weighted, neighbor_scores

        def weighted(points: Points) -> Weighted:
            return Weighted(sent(points.columns, self.device), sent(points.weights, self.device))

        problem, features, batch = self.problem, self.problem.features, question.permutations
        ranks, before = np.array([y.ranks for y in problem.responses]), np.empty(0)
        if batch:
            permutations = Permutations.draw(problem, question.base, len(batch), first=batch.start)
            ranks = np.concatenate([ranks, permutations.ranks])
            before = permutations.scores(question.base, self.n_threads)
        is_nominal = sent(
            np.tile([y.nominal for y in problem.responses], 1 + len(batch)), self.device
        )
        y = ResponseTensors.of(
            sent(ranks, self.device).T, is_nominal, problem.neighborhood, torch.float64
        )

        base, n_filled = weighted(question.base), 0
        scores, best = np.full(features.source.n_features, np.nan), np.full(len(batch), -np.inf)
        for span in features.source.spans(features.block_bytes, widened=True):
            points, usable, n_missing = features.filled(span)
            indices = np.arange(span.start, span.stop)[usable]
            for part in chunks(len(indices), len(ranks)):
                some = weighted(Points(points.columns[part], points.weights[part]))
                by_response = neighbor_scores(base, some, y).unflatten(1, (1 + len(batch), -1))
                found = by_response.mean(2).cpu().numpy()
                scores[indices[part]] = found[:, 0]
                is_open = ~np.isin(indices[part], question.selected)
                best = np.maximum(best, found[is_open, 1:].max(axis=0, initial=-np.inf))
            n_filled += count_filled(n_missing, scores[span])
            self.report(Progress(len(question.selected) + 1, span.stop, len(scores)))
        return Scan(scores, n_filled, best - before)
