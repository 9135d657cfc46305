"""What a study of molecular traits found."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._arrow import from_numbers, from_texts
from ranksieve._checks import counted, printable
from ranksieve._gwas.cis.scan import KEPT, kept_columns
from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.output.tables import names_of
from ranksieve._gwas.scan.columns import FIELDS
from ranksieve._gwas.scan.passes import SPOOLED_IN_MEMORY
from ranksieve._runtime import read_ahead
from ranksieve._types import Floats, Indices
from ranksieve.data.spool import Spool
from ranksieve.genotypes.variants import Variants
from ranksieve.io.result_tables import Logarithms, ResultTable, Row, ValueKind
from ranksieve.io.writing import check_writable, replacing
from ranksieve.results import Result

FORMAT = 1
TRAIT_COLUMNS: dict[str, ValueKind] = {
    "trait": "text",
    "n_variants": "count",
    "p_trait": "p",
    "q_value": "p",
    "name": "text",
    "distance": "count",
    "effect": "text",
    "beta": "number",
    "standard_error": "number",
    "p_any": "p",
}
_MOST_SHOWN = 20
DISCOVERED_BELOW = 0.05
_P_ANY, _TESTS_AT_ONCE = 2 + KEPT.index("p_any"), 1 << 15


def log_q_values(log_p: Floats) -> Floats:
    """Return Benjamini and Hochberg's q-values, as logarithms."""
    order = np.argsort(-log_p, kind="stable")
    q = np.empty(len(log_p))
    q[order] = np.minimum.accumulate(log_p[order] + np.log(len(q) / np.arange(len(q), 0, -1)))
    return q


def _columns_of_environment(name: str) -> dict[str, ValueKind]:
    """Name a trait's columns for one environment: over its window, and of its best variant."""
    return {
        f"p_trait_x_{name}": "p",
        f"q_value_x_{name}": "p",
        f"name_x_{name}": "text",
        f"beta_x_{name}": "number",
        f"standard_error_x_{name}": "number",
        f"p_x_{name}": "p",
    }


def _combined(log_p: Floats) -> float:
    """Return the ACAT combination of some tests with equal weights, as a logarithm."""
    combined = np.empty(1)
    _core.combine_tests(log_p[:, None], [1.0] * len(log_p), combined)
    return float(np.nan_to_num(combined[0]))


