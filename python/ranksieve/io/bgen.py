"""BGEN, through the bgen package."""

import itertools
import logging
import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, notice
from ranksieve._extras import require
from ranksieve._types import Array, Indices
from ranksieve.columns.source import ColumnSource
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, reading, unchanged
from ranksieve.io.plink_tables import Described, read_sample
from ranksieve.io.samples import Samples
from ranksieve.io.variants import loci_of, named_variant

# A certain call must be a whole number, which scaling its stored probability misses by this.
_ROUNDING = 1e-6


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The package logs to the root logger, which would otherwise get a handler for good."""
    logging.root.addHandler(logged := BufferingHandler(1 << 30))
    try:
        with reading(path, "BGEN"):
            yield
            for record in logged.buffer:
                if record.name == "root" and "bgen is malformed" in record.getMessage():
                    raise ValueError(record.getMessage())
    finally:
        logging.root.removeHandler(logged)


class BgenSource(ColumnSource):
    """Each value is the expected copies of the variant's first allele. Haploids count twice."""

    reads_ahead = reopens = True
    bytes_per_value = 4

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path.absolute(), Stamp(path)
        self._open: tuple[int, Any, threading.Lock] | None = None
        with self._reader() as reader:
            header = reader.header
            self.n_samples = header.nsamples
            self.sample_ids = reader.samples if header.has_sample_ids else None
            sites, end = [], 0
            # Reading past the last variant would leave the package's stream failed.
            for v in itertools.islice(reader, header.nvariants):
                sites.append((v.fileoffset, v.rsid or v.varid, v.chrom, v.pos, v.alleles))
                end = v.next_variant_offset
            if end != self.stamp.facts[0] or not self.n_samples:
                raise ValueError(
                    f"its header lists {header.nvariants:,} variants, which don't fill it"
                )
            offsets, ids, chromosomes, positions, alleles = zip(*sites, strict=True)
            first, others = [a[0] for a in alleles], [",".join(a[1:]) for a in alleles]
        self.offsets, self.n_features = np.array(offsets), len(sites)
        self.names = list(map(named_variant, (name or "." for name in ids), chromosomes, positions))
        self.loci = loci_of(chromosomes, positions, first, others)
        self.read(slice(self.n_features - 1, self.n_features))  # a stale index fails here

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        """It stays open, since finding the variants again would take a walk through the file."""
        with unchanged(self.stamp), _reading(self.path):
            if self._open is None or self._open[0] != os.getpid():
                self._open = os.getpid(), require("bgen").BgenReader(self.path), threading.Lock()
            with self._open[2]:
                yield self._open[1]

    def _variants(self, columns: Indices) -> Generator[Any, None, None]:
        with self._reader() as reader:
            for column in columns.tolist():
                variant = reader[column]
                if variant.fileoffset != self.offsets[column]:
                    raise InputError(f"{self.path}.bgi is the index of another file; make it again")
                yield variant

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        out = np.empty((len(columns), self.n_samples), np.float32)
        with reading(self.path, "BGEN"), closing(self._variants(columns)) as variants:
            for k, variant in enumerate(variants):
                whole = np.rint(copies := _copies(variant))
                out[k] = np.where(np.abs(copies - whole) <= _ROUNDING, whole, copies)
        return np.clip(out, 0, 2, out=out).T

    def moments(self, columns: Indices) -> Iterator[tuple[Array, Array]]:
        with reading(self.path, "BGEN"), closing(self._variants(columns)) as variants:
            yield from map(_moments, variants)


def _copies(variant: Any) -> Array:
    is_usual = len(variant.alleles) == 2 and not variant.is_phased and (variant.ploidy == 2).all()
    return np.asarray(2 - variant.alt_dosage if is_usual else _moments(variant)[0])


def _moments(variant: Any) -> tuple[Array, Array]:
    """The means of each person's copies and of their square."""
    chances, ploidy, n_alleles = variant.probabilities, variant.ploidy, len(variant.alleles)
    if ploidy.max() > 2:
        raise InputError(f"the variant at {variant.chrom}:{variant.pos} is polyploid; leave it out")
    if ploidy.max() < 2:
        both, one = chances[:, 0], np.zeros(len(chances))
    elif variant.is_phased:
        a, b = chances[:, 0], chances[:, n_alleles]
        both, one = a * b, a + b - 2 * a * b
    else:
        # Genotypes are in the order 00, 01, 11, 02, 12, 22 and so on.
        both, one = chances[:, 0], chances[:, np.cumsum(np.arange(1, n_alleles))].sum(axis=1)
    both = np.where(ploidy == 2, both, np.where(ploidy == 1, chances[:, 0], np.nan))
    one = np.where(ploidy == 2, one, 0)
    return 2 * both + one, 4 * both + one


def read_bgen(path: Path, options: ReadOptions) -> Contents:
    source, sample = BgenSource(path), options.sample or path.with_suffix(".sample")
    notice(f"{path}: counting each variant's first allele")
    if not (options.sample or sample.exists()):
        return Contents(path, source, Samples(path, source.n_samples, source.sample_ids))
    table = read_sample(sample, options.encoding)
    listed, embedded = table.samples, source.sample_ids
    if listed.count != source.n_samples:
        raise InputError(
            f"{sample} lists {listed.count:,} samples, but {path} has {source.n_samples:,}"
        )
    # Other IDs are a renaming, as a biobank's are for each project, but another order is a mistake.
    for ids in (listed.iids, listed.fids, listed.fids and listed.pairs("_")):
        if embedded and ids and list(ids) != embedded and sorted(ids) == sorted(embedded):
            raise InputError(f"{sample} and {path} have the same sample IDs in different orders")
    return Described(path, source, table)
