"""What ranksieve is compared with."""

import subprocess
import sys
import timeit

import numpy as np
from scipy.spatial import cKDTree
from scipy.stats import rankdata


def seconds(function, rounds=3):
    return min(timeit.repeat(function, number=1, repeat=rounds))


def kd_tree_scores(base, candidates, y, k=1):
    """One FOCI step as other tools do it: a new tree for every candidate. Ignores ties.

    Several neighbours are centred.
    """
    n = len(y)
    at_most, at_least = rankdata(y, "max").astype(float), rankdata(-y, "max").astype(float)
    offset, spread = at_least @ at_least, at_least @ (n - at_least)

    rising = np.sort(at_most)
    means = (np.cumsum(rising) + (n - rising) * rising)[at_most.astype(int) - 1] / n

    def score(column):
        points = np.column_stack([base, column])
        nearest = cKDTree(points).query(points, k=k + 1)[1][:, 1:]
        agreement = np.minimum(at_most[:, None], at_most[nearest]).sum()
        if k == 1:
            return (n * agreement - offset) / spread
        return n * (agreement - means[nearest].sum()) / k / spread

    return lambda: np.array([score(column) for column in candidates.T])


class KdTreeSearch:
    """Repeats a search with k-d trees, on `n_timed` columns a step, and checks that it agrees."""

    def __init__(self, x, y, result, n_timed):
        self.steps, self.least = [], np.inf
        for step, winner in enumerate(result.indices):
            chosen = result.indices[:step]
            pool = np.arange(min(x.shape[1], n_timed + 10))
            timed = [winner, *np.setdiff1d(pool, result.indices[: step + 1])[: n_timed - 1]]
            base, candidates = (x[:, c] / x[:, c].std(axis=0) for c in (chosen, timed))
            scan = kd_tree_scores(base, np.asfortranarray(candidates), y, result.neighbors)
            self.steps.append((scan, result.scores[step], (x.shape[1] - step) / len(timed)))

    def run(self):
        times = []
        for scan, score, scale in self.steps:
            start = timeit.default_timer()
            assert abs(scan()[0] - score) < 1e-9
            times.append((timeit.default_timer() - start) * scale)
        self.least = np.minimum(self.least, times)

    @property
    def seconds(self):
        """For all the columns, from each step's best run."""
        return self.least.sum()


def extra_megabytes(setup, statement):
    """How far `statement` takes a new process's peak resident size above its size after `setup`."""
    code = (
        f"{setup}\n"
        "def size(key): return int(open('/proc/self/status').read().split(key)[1].split()[0])\n"
        "open('/proc/self/clear_refs', 'w').write('5')\n"
        f"before = size('VmRSS:')\n{statement}\nprint((size('VmHWM:') - before) / 1024)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code]))
