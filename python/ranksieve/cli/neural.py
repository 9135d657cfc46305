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
from ranksieve.cli.output import Outcome
from ranksieve.cli.saving import deliver
from ranksieve.io.dataset import Dataset


def diffoci_command(
    common: options.Common,
    given: options.Given = None,
    max_features: options.MaxFeatures = None,
    threshold: Annotated[float | None, Option(help="Keep weights above this.")] = None,
    weight_decay: Annotated[float | None, Option(help="More selects fewer columns.")] = None,
    steps: options.Steps = None,
    learning_rate: options.LearningRate = None,
    device: options.Device = "cpu",
) -> None:
    """Select features by learning a weight for each (difFOCI). Needs torch."""
    settings = _settings(
        common,
        max_features=max_features,
        threshold=threshold,
        weight_decay=weight_decay,
        steps=steps,
        learning_rate=learning_rate,
        device=device,
    )
    with opened(common, given) as data:
        selector = ranksieve.DifFOCISelector(**settings).fit(data, data.y, given=data.given)
    _deliver(common, data, selector, selector.weights_, "The score is the column's weight.")


def mirror_command(
    common: options.Common,
    alpha: Annotated[
        float | None, Option(help="The target FDR; 0.1 by default.", metavar="A")
    ] = None,
    whiten: Annotated[bool, Option("--whiten", help="Decorrelate the columns first.")] = False,
    splits: Annotated[int | None, Option(help="Combine this many splits.", metavar="N")] = None,
    model: Annotated[str | None, Option(help="mlp, cnn, lstm or transformer.")] = None,
    psi: Annotated[str | None, Option(help="sum, min or product.")] = None,
    offset: Annotated[int | None, Option(help="1, or the paper's 0.")] = None,
    steps: options.Steps = None,
    learning_rate: options.LearningRate = None,
    device: options.Device = "cpu",
) -> None:
    """Select features with control of the false discovery rate. Needs torch."""
    settings = _settings(
        common,
        alpha=alpha,
        whiten=whiten,
        n_splits=splits,
        model=model,
        psi=psi,
        offset=offset,
        steps=steps,
        learning_rate=learning_rate,
        device=device,
    )
    with opened(common) as data:
        selector = ranksieve.MirrorSelector(**settings).fit(data, data.y)
    score = "mirror statistic" if selector.n_splits == 1 else "inclusion rate"
    footer = f"The score is the {score}; the target false discovery rate is {selector.alpha:g}."
    _deliver(common, data, selector, selector.statistics_, footer)


def concrete_command(
    common: options.Common,
    n_features: Annotated[
        int, Option("--max-features", "--n-features", "-k", help="How many to select.", metavar="K")
    ] = 10,
    loss: Annotated[str | None, Option(help="For reconstruction: mse or bce.")] = None,
    decoder: Annotated[str | None, Option(help="linear or mlp.")] = None,
    steps: options.Steps = None,
    learning_rate: options.LearningRate = None,
    device: options.Device = "cpu",
) -> None:
    """Select the columns that best rebuild the rest, or predict a named response. Needs torch."""
    settings = _settings(
        common, loss=loss, decoder=decoder, steps=steps, learning_rate=learning_rate, device=device
    )
    with opened(common) as data:
        y = data.y if common.target or common.pheno else None
        selector = ranksieve.ConcreteSelector(n_features, **settings).fit(data, y)
    footer = f"The score is the choice's probability after {selector.convergence_.steps:,} steps."
    _deliver(common, data, selector, selector.probabilities_, footer)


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


def _deliver(
    common: options.Common, data: Dataset, selector: Any, scores: Floats, footer: str
) -> None:
    selected = selector.get_support(indices=True)
    entries = [
        {"name": data.name_of(index), "index": index, "score": float(scores[index])}
        for index in selected[np.argsort(-scores[selected], kind="stable")].tolist()
    ]
    outcome = Outcome(
        selector.n_samples_, data.n_features, entries, footer=footer, all_scores=scores
    )
    deliver(outcome, data, common)