class CisStudy(Result):
    """Molecular traits' tests against the variants near them.

    Attributes
    ----------
    traits : DataFrame
        A row for each trait, with its best variant. One that was not tested has 0 `n_variants`.
    tests : DataFrame
        A row for each test, by trait and then by position. It is made on first use.
    """

    _environments: tuple[str, ...] = ()

    def __init__(
        self,
        names: Sequence[str],
        starts: Indices,
        variants: Variants,
        environments: tuple[str, ...] = (),
    ) -> None:
        self._environments = environments
        self._names, self._starts, self._variants = list(names), starts, variants
        self._spool = Spool(SPOOLED_IN_MEMORY)
        #: By trait: where each run of its tests is, and how many they are.
        self._runs: dict[int, list[tuple[int, int]]] = defaultdict(list)

    @property
    def _kept(self) -> list[str]:
        return kept_columns(self._environments)

    @property
    def _width(self) -> int:
        return 2 + len(self._kept)

    @property
    def _columns(self) -> dict[str, ValueKind]:
        added = map(_columns_of_environment, self._environments)
        return TRAIT_COLUMNS | {name: kind for each in added for name, kind in each.items()}

    def _add(self, tests: Floats) -> None:
        """Rows as `CisScan` gives them."""
        tests = tests.reshape(-1, width := self._width)
        place, firsts = self._spool.put(tests), np.flatnonzero(np.diff(tests[:, 0], prepend=-1))
        for first, count in zip(
            firsts.tolist(), np.diff([*firsts, len(tests)]).tolist(), strict=True
        ):
            self._runs[int(tests[first, 0])].append((place + 8 * width * first, count))

    def _tests_of(self, trait: int) -> Floats:
        width = self._width
        runs = [self._spool.get(at, 0, n * width, np.dtype(float)) for at, n in self._runs[trait]]
        return np.concatenate(runs).reshape(-1, width)

    @cached_property
    def _rows(self) -> list[Row]:
        rows: list[Row] = [{"trait": name, "n_variants": 0} for name in self._names]
        tested, columns = sorted(self._runs), []
        for trait in tested:
            tests = self._tests_of(trait)
            _, column, *best = tests[np.argmin(np.nan_to_num(tests[:, _P_ANY]))].tolist()
            found = dict(zip(KEPT, best, strict=False))
            lead = Locus.lead(0, np.array([found.get(key, math.nan) for key in FIELDS]), [])
            columns.append(int(column))
            rows[trait] |= found | {"n_variants": len(tests), "effect": lead.effect}
            rows[trait]["p_trait"] = _combined(tests[:, _P_ANY])
        q = log_q_values(np.array([rows[trait]["p_trait"] for trait in tested]))
        distances = self._variants.positions[columns] - self._starts[tested]
        facts = zip(q.tolist(), names_of(self._variants, columns), distances.tolist(), strict=True)
        for trait, own in zip(tested, facts, strict=True):
            rows[trait] |= zip(("q_value", "name", "distance"), own, strict=True)
        for environment in self._environments:
            self._add_interactions(rows, environment)
        return rows

    def _add_interactions(self, rows: list[Row], environment: str) -> None:
        """Give each trait its columns for this environment, if it was tested with it."""
        p_trait, q_value, name, *of_the_best = _columns_of_environment(environment)
        places, tested = [2 + self._kept.index(key) for key in of_the_best], []
        for trait in sorted(self._runs):
            tests = self._tests_of(trait)
            if len(tests := tests[~np.isnan(tests[:, places[-1]])]):
                best = tests[np.argmin(tests[:, places[-1]])]
                rows[trait] |= zip(of_the_best, best[places].tolist(), strict=True)
                (rows[trait][name],) = names_of(self._variants, [int(best[1])])
                rows[trait][p_trait] = _combined(tests[:, places[-1]])
                tested.append(rows[trait])
        q = log_q_values(np.array([row[p_trait] for row in tested]))
        for row, own in zip(tested, q.tolist(), strict=True):
            row[q_value] = own

    def table(self) -> ResultTable:
        """Return a row for each trait."""
        return ResultTable(self._columns, self._rows)

    def _discoveries(self, q_value: str = "q_value") -> list[Row]:
        return [row for row in self._rows if row.get(q_value, 0) < math.log(DISCOVERED_BELOW)]

    def _shown(self) -> ResultTable:
        best = sorted(self._discoveries(), key=lambda row: row["p_trait"])[:_MOST_SHOWN]
        return ResultTable(TRAIT_COLUMNS, best)

    @cached_property
    def traits(self) -> Any:
        return self.to_frame()

    @cached_property
    def tests(self) -> Any:
        import pyarrow as pa

        return pa.Table.from_batches(self._batches()).to_pandas()

    def traits_tsv(self) -> bytes:
        return self.table().to_tsv()

    def summary(self) -> str:
        n_tests = sum(row["n_variants"] for row in self._rows)
        n_found, interactions = len(self._discoveries()), []
        for name in self._environments:
            count = len(self._discoveries(f"q_value_x_{name}"))
            interactions.append(f"; {count:,} for an interaction with {printable(name)}")
        return (
            f"{counted(len(self._runs), 'trait')} and {counted(n_tests, 'test')}: "
            f"{n_found:,} with q below {DISCOVERED_BELOW}"
        ) + "".join(interactions)

    def __repr__(self) -> str:
        return f"<CisStudy of {self.summary()}>"

    def _batches(self) -> Iterator[Any]:
        names, waiting, count = from_texts(self._names, large=True), [], 0
        for trait in sorted(self._runs):
            waiting.append(self._tests_of(trait))
            if (count := count + len(waiting[-1])) >= _TESTS_AT_ONCE:
                yield self._batch(np.concatenate(waiting), names)
                waiting, count = [], 0
        if waiting:
            yield self._batch(np.concatenate(waiting), names)

    def _batch(self, tests: Floats, names: Any) -> Any:
        import pyarrow as pa

        traits, variants = tests[:, 0].astype(int), self._variants[tests[:, 1].astype(int)]
        texts = {"effect_allele": "counted_allele", "other_allele": "other_allele"}
        columns = {
            "trait": names.take(from_numbers(traits)),
            "name": variants.strings("name"),
            "chromosome": variants.strings("chromosome"),
            "position": from_numbers(variants.positions),
            "distance": from_numbers(variants.positions - self._starts[traits]),
        }
        for key, stored in texts.items():
            is_known = stored in variants
            columns[key] = (
                variants.strings(stored) if is_known else pa.nulls(len(tests), pa.large_string())
            )
        for key, values in zip(self._kept, tests.T[2:], strict=True):
            values = Logarithms(values).probabilities() if key.startswith("p_") else values
            columns[key] = from_numbers(np.rint(values).astype(np.int32) if key == "n" else values)
        return pa.RecordBatch.from_arrays([*columns.values()], [*columns])

    def save_tests(self, path: str | PathLike[str]) -> None:
        """Write `tests` as Parquet, a part at a time."""
        import pyarrow.parquet as pq

        check_writable(target := Path(path).expanduser())
        batches, record = read_ahead(self._batches()), {"kind": "ranksieve cis", "format": FORMAT}
        schema = (first := next(batches)).schema.with_metadata({"ranksieve": json.dumps(record)})
        # The results are as good as random, so only what describes them is worth compressing.
        described = {key: "none" if key in KEPT[2:] else "snappy" for key in schema.names}
        options = {"use_dictionary": False, "write_statistics": ["trait"], "compression": described}
        with replacing(target) as file, pq.ParquetWriter(file, schema, **options) as writer:
            writer.write(first)
            for batch in batches:
                writer.write(batch)
