"""A measured figure against its target."""

from dataclasses import dataclass
from statistics import median

import pytest

# A disturbed run must not excuse a real miss.
MOST_NOISE = 0.1


def spread(times):
    """How far the median round lies above the least, as a share. One round shows none."""
    return median(times) / min(times) - 1


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None
    at_most: float | None
    spreads: list[float]
    detail: str

    @property
    def has_target(self):
        return self.at_least is not None or self.at_most is not None

    @property
    def noise(self):
        """Only a ratio of times has any; memory is held to its target exactly."""
        return min(sum(self.spreads), MOST_NOISE) if self.unit.startswith("times") else 0

    @property
    def shortfall(self):
        if self.at_least is not None:
            return 1 - self.value / self.at_least
        return self.value / self.at_most - 1

    @property
    def fails(self):
        return self.has_target and not self.shortfall <= self.noise

    @property
    def verdict(self):
        if not self.has_target:
            return "measurement"
        target = f">= {self.at_least}" if self.at_most is None else f"<= {self.at_most}"
        if self.shortfall <= 0:
            return f"{target} met"
        return f"{target} {'MISSED' if self.fails else f'missed within noise of {self.noise:.0%}'}"

    @property
    def cells(self):
        """A benchmark is named test_CASE_against_BASELINE[PARAMETERS]."""
        name, bracket, parameters = self.name.removeprefix("test_").partition("[")
        case, _, baseline = name.replace("_", " ").partition(" against ")
        ratio = f"{self.value:,.2f} {self.unit}"
        return (
            f"{case} {bracket}{parameters}".strip(),
            baseline or "-",
            ratio,
            self.verdict,
            self.detail,
        )

    def __str__(self):
        return "  ".join(self.cells)


def table(figures):
    rows = [("case", "baseline", "ratio", "target", ""), *(each.cells for each in figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def missed(reason):
    """Marks a benchmark that docs/benchmarks.md lists as missing its target."""
    return pytest.mark.xfail(reason=f"missed: {reason}", raises=Missed)


class Missed(AssertionError):
    pass
