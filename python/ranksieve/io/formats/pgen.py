"""PLINK 2 sets, through pgenlib."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import notice
from ranksieve._extras import require
from ranksieve._types import Array, Indices
from ranksieve.data.schema import Schema, Storage
from ranksieve.data.source import ColumnSource
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, member, reading, unchanged
from ranksieve.io.formats.plink import read_bim
from ranksieve.io.formats.plink_tables import Described, read_psam
from ranksieve.io.formats.sites import Sites
from ranksieve.io.text.lines import TextFile

# What a .pgen stores.
_DOSAGE_STEPS = 16384
_MISSING = -9
_VARIANTS_EXAMINED, _VALUES_IN_CACHE = 32, 1 << 16


class PgenSource(ColumnSource):
    """Each value counts the copies of any allele but the reference."""

    stamp: Stamp | None = None
    allele_offsets = None

    def __init__(self, path: Path, n_samples: int, options: ReadOptions) -> None:
        self.path, self.n_samples, self.stamp = path.absolute(), n_samples, Stamp(path)
        in_place = partial(Storage, reads_ahead=True, reopens=True)
        dosages = in_place(4, dosage_steps=_DOSAGE_STEPS)
        self.storage = dosages if options.dosages else in_place(1, "calls")
        pvar = member(path.with_suffix(""), ".pvar", ".pvar.zst", ".bim", ".bim.zst")
        file = TextFile(pvar, options.encoding)
        if next(file.lines(), (0, ""))[1].startswith("#"):
            self._read_pvar(pvar)
        else:
            names, variants = read_bim(file)
            self.schema, self.n_features = Schema(names, variants=variants), len(names)
        self.read(slice(self.n_features - 1, self.n_features))  # a truncated file fails here

    def _read_pvar(self, pvar: Path) -> None:
        sites = Sites()
        with (
            reading(pvar, "a .pvar file"),
            require("pgenlib").PvarReader(os.fsencode(pvar)) as reader,
        ):
            self.n_features = reader.get_variant_ct()
            for i in range(self.n_features):
                alleles = [reader.get_allele_code(i, k) for k in range(reader.get_allele_ct(i))]
                name, chromosome = reader.get_variant_id(i), reader.get_variant_chrom(i)
                site = name.decode(), chromosome.decode(), reader.get_variant_pos(i)
                sites.add(*site, b",".join(alleles[1:]).decode(), alleles[0].decode())
            is_multiallelic = reader.get_max_allele_ct() > 2
            self.allele_offsets = (
                reader.get_allele_idx_offsets().copy() if is_multiallelic else None
            )
        self.schema = Schema(sites.names, variants=sites.table())

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        return self._decoded(columns, is_calls=self.storage.encoding == "calls")

    def has_dosages(self) -> bool:
        """As far as a sample of the variants shows."""
        columns = np.unique(np.linspace(0, self.n_features - 1, _VARIANTS_EXAMINED).astype(int))
        dosages = (
            self._decoded(some, is_calls=False)
            for some in np.split(columns, range(8, len(columns), 8))
        )
        return any((np.abs(each - np.rint(each)) > 0).any() for each in dosages)

    def write_rounded(self, columns: Indices, steps: int, out: Array) -> bool:
        if self.allele_offsets is not None:
            return False
        wanted, width = columns.astype(np.uint32), max(1, _VALUES_IN_CACHE // self.n_samples)
        scratch = np.empty((min(width, len(wanted)), self.n_samples), np.float32)
        with self._opened() as reader:
            for first in range(0, len(wanted), width):
                some = wanted[first : first + width]
                reader.read_dosages_list(some, floats := scratch[: len(some)], 1)
                if not _core.round_dosages(floats, steps, _MISSING, out[first:][: len(some)]):
                    return False
        return True

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        options: dict[str, Any] = {"allele_idx_offsets": self.allele_offsets}
        with (
            unchanged(self.stamp),
            reading(self.path, "the .pgen of its .psam and .pvar"),
            require("pgenlib").PgenReader(
                os.fsencode(self.path), self.n_samples, self.n_features, **options
            ) as reader,
        ):
            yield reader

    def _decoded(self, columns: Indices, is_calls: bool) -> Array:
        out: Array = np.empty((len(columns), self.n_samples), np.int8 if is_calls else np.float32)
        with self._opened() as reader:
            read = reader.read_list if is_calls else reader.read_dosages_list
            read(columns.astype(np.uint32), out, 0)
        if not is_calls:
            out[out == _MISSING] = np.nan
        return np.asarray(np.subtract(2, out, out=out).T)


def read_pgen(path: Path, options: ReadOptions) -> Contents:
    psam = read_psam(member(path.with_suffix(""), ".psam", ".fam"), options)
    source = PgenSource(path, psam.samples.count, options)
    if not options.dosages and source.has_dosages():
        notice(
            f"{path} holds dosages, but only its calls are read, and an uncertain one is missing; "
            "--dosages reads the dosages"
        )
    return Described(path, source, psam)
