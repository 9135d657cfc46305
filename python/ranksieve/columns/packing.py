"""Genotype calls at two bits each, as a .bed holds them."""

import numpy as np

from ranksieve._types import Array

_CODE_OF_COPIES = np.array([3, 2, 0, 1], np.uint8)


def packed_calls(copies: Array) -> Array:
    """From integers of shape (variants, people), in which 3 and -1 are missing."""
    codes = np.pad(_CODE_OF_COPIES[copies], ((0, 0), (0, -copies.shape[1] % 4)))
    return np.ascontiguousarray(
        codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    )
