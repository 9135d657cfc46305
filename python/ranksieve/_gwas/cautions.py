"""Notices of what a scan's figures don't mean."""

import numpy as np

from ranksieve._checks import counted, notice
from ranksieve._gwas.scan.table import ScanTable
from ranksieve._gwas.traits import Trait
from ranksieve.data.source import ColumnSource
from ranksieve.genotypes.chromosomes import Linkage

GENOME_WIDE = 5e-8
_MOST_SKEWNESS, _MOST_KURTOSIS, _FEW_COPIES = 1, 6, 200


def notice_of_heavy_tails(trait: Trait, table: ScanTable) -> None:
    if trait.classes:
        return
    values = (trait.values - trait.values[0]) / np.ptp(trait.values)
    z = (values - values.mean()) / values.std()
    if abs((z * z) @ z) / len(z) <= _MOST_SKEWNESS and (z * z) @ (z * z) / len(z) <= _MOST_KURTOSIS:
        return
    n_rare = sum(
        np.count_nonzero(2 * n * np.minimum(frequency, 1 - frequency) <= _FEW_COPIES)
        for _, (n, frequency) in table.parts(names=["n", "effect_allele_frequency"])
    )
    if n_rare:
        remedy = ", or run with --rint" * (trait.raw is None)
        notice(
            f"{trait.name} is skewed or heavy-tailed, so the regression's p_value can be far too "
            f"small for the {counted(int(n_rare), 'variant')} with up to {_FEW_COPIES} copies of "
            f"an allele; read p_additive{remedy}"
        )


def is_part_of_a_genome(source: ColumnSource) -> bool:
    if source.variants is None:
        return False
    if 2 * source.n_features < source.unfiltered.n_features:
        return True
    names, codes = source.variants.coded
    autosomes = [
        names[k] for k in np.unique(codes[source.variants.are(Linkage.AUTOSOME) & (codes >= 0)])
    ]
    numbers = [int(name) for name in autosomes if name.isdecimal()]
    return bool(names) and (len(autosomes) <= 2 or len(numbers) < max(numbers, default=0))


def notice_of_partial_threshold() -> None:
    notice(
        "this run covers part of the genome, so its default threshold, 0.05 over the variants "
        "tested, is not the genome-wide one; for that, give --threshold 5e-8"
    )
