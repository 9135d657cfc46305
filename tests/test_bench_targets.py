"""How the benchmarks judge a figure."""

import pytest

from compare import verdict as change
from targets import Figure, spread


@pytest.mark.parametrize(
    ("value", "unit", "at_least", "at_most", "rounds", "verdict"),
    [
        (3.0, "times faster", 3, None, [1], ">= 3 met"),
        (2.9, "times faster", 3, None, [1], ">= 3 MISSED"),
        (2.9, "times faster", 3, None, [1, 1.05, 9], ">= 3 missed within noise of 5%"),
        (2.6, "times faster", 3, None, [1, 2, 3], ">= 3 MISSED"),
        (13.5, "times the cost", None, 12, [1, 2, 3], "<= 12 MISSED"),
        (513, "MB at peak", None, 512, [1, 2, 3], "<= 512 MISSED"),
        (float("nan"), "times faster", 3, None, [1], ">= 3 MISSED"),
        (0.1, "times faster", None, None, [1], "measurement"),
    ],
)
def test_verdicts(value, unit, at_least, at_most, rounds, verdict):
    figure = Figure("name", value, unit, at_least, at_most, [spread(rounds)], "")
    assert (figure.verdict, figure.fails) == (verdict, "MISSED" in verdict)


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ([1.3, 1.25, 0.9, 1.4, 1.3], "SLOWER"),
        ([0.7, 0.8, 0.75, 1.2, 0.8], "faster"),
        ([1.05, 1.06, 1.04, 1.08, 1.05], ""),
        ([1.3, 0.8, 1.4, 0.9, 1.2], ""),
    ],
)
def test_changes_between_commits(ratios, expected):
    assert change(ratios) == expected
