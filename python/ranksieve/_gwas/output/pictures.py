"""What a study's plots show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.loci.working_set import REGION
from ranksieve._gwas.output.tables import names_of
from ranksieve._gwas.scan.table import ScanTable
from ranksieve.genotypes.places import Places
from ranksieve.genotypes.variants import Variants
from ranksieve.plots.locus_plot import LocusPicture
from ranksieve.plots.study import Mark, study_figure


def scan_figure(
    trait: str,
    loci: Sequence[Locus],
    table: ScanTable,
    variants: Variants,
    threshold: float,
    inflation: float,
) -> Any:
    columns, (log_p,) = table.fields("p_any")
    marks = [
        Mark(
            int(np.searchsorted(columns, x.column)), name, x.effect, None if x.is_lead else x.log_p
        )
        for x, name in zip(loci, names_of(variants, [x.column for x in loci]), strict=True)
    ]
    placed = variants[columns] if "position" in variants else None
    return study_figure(trait, columns, placed, log_p, marks, threshold, inflation)


def locus_picture(locus: Locus, table: ScanTable, variants: Variants) -> LocusPicture:
    places = Places(variants if "position" in variants else None, len(variants))
    linked, members = dict(locus.linked), [column for column, _ in locus.credible]
    test = f"p_x_{locus.environment}" if locus.environment else "p_any"
    is_placed, own = places.positions[locus.column] > 0, variants[locus.column : locus.column + 1]
    gaps = np.nan_to_num(places.distances(locus.column, np.array([*linked, *members], np.int64)))
    near = places.near(locus.column, max(REGION, int(1.1 * gaps.max(initial=0))))
    near = near[places.positions[near] > 0] if is_placed else near
    columns, (log_p,) = table.fields(test, among=near)
    (name,), effects = own.texts("name"), " and ".join([locus.effect, *locus.also])
    doubts = f" (flags: {', '.join(locus.flags)})" if locus.flags else ""
    return LocusPicture(
        f"{name}: {effects}{doubts}",
        name,
        f"chromosome {own.chromosomes[0]}, Mb" if is_placed else "column",
        test,
        places.positions[columns] / 1e6 if is_placed else variants.numbers("index")[columns] * 1.0,
        log_p,
        np.array([linked.get(column, 0) for column in columns.tolist()]),
        int(np.searchsorted(columns, locus.column)),
        np.flatnonzero(np.isin(columns, members)),
        len(members),
        (own.texts("other_allele")[0], own.texts("counted_allele")[0])
        if "counted_allele" in own
        else None,
        locus.by_genotype,
    )
