"""The scores that a quantitative trait's ranks become. A rank is given as its *place*, which is
2n times (mean rank - 1/2) / n."""

from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats, Indices

#: The first rows, as csrc/study/scan.h has them.
TRAIT, LOCATION, WAVES = 0, 1, slice(2, 8)


@lru_cache(maxsize=4)
def _quantiles(n: int) -> Floats:
    lower = np.fromiter(map(NormalDist().inv_cdf, (np.arange(1, n + 1) / (2 * n)).tolist()), float)
    return np.concatenate([[np.nan], lower, -lower[-2::-1]])


def places_of(values: Floats) -> Indices:
    """Of finite values."""
    ranks = np.empty((1, len(values)))
    _core.rank(_core.Block(np.asarray(values, float)[:, None]), _core.RankMethod.average, 1, ranks)
    return np.asarray(2 * ranks[0] - 1, dtype=np.int64)


def normal_scores(places: Indices) -> Floats:
    return _quantiles(len(places))[places]


def _spread(places: Indices) -> Floats:
    return normal_scores(places_of(np.abs(places - len(places)).astype(float)))


#: The rows after the waves. Each is adjusted for the covariates, and scaled to variance 1.
FURTHER_SCORES: dict[str, Callable[[Indices], Floats]] = {"spread": _spread}
ROW_OF = {"location": LOCATION, "waves": WAVES.start}
ROW_OF |= {name: row for row, name in enumerate(FURTHER_SCORES, WAVES.stop)}
N_SCORES = WAVES.stop + len(FURTHER_SCORES)


def scores_of(places: Indices) -> Floats:
    """All but the trait's own row."""
    scores = np.empty((N_SCORES, len(places)))
    scores[LOCATION], waves = normal_scores(places), scores[WAVES]
    for name, score in FURTHER_SCORES.items():
        scores[ROW_OF[name]] = score(places)
    np.cos(places * (np.pi / (2 * len(places))), out=waves[0])
    twice = 2 * waves[0]
    for k in range(1, len(waves)):
        waves[k] = twice * waves[k - 1] - (waves[k - 2] if k > 1 else 1)
    waves *= np.sqrt(2 * (6 / (np.pi * np.arange(1, len(waves) + 1)) ** 2))[:, None]
    return scores
