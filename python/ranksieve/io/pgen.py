"""PLINK 2 sets, through pgenlib."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._extras import require
from ranksieve._types import Array, Indices
from ranksieve.columns.source import ColumnSource
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, member, reading, unchanged
from ranksieve.io.plink import read_bim
from ranksieve.io.plink_tables import Described, read_psam
from ranksieve.io.text import TextFile
from ranksieve.io.variants import loci_of, named_variant


class PgenSource(ColumnSource):
    """Each value counts the copies of any allele but the reference."""

    reads_ahead = reopens = True
    stamp: Stamp | None = None
    allele_offsets = None

    def __init__(self, path: Path, n_samples: int, options: ReadOptions) -> None:
        self.path, self.n_samples, self.stamp = path.absolute(), n_samples, Stamp(path)
        self.encoding, self.bytes_per_value = ("values", 4) if options.dosages else ("calls", 1)
        pvar = member(path.with_suffix(""), ".pvar", ".pvar.zst", ".bim", ".bim.zst")
        file = TextFile(pvar, options.encoding)
        if next(file.lines(), (0, ""))[1].startswith("#"):
            self._read_pvar(pvar)
        else:
            self.names, self.loci = read_bim(file)
            self.n_features = len(self.names)
        self.read(slice(self.n_features - 1, self.n_features))  # a truncated file fails here

    def _read_pvar(self, pvar: Path) -> None:
        with (
            reading(pvar, "a .pvar file"),
            require("pgenlib").PvarReader(os.fsencode(pvar)) as reader,
        ):
            self.n_features = reader.get_variant_ct()
            variants = range(self.n_features)
            chromosomes = [reader.get_variant_chrom(i).decode() for i in variants]
            positions = [reader.get_variant_pos(i) for i in variants]
            ids = (reader.get_variant_id(i).decode() for i in variants)
            self.names = list(map(named_variant, ids, chromosomes, positions))
            references = [reader.get_allele_code(i, 0).decode() for i in variants]
            alternatives = [
                b",".join(
                    reader.get_allele_code(i, k) for k in range(1, reader.get_allele_ct(i))
                ).decode()
                for i in variants
            ]
            is_multiallelic = reader.get_max_allele_ct() > 2
            self.allele_offsets = (
                reader.get_allele_idx_offsets().copy() if is_multiallelic else None
            )
        self.loci = loci_of(chromosomes, positions, alternatives, references)

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        is_calls = self.encoding == "calls"
        out: Array = np.empty((len(columns), self.n_samples), np.int8 if is_calls else np.float32)
        options: dict[str, Any] = {"allele_idx_offsets": self.allele_offsets}
        with (
            unchanged(self.stamp),
            reading(self.path, "the .pgen of its .psam and .pvar"),
            require("pgenlib").PgenReader(
                os.fsencode(self.path), self.n_samples, self.n_features, **options
            ) as reader,
        ):
            read = reader.read_list if is_calls else reader.read_dosages_list
            read(columns.astype(np.uint32), out, 0)
        if not is_calls:
            out[out == -9] = np.nan
        return np.asarray(np.subtract(2, out, out=out).T)


def read_pgen(path: Path, options: ReadOptions) -> Contents:
    psam = read_psam(member(path.with_suffix(""), ".psam", ".fam"), options.encoding)
    return Described(path, PgenSource(path, psam.samples.count, options), psam)
