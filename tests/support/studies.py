import numpy as np
import pandas as pd


def assert_same(found, expected):
    assert list(found) == list(expected)
    for one, other in zip(found.values(), expected.values(), strict=True):
        pd.testing.assert_frame_equal(one.scan, other.scan, check_exact=True)
        assert (one.records(), one.inflation) == (other.records(), other.inflation)


def small_cohort():
    """The same in every NumPy. It has two autosomes, X and Y; x1 acts, with x130 as its partner."""
    rng = np.random.RandomState(0)
    x, is_male = rng.binomial(2, 0.4, (120, 250)), np.arange(120) % 2 == 0
    x[is_male, 240:] = 2 * rng.binomial(1, 0.4, (60, 10))
    x[~is_male, 245:] = 0
    y = (x[:, 1] - 0.8) * (0.7 + x[:, 130]) + rng.normal(size=120) / 2
    chromosomes = np.repeat(["1", "2", "X", "Y"], [120, 120, 5, 5])
    return {
        "X": x,
        "y": y,
        "chromosomes": chromosomes,
        "covariates": {"age": np.arange(120) % 7},
        "numeric": "age",
    }
