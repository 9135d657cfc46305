"""What ranksieve is compared with."""

import subprocess
import sys
import timeit

import numpy as np
from scipy.spatial import cKDTree
from scipy.stats import rankdata


def seconds(function, rounds=3):
    return min(timeit.repeat(function, number=1, repeat=rounds))


def kd_tree_scores(base, candidates, y):
    """One FOCI step as other tools do it: a new tree for every candidate. Ignores ties."""
    n = len(y)
    at_most, at_least = rankdata(y, "max").astype(float), rankdata(-y, "max").astype(float)
    offset, spread = at_least @ at_least, at_least @ (n - at_least)

    def score(column):
        points = np.column_stack([base, column])
        nearest = cKDTree(points).query(points, k=2)[1][:, 1]
        return (n * np.minimum(at_most, at_most[nearest]).sum() - offset) / spread

    return lambda: np.array([score(column) for column in candidates.T])


def kd_tree_seconds(x, y, result, n_timed):
    """The time to repeat a search, from `n_timed` columns a step. Checks that it agrees."""
    total = 0.0
    for step, winner in enumerate(result.indices):
        chosen = result.indices[:step]
        others = np.setdiff1d(np.arange(min(x.shape[1], n_timed + 10)), result.indices[: step + 1])
        timed = [winner, *others[: n_timed - 1]]
        base, candidates = (x[:, c] / x[:, c].std(axis=0) for c in (chosen, timed))
        scan = kd_tree_scores(base, np.asfortranarray(candidates), y)
        start = timeit.default_timer()
        assert abs(scan()[0] - result.scores[step]) < 1e-9
        once = timeit.default_timer() - start
        total += (
            (once if once > 1 else min(once, seconds(scan, 2))) / len(timed) * (x.shape[1] - step)
        )
    return total


def extra_megabytes(setup, statement):
    """How far `statement` takes a new process's peak resident size above its size after `setup`."""
    code = (
        f"{setup}\n"
        "def size(key): return int(open('/proc/self/status').read().split(key)[1].split()[0])\n"
        "open('/proc/self/clear_refs', 'w').write('5')\n"
        f"before = size('VmRSS:')\n{statement}\nprint((size('VmHWM:') - before) / 1024)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code]))
