"""The columns and rows of a study's tables: loci, credible sets and pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.scan.table import ScanTable
from ranksieve.genotypes.variants import Variants
from ranksieve.io.result_tables import Column, Logarithms, is_absent, tsv_header, tsv_rows

#: Each column's kind, in the order of the file. A "p" is held as its natural logarithm.
LOCUS_COLUMNS = {
    **{"name": "text", "index": "count", "chromosome": "text", "position": "count", "p_any": "p"},
    **{"effect": "text", "partner_of": "text", "proxies": "list"},
    **{"effect_allele": "text", "other_allele": "text", "effect_allele_frequency": "number"},
    **{"beta": "number", "standard_error": "number"},
    **{"p_additive": "p", "p_dominance": "p", "p_spread": "p", "also": "list", "mode": "text"},
    **{f"n_{copies}": "count" for copies in range(3)},
    **{f"{key}_{copies}": "number" for key in ("mean", "sd") for copies in range(3)},
    **{"credible_size": "count", "flags": "list"},
}
CREDIBLE_COLUMNS = {
    "lead": "text",
    "name": "text",
    "chromosome": "text",
    "position": "count",
    "pip": "number",
}
_TESTED = ("additive", "dominance", "spread")
Row = dict[str, Any]


def names_of(variants: Variants, columns: Sequence[int]) -> list[str]:
    return variants[np.array(columns, np.int64)].texts("name")


def described(variants: Variants, columns: Sequence[int]) -> list[Row]:
    some = variants[np.array(columns, np.int64)]
    texts = {"name": "name", "chromosome": "chromosome", "other_allele": "other_allele"}
    texts["effect_allele"] = "counted_allele"
    found = {key: some.texts(stored) for key, stored in texts.items() if stored in some}
    found |= {key: some.numbers(key).tolist() for key in ("index", "position") if key in some}
    return [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]


def locus_rows(loci: Sequence[Locus], table: ScanTable, variants: Variants) -> list[Row]:
    columns = [locus.column for locus in loci]
    rows = described(variants, columns)
    scanned = table.at(columns, "effect_allele_frequency", *(f"p_{each}" for each in _TESTED))
    for row, locus, (frequency, *log_p) in zip(rows, loci, scanned.T.tolist(), strict=True):
        partner = None if locus.partner_of is None else names_of(variants, [locus.partner_of])[0]
        log_p_of = locus.log_p_of or dict(zip(_TESTED, log_p, strict=True))
        row |= {
            "p_any": locus.log_p,
            "effect": locus.effect,
            "partner_of": locus.environment or partner,
            "proxies": names_of(variants, locus.proxies),
            "effect_allele_frequency": frequency,
            "beta": locus.beta,
            "standard_error": locus.standard_error,
            **{f"p_{effect}": log_p_of[effect] for effect in _TESTED},
            "also": list(locus.also),
            "mode": locus.mode,
            "credible_size": len(locus.credible) or None,
            "flags": list(locus.flags),
        }
        for copies, (n, mean, deviation, *_) in enumerate(locus.by_genotype):
            row |= {f"n_{copies}": int(n), f"mean_{copies}": mean, f"sd_{copies}": deviation}
    return rows


def credible_rows(loci: Sequence[Locus], variants: Variants) -> list[Row]:
    leads = names_of(variants, [locus.column for locus in loci])
    members = [(lead, *each) for lead, x in zip(leads, loci, strict=True) for each in x.credible]
    rows = described(variants, [column for _, column, _ in members])
    return [row | {"lead": x[0], "pip": x[2]} for row, x in zip(rows, members, strict=True)]


def as_records(rows: list[Row], kinds: dict[str, str]) -> list[Row]:
    """With None for what is missing, and probabilities for their logarithms."""

    def plain(value: Any, kind: str) -> Any:
        if is_absent(value):
            return None
        return float(Logarithms(np.array(value)).probabilities()) if kind == "p" else value

    return [{key: plain(row.get(key), kind) for key, kind in kinds.items()} for row in rows]


def as_frame(rows: list[Row], kinds: dict[str, str]) -> Any:
    import pandas as pd

    frame = pd.DataFrame(as_records(rows, kinds), columns=[*kinds])
    types: dict[str, type] = {key: float for key, kind in kinds.items() if kind in ("number", "p")}
    return frame.astype(types | {key: np.int64 for key in kinds if key == "index"})


def as_tsv(rows: list[Row], kinds: dict[str, str]) -> bytes:
    def column(values: list[Any], kind: str) -> Column:
        if kind in ("number", "p"):
            numbers = np.array([math.nan if value is None else value for value in values], float)
            return Logarithms(numbers) if kind == "p" else numbers
        if kind == "count" and None not in values:
            return np.array(values, np.int64)
        spelled = ";".join if kind == "list" else str
        return [None if value is None else spelled(value) for value in values]

    columns = [column([row.get(key) for row in rows], kind) for key, kind in kinds.items()]
    return tsv_header([*kinds]) + tsv_rows(columns, len(rows))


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
