"""The kernels' tests, run again on builds with sanitizers."""

import os
import subprocess
import sys

import pytest

from support import ROOT
from support.builds import build

pytestmark = pytest.mark.slow

# It needs only NumPy; the allocators of frame libraries crash TSan.
THREADED = ["csrc/test_threads.py"]
MEMORY = "address,undefined,float-cast-overflow"
AGAINST_BRUTE_FORCE = [
    "dependence/test_step.py::test_matches_brute_force",
    "dependence/test_step.py::test_near_ties_with_a_row_of_the_same_genotype",
    "dependence/test_step.py::test_unscaled_values_beyond_float32",
    "dependence/test_step.py::test_every_algorithm_draws_the_same_missing_values",
    "foci/test_calibration.py::test_permuted_scores_match_brute_force",
    "foci/test_screen.py",
    "cells/test_panel_kernels.py::test_t_matches_brute_force",
    "foci/test_invariance.py::test_types_and_layouts",
    "genotypes/test_block.py",
    "gwas/test_study_statistics.py::test_packed_calls_of_any_shape",
    "dependence/test_xi.py::test_matches_brute_force",
    "gwas/test_sex_chromosomes.py::test_each_chromosome_against_least_squares",
    "dependence/test_neighbors.py::test_responses_share_a_search",
    "dependence/test_bad_input.py",
    "dependence/test_codec.py",
    "io/test_plink.py",
    "dependence/test_rank.py",
]


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's runtime")
@pytest.mark.parametrize(
    ("kinds", "runtime", "is_wide", "tests"),
    [
        pytest.param(MEMORY, "asan", False, THREADED, id="asan and ubsan"),
        pytest.param(
            MEMORY,
            "asan",
            True,
            THREADED + AGAINST_BRUTE_FORCE,
            id="on every instruction set",
            marks=pytest.mark.full,
        ),
        pytest.param("thread", "tsan", False, THREADED, id="tsan", marks=pytest.mark.full),
    ],
)
def test_clean(tmp_path, kinds, runtime, is_wide, tests):
    flags = f"-O1 -g1 -fsanitize={kinds} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    # Optimising pybind11 takes longer than it saves, and no instruction set has threads of its own.
    quicker = {"RANKSIEVE_BINDING_FLAGS": "-O0", "RANKSIEVE_WIDE_VECTORS": is_wide}
    compiler = {"CMAKE_CXX_COMPILER": "g++", "CMAKE_CXX_FLAGS": flags, "RANKSIEVE_CUDA": "OFF"}
    core, _ = build(tmp_path, "_core", **compiler, **quicker)
    # Python doesn't link libstdc++, and without it the runtime can't intercept a throw.
    preloaded = [
        subprocess.check_output(["g++", f"-print-file-name=lib{name}.so"], text=True).strip()
        for name in (runtime, "stdc++")
    ]
    settings = {
        "LD_PRELOAD": " ".join(preloaded),
        "ASAN_OPTIONS": "detect_leaks=0",  # the interpreter frees little at exit
        "TSAN_OPTIONS": "halt_on_error=1",
        "OPENBLAS_NUM_THREADS": "1",
        "RANKSIEVE_TEST_CORE": str(core),
        "RANKSIEVE_EXAMPLES": "12",
    }
    options = ["-q", "-x", "--capture=sys", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "support.builds", *options, f"--basetemp={tmp_path}/files", *tests],
        cwd=ROOT / "tests",
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
