"""The score path and the Manhattan plot."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ranksieve._types import Floats
from ranksieve.columns.source import Loci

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
        axes.set_xticks(steps, map(_plain, names), rotation=40, ha="right", rotation_mode="anchor")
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
    axes: Any, scores: Floats, selected: Sequence[int], names: Sequence[str], loci: Loci | None
) -> None:
    """Every column's score, along the genome if the file places its columns."""
    x, shades = np.arange(len(scores), dtype=float), np.zeros(len(scores), dtype=bool)
    axes.set_xlabel("column")
    if loci is not None:
        x, shades = _along_genome(axes, loci)
    for shade, color in ((False, "#5d7896"), (True, "#a5b6c9")):
        axes.plot(
            x[shades == shade],
            scores[shades == shade],
            ".",
            markersize=3.5,
            color=color,
            rasterized=True,
        )
    chosen = list(selected)
    axes.plot(x[chosen], scores[chosen], "o", color=_SELECTED, markersize=6)
    for rank, (column, name) in enumerate(zip(chosen[:_MOST_LABELS], names, strict=False), 1):
        is_right = x[column] > 0.8 * x.max()
        axes.annotate(
            f"{rank}. {_plain(name)}",
            (x[column], scores[column]),
            (-6 if is_right else 6, 4 if rank % 2 else -10),
            textcoords="offset points",
            ha="right" if is_right else "left",
            size=8,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
        )
    axes.margins(x=0.015, y=0.1)


def _along_genome(axes: Any, loci: Loci) -> tuple[Floats, Any]:
    x, shades, centres, end = (
        np.zeros(len(loci.positions)),
        np.zeros(len(loci.positions), bool),
        {},
        0.0,
    )
    for index, chromosome in enumerate(
        sorted(set(loci.chromosomes.tolist()), key=_chromosome_order)
    ):
        here = loci.chromosomes == chromosome
        positions = loci.positions[here]
        # A position of 0 or below means unknown. Such variants go at the chromosome's start.
        known = positions[positions > 0]
        offsets = (
            np.maximum(positions - known.min(), 0) if len(known) else np.arange(len(positions))
        )
        x[here], shades[here] = end + offsets, index % 2
        centres[chromosome] = end + offsets.max() / 2
        end += offsets.max() * 1.04 + 1
    if len(centres) <= 40:
        axes.set_xticks(
            list(centres.values()), [_plain(c.removeprefix("chr")) for c in centres], size=8
        )
    axes.set_xlabel("chromosome, by position")
    return x, shades


def _chromosome_order(name: str) -> tuple[float, str]:
    number = re.fullmatch(r"(?:chr)?(\d+)", name)
    return (int(number[1]) if number else np.inf, name)


def _plain(text: str) -> str:
    """matplotlib would read text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
