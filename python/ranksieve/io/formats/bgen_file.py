"""The bytes of a BGEN: its header, and each variant's names and inflated probabilities."""

import os
import sys
from typing import BinaryIO, NamedTuple

import deflate
import numpy as np

from ranksieve._types import Array

_ZLIB, _ZSTD = 1, 2
# In bytes a person. It holds 32-bit probabilities of a diploid's 32 alleles.
_LARGEST_BLOCK = 4096


class Site(NamedTuple):
    name: str
    chromosome: str
    position: int
    alleles: list[str]
    #: Of its probabilities, as they are stored next.
    n_bytes: int


class BgenFile:
    """Raises ValueError for what breaks the format. Each thread needs its own."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size
        self.first_offset, length = self._number(4) + 4, self._number(4)
        self.n_variants, self.n_samples = self._number(4), self._number(4)
        if self._bytes(4) not in (b"bgen", bytes(4)) or length < 20:
            raise ValueError("its first bytes are wrong")
        file.seek(length)
        flags, self._ids_offset = self._number(4), length + 4
        self.compression, self.layout, self._has_ids = flags & 3, flags >> 2 & 15, flags >> 31
        if self.layout not in (1, 2) or self.compression > _ZSTD:
            raise ValueError("it is not of version 1.1, 1.2 or 1.3")

    def _bytes(self, count: int) -> bytes:
        # A damaged length must not be allocated.
        if count > self.size or len(found := self.file.read(count)) < count:
            raise ValueError("it ends too soon")
        return found

    def _number(self, width: int) -> int:
        return int.from_bytes(self._bytes(width), "little")

    def _text(self, width: int = 2) -> str:
        return self._bytes(self._number(width)).decode()

    def sample_ids(self) -> list[str] | None:
        if not self._has_ids:
            return None
        self.file.seek(self._ids_offset)
        length, count = self._number(4), self._number(4)
        block, ids, end = self._bytes(max(length - 8, 0)), list[str](), 0
        while end + 2 <= len(block) and len(ids) < count:
            start, end = end + 2, end + 2 + block[end] + 256 * block[end + 1]
            ids.append(block[start:end].decode())
        if not len(ids) == count == self.n_samples or end > len(block):
            raise ValueError("its sample IDs don't match its header")
        return ids

    def site(self, offset: int) -> Site:
        is_first = self.layout == 1
        self.file.seek(offset + 4 * is_first)
        variant_id, rsid, chromosome = self._text(), self._text(), self._text()
        position, n_alleles = self._number(4), 2 if is_first else self._number(2)
        if not n_alleles:
            raise ValueError("a variant has no alleles")
        alleles = [self._text(4) for _ in range(n_alleles)]
        n_bytes = 6 * self.n_samples if is_first and not self.compression else self._number(4)
        return Site(rsid or variant_id, chromosome, position, alleles, n_bytes)

    def probabilities(self, site: Site) -> Array:
        """Of the site that was read last."""
        stored, size = memoryview(self._bytes(site.n_bytes)), 6 * self.n_samples
        if not self.compression:
            return np.frombuffer(stored, np.uint8)
        if self.layout == 2:
            stored, size = stored[4:], int.from_bytes(stored[:4], "little")
        if not 0 < size <= max(_LARGEST_BLOCK * self.n_samples, 1 << 24):
            raise ValueError(f"a variant claims {size:,} bytes")
        inflate = deflate.zlib_decompress if self.compression == _ZLIB else _zstd_decompress
        return np.frombuffer(inflate(stored, size), np.uint8)

    def ploidy(self, site: Site) -> Array:
        if self.layout == 1:
            return np.full(self.n_samples, 2)
        if len(found := self.probabilities(site)[8:][: self.n_samples]) < self.n_samples:
            raise ValueError("a variant is too short")
        return np.asarray(found & 63)


def _zstd_decompress(stored: memoryview, size: int) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor().decompress(stored, size)
