"""What a study found for one trait."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ranksieve._checks import check_choice, counted
from ranksieve._types import Floats, Indices
from ranksieve.columns.source import Loci
from ranksieve.reporting.tables import (
    Column,
    Logarithms,
    aligned_table,
    frame_of,
    tsv_header,
    tsv_rows,
)
from ranksieve.study.loci import Locus
from ranksieve.study.passes import FIELDS
from ranksieve.study.scan_table import ScanTable

SCAN_COLUMNS = (
    *("chromosome", "base_pair_location", "effect_allele", "other_allele", "beta"),
    *("standard_error", "effect_allele_frequency", "p_value", "name", "n", "p_any"),
    *("p_additive", "p_dominance", "p_spread", "p_shape", "T"),
)
LOCUS_KEYS = ("name", "index", "chromosome", "position", "p_any", "effect", "partner_of", "proxies")
_P_VALUES = [name for name in FIELDS if name.startswith("p_")]


@dataclass(frozen=True, eq=False)
class Labels:
    """What the input says of its columns."""

    names: Sequence[str] | None
    loci: Loci | None
    input_indices: Indices | None

    def name_of(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def columns(self, columns: Indices) -> dict[str, Column]:
        unknown: Column = [None] * len(columns)
        loci = self.loci and self.loci[columns]
        counted, other = (loci.counted_alleles, loci.other_alleles) if loci else (None, None)
        names = self.name_of if self.names is None else self.names.__getitem__
        return {
            "chromosome": loci.chromosomes.tolist() if loci else unknown,
            "base_pair_location": loci.positions if loci else np.full(len(columns), np.nan),
            "effect_allele": unknown if counted is None else counted.tolist(),
            "other_allele": unknown if other is None else other.tolist(),
            "name": list(map(names, columns.tolist())),
        }


@dataclass(frozen=True, eq=False)
class Study:
    """One trait's tests and loci.

    Attributes
    ----------
    name, kind
        The trait, which is "quantitative", "binary" or "nominal".
    n_samples, n_variants
        The people with the trait and every covariate, and the variants tested.
    threshold
        The `p_any` that a lead must reach.
    inflation
        The additive test's median chi-square, over its expected value.
    heritability : float or None
        With a mixed model, the share of the adjusted trait's variance that the kinship explains.
    scan : DataFrame
        A row for each tested variant, indexed by its column in X.
    loci : DataFrame
        The leads in the order found, then their partners.
    """

    name: str
    kind: str
    n_samples: int
    n_variants: int
    threshold: float
    inflation: float
    _table: ScanTable = field(repr=False)
    _labels: Labels = field(repr=False)
    _loci: Sequence[Locus] = field(default=(), repr=False)
    heritability: float | None = None

    def _scan_columns(self, columns: Indices, results: Floats) -> dict[str, Column]:
        values: dict[str, Column] = dict(zip(FIELDS, results, strict=True))
        values["n"] = results[FIELDS.index("n")].astype(np.int64)
        values |= {name: Logarithms(results[FIELDS.index(name)]) for name in _P_VALUES}
        values |= self._labels.columns(columns)
        return {name: values[name] for name in SCAN_COLUMNS}

    @cached_property
    def scan(self) -> Any:
        columns, results = self._table.below(np.inf)
        return frame_of(self._scan_columns(columns, results)).set_axis(columns)

    def log10_p(self, column: str = "p_any") -> Floats:
        """The logarithms of one of `scan`'s p-values, which can go below a float's least value."""
        return np.asarray(
            self._table.field(check_choice("column", column, _P_VALUES))[1] / np.log(10)
        )

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary per locus. A p-value below 2.2e-308 is given as that."""
        labels, loci = self._labels, self._labels.loci
        indices = labels.input_indices
        return [
            {
                "name": labels.name_of(locus.column),
                "index": locus.column if indices is None else int(indices[locus.column]),
                "chromosome": str(loci.chromosomes[locus.column]) if loci else None,
                "position": int(loci.positions[locus.column]) if loci else None,
                "p_any": float(Logarithms(np.array(locus.log_p)).probabilities()),
                "effect": locus.effect,
                "partner_of": None
                if locus.partner_of is None
                else labels.name_of(locus.partner_of),
                "proxies": list(map(labels.name_of, locus.proxies)),
            }
            for locus in self._loci
        ]

    @cached_property
    def loci(self) -> Any:
        import pandas as pd

        frame = pd.DataFrame(self.records(), columns=LOCUS_KEYS)
        return frame.astype({"index": np.int64, "p_any": float})

    def scan_tsv(self, n_threads: int = 1) -> Iterator[bytes]:
        """The summary statistics' file, a piece at a time."""
        yield tsv_header(SCAN_COLUMNS)
        for columns, results in self._table.parts():
            cells = list(self._scan_columns(columns, results).values())
            yield tsv_rows(cells, len(columns), n_threads)

    def loci_tsv(self) -> bytes:
        records = self.records()
        columns: dict[str, Column] = {
            key: [None if record[key] is None else str(record[key]) for record in records]
            for key in LOCUS_KEYS
        }
        if self._labels.loci:
            columns["position"] = np.array([record["position"] for record in records], np.int64)
        columns["p_any"] = Logarithms(np.array([locus.log_p for locus in self._loci]))
        columns["proxies"] = [";".join(record["proxies"]) for record in records]
        return tsv_header(LOCUS_KEYS) + tsv_rows(list(columns.values()), len(records))

    def summary(self) -> str:
        return (
            f"{self.name} ({self.kind}): {self.n_samples:,} people, "
            f"{counted(self.n_variants, 'variant')}, threshold {self.threshold:.3g}, "
            f"inflation {self.inflation:.3f}"
            + ("" if self.heritability is None else f", heritability {self.heritability:.3f}")
        )

    def loci_text(self) -> str:
        """An aligned table."""
        shown = [
            record | {"p_any": Logarithms(np.array(locus.log_p))}
            for record, locus in zip(self.records(), self._loci, strict=True)
        ]
        return aligned_table(shown) if shown else "No locus passes the threshold."

    def plot(self) -> Any:
        """A matplotlib figure: a Manhattan plot of `p_any` with the loci marked, and a QQ plot."""
        from ranksieve.reporting.study_plots import Mark, study_figure

        columns, log_p = self._table.field("p_any")
        marks = [
            Mark(
                int(np.searchsorted(columns, locus.column)),
                self._labels.name_of(locus.column),
                locus.effect,
                None if locus.partner_of is None else locus.log_p,
            )
            for locus in self._loci
        ]
        loci = self._labels.loci
        if loci and len(columns) < len(loci.positions):
            loci = Loci(loci.chromosomes[columns], loci.positions[columns])
        return study_figure(self.name, columns, loci, log_p, marks, self.threshold, self.inflation)

    def _repr_html_(self) -> str:
        shown = self.loci.assign(proxies=self.loci["proxies"].map(", ".join))
        return f"<p>{html.escape(self.summary())}</p>{shown.to_html(float_format='{:.3g}'.format)}"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("scan", "loci")}
