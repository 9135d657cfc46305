"""A trait over the nine cells of two variants' genotypes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ranksieve.io.safe_text import plot_text
from ranksieve.plots.figures import new_figure

_COLORS, _MARKERS, _ACROSS = ("#0072b2", "#e69f00", "#5b1a78"), "osD", 3


def pair_figure(pairs: Sequence[Mapping[str, Any]], label: str) -> Any:
    """Each is a row of the table of pairs, with its `cells`. Parallel lines mean no interaction."""
    across, down = min(len(pairs), _ACROSS), -(-len(pairs) // _ACROSS)
    figure, grid = new_figure(down, across, (4.4 * across, 3.8 * down))
    for axes in grid.flat[len(pairs) :]:
        axes.set_axis_off()
    for axes, pair in zip(grid.flat, pairs, strict=False):
        counts, means, deviations = np.array(pair["cells"], float).T.reshape(3, 3, 3)
        errors = 1.96 * np.nan_to_num(deviations) / np.sqrt(np.maximum(counts, 1))
        for k in np.flatnonzero(counts.any(axis=0)):
            x, style = np.arange(3) + 0.06 * (k - 1), {"color": _COLORS[k], "marker": _MARKERS[k]}
            axes.errorbar(x, means[:, k], errors[:, k], markersize=5, lw=1.3, label=str(k), **style)
        first, second = (
            plot_text(pair[f"name_{k}"])
            + f": copies of {plot_text(pair.get(f'effect_allele_{k}') or 'its allele')}"
            for k in (1, 2)
        )
        sizes = (" / ".join(f"{n:,.0f}" for n in row) for row in counts)
        axes.set_xticks(range(3), [f"{k}\n{text}" for k, text in enumerate(sizes)], size=8)
        axes.set(xlabel=first, ylabel=plot_text(label), xlim=(-0.5, 2.5))
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "alignment": "left"}
        axes.legend(title=second, ncols=3, frameon=False, fontsize=9, **place)
    return figure
