"""A study's Manhattan plot, beside its QQ plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._types import Floats, Indices
from ranksieve.genotypes.variants import Variants
from ranksieve.io.safe_text import plot_text
from ranksieve.plots.figures import new_figure
from ranksieve.plots.genome import SHADES, draw_along_genome, label_points, visible

# Shapes and colours that stay apart in grey, and to colour-blind eyes.
_STYLES = {
    "additive": ("o", "#d55e00"),
    "dominance": ("s", "#009e73"),
    "spread": ("D", "#e69f00"),
    "shape": ("^", "#cc79a7"),
    "environment": ("P", "#0072b2"),
    "interaction": ("*", "#111111"),
}
_MOST_LABELS = 20
# Above this height the axis turns logarithmic, if a peak would otherwise flatten the rest.
_KNEE, _TALL = 20, 80
_LABEL = r"$-\log_{10}$ p_any"


@dataclass(frozen=True)
class Mark:
    #: Among the tested variants.
    place: int
    name: str
    effect: str
    #: The natural logarithm of the p-value to draw it at, if not its own.
    log_p: float | None


def study_figure(
    trait: str,
    columns: Indices,
    variants: Variants | None,
    log_p: Floats,
    marks: Sequence[Mark],
    threshold: float,
    inflation: float,
) -> Any:
    figure, ((manhattan, qq),) = new_figure(1, 2, (14, 4.6), width_ratios=(2.7, 1))
    heights, line = log_p / -np.log(10), -np.log10(threshold)
    marked = np.array(
        [heights[m.place] if m.log_p is None else m.log_p / -np.log(10) for m in marks]
    )
    top = max(heights.max(), marked.max(initial=0), line)
    for axes in (manhattan, qq):
        _set_height(axes, top)
    manhattan.set_title(plot_text(trait), loc="left")
    manhattan.set_ylabel(_LABEL)
    manhattan.axhline(
        line, color="0.3", linestyle="--", linewidth=0.8, label=f"threshold {threshold:.2g}"
    )
    x = draw_along_genome(manhattan, heights, variants, columns)[[mark.place for mark in marks]]
    manhattan.margins(x=0.015)
    _draw_marks(manhattan, x, marked, marks)
    _draw_qq(qq, heights, inflation)
    return figure


def _set_height(axes: Any, top: float) -> None:
    if top <= _TALL:
        axes.set_ylim(0, 1.15 * top)
        return

    def squeezed(y: Floats) -> Any:
        return np.minimum(y, _KNEE) + _KNEE * np.log(np.maximum(y, _KNEE) / _KNEE) / 2

    def restored(y: Floats) -> Any:
        return np.minimum(y, _KNEE) * np.exp(2 * np.maximum(y - _KNEE, 0) / _KNEE)

    axes.set_yscale("function", functions=(squeezed, restored))
    ticks = [0, 5, 10, 15, *(k * 10**power for power in range(1, 9) for k in (2, 5, 10))]
    axes.set_yticks(ticks, map(str, ticks))
    axes.set_ylim(0, restored(1.12 * squeezed(np.array(top))))


def _draw_marks(axes: Any, x: Floats, y: Floats, marks: Sequence[Mark]) -> None:
    for effect, (shape, color) in _STYLES.items():
        if here := [k for k, mark in enumerate(marks) if mark.effect == effect]:
            size = 9 if shape == "*" else 5.5
            axes.plot(x[here], y[here], shape, color=color, markersize=size, label=effect)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=7,
        frameon=False,
        fontsize=8,
        borderaxespad=0,
        handletextpad=0.3,
        columnspacing=1,
    )
    order = np.argsort(-y, kind="stable")
    label_points(axes, x[order], y[order], [marks[k].name for k in order], _MOST_LABELS)


def _draw_qq(axes: Any, heights: Floats, inflation: float) -> None:
    observed = np.sort(heights)[::-1]
    expected = -np.log10((np.arange(len(observed)) + 0.5) / len(observed))
    shown = visible(expected, axes.yaxis.get_transform().transform(observed))
    axes.plot([0, expected[0]], [0, expected[0]], color="0.3", linewidth=0.8)
    axes.plot(
        expected[shown], observed[shown], ".", markersize=3.5, color=SHADES[0], rasterized=True
    )
    axes.set(xlabel=f"expected {_LABEL}", ylabel="observed", xlim=(0, None))
    axes.set_title(f"inflation {inflation:.2f}")
