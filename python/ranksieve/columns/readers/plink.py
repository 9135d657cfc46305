"""PLINK 1 sets. The .bed stays packed: the kernels read its two-bit genotypes directly."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, counted, notice
from ranksieve._types import Array, Floats, Indices
from ranksieve.columns.readers.contents import Contents, ReadOptions
from ranksieve.columns.readers.layout import is_number
from ranksieve.columns.readers.regular import IrregularError, regular_batches
from ranksieve.columns.readers.samples import Samples
from ranksieve.columns.readers.text import Lines, first_bytes, parse_lines
from ranksieve.columns.source import ColumnSource, Loci

_MAGIC = b"\x6c\x1b\x01"
_MISSING_WORDS = ("na", "nan", ".")
_SEXES: dict[str | None, float] = {**dict.fromkeys("1Mm", 1.0), **dict.fromkeys("2Ff", 2.0)}


class BedSource(ColumnSource):
    """Each value counts the copies of the variant's first allele."""

    bytes_per_value = 1
    encoding = "bed"
    reads_ahead = reopens = True

    def __init__(self, path: Path, n_samples: int, names: list[str]) -> None:
        self.path, self.names = path.absolute(), names
        self.n_samples, self.n_features = n_samples, len(names)
        self.column_bytes = (n_samples + 3) // 4
        magic = first_bytes(path, len(_MAGIC))
        if magic == _MAGIC[:2] + b"\0":
            raise InputError(
                f"{path} is in the old sample-major layout; rewrite it with plink --make-bed"
            )
        if not _MAGIC.startswith(magic):
            raise InputError(f"{path} is not a PLINK .bed file: its first bytes are wrong")
        size, expected = path.stat().st_size, len(_MAGIC) + self.n_features * self.column_bytes
        if size != expected:
            fault = "truncated" if size < expected else "too long"
            raise InputError(
                f"{path} is {fault}: it has {size:,} bytes, but "
                f"{counted(n_samples, 'sample')} and {counted(self.n_features, 'variant')} need "
                f"{expected:,}; copy it again, with its own .bim and .fam"
            )

    def read(self, span: slice) -> Array:
        count = (span.stop - span.start) * self.column_bytes
        offset = len(_MAGIC) + span.start * self.column_bytes
        packed = np.fromfile(self.path, np.uint8, count, offset=offset)
        if len(packed) < count:
            raise InputError(f"{self.path} was truncated while it was being read")
        return packed.reshape(-1, self.column_bytes).T


class PlinkSet(Contents):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        bed = path.with_suffix(".bed")
        first_bytes(bed, 1)
        fam = bed.with_suffix(".fam")
        lines, (fids, iids, self.sexes, self.phenotypes) = read_fields(fam, 6, (0, 1, 4, 5))
        names, loci = _read_bim(bed.with_suffix(".bim"))
        super().__init__(
            bed, BedSource(bed, len(iids), names), Samples(fam, len(iids), iids, fids, lines)
        )
        self.samples.require_unique()
        self.source.sample_ids, self.source.loci = iids, loci

    def own_phenotype(self) -> Array:
        return fam_phenotype(self.samples, self.phenotypes)

    def own_phenotype_names(self) -> list[str]:
        return ["PHENO1"]

    def sex(self) -> Array:
        return coded_sex(self.samples.path, self.sexes)


def coded_sex(path: Path, texts: Sequence[str | None]) -> Floats:
    codes = np.array([_SEXES.get(text, np.nan) for text in texts])
    if np.isnan(codes).all():
        raise InputError(f"{path} gives nobody's sex; put it in a covariate file")
    return codes


def named_variant(name: str, chromosome: str, position: int) -> str:
    return f"{chromosome}:{position}" if name == "." else name


def loci_of(
    chromosomes: Sequence[str],
    positions: Sequence[int] | Indices,
    counted: Sequence[str],
    other: Sequence[str],
) -> Loci:
    alleles = (np.array(each, dtype=object) for each in (counted, other))
    return Loci(np.array(chromosomes), np.array(positions), *alleles)


def _read_bim(path: Path) -> tuple[list[str], Loci]:
    lines, (chromosomes, ids, texts, *alleles) = read_fields(path, 6, (0, 1, 3, 4, 5))
    try:
        positions = np.fromiter(map(int, texts), np.int64, len(texts))
    except (ValueError, OverflowError):
        positions = np.array([_position(path, *pair) for pair in zip(lines, texts, strict=True)])
    names = list(map(named_variant, ids, chromosomes, positions.tolist())) if "." in ids else ids
    return names, loci_of(chromosomes, positions, *alleles)


def _position(path: Path, line: int, text: str) -> int:
    if not is_number(text) or abs(value := float(text.replace(",", "."))) > 1e18:
        raise InputError(f"{path}, line {line}: the position {text!r} is not a number")
    return int(value)


def read_fields(
    path: Path, least: int, wanted: tuple[int, ...]
) -> tuple[Sequence[int], list[list[str]]]:
    """The line numbers and some columns of a file of blank-separated fields."""
    with suppress(IrregularError):
        kept: list[list[str]] = [[] for _ in wanted]
        for batch in regular_batches(path, "\t "):
            if batch.width < least:
                raise IrregularError
            columns = batch.columns()
            for column, index in zip(kept, wanted, strict=True):
                column += columns[index]
        return range(1, len(kept[0]) + 1), kept

    def parse(lines: Lines) -> tuple[list[int], list[list[str]]]:
        numbers: list[int] = []
        columns: list[list[str]] = [[] for _ in wanted]
        for number, line in lines:
            fields = line.split("\t") if line.count("\t") >= least - 1 else line.split()
            if len(fields) < least:
                raise InputError(
                    f"{path}, line {number}: {len(fields)} fields, where {least} are needed"
                )
            numbers.append(number)
            for column, index in zip(columns, wanted, strict=True):
                column.append(fields[index].strip())
        if not numbers:
            raise InputError(f"{path} is empty")
        return numbers, columns

    return parse_lines(path, parse)


def fam_phenotype(samples: Samples, texts: list[str]) -> Floats:
    values = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        try:
            values[row] = np.nan if text.lower() in _MISSING_WORDS else float(text)
        except ValueError:
            line = (samples.line_numbers or range(1, len(texts) + 1))[row]
            raise InputError(
                f"{samples.path}, line {line}: the phenotype {text!r} is not a number; "
                "correct it, or give a phenotype file with --pheno"
            ) from None
    return coded_phenotype(samples.path, values, "the phenotype")


def coded_phenotype(path: Path, values: Floats, name: str) -> Floats:
    """Apply PLINK's codes for missing."""
    values[values == -9] = np.nan
    if np.isnan(values).all():
        raise InputError(f"{path} has no phenotype; give one with --pheno")
    if set(values[~np.isnan(values)].tolist()) - {0} == {1, 2}:
        values[values == 0] = np.nan
        reading = "case/control (1 = control, 2 = case; 0 and -9 are missing)"
    else:
        reading = "quantitative (-9 is missing; 0 is a value)"
    notice(f"{path}: read {name} as {reading}")
    return values
