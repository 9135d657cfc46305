"""Where variants lie, and which lie near a place."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from ranksieve._checks import InputError, listing
from ranksieve._types import Indices, Mask
from ranksieve.genotypes.chromosomes import Linkage, listed_chromosomes
from ranksieve.genotypes.variants import Variants

_NUMBER = r"(\d[\d,_]*(?:\.\d+)?(?:e\+?\d\d?)?)\s*(kb?|mb?|bp)?"
_REGION = re.compile(rf"(.+):\s*{_NUMBER}\s*(?:[-\u2013\u2014]|\.\.)\s*{_NUMBER}", re.IGNORECASE)
_BASE_PAIRS = {"k": 1000, "m": 1_000_000}


class Places:
    """An index by position. A variant without a place has chromosome -1."""

    def __init__(self, variants: Variants | None, n_variants: int) -> None:
        self.positions = np.zeros(n_variants, np.int64) if variants is None else variants.positions
        self.chromosomes = np.where(self.positions > 0, variants.coded[1] if variants else -1, -1)
        self._order = np.lexsort((self.positions, self.chromosomes))
        self._starts = np.cumsum([0, *np.bincount(self.chromosomes + 1)])

    def near(self, column: int, reach: int) -> Indices:
        """In rising order. All that have no place are near each other."""
        chromosome, position = self.chromosomes[column], self.positions[column]
        own = self._order[self._starts[chromosome + 1] : self._starts[chromosome + 2]]
        if chromosome >= 0:
            key = self.positions.__getitem__
            own = own[
                bisect_left(own, position - reach, key=key) : bisect_right(
                    own, position + reach, key=key
                )
            ]
        return np.sort(own)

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
