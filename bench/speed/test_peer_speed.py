"""Other FOCI packages on one thread. `make peers` installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ranksieve as rs
from baselines import seconds
from support import PAPER, shapes

OWN_ENVIRONMENT = Path(sys.prefix) / "peers" / "bin" / "python"
STEPS, N_TIMED = 3, 300


@pytest.mark.parametrize("peer", ["xicorpy", "pyFOCI"])
@pytest.mark.full
def test_foci_against_a_peer(fastest, figure, tmp_path, peer):
    x, y = shapes.interaction(0, 2000, 10_000)
    x /= x.std(axis=0)  # xicorpy scales nothing
    np.savez(tmp_path / "data.npz", x=x[:, :N_TIMED], y=y)
    python = OWN_ENVIRONMENT if OWN_ENVIRONMENT.exists() else sys.executable
    command = [python, Path(__file__).with_name("run_peer.py"), peer, tmp_path / "data.npz"]
    printed = subprocess.check_output(
        [*command, str(STEPS)], env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    if (found := json.loads(printed)) is None:
        pytest.skip(f"{peer} is not installed; run `make peers`")
    indices, scores, theirs = found

    result, ours = fastest(lambda: rs.foci(x, y, max_features=STEPS, n_threads=1, **PAPER))
    assert indices == result.indices.tolist()
    np.testing.assert_allclose(scores, result.scores, rtol=0, atol=1e-9)
    theirs *= x.shape[1] / N_TIMED
    default = seconds(lambda: rs.foci(x, y, n_threads=1))
    detail = f"{ours:.2f} s, {theirs:.0f} s; with our defaults, {default:.2f} s"
    figure(theirs / ours, "times faster", at_least=100, detail=detail)
