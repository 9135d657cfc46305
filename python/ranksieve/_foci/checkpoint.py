"""A search's steps so far, as JSON, with what identifies its data and options."""

import base64
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, notice, warn
from ranksieve._foci.search import Pick, Steps
from ranksieve.dependence.problem import Problem
from ranksieve.execution.checkpoints import CheckpointFile, digest

FORMAT = 1
# What a file without these keys was made with.
_OF_OLDER_FILES = {"neighbors": 1, "centered": False}


class Checkpoint:
    def __init__(self, path: Path, problem: Problem) -> None:
        self.file, self.problem = CheckpointFile(path, "foci", FORMAT), problem
        self.has_failed = False

    def load(self) -> Steps:
        """The saved steps, or none if the file doesn't exist yet."""
        saved = self.file.load(
            _options_and_shape(self.problem), lambda: _digests(self.problem), _OF_OLDER_FILES
        )
        if saved is None:
            return Steps()
        notice(f"{self.file.path}: resuming after {counted(len(saved['picks']), 'step')}")
        marginal_scores = np.frombuffer(base64.b64decode(saved["marginal_scores"]), "<f8").astype(
            float
        )
        return Steps([Pick(**pick) for pick in saved["picks"]], marginal_scores, saved["n_filled"])

    def save(self, steps: Steps) -> None:
        marginal_scores = np.asarray(steps.marginal_scores, "<f8").tobytes()
        try:
            self.file.save(
                picks=[asdict(pick) for pick in steps.picks],
                n_filled=steps.n_filled,
                marginal_scores=base64.b64encode(marginal_scores).decode(),
            )
        except InputError as error:
            if not self.has_failed:
                warn(f"{error}; the search goes on, and tries again after each step")
            self.has_failed = True


def _options_and_shape(problem: Problem) -> dict[str, Any]:
    """All that a step's scores depend on. The stopping rules may change between runs."""
    features = problem.features
    return {
        "n_samples": features.n_samples,
        "n_features": features.source.n_features,
        "y_type": ", ".join("nominal" if y.nominal else "ordered" for y in problem.responses),
        "neighbors": problem.neighborhood.k,
        "centered": problem.neighborhood.centered,
        "standardize": {"deviation": "scale", "range": "bounded"}.get(
            features.scaling.name, "none"
        ),
        "ties": problem.ties.name,
        "missing": features.missing,
        "the seed": features.seed,
        "the number of permutations (set by alpha)": problem.n_permutations,
    }


def _digests(problem: Problem) -> dict[str, str]:
    features = problem.features
    return {
        "y": digest(
            *(y.ranks for y in problem.responses),
            *([] if features.rows is None else [features.rows]),
        ),
        "given": digest(problem.given.columns.T),
        "X": digest(features.source),
    }
