"""Redraws the chart of the paper's FOCI from its first table in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"

section = (DOCS / "benchmarks.md").read_text().partition("## The paper's FOCI, one thread")[2]
table = re.search(r"^\|---.*\n((?:\|.*\n)+)", section, re.MULTILINE)
rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table[1].splitlines()]
labels = [f"{data}, {n} x {p}, against {baseline}" for data, n, p, _, baseline, *_ in rows]
ratios = [row[-1] for row in rows]

figure = Figure(figsize=(10, 0.3 * len(rows) + 0.9), layout="constrained")
axes = figure.subplots()
bars = axes.barh(labels, [float(ratio.replace(",", "")) for ratio in ratios], color="#3b6ea5")
axes.bar_label(bars, [f"{ratio}x" for ratio in ratios], padding=3)
axes.set(xscale="log", xlim=(1, 10_000), xlabel="FOCI on one thread: times faster (log scale)")
axes.xaxis.set_major_formatter("{x:,.0f}")
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.png", dpi=110)
