"""run_peer.py NAME FILE STEPS: times another FOCI package, in whichever environment has it."""

import json
import sys
import time

import numpy as np


def xicorpy(steps):
    from xicorpy import select_features_using_foci

    return lambda x, y: select_features_using_foci(y, x, steps, get_conditional_dependency=True)


def pyfoci(steps):
    from pyFOCI import FOCISelector

    def run(x, y):
        # Taking the first neighbour is its fastest setting, and right where nothing ties.
        found = FOCISelector(steps, None, nn_tie_breaking="first").fit(x, y)
        return found.selected_indices_, found.score_path_

    return run


if __name__ == "__main__":
    name, file, steps = sys.argv[1:]
    try:
        run = {"xicorpy": xicorpy, "pyFOCI": pyfoci}[name](int(steps))
    except ImportError:
        print("null")
        sys.exit()
    data, times = dict(np.load(file)), []
    for _ in range(2):
        start = time.perf_counter()
        indices, scores = run(data["x"], data["y"])
        times.append(time.perf_counter() - start)
    print(json.dumps([[int(i) for i in indices], [float(s) for s in scores], min(times)]))
