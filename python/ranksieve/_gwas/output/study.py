"""What a study found for one trait."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve import _stored
from ranksieve._checks import InputError, check_choice, counted, listing, printable
from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.loci.working_set import REGION
from ranksieve._gwas.output.files import About, load_study, save_ssf, save_study
from ranksieve._gwas.output.tables import (
    PAIR_COLUMNS,
    Pair,
    credible_table,
    locus_table,
    names_of,
    pair_table,
)
from ranksieve._gwas.scan.columns import ScanColumn, scan_columns
from ranksieve._gwas.scan.table import ScanTable
from ranksieve._runtime import stop_if_abandoned
from ranksieve._types import Floats, Indices
from ranksieve.genotypes.places import Places
from ranksieve.genotypes.variants import Variants
from ranksieve.io.result_tables import (
    Cells,
    Logarithms,
    ResultTable,
    Row,
    Texts,
    frame_of,
    tsv_header,
    tsv_rows,
)
from ranksieve.plots.study import LocusPicture, Mark, locus_figure, pair_figure, study_figure
from ranksieve.results import Result

_SHOWN_OF_LOCI = (
    "name",
    "index",
    "chromosome",
    "position",
    "effect_allele",
    "p_any",
    "effect",
    "also",
    "mode",
    "partner_of",
    "beta",
    "proxies",
    "flags",
)
_SHOWN_OF_PAIRS = [*PAIR_COLUMNS][:10]
SUMMARY_KEYS = ("name", "kind", "n_samples", "n_variants", "threshold", "inflation")
_LOCI_DRAWN, _MOST_LOCI_DRAWN = 6, 50


@dataclass(frozen=True, eq=False)
class Study(Result):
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
    inflation_by_test : dict
        That factor for each test, before any correction; None for one that doesn't apply.
    heritability : float or None
        With a mixed model, the share of the adjusted trait's variance that the kinship explains.
    scan : DataFrame
        A row for each tested variant, indexed by its column in X.
    loci : DataFrame
        The leads in the order found, then the loci of environments, then the leads' partners.
    credible : DataFrame
        A row for each member of a lead's 95% credible set.
    pairs : DataFrame
        With `pairs=True`, a row for each two loci that interact, from the strongest.
    pair_threshold : float or None
        The `p_value` that a pair must reach, if pairs were scanned.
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
    inflation_by_test: dict[str, float | None] = field(default_factory=dict)
    pair_threshold: float | None = None
    _pairs: Sequence[Pair] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        vars(self).setdefault("inflation_by_test", {}).setdefault("additive", self.inflation)

    @property
    def _columns(self) -> list[ScanColumn]:
        return scan_columns(self._table.names)

    def _scan_columns(self, columns: Indices, results: Floats) -> dict[str, Cells]:
        variants, found = self._labels[columns], dict[str, Cells]()
        for column in self._columns:
            if not (key := column.copied_from):
                values = results[self._table.names.index(column.name)]
                values = (
                    values.astype(np.int64)
                    if column.kind == "count" and not np.isnan(values).any()
                    else values
                )
                found[column.name] = Logarithms(values) if column.kind == "p" else values
            elif column.kind == "text":
                found[column.name] = (
                    Texts(variants.strings(key)) if key in variants else [None] * len(columns)
                )
            else:
                found[column.name] = (
                    variants.numbers(key) if key in variants else np.full(len(columns), np.nan)
                )
        return found

    @cached_property
    def scan(self) -> Any:
        columns, results = self._table.fields(*self._table.names)
        return frame_of(self._scan_columns(columns, results)).set_axis(columns)

    def log10_p(self, column: str = "p_any") -> Floats:
        """The logarithms of one of `scan`'s p-values, which can go below a float's least value."""
        check_choice("column", column, [each.name for each in self._columns if each.kind == "p"])
        return np.asarray(self._table.fields(column)[1][0] / np.log(10))

    def table(self) -> ResultTable:
        """Return the loci."""
        return locus_table(self._loci, self._table, self._labels)

    def _shown(self) -> ResultTable:
        return self.table().only(_SHOWN_OF_LOCI)

    def to_text(self) -> str:
        return super().to_text() or "No locus passes the threshold."

    @cached_property
    def loci(self) -> Any:
        return self.to_frame()

    @cached_property
    def credible(self) -> Any:
        return credible_table(self._loci, self._labels).to_frame()

    @cached_property
    def pairs(self) -> Any:
        return pair_table(self._pairs, self._labels).to_frame()

    def pair_records(self) -> list[Row]:
        """Return a plain dictionary for each pair."""
        return pair_table(self._pairs, self._labels).records()

    def pairs_tsv(self) -> bytes:
        return pair_table(self._pairs, self._labels).to_tsv()

    def pairs_text(self) -> str:
        """Return the pairs, aligned."""
        shown = pair_table(self._pairs, self._labels).only(_SHOWN_OF_PAIRS)
        return shown.to_text() or "No pair passes the threshold."

    def plot_pairs(self) -> Any:
        """A matplotlib figure of the best six pairs: the trait's mean in each of the nine genotype
        cells, with its 95% interval. Under the axis are the cells' counts."""
        if not (drawn := [pair for pair in self._pairs if pair.cells][:_LOCI_DRAWN]):
            raise InputError(f"{self.name} has no pair of genotypes to draw")
        label = f"{self.name}: share of cases" if self.kind == "binary" else self.name
        return pair_figure(pair_table(drawn, self._labels).rows, label)

    def scan_tsv(self, n_threads: int = 1) -> Iterator[bytes]:
        """The summary statistics' file, a piece at a time."""
        yield tsv_header([column.name for column in self._columns])
        for columns, results in self._table.parts():
            stop_if_abandoned()
            cells = list(self._scan_columns(columns, results).values())
            yield tsv_rows(cells, len(columns), n_threads)

    def loci_tsv(self) -> bytes:
        return self.table().to_tsv()

    def credible_tsv(self) -> bytes:
        return credible_table(self._loci, self._labels).to_tsv()

    def save_ssf(self, path: str | PathLike[str], assembly: str = "NR", n_threads: int = 1) -> None:
        """Write the additive scan for the GWAS Catalog: `path`, gzipped, and `path-meta.yaml`.

        `assembly` is the genome's, as in "GRCh38". "NR" is the Catalog's word for not reported.
        """
        target = Path(path).expanduser()
        about = About(self.name, self.n_samples, self.n_variants, assembly)
        save_ssf(target, self._table, self._labels, about, n_threads)

    def summary(self) -> str:
        return (
            f"{printable(self.name)} ({self.kind}): {self.n_samples:,} people, "
            f"{counted(self.n_variants, 'variant')}, threshold {self.threshold:.3g}, "
            f"inflation {self.inflation:.3f}"
            + ("" if self.heritability is None else f", heritability {self.heritability:.3f}")
        )

    def plot(self) -> Any:
        """A matplotlib figure: a Manhattan plot of `p_any` with the loci marked, and a QQ plot."""
        facts = self._table, self._labels, self.threshold, self.inflation
        return scan_figure(self.name, self._loci, *facts)

    def plot_locus(self, name: str | Sequence[str] | None = None) -> Any:
        """A matplotlib figure with a row for each of these loci, or by default for the best six.

        It shows p by position, coloured by r^2 with the lead, with the credible set ringed; and the
        trait by genotype, as each mean's 95% interval over a box whose whiskers hold 90%.
        """
        known = names_of(self._labels, [locus.column for locus in self._loci])
        if name is None:
            own = [locus for locus in self._loci if locus.partner_of is None]
            loci = sorted(own, key=lambda locus: locus.log_p)[:_LOCI_DRAWN]
        else:
            names = [name] if isinstance(name, str) else list(name)
            if len(names) > _MOST_LOCI_DRAWN:
                raise InputError(f"one figure holds up to {_MOST_LOCI_DRAWN} loci")
            for each in set(names).difference(known):
                raise InputError(f"{each!r} is not among the loci ({listing(known) or 'none'})")
            loci = [self._loci[known.index(each)] for each in names]
        if not loci:
            raise InputError(f"{self.name} has no locus to draw")
        pictures = [locus_picture(locus, self._table, self._labels) for locus in loci]
        return locus_figure(pictures, self.name, self.kind, self.threshold)

    def save(self, path: str | PathLike[str]) -> None:
        """Write it all to one Parquet file, which `Study.load` reads in any later version."""
        facts = {
            key: getattr(self, key) for key in (*SUMMARY_KEYS, "heritability", "inflation_by_test")
        }
        facts["loci"] = list(map(asdict, self._loci))
        if self.pair_threshold is not None:
            facts |= {
                "pair_threshold": self.pair_threshold,
                "pairs": list(map(asdict, self._pairs)),
            }
        save_study(Path(path).expanduser(), facts, self._table, self._labels)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Study":
        """Read what `save` wrote. Unlike a pickle, the file can run no code."""
        facts, table, variants = load_study(Path(path).expanduser())
        loci = [Locus(**each) for each in facts.pop("loci")]
        pairs = [Pair(**each) for each in facts.pop("pairs", ())]
        return cls(**facts, _table=table, _labels=variants, _loci=loci, _pairs=pairs)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_stored.study_state(state))
        self.__post_init__()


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
    if locus.mode and locus.mode != locus.effect:
        effects += f"; mode: {locus.mode}"
    doubts = f" (flags: {', '.join(locus.flags)})" if locus.flags else ""
    return LocusPicture(
        f"{name}: {effects}{doubts}",
        name,
        f"Position on chromosome {own.chromosomes[0]} (Mb)" if is_placed else "column",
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
