"""Small image sets: scikit-learn's digits, an IDX folder (as MNIST comes), or an .npz."""

import gzip
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from sklearn.datasets import load_digits
from torch import Tensor

from ranksieve._checks import InputError
from ranksieve._types import Array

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
