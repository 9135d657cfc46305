"""Scoring on a GPU: blocks are read, filled and measured here, and searched there."""

from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve.execution.progress import Progress, Report
from ranksieve.stats.features import Points, count_filled
from ranksieve.stats.problem import Problem
from ranksieve.stats.step import Question, Scan


class DeviceScorer:
    def __init__(self, device: Any, problem: Problem, report: Report) -> None:
        if problem.n_permutations or problem.ties.name == "random":
            raise InputError("alpha and ties='random' run on the CPU only; set device to cpu")
        self.device, self.problem, self.report = device, problem, report

    def __call__(self, question: Question) -> Scan:
        import torch

        from ranksieve.ops._neighbor_losses import neighbor_losses
        from ranksieve.ops._weighted_losses import weighted_scores

        def send(points: Points) -> tuple[Any, Any]:
            return torch.tensor(points.columns, device=self.device).T, torch.tensor(
                points.weights, device=self.device
            )

        problem, features, shared = self.problem, self.problem.features, send(question.base)
        responses = [
            (torch.tensor(y.ranks, dtype=torch.float64, device=self.device), y.nominal)
            for y in problem.responses
        ]
        scores, n_filled = np.full(features.source.n_features, np.nan), 0
        for span in features.source.spans(features.block_bytes, widened=True):
            points, usable, n_missing = features.filled(span)
            if problem.is_plain:
                losses = neighbor_losses(*shared, *send(points), *responses[0])
                found = 1 - losses / problem.response.kernel.null_loss
            else:
                found = weighted_scores(shared, send(points), responses, problem.neighborhood)
            scores[span][usable] = found.cpu().numpy()
            n_filled += count_filled(n_missing, scores[span])
            self.report(Progress(len(question.selected) + 1, span.stop, len(scores)))
        return Scan(scores, n_filled, np.empty(0))
