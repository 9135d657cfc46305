"""Where variants lie, and which lie near a place."""

import re
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from ranksieve._checks import InputError, listing
from ranksieve._types import Floats, Indices, Mask
from ranksieve.genotypes.chromosomes import Linkage, listed_chromosomes
from ranksieve.genotypes.variants import Variants

_NUMBER = r"(\d[\d,_]*(?:\.\d+)?(?:e\+?\d\d?)?)\s*(kb?|mb?|bp)?"
_REGION = re.compile(rf"(.+):\s*{_NUMBER}\s*(?:[-\u2013\u2014]|\.\.)\s*{_NUMBER}", re.IGNORECASE)
_BASE_PAIRS = {"k": 1000, "m": 1_000_000}


class Places:
    """An index by position. An unknown chromosome is -1, and an unknown position 0."""

    def __init__(self, variants: Variants | None, n_variants: int) -> None:
        self.chromosomes = np.full(n_variants, -1) if variants is None else variants.coded[1]
        stated = 0 if variants is None else variants.positions
        self.positions = np.maximum(stated, 0) * (self.chromosomes >= 0)
        self._order = np.lexsort((self.positions, self.chromosomes))
        self._starts = np.cumsum([0, *np.bincount(self.chromosomes + 1)])

    def distances(self, column: int, others: Indices) -> Floats:
        """In base pairs: infinite to another chromosome, and NaN where the input doesn't tell."""
        positions, chromosomes = self.positions[others], self.chromosomes[others]
        position, chromosome = self.positions[column], self.chromosomes[column]
        gaps = np.where(np.minimum(positions, position) > 0, np.abs(positions - position), np.nan)
        is_apart = (chromosomes != chromosome) & (np.minimum(chromosomes, chromosome) >= 0)
        return np.where(is_apart, np.inf, gaps)

    def near(self, column: int, reach: int) -> Indices:
        """Those that may lie within reach, in rising order."""
        chromosome, position = self.chromosomes[column], self.positions[column]
        if chromosome < 0:
            return np.arange(len(self.positions))
        own = self._order[self._starts[chromosome + 1] : self._starts[chromosome + 2]]
        if position:
            ends = 1, max(position - reach, 1), position + reach + 1
            placed, low, high = (bisect_left(own, x, key=self.positions.__getitem__) for x in ends)
            own = np.concatenate([own[:placed], own[low:high]])
        return np.sort(np.concatenate([self._order[: self._starts[1]], own]))

    def in_order(self, columns: Indices) -> Indices:
        """The permutation that sorts these along the genome."""
        return np.lexsort((self.positions[columns], self.chromosomes[columns]))


def on_chromosomes(variants: Variants, listed: str) -> Mask:
    """For a list such as 1-22,X."""
    (names, codes), linkage = variants.coded, variants.numbers("linkage")
    kinds = np.zeros(len(names) + 1, np.uint8)
    np.maximum.at(kinds, codes, linkage)  # X outranks its pseudoautosomal variants
    linkage_of = dict(zip([*names, "0"], map(Linkage, kinds.tolist()), strict=True))
    wanted = listed_chromosomes(
        listed, {k: linkage_of[k] for k in names + ["0"] * int(codes.min() < 0)}
    )
    return np.asarray(np.array([name in wanted for name in linkage_of])[codes])


@dataclass(frozen=True)
class Region:
    chromosome: str
    first: int
    last: int

    @classmethod
    def parsed(cls, text: str) -> "Region":
        if not isinstance(text, str) or not (match := _REGION.fullmatch(text.strip())):
            raise InputError(f"{text!r} is not a region; write it as in 17:34,000,000-38,000,000")
        chromosome, first, first_unit, last, last_unit = match.groups()
        ends = [
            float(re.sub("[,_]", "", number)) * _BASE_PAIRS.get((unit or " ")[0].lower(), 1)
            for number, unit in ((first, first_unit or last_unit), (last, last_unit))
        ]
        if not ends[0] <= ends[1] < 2**62:
            raise InputError(f"the region {text} must end after it starts, and within a chromosome")
        return cls(chromosome.strip(), *map(round, ends))

    def holds(self, variants: Variants | None) -> Mask:
        if variants is None:
            raise InputError("the data gives no positions, so --region doesn't apply")
        is_on, positions = on_chromosomes(variants, self.chromosome), variants.positions
        if not (is_in := is_on & (positions >= self.first) & (positions <= self.last)).any():
            known = (
                f"those there lie from {positions[is_on].min():,} to {positions[is_on].max():,}"
                if is_on.any()
                else f"its chromosomes are {listing(variants.coded[0], 25)}"
            )
            raise InputError(f"the data has no variant in the region {self}; {known}")
        return np.asarray(is_in)

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.first:,}-{self.last:,}"
