"""BGEN, through the bgen package."""

import itertools
import logging
import os
import threading
import warnings
from array import array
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
from ranksieve.genotypes.variants import UNSTATED
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, reading, unchanged
from ranksieve.io.plink_tables import Described, read_sample
from ranksieve.io.samples import Samples
from ranksieve.io.sites import Sites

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


class _OpenFile:
    def __init__(self, path: Path) -> None:
        self.process, self.lock = os.getpid(), threading.Lock()
        self.reader = require("bgen").BgenReader(path)
        self.first = next(self.reader)
        with warnings.catch_warnings(action="ignore"):
            self._kind, (self._stream, _, *self._layout) = self.first.__reduce__()

    def variant_at(self, offset: int) -> Any:
        """Made as its pickle would be, since indexing the reader takes a kilobyte a variant."""
        return self._kind(self._stream, offset, *self._layout)


class BgenSource(ColumnSource):
    """Each value is the expected copies of the variant's first allele. Haploids count twice."""

    reads_ahead = reopens = True
    bytes_per_value = 4
    # A multiple of 255 holds 8-bit probabilities exactly.
    dosage_steps = 255 * 128
    _open: _OpenFile | None

    def __init__(self, path: Path, sites: Sites) -> None:
        self.path, self.stamp, self._open = path.absolute(), Stamp(path), None
        with self._opened() as file:
            reader, header, offsets, end = file.reader, file.reader.header, array("q"), 0
            self.n_samples, self.n_features = header.nsamples, header.nvariants
            self.sample_ids = reader.samples if header.has_sample_ids else None
            # Reading past the last variant would leave the package's stream failed.
            for v in itertools.chain([file.first], itertools.islice(reader, self.n_features - 1)):
                first, *others = v.alleles
                sites.add(v.rsid or v.varid, v.chrom, v.pos, first, ",".join(others))
                offsets.append(v.fileoffset)
                end = v.next_variant_offset
            if end != self.stamp.facts[0] or not self.n_samples:
                raise ValueError(
                    f"its header lists {header.nvariants:,} variants, which don't fill it"
                )
            if (
                Path(f"{path}.bgi").exists()
                and reader[self.n_features - 1].fileoffset != offsets[-1]
            ):
                raise InputError(f"{path}.bgi is the index of another file; make it again")
        self.offsets = np.array(offsets)
        self.names, self.variants = sites.names, sites.table(self._stated_ploidy(sites))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    @contextmanager
    def _opened(self) -> Iterator[_OpenFile]:
        with unchanged(self.stamp), _reading(self.path):
            if self._open is None or self._open.process != os.getpid():
                self._open = _OpenFile(self.path)
            with self._open.lock:
                yield self._open

    def _variants(self, columns: Indices) -> Generator[Any, None, None]:
        with self._opened() as file:
            yield from map(file.variant_at, self.offsets[columns].tolist())

    def _stated_ploidy(self, sites: Sites) -> Array:
        """Ploidy is compressed with the probabilities, so three variants speak for a chromosome,
        unless they disagree."""

        def of(columns: Indices) -> list[int]:
            with reading(self.path, "BGEN"), closing(self._variants(columns)) as variants:
                found = [sites.stated_ploidy(v.chrom, v.ploidy) for v in variants]
            return [UNSTATED if each in range(3, 64) else each for each in found]

        stated, first = np.empty(self.n_features, np.uint8), 0
        for _, run in itertools.groupby(sites.chromosomes):
            columns = np.arange(first, first := first + sum(1 for _ in run))
            sampled = of(np.unique(columns[[0, len(columns) // 2, -1]]))
            stated[columns] = sampled[0] if len(set(sampled)) == 1 else of(columns)
        return stated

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
        raise InputError(
            f"the variant at {variant.chrom}:{variant.pos} is polyploid; leave it out with "
            "--extract, or give a VCF with --dosages"
        )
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
    source = BgenSource(path, sites := Sites())
    notice(f"{path}: counting each variant's first allele")
    contents = _with_samples(path, source, options)
    contents.haploid_votes = sites.haploid_votes
    return contents


def _with_samples(path: Path, source: BgenSource, options: ReadOptions) -> Contents:
    sample = options.sample or path.with_suffix(".sample")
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
