"""INFO: the share of a genotype's variance that its imputed dosages know."""

import numpy as np

from ranksieve._types import Array


def info_score(dosages: Array, ploidy: Array, squares: Array | None = None) -> float:
    """IMPUTE's info if each person's expected square is given, else MaCH's r squared.

    Dosages run from 0 to 2 whatever a person's ploidy.
    """
    is_called = ~np.isnan(dosages) & (ploidy > 0)
    n_alleles = ploidy[is_called].astype(float)
    copies = dosages[is_called] * n_alleles / 2
    frequency = copies.sum() / max(n_alleles.sum(), 1)
    if not (expected := n_alleles.sum() * frequency * (1 - frequency)) > 0:
        return 1
    if squares is None:
        return float(np.sum((copies - frequency * n_alleles) ** 2) / expected)
    unknown = np.sum(squares[is_called] * n_alleles**2 / 4 - copies**2)
    return float(np.clip(1 - unknown / expected, 0, 1))


def ploidy_by_person(ploidy: Array, sexes: Array | None, n_people: int) -> Array:
    """From a row of `Variants.ploidy`. A person of unknown sex has the greater one."""
    by_sex = np.array([ploidy.max(), *ploidy])
    return np.asarray(by_sex[np.zeros(n_people, int) if sexes is None else sexes])
