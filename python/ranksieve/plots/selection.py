"""A selection's plots: FOCI's score path, all columns' scores, and the sieve's fitted shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._checks import clipped
from ranksieve._types import Floats
from ranksieve.genotypes.variants import Variants
from ranksieve.io.writing import plot_text
from ranksieve.plots.figures import draw_along_genome, label_points, new_figure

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


_ACROSS, _MOST_NAMED, _BLUE = 4, 10, "#0072b2"
# An axis is logarithmic if its last tenth takes this share of its length.
_SKEWED = 0.7


@dataclass(frozen=True)
class Axis:
    name: str
    #: Rising, and then perhaps NaN for the missing values.
    points: Floats
    #: Of a factor's levels.
    labels: Sequence[str] = ()
    is_date: bool = False

    def texts(self) -> list[str]:
        def text(value: float) -> str:
            if value != value:
                return "missing"
            return (
                str(np.datetime64(int(value), "s"))[:10]
                if self.is_date
                else f"{value:,.0f}"
                if 1e3 <= abs(value) < 1e7
                else f"{value:.3g}"
            )

        return [plot_text(clipped(t)[:18]) for t in self.labels or map(text, self.points)]


@dataclass(frozen=True)
class Shape:
    axis: Axis
    #: A row for the response, or for each class.
    effects: Floats


@dataclass(frozen=True)
class Surface:
    first: Axis
    second: Axis
    effects: Floats
    #: The class that it is of, among several.
    label: str


def shapes_figure(
    shapes: Sequence[Shape], surfaces: Sequence[Surface], scale: str, classes: Sequence[str]
) -> Any:
    count = max(len(shapes) + len(surfaces), 1)
    across, down = min(count, _ACROSS), -(-count // _ACROSS)
    figure, grid = new_figure(down, across, (3.3 * across + 0.4, 2.7 * down + 0.3))
    panels = list(grid.flat)
    for axes, shape in zip(panels, shapes, strict=False):
        _draw_shape(axes, shape)
    for axes, surface in zip(panels[len(shapes) :], surfaces, strict=False):
        _draw_surface(figure, axes, surface)
    for axes in panels[len(shapes) + len(surfaces) :]:
        axes.set_axis_off()
    if not shapes:
        panels[0].text(0.5, 0.5, "nothing selected", ha="center")
        return figure
    low, high = (extreme(extreme(s.effects.flat) for s in shapes) for extreme in (min, max))
    for axes in panels[: len(shapes)]:  # one scale, so that sizes can be compared
        axes.set_ylim(low - 0.08 * (high - low) - 1e-9, high + 0.08 * (high - low) + 1e-9)
    if 1 < len(shapes[0].effects) <= _MOST_NAMED:
        lines = [line for line in panels[0].lines if line.get_label() == "effect"]
        figure.legend(
            lines, [*map(plot_text, classes)], loc="outside upper center", ncols=5, frameon=False
        )
    figure.supylabel(plot_text(f"effect on {scale}"), size=10)
    return figure


def _draw_shape(axes: Any, shape: Shape) -> None:
    axis, is_known = shape.axis, ~np.isnan(shape.axis.points)
    x, has_few = axis.points[is_known], bool(axis.labels) or is_known.sum() < 3
    axes.axhline(0, color="0.85", lw=0.8)
    for k, effects in enumerate(shape.effects):
        color = _BLUE if len(shape.effects) == 1 else f"C{k % 10}"
        if has_few:
            axes.plot(effects, "o", color=color, markersize=5, label="effect")
            continue
        places = x.astype("datetime64[s]") if axis.is_date else x
        axes.plot(
            places, effects[is_known], ".-", color=color, markersize=3, lw=1.3, label="effect"
        )
        for value in effects[~is_known]:
            axes.axhline(value, color=color, linestyle=":", lw=1)
            if not k:
                axes.annotate(
                    "missing",
                    (1, value),
                    xycoords=("axes fraction", "data"),
                    ha="right",
                    va="bottom",
                    size=8,
                )
    if has_few:
        slant = (
            {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            if len("".join(axis.texts())) > 20
            else {}
        )
        axes.set_xticks(range(len(axis.points)), axis.texts(), **slant)
        axes.set_xlim(-0.6, len(axis.points) - 0.4)
    elif axis.is_date:
        axes.tick_params(axis="x", labelrotation=30)
    elif x[0] >= 0 and len(x) > 10 and x[-1] - x[-1 - len(x) // 10] > _SKEWED * (x[-1] - x[0]):
        axes.set_xscale("log") if x[0] else axes.set_xscale("symlog", linthresh=x[1])
    else:
        axes.locator_params(axis="x", nbins=4)
    axes.tick_params(labelsize=8)
    axes.set_title(plot_text(clipped(axis.name)), size=10)


def _draw_surface(figure: Any, axes: Any, surface: Surface) -> None:
    size, first, second = np.abs(surface.effects).max() or 1, surface.first, surface.second
    image = axes.imshow(
        surface.effects.T, "RdBu_r", vmin=-size, vmax=size, origin="lower", aspect="auto"
    )
    axes.set_xticks(
        range(len(first.points)), first.texts(), rotation=40, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(second.points)), second.texts())
    axes.set(xlabel=plot_text(clipped(first.name)), ylabel=plot_text(clipped(second.name)))
    axes.set_title(
        plot_text(f"together{surface.label and ', on '}{clipped(surface.label)}"), size=10
    )
    axes.tick_params(labelsize=8)
    figure.colorbar(image, ax=axes).ax.tick_params(labelsize=8)
