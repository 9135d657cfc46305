"""Each benchmark times ranksieve and a baseline in one run, and checks their ratio.

One without a target is marked `measurement`.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from baselines import seconds
from support import ROOT
from targets import Figure, spread

_figures = []


@pytest.fixture
def spreads():
    """Of each side's rounds, in this benchmark."""
    return []


@pytest.fixture
def fastest(benchmark, spreads):
    """Times ranksieve's side: the result, and the least seconds over some rounds."""

    def run(function, rounds=3, before_each=None):
        result = benchmark.pedantic(function, setup=before_each, rounds=rounds)
        spreads.append(spread(benchmark.stats["data"]))
        return result, benchmark.stats["min"]

    return run


@pytest.fixture
def in_turns(fastest, spreads):
    """The least seconds of two functions that take turns, so that drift affects both alike."""

    def run(ours, theirs, rounds=5):
        times = []
        _, least = fastest(ours, rounds, lambda: times.append(seconds(theirs, 1)))
        spreads.append(spread(times))
        return least, min(times)

    return run


@pytest.fixture
def prefix(tmp_path):
    yield tmp_path / "set"
    shutil.rmtree(tmp_path)


@pytest.fixture
def figure(request, spreads):
    """Records a figure for the summary, and fails if it misses its target by over the noise."""

    def record(value, unit, at_least=None, at_most=None, detail=""):
        found = Figure(request.node.name, value, unit, at_least, at_most, spreads, detail)
        is_marked = request.node.get_closest_marker("measurement") is not None
        assert found.has_target != is_marked, "give a target, or mark it as a measurement"
        _figures.append(found)
        assert not found.fails, str(found)

    return record


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    before = len(_figures)
    result = yield
    assert len(_figures) > before, "a benchmark must record a figure"
    return result


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures and targets")
    for found in _figures:
        terminalreporter.write_line(str(found))


@pytest.fixture(scope="session")
def first_release():
    """The command that runs Python with release 0834403, which is built once beside this one."""
    folder = Path(sys.prefix) / "release-0834403"
    if not folder.exists():
        archive = subprocess.run(["git", "archive", "0834403"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip("needs the repository's history, to build the first release")
        with tempfile.TemporaryDirectory() as source:
            subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
            options = "--quiet", "--no-deps", "--no-build-isolation", "--target", folder
            subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    # Without -S, the editable install would be found first.
    return ["env", f"PYTHONPATH={folder}:{sysconfig.get_path('platlib')}", sys.executable, "-S"]
