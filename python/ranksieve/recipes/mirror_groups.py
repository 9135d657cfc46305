"""The mirror selector on strongly correlated columns: alone, whitened and in groups."""

import warnings
from typing import Any

import numpy as np
from sklearn.preprocessing import scale

import ranksieve as rs
from ranksieve._types import Floats, Mask
from ranksieve.recipes._designs import fdr_and_power, simulate, with_response
from ranksieve.recipes._images import Source, load_images
from ranksieve.recipes._report import Results, Seeds, run

N_CAUSAL = 30


def measure(data: tuple[Floats, Floats, Mask], **settings: Any) -> dict[str, float]:
    """A group is true if it holds a causal column."""
    x, y, truth = data
    with warnings.catch_warnings(action="ignore", category=rs.RanksieveWarning):
        selector = rs.MirrorSelector(**settings).fit(x, y)
    units = getattr(selector, "groups_", np.arange(len(truth)))
    selected, truth = (np.bincount(units, each) > 0 for each in (selector.support_, truth))
    return fdr_and_power(selected, truth) | {"candidates": len(truth)}


def main(images: Source = None, seeds: Seeds = 20) -> Results:
    """Simulate the paper's response from 30 columns, of real pixels or of blocks with r = 0.8."""
    pixels = load_images(images, most=10_000).pixels.flatten(1).double().numpy()
    results = Results(f"alpha = 0.1, {seeds} seeds")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        x = pixels[rng.permutation(len(pixels))[:5000]]
        tall = with_response(rng, scale(x[:, x.std(axis=0) > 0]), N_CAUSAL)
        wide = simulate(seed, "blocks", 1500, 2000, N_CAUSAL)
        for name, data, settings in (
            ("pixels", tall, {}),
            ("pixels, whitened", tall, {"whiten": True}),
            ("pixels, groups", tall, {"groups": "auto"}),
            ("blocks", wide, {}),
            ("blocks, groups", wide, {"groups": "auto"}),
        ):
            results.add(name, measure(data, random_state=seed, **settings))
    return results.show()


if __name__ == "__main__":
    run(main)
