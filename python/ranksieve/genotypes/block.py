"""The block in which a study's kernels get some variants."""

from dataclasses import dataclass

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Array
from ranksieve.genotypes.variants import UNEVEN, Variants


@dataclass(frozen=True)
class Genotypes:
    """Packed calls or 16-bit dosages, from 0 to 2 whatever the ploidy; or a matrix's own numbers.

    Only for a matrix does the kernel judge which columns are genotypes.
    """

    values: _core.Block
    #: As `Variants.ploidy`, or None for columns that have no chromosomes.
    ploidy: Array | None

    @classmethod
    def from_packed(cls, packed: Array, n_people: int, variants: Variants | None) -> "Genotypes":
        """From a row of PLINK's two-bit codes for each variant."""
        return cls(
            _core.Block(packed.T, n_packed_rows=n_people), variants.ploidy if variants else None
        )

    @classmethod
    def from_dosages(cls, dosages: Array, steps: int, variants: Variants) -> "Genotypes":
        """From a row for each variant, which is rounded to so many steps a copy."""
        dosages = np.ascontiguousarray(on_diploid_scale(dosages, variants), np.float32)
        rounded = np.empty(dosages.shape, np.uint16)
        for row, (given, out) in enumerate(zip(dosages, rounded, strict=True)):
            if not _core.round_dosages(given, steps, np.nan, out):
                raise InputError(
                    f"the variant {variants.texts('name')[row]} has a dosage below 0 or above its "
                    "ploidy. Write a dot for a missing one; a polyploid VCF needs GT beside DS"
                )
        return cls.from_rounded(rounded, steps, variants)

    @classmethod
    def from_rounded(cls, rounded: Array, steps: int, variants: Variants) -> "Genotypes":
        return cls(_core.Block(rounded.T, dosage_steps=steps), variants.ploidy)


def on_diploid_scale(values: Array, variants: Variants, is_matrix: bool = False) -> Array:
    """Scale a row for each variant to end at 2. Files count a haploid twice; a matrix may not."""
    most = variants.ploidy.max(axis=1)
    for row in np.flatnonzero(most == UNEVEN)[:1].tolist():
        raise InputError(
            f"the variant {variants.texts('name')[row]} has polyploid calls beside others; study "
            "each ploidy's samples from a file of their own"
        )
    counts_copies = most > 2
    if is_matrix and (most == 1).any():
        counts_copies |= (most == 1) & ~(values > 1).any(axis=1)
    return values * np.where(counts_copies, 2 / most, 1)[:, None] if counts_copies.any() else values


def could_be_genotypes(values: Array, is_placed: bool = True) -> bool:
    """By the kernel's rule for a matrix."""
    low, high = (extreme.reduce(values, axis=None) for extreme in (np.fmin, np.fmax))
    return bool(np.isnan(low)) or _core.counts_as_genotype(low, high, is_placed)


def packed_calls(calls: Array) -> Array:
    """From a row of integers for each variant, in which anything but 0, 1 and 2 is missing."""
    packed = np.empty((len(calls), (calls.shape[1] + 3) // 4), np.uint8)
    _core.pack_calls(np.ascontiguousarray(calls, np.int8), packed)
    return packed
