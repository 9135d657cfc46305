"""PLINK 2 sets, through pgenlib."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, notice
from ranksieve._extras import require
from ranksieve._types import Array, Indices
from ranksieve.columns.readers.contents import Annotated, ReadOptions, reading
from ranksieve.columns.readers.plink import coded_phenotype, coded_sex, loci_of, named_variant
from ranksieve.columns.readers.table import Table
from ranksieve.columns.readers.text import first_bytes
from ranksieve.columns.source import ColumnSource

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
        self.read(slice(self.n_features - 1, self.n_features))  # a truncated file fails here

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        is_calls = self.encoding == "calls"
        out: Array = np.empty((len(columns), self.n_samples), np.int8 if is_calls else np.float32)
        options: dict[str, Any] = {"allele_idx_offsets": self.allele_offsets}
        with (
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


class PgenSet(Annotated):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        path = path.with_suffix(".pgen")
        first_bytes(path, 1)
        self.psam = psam = Table(path.with_suffix(".psam"), ReadOptions(), "PHENO")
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

    def sex(self) -> Array:
        has_sex = "SEX" in self.annotations
        return coded_sex(
            self.psam.path, self.psam.grid.labels(self.psam.names().index("SEX")) if has_sex else []
        )

    def own_phenotype_names(self) -> list[str]:
        return [name for name in self.annotations if name not in _NOT_PHENOTYPES]

    def own_phenotype(self) -> Array:
        names = self.own_phenotype_names()
        if not names:
            raise InputError(f"{self.psam.path} has no phenotype; give one with --pheno")
        if len(names) > 1:
            notice(
                f"{self.psam.path}: took its first phenotype, {names[0]}; --target names another"
            )
        return self.values(self.source.n_features + list(self.annotations).index(names[0]))
