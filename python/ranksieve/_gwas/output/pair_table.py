"""A pair of variants, and the table of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ranksieve._gwas.output.tables import Row, described
from ranksieve.genotypes.variants import Variants

_MEMBER = {"name": "text", "chromosome": "text", "position": "count"}
PAIR_COLUMNS = {f"{key}_{k}": kind for k in (1, 2) for key, kind in _MEMBER.items()}
PAIR_COLUMNS |= {"beta": "number", "standard_error": "number", "p_value": "p", "test": "text"}
PAIR_COLUMNS |= {"effect_allele_1": "text", "effect_allele_2": "text"}
PAIR_COLUMNS |= {"index_1": "count", "index_2": "count"}


@dataclass(frozen=True)
class Pair:
    """Its columns are those of the study's source."""

    first: int
    second: int
    log_p: float
    #: Which gave that: "product" of the dosages, or "pattern" of all four terms.
    test: str
    #: Of the dosages' product.
    beta: float
    standard_error: float
    #: By the first's copies and then the second's: the count, and the trait's mean and deviation.
    cells: Sequence[Sequence[float]]


def pair_rows(pairs: Sequence[Pair], variants: Variants) -> list[Row]:
    rows: list[Row] = [vars(pair) | {"p_value": pair.log_p} for pair in pairs]
    for k, member in ((1, "first"), (2, "second")):
        for row, facts in zip(rows, described(variants, [r[member] for r in rows]), strict=True):
            row |= {f"{key}_{k}": value for key, value in facts.items()}
    return rows
