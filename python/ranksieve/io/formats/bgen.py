"""BGEN. Variants are inflated and decoded outside the GIL, so threads can share a block."""

import itertools
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, notice
from ranksieve._types import Array, Indices
from ranksieve.data.schema import Schema, Storage
from ranksieve.data.source import ColumnSource
from ranksieve.genotypes.variants import UNSTATED
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, reading, unchanged
from ranksieve.io.formats.bgen_file import BgenFile
from ranksieve.io.formats.plink_tables import Described, read_sample
from ranksieve.io.formats.sites import Sites
from ranksieve.io.samples.samples import Samples


class BgenSource(ColumnSource):
    """Each value is the expected copies of the variant's first allele. Haploids count twice."""

    # A multiple of 255 steps holds 8-bit probabilities exactly.
    storage = Storage(4, dosage_steps=255 * 128, reads_ahead=True, reopens=True)

    def __init__(self, path: Path, sites: Sites) -> None:
        self.path, self.stamp = path.absolute(), Stamp(path)
        with self._opened() as bgen:
            self.n_samples, self.n_features = bgen.n_samples, bgen.n_variants
            sample_ids, offsets, end = bgen.sample_ids(), array("q"), bgen.first_offset
            for _ in range(self.n_features):
                name, chromosome, position, (first, *others), n_bytes = bgen.site(end)
                sites.add(name, chromosome, position, first, ",".join(others))
                offsets.append(end)
                end = bgen.file.tell() + n_bytes
            if end != bgen.size or not self.n_samples or not self.n_features:
                raise ValueError(
                    f"its header lists {self.n_features:,} variants, which don't fill it"
                )
            self.offsets = np.array(offsets)
            variants = sites.table(self._stated_ploidy(bgen, sites))
        self.schema = Schema(sites.names, variants=variants, sample_ids=sample_ids)

    @contextmanager
    def _opened(self) -> Iterator[BgenFile]:
        with unchanged(self.stamp), reading(self.path, "BGEN"), self.path.open("rb") as file:
            yield BgenFile(file)

    def _stated_ploidy(self, bgen: BgenFile, sites: Sites) -> Array:
        """Ploidy is compressed with the probabilities, so three variants speak for a chromosome,
        unless they disagree."""

        def of(columns: Indices) -> list[int]:
            some = map(bgen.site, self.offsets[columns].tolist())
            found = [sites.stated_ploidy(site.chromosome, bgen.ploidy(site)) for site in some]
            return [UNSTATED if each in range(3, 64) else each for each in found]

        stated, first = np.empty(self.n_features, np.uint8), 0
        for _, run in itertools.groupby(sites.chromosomes):
            columns = np.arange(first, first := first + sum(1 for _ in run))
            sampled = of(np.unique(columns[[0, len(columns) // 2, -1]]))
            stated[columns] = sampled[0] if len(set(sampled)) == 1 else of(columns)
        return stated

    def _decoded(self, columns: Indices, n_moments: int = 1) -> Iterator[Array]:
        """Each variant's copies, and perhaps their squares. One array serves them all."""
        out = np.empty((n_moments, self.n_samples), np.float32)
        with self._opened() as bgen:
            for site in map(bgen.site, self.offsets[columns].tolist()):
                if not _core.decode_bgen(bgen.probabilities(site), bgen.layout, out):
                    raise InputError(
                        f"the variant at {site.chromosome}:{site.position} is polyploid; leave it "
                        "out with --extract, or give a VCF with --dosages"
                    )
                yield out

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        out = np.empty((len(columns), self.n_samples), np.float32)
        for k, copies in enumerate(self._decoded(columns)):
            out[k] = copies
        return out.T

    def write_rounded(self, columns: Indices, steps: int, out: Array) -> bool:
        for k, copies in enumerate(self._decoded(columns)):
            _core.round_dosages(copies, steps, np.nan, out[k])
        return True

    def moments(self, columns: Indices) -> Iterator[Array]:
        """The means of each person's copies and of their square."""
        return (both.astype(float) for both in self._decoded(columns, 2))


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
    table = read_sample(sample, options)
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
