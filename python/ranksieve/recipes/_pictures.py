"""Rows of small images."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from ranksieve.plots.figures import new_figure
from ranksieve.recipes._report import save_picture


def save_image_rows(rows: Mapping[str, Tensor], path: Path) -> None:
    """Each entry is a titled row of (n, channels, height, width) images in [0, 1]."""
    n = max(len(images) for images in rows.values())
    figure, axes = new_figure(len(rows), n, size=(0.8 * n + 1.6, 0.85 * len(rows)))
    for axis in axes.flat:
        axis.set(xticks=[], yticks=[])
    for (title, images), row in zip(rows.items(), axes, strict=True):
        row[0].set_ylabel(title, rotation=0, ha="right", va="center")
        for axis, image in zip(row, images.detach().clamp(0, 1), strict=False):
            shown = image[:3].permute(1, 2, 0) if len(image) >= 3 else image[0]
            axis.imshow(shown.numpy(), cmap="cividis", vmin=0, vmax=1)
    save_picture(figure, path)
