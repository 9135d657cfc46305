"""Where a rate loss should take its thresholds from, at large and small batches."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import torch
import typer

from accuracy.limits import Check
from ranksieve import metrics
from ranksieve._checks import InputError
from ranksieve.nn import FNRAtFPRLoss
from ranksieve.nn.networks import mlp
from ranksieve.nn.training import seeded, train
from ranksieve.recipes._images import Images, Source, load_images
from ranksieve.recipes._report import Results, Seeds, Steps

FPR = 0.01
SETTINGS: dict[str, dict[str, Any]] = {
    "quantile": {},
    "tracked": {"threshold": "tracked"},
    "tracked, carried for 100 steps": {"threshold": "tracked", "correct_every": 100},
}


def trial(images: Images, loss: FNRAtFPRLoss, batch_size: int, steps: int) -> float:
    training, test = images.split(0.7)
    x, model = training.pixels.flatten(1), mlp([math.prod(images.pixels.shape[1:]), 64, 1])
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    train(
        optimizer,
        lambda rows: loss(model(x[rows]), training.targets[rows]),
        len(x),
        steps,
        batch_size,
    )
    return float(metrics.fnr_at_fpr(model(test.pixels.flatten(1))[:, 0], test.targets, FPR))


def main(
    images: Source = None,
    positive: Annotated[int, typer.Option(help="The class to find; 6 is a shirt.")] = 6,
    seeds: Seeds = 5,
    steps: Steps = 600,
) -> Results:
    """Train an MLP on 70% of the images to tell one class from the rest."""
    loaded = load_images(images)
    if not (loaded.targets == positive).any():
        raise InputError(f"no image is of class {positive}")
    labelled = Images(loaded.pixels, (loaded.targets == positive).float())
    results = Results(f"Test FNR at FPR {FPR}, {seeds} seeds")
    for seed in range(seeds):
        for name, settings in SETTINGS.items():
            for size in (256, 32):
                with seeded(seed):
                    found = trial(labelled, FNRAtFPRLoss(FPR, **settings), size, steps)
                results.add(name, {f"batch {size}": found})
    return results.show()


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main(seeds=3, steps=300)
    tracked = results.mean("tracked", "batch 32")
    yield Check("FNR on digits, tracked at a batch of 32", tracked, most=0.05)
    excess = tracked - results.mean("quantile", "batch 32")
    yield Check("that, less the FNR with quantiles", excess, most=0.01)
