"""Each benchmark times ranksieve and a baseline in one run, and checks their ratio."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from baselines import seconds

_lines = []


@pytest.fixture
def fastest(benchmark):
    """Times ranksieve's side: the result, and the least seconds over some rounds."""

    def run(function, rounds=3, before_each=None):
        result = benchmark.pedantic(function, setup=before_each, rounds=rounds)
        return result, benchmark.stats["min"]

    return run


@pytest.fixture
def in_turns(benchmark):
    """The least seconds of two functions that take turns, so that drift affects both alike."""

    def run(ours, theirs, rounds=5):
        times = []
        benchmark.pedantic(ours, setup=lambda: times.append(seconds(theirs, 1)), rounds=rounds)
        return benchmark.stats["min"], min(times)

    return run


@pytest.fixture
def prefix(tmp_path):
    yield tmp_path / "set"
    shutil.rmtree(tmp_path)


@pytest.fixture
def figure(request):
    """Records a measured figure for the summary, and fails if it misses its target."""

    def record(value, unit, at_least=None, at_most=None, detail=""):
        target = f">= {at_least}" if at_least else f"<= {at_most}" if at_most else ""
        _lines.append(f"{request.node.name:58}{value:10.2f} {unit:16}{target:9}{detail}")
        assert (at_least or value) <= value <= (at_most or value)

    return record


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures and targets")
    for line in _lines:
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def first_release():
    """The command that runs Python with release 0834403, which is built once beside this one."""
    root, folder = Path(__file__).parents[1], Path(sys.prefix) / "release-0834403"
    if not folder.exists():
        archive = subprocess.run(["git", "archive", "0834403"], cwd=root, capture_output=True)
        if archive.returncode:
            pytest.skip("needs the repository's history, to build the first release")
        with tempfile.TemporaryDirectory() as source:
            subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
            options = "--quiet", "--no-deps", "--no-build-isolation", "--target", folder
            subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    # Without -S, the editable install would be found first.
    return ["env", f"PYTHONPATH={folder}:{sysconfig.get_path('platlib')}", sys.executable, "-S"]
