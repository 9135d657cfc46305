"""How the library behaves as part of a process: imports, signals, forks, settings."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import ranksieve as rs
from ranksieve._runtime import thread_count
from ranksieve.execution import budget
from support import shapes


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )


def test_import_is_light():
    run = python(
        "import sys, ranksieve; ranksieve.foci([[1], [2], [4]], [1, 2, 3]);"
        "print([m for m in ('torch', 'pandas', 'sklearn', 'scipy', 'pyarrow') if m in sys.modules])"
    )
    assert run.stdout.strip() == "[]", run.stderr


def test_the_instruction_set_can_be_chosen():
    code = "from ranksieve import _core; print(_core.active_isa().name)"
    assert python(code, RANKSIEVE_ISA="baseline").stdout.strip() == "baseline"
    assert "RANKSIEVE_ISA must be one of" in python(code, RANKSIEVE_ISA="sse9").stderr


def test_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert (thread_count(), thread_count(3)) == (7, 3)


@pytest.mark.slow
@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("call", ["codec(x, y", "foci(x[:, :3], y, given=x"])
def test_ctrl_c_interrupts_a_kernel(call, n_threads):
    # Either call would spend many minutes inside one kernel.
    code = (
        "import signal, numpy as np, ranksieve as rs;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "x = np.random.default_rng(0).normal(size=(300_000, 40)); y = x[:, 0];"
        f"print(flush=True); rs.{call}, n_threads={n_threads})"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def first_three(seed):
    return sorted(rs.foci(*shapes.interaction(seed, 2000, 50), max_features=3, n_threads=2).indices)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_children_can_use_threads():
    assert first_three(0) == [0, 1, 2]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(first_three, [0]).get(timeout=60) == [0, 1, 2]


OVERLAPPING_CALLS = """
from concurrent.futures import ThreadPoolExecutor
from threading import Event
import numpy as np, ranksieve as rs, threadpoolctl

def show():
    print(threadpoolctl.threadpool_info()[0]["num_threads"])

def call(own, awaited):
    x = np.random.default_rng(0).normal(size=(200, 5))
    rs.sieve(x, x[:, 0] + x[:, 1], progress=lambda _: (own.set(), awaited.wait(20)))

first_is_in, second_is_in, first_is_out = Event(), Event(), Event()
with ThreadPoolExecutor(2) as pool:
    show()
    first = pool.submit(call, first_is_in, second_is_in)
    first_is_in.wait(20)
    second = pool.submit(call, second_is_in, first_is_out)
    first.result(), show(), first_is_out.set(), second.result(), show()
"""


def test_overlapping_calls_leave_blas_as_it_was():
    before, during, after = python(OVERLAPPING_CALLS, OPENBLAS_NUM_THREADS="2").stdout.split()
    assert (during, after) == ("1", before)


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_the_default_budget_is_within_a_cgroup_s_limit(tmp_path, monkeypatch, line, folder, name):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"7:cpu:/other\n{line}\n")
    (step := tmp_path / "sys/fs/cgroup" / folder / "job/step").mkdir(parents=True)
    (step / name).write_text("max\n")
    (step.parent / name).write_text("2000000\n")
    monkeypatch.setattr(budget, "_cgroup_limits", partial(budget._cgroup_limits, tmp_path))
    with pytest.raises(rs.InputError, match="share of it, has 2MB"):
        rs.foci(*shapes.interaction(0, 5000, 5))
