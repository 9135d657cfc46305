"""Choosing a reader by a file's name. Each is imported on use, as some take long to load."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from ranksieve._checks import InputError
from ranksieve.columns.readers.contents import Contents, ReadOptions
from ranksieve.columns.readers.text import first_bytes


@dataclass(frozen=True)
class _Format:
    endings: tuple[str, ...]
    module: str
    reader: str
    #: Which of the options that only some formats have apply to it.
    options: tuple[str, ...] = ()


_FORMATS = (
    _Format((".bed", ".bim", ".fam"), "plink", "PlinkSet"),
    _Format((".pgen", ".pvar", ".psam"), "pgen", "PgenSet", ("dosages",)),
    _Format((".vcf", ".vcf.gz", ".vcf.bgz", ".bcf"), "vcf", "read_vcf", ("dosages",)),
    _Format((".h5ad",), "h5ad", "H5ad", ("layer",)),
    _Format((".parquet", ".pq"), "parquet", "ParquetTable"),
    _Format((".npy",), "npy", "read_npy", ("transpose",)),
    _Format(("",), "table", "Table", ("transpose",)),
)


def open_file(path: Path, options: ReadOptions) -> Contents:
    if not path.is_file():
        sets = (Path(f"{path}{ending}") for ending in (".bed", ".pgen"))
        path = next((member for member in sets if member.is_file()), path)
    first_bytes(path, 1)
    kind = next(kind for kind in _FORMATS if path.name.lower().endswith(kind.endings))
    for option in ("transpose", "dosages", "layer"):
        if getattr(options, option) and option not in kind.options:
            raise InputError(f"{path}: --{option} doesn't apply to this format")
    reader = getattr(import_module(f"ranksieve.columns.readers.{kind.module}"), kind.reader)
    contents: Contents = reader(path, options)
    return contents
