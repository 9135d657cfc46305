"""Each benchmark times ranksieve and a baseline in one run, and checks their ratio."""

import shutil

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
