"""A selection's score path, and its Manhattan plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranksieve._types import Floats
from ranksieve.genotypes.variants import Variants
from ranksieve.io.safe_text import plot_text
from ranksieve.plots.genome import draw_along_genome, label_points

_MOST_LABELS = 10
_SELECTED = "#c0392b"


def draw_path(axes: Any, names: Sequence[str], scores: Floats, p_values: Floats | None) -> None:
    steps = np.arange(1, len(names) + 1)
    axes.plot(steps, scores, "o-", color=_SELECTED)
    axes.set(
        title="Score after each step", ylabel="T", xlim=(0.5, len(names) + 0.5 if names else 1)
    )
    axes.set_ylim(min(0, scores.min(initial=0)), 1.2 * scores.max(initial=0.01))
    if len(names) <= 2 * _MOST_LABELS:
        axes.set_xticks(
            steps, map(plot_text, names), rotation=40, ha="right", rotation_mode="anchor"
        )
    else:
        axes.set_xlabel("step")
    if not names:
        axes.text(0.5, 0.5, "nothing selected", ha="center", transform=axes.transAxes)
    if p_values is not None and len(names) <= _MOST_LABELS:
        for step, score, p in zip(steps, scores, p_values, strict=True):
            axes.annotate(
                f"p={p:.2g}", (step, score), (0, 7), textcoords="offset points", ha="center", size=8
            )


def draw_manhattan(
    axes: Any,
    scores: Floats,
    selected: Sequence[int],
    names: Sequence[str],
    variants: Variants | None,
) -> None:
    """Every column's score, along the genome if the file places its columns."""
    x, chosen = draw_along_genome(axes, scores, variants), list(selected)
    axes.plot(x[chosen], scores[chosen], "o", color=_SELECTED, markersize=6)
    axes.margins(x=0.015, y=0.1)
    labels = [f"{rank}. {name}" for rank, name in enumerate(names, 1)]
    label_points(axes, x[chosen], scores[chosen], labels, _MOST_LABELS)
