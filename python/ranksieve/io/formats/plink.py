"""PLINK 1 sets. The .bed stays packed: the kernels read its two-bit genotypes directly."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, clipped, counted
from ranksieve._types import Array, Floats, Indices
from ranksieve.data.schema import MissingValues, Schema, Storage
from ranksieve.data.source import ColumnSource
from ranksieve.data.words import MISSING, is_number
from ranksieve.genotypes.variants import Variants
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, first_bytes, member, reading, unchanged
from ranksieve.io.formats.fields import read_fields
from ranksieve.io.formats.pedigree import coded_phenotype, coded_sex
from ranksieve.io.formats.sites import named_variant
from ranksieve.io.samples.samples import Samples
from ranksieve.io.text.lines import TextFile

_MAGIC = b"\x6c\x1b\x01"


class BedSource(ColumnSource):
    """Each value counts the copies of the variant's first allele."""

    storage = Storage(1, "bed", reads_ahead=True, reopens=True)
    stamp: Stamp | None = None

    def __init__(self, path: Path, n_samples: int, variants: Variants, names: list[str]) -> None:
        self.path, self.stamp = path.absolute(), Stamp(path)
        self.schema = Schema(names, variants=variants)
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
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        """A read for each run of columns, straight to its place."""
        packed = np.empty((len(columns), self.column_bytes), np.uint8)
        starts = np.flatnonzero(np.diff(columns, prepend=-2) != 1).tolist()
        with unchanged(self.stamp), reading(self.path, "a .bed"), self.path.open("rb") as file:
            for start, stop in itertools.pairwise([*starts, len(columns)]):
                file.seek(len(_MAGIC) + int(columns[start]) * self.column_bytes)
                file.readinto(packed[start:stop].data)
        return packed.T


class PlinkSet(Contents):
    sexes: Sequence[str] = ()
    missing_values: MissingValues = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        first_bytes(path, 1)  # a missing .bed is named before its companions are
        prefix = path.with_suffix("")
        fam = TextFile(member(prefix, ".fam"), options.encoding)
        lines, (fids, iids, self.sexes, self.phenotypes) = read_fields(fam, 6, (0, 1, 4, 5))
        names, variants = read_bim(TextFile(member(prefix, ".bim", ".bim.zst"), options.encoding))
        source = BedSource(path, len(iids), variants, names)
        super().__init__(path, source, Samples(fam.path, len(iids), iids, fids, lines))
        self.missing_values = options.missing_values

    def own_phenotype(self) -> Array:
        return fam_phenotype(self.samples, self.phenotypes, self.missing_values)

    def own_phenotype_names(self) -> list[str]:
        return ["PHENO1"]

    def sex(self) -> Array:
        return coded_sex(self.samples.path, self.sexes)


def read_bim(file: TextFile) -> tuple[list[str], Variants]:
    """With five columns, that of centimorgans is the one left out."""
    width = min(max(len(next(file.lines(), (0, ""))[1].split()), 5), 6)
    wanted = (0, 1, *range(width - 3, width))
    lines, (chromosomes, ids, texts, first, second) = read_fields(
        file, width, wanted, is_exact=width == 5
    )
    try:
        positions = np.fromiter(map(int, texts), np.int64, len(texts))
    except (ValueError, OverflowError):
        positions = np.array(
            [_position(file.path, *pair) for pair in zip(lines, texts, strict=True)]
        )
    names = list(map(named_variant, ids, chromosomes, positions.tolist())) if "." in ids else ids
    return names, Variants.of(
        name=names,
        chromosome=chromosomes,
        position=positions,
        counted_allele=first,
        other_allele=second,
    )


def _as_float(text: str) -> float:
    return float(text.replace(",", ".").replace("\u2212", "-")) if is_number(text) else np.inf


def _position(path: Path, line: int, text: str) -> int:
    if abs(value := _as_float(text)) > 1e18:
        raise InputError(f"{path}, line {line}: the position {clipped(text)!r} is not a number")
    return int(value)


def fam_phenotype(samples: Samples, texts: list[str], rule: MissingValues) -> Floats:
    values = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        try:
            values[row] = np.nan if text.upper() in MISSING else float(text.replace("_", "x"))
        except ValueError:
            line = (samples.line_numbers or range(1, len(texts) + 1))[row]
            raise InputError(
                f"{samples.path}, line {line}: the phenotype {clipped(text)!r} is not a number; "
                "correct it, or give a phenotype file with --pheno"
            ) from None
    return coded_phenotype(samples.path, values, "the phenotype", rule)
