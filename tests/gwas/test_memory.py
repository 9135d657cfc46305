"""What each stage says that it needs, against what it takes under the least budget."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import ranksieve as rs
from support import ROOT


@pytest.mark.slow
@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="resets Linux's peak")
@pytest.mark.parametrize(
    ("kind", "relatives", "n_people"),
    [
        ("quantitative", "none", 30_000),
        ("binary", "none", 20_000),
        ("quantitative", "mixed", 1200),
        ("binary", "mixed", 10_000),
    ],
)
def test_each_stage_declares_its_memory(tmp_path, kind, relatives, n_people):
    done = subprocess.run(
        [sys.executable, "-m", "support.stage_memory", tmp_path, kind, relatives, str(n_people)],
        cwd=ROOT / "tests",
        env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"},  # so that what is freed is returned
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    stages = json.loads(done.stdout)
    assert {*stages} == {*["null models"] * (relatives == "mixed"), "scan", "leads", "partners"}
    assert not {name: sizes for name, sizes in stages.items() if sizes[0] > sizes[1]}
    # A mixed model keeps room for its widest search and solve, which these data don't need.
    least_share = 0.3 if relatives == "none" else 0.04
    assert min(peak / declared for peak, declared in stages.values()) > least_share


def test_many_traits_go_in_batches_within_the_budget():
    rng = np.random.default_rng(0)
    x, y = rng.binomial(2, 0.3, (300, 5000)).astype(np.int8), rng.normal(size=(300, 120))
    expected = rs.gwas(x, y[:, -2:], loci=False)["y1"].scan
    tracemalloc.start()
    studies = rs.gwas(x, y, loci=False, memory="15MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6
    assert studies["y119"].scan.equals(expected)
