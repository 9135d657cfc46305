"""A FOCI step as the work of a pass."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ranksieve.data.memory import ArraySource
from ranksieve.data.source import ColumnSource
from ranksieve.dependence.problem import Problem
from ranksieve.dependence.step import Question, Scan, joined, scan_blocks
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan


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
