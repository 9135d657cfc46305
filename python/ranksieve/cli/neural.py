"""The commands that train a network. torch is imported only once one of them runs."""

import sys
from typing import Annotated, Any

import numpy as np
from typer import Option

import ranksieve
from ranksieve._extras import require
from ranksieve._runtime import thread_count
from ranksieve._types import Floats
from ranksieve.cli import options
from ranksieve.cli.inputs import opened
from ranksieve.cli.output import Outcome, show
from ranksieve.columns.dataset import Dataset


def diffoci_command(
    common: options.Common,
    given: options.Given = None,
    max_features: options.MaxFeatures = None,
    threshold: Annotated[float | None, Option(help="Keep weights above this.")] = None,
    weight_decay: Annotated[float | None, Option(help="More selects fewer columns.")] = None,
    steps: options.Steps = None,
    learning_rate: options.LearningRate = None,
) -> None:
    """Select features by learning a weight for each (difFOCI). Needs torch."""
    settings = _settings(
        common,
        max_features=max_features,
        threshold=threshold,
        weight_decay=weight_decay,
        steps=steps,
        learning_rate=learning_rate,
    )
    with opened(common, given) as data:
        selector = ranksieve.DifFOCISelector(**settings).fit(data, data.y, given=data.given)
    show(_outcome(data, selector, selector.weights_, "The score is the column's weight."), common)


def _settings(common: options.Common, **own: Any) -> dict[str, Any]:
    """An estimator's parameters. Those that the user left out keep the estimator's defaults."""
    require("torch").set_num_threads(thread_count(common.threads))
    return {
        "missing": common.missing,
        "y_type": common.y_type,
        "random_state": common.seed,
        "progress": sys.stderr.isatty(),
        **{name: value for name, value in own.items() if value is not None},
    }


def _outcome(data: Dataset, selector: Any, scores: Floats, footer: str) -> Outcome:
    selected = selector.get_support(indices=True)
    entries = [
        {"name": data.name_of(index), "index": index, "score": float(scores[index])}
        for index in selected[np.argsort(-scores[selected], kind="stable")].tolist()
    ]
    return Outcome(selector.n_samples_, data.n_features, entries, footer=footer)
