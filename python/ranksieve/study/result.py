"""What a study found for one trait."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ranksieve._checks import check_choice, counted
from ranksieve._types import Floats, Indices
from ranksieve.genotypes.variants import Variants
from ranksieve.reporting import tables
from ranksieve.reporting.tables import Column, Logarithms, tsv_header, tsv_rows
from ranksieve.study.columns import COLUMNS, FIELDS
from ranksieve.study.loci import Locus
from ranksieve.study.saving import load_study, save_study
from ranksieve.study.scan_table import ScanTable

LOCUS_KEYS = ("name", "index", "chromosome", "position", "p_any", "effect", "partner_of", "proxies")
SUMMARY_KEYS = ("name", "kind", "n_samples", "n_variants", "threshold", "inflation")
#: What a pickle of format 1 has in place of the table of variants.
Labels = SimpleNamespace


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
    _labels: Variants = field(repr=False)
    _loci: Sequence[Locus] = field(default=(), repr=False)
    heritability: float | None = None

    def _scan_columns(self, columns: Indices, results: Floats) -> dict[str, Column]:
        variants, found = self._labels[columns], dict[str, Column]()
        for column in COLUMNS:
            if not (key := column.copied_from):
                values = results[FIELDS.index(column.name)]
                values = (
                    values.astype(np.int64)
                    if column.kind == "count" and not np.isnan(values).any()
                    else values
                )
                found[column.name] = Logarithms(values) if column.kind == "p" else values
            elif column.kind == "text":
                found[column.name] = (
                    variants.texts(key) if key in variants else [None] * len(columns)
                )
            else:
                found[column.name] = (
                    variants.numbers(key) if key in variants else np.full(len(columns), np.nan)
                )
        return found

    @cached_property
    def scan(self) -> Any:
        columns, results = self._table.fields(*FIELDS)
        return tables.frame_of(self._scan_columns(columns, results)).set_axis(columns)

    def log10_p(self, column: str = "p_any") -> Floats:
        """The logarithms of one of `scan`'s p-values, which can go below a float's least value."""
        check_choice("column", column, [each.name for each in COLUMNS if each.kind == "p"])
        return np.asarray(self._table.fields(column)[1][0] / np.log(10))

    def _names(self, columns: Sequence[int]) -> list[str]:
        return self._labels[np.array(columns, np.int64)].texts("name")

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary per locus. A p-value below 2.2e-308 is given as that."""
        variants = self._labels[np.array([locus.column for locus in self._loci], np.int64)]
        is_placed, names = "chromosome" in variants, variants.texts("name")
        return [
            {
                "name": names[k],
                "index": int(variants.numbers("index")[k]),
                "chromosome": str(variants.chromosomes[k]) if is_placed else None,
                "position": int(variants.positions[k]) if is_placed else None,
                "p_any": float(Logarithms(np.array(locus.log_p)).probabilities()),
                "effect": locus.effect,
                "partner_of": None
                if locus.partner_of is None
                else self._names([locus.partner_of])[0],
                "proxies": self._names(locus.proxies),
            }
            for k, locus in enumerate(self._loci)
        ]

    @cached_property
    def loci(self) -> Any:
        import pandas as pd

        frame = pd.DataFrame(self.records(), columns=LOCUS_KEYS)
        return frame.astype({"index": np.int64, "p_any": float})

    def scan_tsv(self, n_threads: int = 1) -> Iterator[bytes]:
        """The summary statistics' file, a piece at a time."""
        yield tsv_header([column.name for column in COLUMNS])
        for columns, results in self._table.parts():
            cells = list(self._scan_columns(columns, results).values())
            yield tsv_rows(cells, len(columns), n_threads)

    def loci_tsv(self) -> bytes:
        records = self.records()
        columns: dict[str, Column] = {
            key: [None if record[key] is None else str(record[key]) for record in records]
            for key in LOCUS_KEYS
        }
        if "position" in self._labels:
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
        return tables.aligned_table(shown) if shown else "No locus passes the threshold."

    def plot(self) -> Any:
        """A matplotlib figure: a Manhattan plot of `p_any` with the loci marked, and a QQ plot."""
        from ranksieve.reporting.study_plots import Mark, study_figure

        columns, (log_p,) = self._table.fields("p_any")
        names = self._names([locus.column for locus in self._loci])
        marks = [
            Mark(
                int(np.searchsorted(columns, x.column)),
                name,
                x.effect,
                None if x.partner_of is None else x.log_p,
            )
            for x, name in zip(self._loci, names, strict=True)
        ]
        variants = self._labels[columns] if "position" in self._labels else None
        return study_figure(
            self.name, columns, variants, log_p, marks, self.threshold, self.inflation
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write it all to one Parquet file, which `Study.load` reads in any later version."""
        facts = {key: getattr(self, key) for key in (*SUMMARY_KEYS, "heritability")}
        facts["loci"] = list(map(asdict, self._loci))
        save_study(Path(path).expanduser(), facts, self._table, self._labels)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Study":
        """Read what `save` wrote. Unlike a pickle, the file can run no code."""
        facts, table, variants = load_study(Path(path).expanduser())
        loci = [Locus(**each) for each in facts.pop("loci")]
        return cls(**facts, _table=table, _labels=variants, _loci=loci)

    def _repr_html_(self) -> str:
        shown = self.loci.assign(proxies=self.loci["proxies"].map(", ".join))
        return f"<p>{html.escape(self.summary())}</p>{shown.to_html(float_format='{:.3g}'.format)}"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("scan", "loci")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(old := state["_labels"], Labels):
            places = np.arange(int(state["_table"].count_verdicts().sum()))
            names = old.names or [f"x{column}" for column in places.tolist()]
            index = places if old.input_indices is None else old.input_indices
            state["_labels"] = (old.loci or Variants(None)).with_columns(name=names, index=index)
        vars(self).update(state)
