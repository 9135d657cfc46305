"""Scoring on a GPU: blocks are read, filled and measured here, and searched there."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve.stats.problem import Points, Problem, count_filled
from ranksieve.stats.step import Scan


class DeviceScorer:
    def __init__(self, device: Any, problem: Problem) -> None:
        if problem.n_permutations or problem.ties.name == "random":
            raise InputError("alpha and ties='random' run on the CPU only; set device to cpu")
        self.device, self.problem = device, problem

    def __call__(
        self, base: Points, selected: Sequence[int], on_columns: Callable[[int], None]
    ) -> Scan:
        import torch

        from ranksieve.ops._neighbor_losses import neighbor_losses

        def send(points: Points) -> tuple[Any, Any]:
            return torch.tensor(points.columns, device=self.device).T, torch.tensor(
                points.weights, device=self.device
            )

        features, y = self.problem.features, self.problem.response
        shared, ranks = send(base), torch.tensor(y.ranks, dtype=torch.float64, device=self.device)
        scores, n_filled = np.full(features.source.n_features, np.nan), 0
        for span in features.source.spans(features.block_bytes, widened=True):
            points, usable, n_missing = features.filled(span)
            losses = neighbor_losses(*shared, *send(points), ranks, y.nominal)
            scores[span][usable] = 1 - losses.cpu().numpy() / y.kernel.null_loss
            n_filled += count_filled(n_missing, scores[span])
            on_columns(span.stop)
        return Scan(scores, n_filled, np.empty(0))
