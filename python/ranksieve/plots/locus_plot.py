"""One locus: its variants by position, beside the trait by genotype."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._types import Floats, Indices
from ranksieve.io.safe_text import plot_text
from ranksieve.plots.figures import new_figure
from ranksieve.plots.genome import label_points, visible

# From each r squared upward. These differ in lightness too, so they stay apart in grey.
_SHADES = {0: "#c4c4c4", 0.2: "#fdd049", 0.4: "#f1853c", 0.6: "#c53b54", 0.8: "#5b1a78"}
_LONGEST_ALLELE = 6


@dataclass(frozen=True)
class LocusPicture:
    title: str
    name: str
    #: What the two axes show.
    x_label: str
    test: str
    x: Floats
    log_p: Floats
    r_squared: Floats
    #: Places in those three.
    lead: int
    credible: Indices
    #: Which counts members without a position too.
    credible_size: int
    #: The other allele and the effect allele, where the input names them.
    alleles: tuple[str, str] | None
    #: As `Locus.by_genotype`.
    by_genotype: Sequence[Sequence[float]]


def locus_figure(pictures: Sequence[LocusPicture], trait: str, kind: str, threshold: float) -> Any:
    size = 11, 3.6 * len(pictures)
    figure, rows = new_figure(len(pictures), 2, size, width_ratios=(2.8, 1))
    for picture, (region, genotypes) in zip(pictures, rows, strict=True):
        _draw_region(region, picture, threshold)
        if picture.by_genotype and kind != "nominal":
            _draw_genotypes(genotypes, picture, trait, kind == "binary")
        else:
            genotypes.set_axis_off()
    return figure


def _draw_region(axes: Any, picture: LocusPicture, threshold: float) -> None:
    x, y, lead = picture.x, np.nan_to_num(picture.log_p) / -np.log(10), [picture.lead]
    shades = np.searchsorted([*_SHADES], picture.r_squared, "right") - 1
    for k, (least, color) in enumerate(_SHADES.items()):
        if len(here := np.flatnonzero(shades == k)):
            here, label = here[visible(x[here], y[here])], f"$r^2$ ≥ {least}" if k else None
            axes.plot(
                x[here], y[here], "o", markersize=4, color=color, label=label, rasterized=True
            )
    if len(members := picture.credible):
        ring = {"markersize": 8.5, "markerfacecolor": "none", "markeredgewidth": 0.8}
        axes.plot(
            x[members], y[members], "ko", **ring, label=f"95% set of {picture.credible_size:,}"
        )
    axes.plot(x[lead], y[lead], "D", markersize=6, color="#0072b2", label="lead")
    axes.axhline(line := -np.log10(threshold), color="0.3", linestyle="--", linewidth=0.8)
    axes.set_ylim(0, 1.2 * max(y.max(), line))
    axes.set(xlabel=plot_text(picture.x_label), ylabel=rf"$-\log_{{10}}$ {plot_text(picture.test)}")
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.set_title(plot_text(picture.title), loc="left", size=11, pad=18)
    spacing = {"borderaxespad": 0, "handletextpad": 0.1, "columnspacing": 0.8}
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=6, frameon=False, fontsize=8, **spacing
    )
    label_points(axes, np.r_[x[lead], x], np.r_[y[lead], y], [picture.name], 1)


def _draw_genotypes(axes: Any, picture: LocusPicture, trait: str, is_binary: bool) -> None:
    """Means with their 95% intervals, over boxes whose whiskers hold 90% of the people."""
    n, means, deviations, *quantiles = np.array(picture.by_genotype).T
    copies, labels = np.flatnonzero(n), ["0", "1", "2"]
    if picture.alleles and n[2]:
        other, effect = (allele[:_LONGEST_ALLELE] for allele in picture.alleles)
        labels = [f"{other}/{other}", f"{other}/{effect}", f"{effect}/{effect}"]
    if not is_binary:
        keys = "whislo", "q1", "med", "q3", "whishi"
        boxes = [dict(zip(keys, np.array(quantiles)[:, k], strict=True)) for k in copies]
        grey = {f"{part}props": {"color": "0.45"} for part in ("box", "whisker", "cap", "median")}
        axes.bxp(boxes, copies, widths=0.55, showfliers=False, **grey)
    errors = 1.96 * deviations[copies] / np.sqrt(n[copies])
    axes.errorbar(copies, means[copies], errors, fmt="o-", color="#0072b2", markersize=4, lw=1.2)
    axes.set_xticks(copies, [f"{plot_text(labels[k])}\nn = {n[k]:,.0f}" for k in copies], size=9)
    axes.set_xlim(copies[0] - 0.5, copies[-1] + 0.5)
    axes.set_ylabel(plot_text(f"{trait}: share of cases" if is_binary else trait))
    if is_binary:
        axes.set_ylim(0, min(axes.get_ylim()[1], 1.02))
