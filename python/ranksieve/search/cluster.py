"""Scoring a step on a Dask cluster."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ranksieve.execution.cluster import Shards
from ranksieve.stats.features import Points
from ranksieve.stats.problem import Problem
from ranksieve.stats.step import Question, Scan, scan


class ClusterScorer:
    def __init__(self, client: Any, problem: Problem, n_threads: int) -> None:
        self.shards = Shards(client, problem.features.source, partial(_shard, problem))
        self.n_threads, self.n_given = n_threads, len(problem.given)
        self.columns: list[Any] = []

    def __call__(self, question: Question, on_columns: Callable[[int], None]) -> Scan:
        base, parts = question.base, []
        for new in range(self.n_given + len(self.columns), len(base)):
            self.columns.append(self.shards.send(Points(base.columns[[new]], base.weights[[new]])))
        asked = list(question.selected), question.permutations.start, question.permutations.stop
        for span, part in self.shards.map(_scan_shard, self.n_threads, *asked, *self.columns):
            parts.append(part)
            on_columns(span.stop)
        return Scan(
            np.concatenate([part.scores for part in parts]),
            sum(part.n_filled for part in parts),
            np.max([part.permuted_gains for part in parts], axis=0),
            sum((Counter(part.routes) for part in parts), Counter[str]()),
        )


def _shard(problem: Problem, span: slice) -> Problem:
    features = problem.features
    return replace(
        problem,
        features=replace(features, source=features.source.shard(span), key_offset=span.start),
    )


def _scan_shard(
    shard: Problem, n_threads: int, selected: list[int], first: int, stop: int, *columns: Points
) -> Scan:
    return scan(shard, Question(sum(columns, shard.given), selected, range(first, stop)), n_threads)
