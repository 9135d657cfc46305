"""PLINK 2 sets, through pgenlib."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, notice
from ranksieve._extras import require
from ranksieve._types import Array
from ranksieve.columns.readers.contents import Annotated, ReadOptions, reading
from ranksieve.columns.readers.plink import coded_phenotype, named_variant
from ranksieve.columns.readers.table import Table
from ranksieve.columns.readers.text import first_bytes
from ranksieve.columns.source import ColumnSource, Loci

_NOT_PHENOTYPES = ("SID", "PAT", "MAT", "SEX")


class PgenSource(ColumnSource):
    """Each value counts the copies of any allele but the reference."""

    reads_ahead = reopens = True

    def __init__(self, path: Path, n_samples: int, dosages: bool) -> None:
        self.path, self.n_samples = path.absolute(), n_samples
        self.encoding, self.bytes_per_value = ("values", 4) if dosages else ("calls", 1)
        pvar = path.with_suffix(".pvar")
        pvar = (
            compressed
            if (compressed := Path(f"{pvar}.zst")).exists() and not pvar.exists()
            else pvar
        )
        first_bytes(pvar, 1)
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
            is_multiallelic = reader.get_max_allele_ct() > 2
            self.allele_offsets = (
                reader.get_allele_idx_offsets().copy() if is_multiallelic else None
            )
        self.loci = Loci(np.array(chromosomes), np.array(positions))
        self.read(slice(self.n_features - 1, self.n_features))  # a truncated file fails here

    def read(self, span: slice) -> Array:
        is_calls = self.encoding == "calls"
        out: Array = np.empty(
            (span.stop - span.start, self.n_samples), np.int8 if is_calls else np.float32
        )
        options: dict[str, Any] = {"allele_idx_offsets": self.allele_offsets}
        with (
            reading(self.path, "the .pgen of its .psam and .pvar"),
            require("pgenlib").PgenReader(
                os.fsencode(self.path), self.n_samples, self.n_features, **options
            ) as reader,
        ):
            (reader.read_range if is_calls else reader.read_dosages_range)(
                span.start, span.stop, out, 0
            )
        if not is_calls:
            out[out == -9] = np.nan
        return np.asarray(np.subtract(2, out, out=out).T)


class PgenSet(Annotated):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        path = path.with_suffix(".pgen")
        first_bytes(path, 1)
        self.psam = psam = Table(path.with_suffix(".psam"), ReadOptions(), is_pheno=True)
        super().__init__(path, PgenSource(path, psam.samples.count, options.dosages), psam.samples)
        self.source.sample_ids = psam.samples.iids
        self.annotations = {
            name: psam.values(psam.names().index(name), as_labels=True)
            for name in psam.variable_names()
        }

    def values(self, column: int, as_labels: bool = False) -> Array:
        values = super().values(column)
        if column < self.source.n_features:
            return values
        if values.dtype == object:
            return np.where(np.isin(values, ("NONE", "-9")), None, values)  # type: ignore[call-overload, no-any-return]
        return coded_phenotype(self.psam.path, values, f"{self.names()[column]!r}")

    def own_phenotype(self) -> Array:
        names = [name for name in self.annotations if name not in _NOT_PHENOTYPES]
        if not names:
            raise InputError(f"{self.psam.path} has no phenotype; give one with --pheno")
        if len(names) > 1:
            notice(
                f"{self.psam.path}: took its first phenotype, {names[0]}; --target names another"
            )
        return self.values(self.source.n_features + list(self.annotations).index(names[0]))
