"""Small image sets, and drawing them: digits, an IDX folder, an .npz, or CelebA's attributes."""

import gzip
import math
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from sklearn.datasets import load_digits
from torch import Tensor

from ranksieve._checks import InputError, listing
from ranksieve._runtime import require
from ranksieve._types import Array
from ranksieve.io.text.lines import TextFile
from ranksieve.nn.training import seeded
from ranksieve.plots.figures import new_figure
from ranksieve.recipes._report import save_picture

Source = Annotated[
    Path | None,
    typer.Option(help="An IDX folder, or an .npz of `images` and `targets`. By default, digits."),
]


@dataclass(frozen=True)
class Images:
    #: (n, channels, height, width), in [0, 1].
    pixels: Tensor
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Tensor | slice) -> "Images":
        return Images(self.pixels[rows], self.targets[rows])

    def split(self, *shares: float) -> list["Images"]:
        """Random parts of these shares, and then the rest."""
        sizes = [int(share * len(self)) for share in shares]
        return [
            self[rows] for rows in torch.randperm(len(self)).split([*sizes, len(self) - sum(sizes)])
        ]

    def classes(self) -> Tensor:
        """The targets as codes from 0."""
        classes, codes = self.targets.unique(return_inverse=True)
        if not 2 <= len(classes) <= len(self) // 10:
            raise InputError(f"the targets must be classes, but they take {len(classes)} values")
        return torch.as_tensor(codes)


def load_images(source: Path | None, most: int | None = None) -> Images:
    if source is None:
        digits = load_digits()
        pixels, targets = digits.images / 16, digits.target
    else:
        pixels, targets = _read_idx_folder(source) if source.is_dir() else _read_npz(source)
    if pixels.ndim not in (3, 4) or targets.size != len(pixels):
        raise InputError(
            f"{source}: needs images of shape (n, height, width) or (n, height, width, channels) "
            f"and n targets; got {pixels.shape} and {targets.shape}"
        )
    if pixels.ndim == 3:
        pixels = pixels[:, None]
    elif pixels.shape[3] <= 4:
        pixels = pixels.transpose(0, 3, 1, 2)
    scaled = torch.tensor(pixels[:most], dtype=torch.float32) / (255 if pixels.max() > 1 else 1)
    if not (scaled.min() >= 0 and scaled.max() <= 1 and np.isfinite(targets).all()):
        raise InputError(f"{source}: pixels must lie in [0, 1] or [0, 255], and targets be finite")
    return Images(scaled.contiguous(), torch.tensor(targets.ravel()[:most].astype(np.float32)))


def _read_npz(path: Path) -> tuple[Array, Array]:
    try:
        with np.load(path) as archive:
            return archive["images"], archive["targets"].astype(np.float64)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not an .npz of `images` and `targets`: {error}") from error


def _read_idx_folder(folder: Path) -> tuple[Array, Array]:
    """The first set in the folder by name: t10k, if it holds MNIST's two."""
    found = [sorted(folder.glob(f"*{kind}?idx?-ubyte*")) for kind in ("images", "labels")]
    if not all(found):
        raise InputError(f"{folder} lacks *-images-idx3-ubyte or *-labels-idx1-ubyte")
    return _read_idx(found[0][0]), _read_idx(found[1][0])


def _read_idx(path: Path) -> Array:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4).tolist()
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
    except (OSError, EOFError, ValueError, IndexError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if content[:3] != b"\0\0\x08" or len(values) != math.prod(shape):
        raise InputError(f"{path} is not a whole IDX file of bytes")
    return values.reshape(shape)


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


FASHION = (
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Boot",
)
_CROP, _SIZE = 160, 32


@dataclass(frozen=True)
class Labelled:
    #: Bytes, since CelebA in float32 would take 2.5 GB.
    pixels: Tensor
    labels: Tensor

    def inputs(self, rows: Tensor) -> Tensor:
        return self.pixels[rows].float() / 255


def load_attributes(folder: Path, names: list[str] | None) -> tuple[list[str], list[Labelled]]:
    """The attributes' names, and the training, validation and test sets."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if any(folder.glob("list_attr_celeba.*")):
        names = names or ["High_Cheekbones"]
        return names, _load_celeba(folder, names)
    if not any(folder.glob("*idx3-ubyte*")):
        raise InputError(f"{folder} holds neither list_attr_celeba.txt nor IDX images")
    names = names or ["Shirt"]
    classes = torch.tensor([int(n) if n.isdecimal() else _place(n, list(FASHION)) for n in names])
    with seeded(0):
        parts = load_images(folder).split(0.6, 0.2)
    return names, [
        Labelled((part.pixels * 255).round().byte(), (part.targets[:, None] == classes).float())
        for part in parts
    ]


def _place(name: str, known: list[str]) -> int:
    lowered = [each.lower() for each in known]
    if name.lower() not in lowered:
        raise InputError(f"there is no attribute {name!r}; choose from {listing(known, 40)}")
    return lowered.index(name.lower())


def _read_list(folder: Path, stem: str) -> tuple[Path, list[list[str]]]:
    """The original's blank-separated lists, or a common copy's CSV."""
    path = folder / f"{stem}.csv"
    path = path if path.exists() else path.with_suffix(".txt")
    return path, [line.replace(",", " ").split() for _, line in TextFile(path).lines()]


def _load_celeba(folder: Path, names: list[str]) -> list[Labelled]:
    path, rows = _read_list(folder, "list_attr_celeba")
    header = next((row for row in rows if len(row) > 1), [])
    known = [name for name in header if name != "image_id"]
    columns = [1 + _place(name, known) for name in names]
    rows = rows[rows.index(header) + 1 :]
    for row in rows:
        if len(row) != 1 + len(known) or not set(row[1:]) <= {"-1", "1"}:
            raise InputError(f"{path}: {row[0]} needs {len(known)} values, each -1 or 1")
    labels = torch.tensor([[row[column] == "1" for column in columns] for row in rows]).float()

    path, partition = _read_list(folder, "list_eval_partition")
    part_of = {row[0]: row[-1] for row in partition}
    if unplaced := [row[0] for row in rows if part_of.get(row[0]) not in ("0", "1", "2")]:
        raise InputError(f"{path} gives no partition (0, 1 or 2) for {listing(unplaced)}")
    parts = torch.tensor([int(part_of[row[0]]) for row in rows])
    if len(parts.unique()) < 3:
        raise InputError(f"{path} needs training (0), validation (1) and test (2) images")

    images = folder / "img_align_celeba"
    images = images / images.name if (images / images.name).is_dir() else images
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        pixels = torch.from_numpy(
            np.stack(list(pool.map(_read_face, (images / row[0] for row in rows))))
        )
    return [Labelled(pixels[parts == part], labels[parts == part]) for part in range(3)]


def _read_face(path: Path) -> Array:
    pillow = require("PIL.Image")
    try:
        with pillow.open(path) as image:
            left, top = (image.width - _CROP) // 2, (image.height - _CROP) // 2
            face = image.convert("RGB").crop((left, top, left + _CROP, top + _CROP))
    except OSError as error:
        raise InputError(f"can't read {path}: {error}") from error
    return np.asarray(face.resize((_SIZE, _SIZE), pillow.Resampling.BILINEAR)).transpose(2, 0, 1)
