"""Images with yes/no attributes: CelebA, or an IDX folder whose classes act as attributes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ranksieve._checks import InputError, listing
from ranksieve._extras import require
from ranksieve._types import Array
from ranksieve.io.text.lines import TextFile
from ranksieve.nn.training import seeded
from ranksieve.recipes._images import load_images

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
