"""Naming and placing variants."""

from collections.abc import Sequence

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Indices
from ranksieve.columns.source import Loci
from ranksieve.io.limits import LONGEST_CHROMOSOME


def named_variant(name: str, chromosome: str, position: int) -> str:
    return f"{chromosome}:{position}" if name == "." else name


def loci_of(
    chromosomes: Sequence[str], positions: Sequence[int] | Indices, *alleles: Sequence[str]
) -> Loci:
    """The alleles, if any, are the counted one and the other."""
    if (longest := max(map(len, set(chromosomes)))) > LONGEST_CHROMOSOME:
        raise InputError(
            f"a chromosome's name has {longest:,} characters; the limit is {LONGEST_CHROMOSOME}"
        )
    objects = (np.array(each, dtype=object) for each in alleles)
    return Loci(np.array(chromosomes), np.array(positions, np.int64), *objects)


def loci_in_text(columns: list[list[str]]) -> Loci | None:
    """From a table's chromosomes, positions and perhaps alleles, if the positions are whole."""
    if not columns or not all(text.isdecimal() and len(text) < 19 for text in columns[1]):
        return None
    return loci_of(columns[0], list(map(int, columns[1])), *columns[2:])
