"""A study as one Parquet file: a row for each variant, and the rest as JSON in its metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._arrow import from_numbers
from ranksieve._checks import InputError
from ranksieve._gwas.scan.table import WINDOW, ScanTable, as_declared
from ranksieve.genotypes.variants import Variants
from ranksieve.io.files import first_bytes, reading
from ranksieve.io.writing import check_writable, replacing

FORMAT = 1
_KIND = "ranksieve study"


def _stored_name(field: str) -> str:
    return f"log_{field}" if field.startswith("p_") else field


def save_study(path: Path, facts: dict[str, Any], table: ScanTable, variants: Variants) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    check_writable(path)
    record = json.dumps({"kind": _KIND, "format": FORMAT, "fields": table.names, "study": facts})
    results = [pa.field(_stored_name(field), pa.float64()) for field in table.names]
    schema = pa.schema([*variants.table.schema, *results], {"ranksieve": record})
    with (
        replacing(path) as file,
        pq.ParquetWriter(file, schema, write_page_checksum=True) as writer,
    ):
        for first in range(0, len(variants), WINDOW):
            some = variants[first : first + WINDOW].table
            rows = np.full((len(table.names), len(some)), np.nan)
            for columns, found in table.parts(tested=False, among=first + np.arange(len(some))):
                rows[:, columns - first] = found
            writer.write(
                pa.RecordBatch.from_arrays([*some.columns, *map(from_numbers, rows)], schema=schema)
            )


def load_study(path: Path) -> tuple[dict[str, Any], ScanTable, Variants]:
    import pyarrow.parquet as pq

    first_bytes(path, 1)
    with reading(path, "a saved study"), path.open("rb") as stored:
        file = pq.ParquetFile(stored, page_checksum_verification=True)
        record = json.loads((file.schema_arrow.metadata or {}).get(b"ranksieve", "{}"))
        if record.get("kind") != _KIND:
            raise InputError(f"{path} is not a study that Study.save wrote")
        if record["format"] > FORMAT:
            raise InputError(
                f"{path} has study format {record['format']}, but this version reads format "
                f"{FORMAT}; upgrade ranksieve"
            )
        fields, first = record["fields"], 0
        names, table = list(map(_stored_name, fields)), ScanTable(others=fields)
        for batch in file.iter_batches(WINDOW, columns=names):
            results = as_declared(np.array(batch.columns), fields, table.names)
            table.add(np.arange(first, first := first + len(batch)), results, table.names)
        about = [name for name in file.schema_arrow.names if name not in names]
        (variants,) = file.read(about).unify_dictionaries().combine_chunks().to_batches()
    return record["study"], table, Variants(variants)
