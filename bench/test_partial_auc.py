"""PartialAUCLoss beside LibAUC's one-way loss: the same model, batches, steps and tuning."""

import itertools
import time

import numpy as np
import pytest
import torch

from ranksieve import metrics
from ranksieve.nn import PartialAUCLoss
from ranksieve.nn.layers import mlp
from ranksieve.nn.training import seeded, train
from ranksieve.recipes._images import load_images
from support import REAL_DATA

losses = pytest.importorskip("libauc.losses", reason="needs LibAUC: run `make torch-peers`")
optimizers = pytest.importorskip("libauc.optimizers", reason="needs LibAUC: run `make torch-peers`")
FPR, SHIRT, N_SEEDS, LEARNING_RATES = 0.05, 6, 5, (1e-3, 3e-3)


def ours(model, n, rate, tau):
    loss = PartialAUCLoss(FPR, tau=tau)
    return torch.optim.Adam(model.parameters(), rate), lambda scores, y, rows: loss(scores, y)


def libauc(model, n, rate, softness):
    loss = losses.pAUC_DRO_Loss(n, Lambda=softness, device="cpu")
    optimizer = optimizers.SOPAs(model.parameters(), rate, verbose=False, device="cpu")
    return optimizer, lambda scores, y, rows: loss(scores.sigmoid(), y, rows)


def cross_entropy(model, n, rate, decay):
    loss = torch.nn.BCEWithLogitsLoss()
    optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=decay)
    return optimizer, lambda scores, y, rows: loss(scores, y)


METHODS = {ours: (0.3, 1, 3), libauc: (0.1, 1, 10), cross_entropy: (0, 1e-4, 1e-3)}


def trial(parts, method, *settings):
    """The area on the validation and test images, and the seconds that training took."""
    (x, y), *held = parts
    model = mlp([x.shape[1], 64, 1])
    optimizer, loss = method(model, len(x), *settings)
    start = time.perf_counter()
    train(optimizer, lambda rows: loss(model(x[rows])[:, 0], y[rows], rows), len(x), 600, 256)
    seconds = time.perf_counter() - start
    return *(metrics.partial_auc(model(x)[:, 0], y, FPR) for x, y in held), seconds


def tuned(images, method, seed):
    found = []
    for settings in itertools.product(LEARNING_RATES, METHODS[method]):
        with seeded(seed):
            parts = images.split(0.6, 0.2)
            parts = [(part.pixels.flatten(1), (part.targets == SHIRT).float()) for part in parts]
            found.append(trial(parts, method, *settings))
    return max(found)[1:]


@pytest.mark.measurement
@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs RANKSIEVE_DATA, for Fashion-MNIST")
def test_against_libauc(fastest, figure):
    images = load_images(REAL_DATA / "fashion-mnist")
    found, _ = fastest(
        lambda: {m: np.array([tuned(images, m, s) for s in range(N_SEEDS)]).T for m in METHODS}, 1
    )
    for method, (areas, seconds) in found.items():
        detail = f"{method.__name__}: sd {areas.std(ddof=1):.3f}, {seconds.min():.2f} s"
        figure(areas.mean(), "test area", detail=detail)
