"""Opening a file, and giving its columns their roles."""

import difflib
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, check_choice, counted, listing, notice
from ranksieve._types import Array
from ranksieve.columns.labels import Covariates, code_vector
from ranksieve.columns.readers.contents import Contents, ReadOptions, Several
from ranksieve.columns.readers.formats import open_file
from ranksieve.columns.readers.samples import join
from ranksieve.columns.source import ColumnSubset

FilePath = str | PathLike[str]


def read(
    path: FilePath | Sequence[FilePath],
    *,
    target: str | None = None,
    given: Sequence[str] = (),
    exclude: Sequence[str] = (),
    pheno: FilePath | None = None,
    id_column: str | None = None,
    decimal: str | None = None,
    transpose: bool = False,
    dosages: bool = False,
    layer: str | None = None,
    y_type: str = "auto",
) -> "Dataset":
    """Open a file as a lazy matrix for `foci` and `xi`.

    Parameters
    ----------
    path
        A text table, Parquet, .npy, PLINK .bed or .pgen (or the set's prefix), VCF, BCF or .h5ad.
        Several files of the same samples act as one matrix.
    target
        The column that becomes `.y`. By default a PLINK set's own phenotype, or the only column of
        `pheno`.
    given, exclude
        The columns that become `.given`, and those to leave out.
    pheno
        A table of phenotypes and covariates, joined by sample ID. In it, -9 is missing.
    id_column
        The column of sample IDs, if it is not recognised as one.
    decimal : {".", ",", None}
        The decimal mark, for a table that doesn't show it.
    transpose
        For a table or .npy with features in rows. `id_column` then names the features.
    dosages
        Read a VCF's or .pgen's dosages, not its genotype calls.
    layer
        An .h5ad's layer, or "raw", in place of X.
    y_type
        "nominal" accepts a target that mixes numbers and words.
    """
    check_choice("decimal", decimal, (".", ",", None))
    given, exclude = _as_names(given), _as_names(exclude)
    named = [*given, *([] if target is None else [target])]
    if target in given:
        raise InputError(f"{target!r} is both the target and a covariate")

    paths = [
        Path(each).expanduser() for each in ([path] if isinstance(path, str | PathLike) else path)
    ]
    if not paths or len({each.resolve() for each in paths}) < len(paths):
        raise InputError("name at least one file, and none twice")
    options = ReadOptions(named, id_column, decimal, transpose, dosages, layer)
    parts = [open_file(each, options) for each in paths]
    data = parts[0] if len(parts) == 1 else Several(parts)
    phenotypes = None
    if pheno is not None:
        from ranksieve.columns.readers.table import Table

        phenotypes = Table(
            Path(pheno).expanduser(), ReadOptions(named, id_column, decimal), is_pheno=True
        )
    files = _Files(data, phenotypes)
    for name in [*named, *exclude, *([] if id_column is None or transpose else [id_column])]:
        files.require(name)
    return Dataset(files, target, given, exclude, y_type)


def _as_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


class _Files:
    """The data, and the phenotype file whose columns extend it."""

    def __init__(self, data: Contents, pheno: Contents | None) -> None:
        self.data, self.pheno = data, pheno
        self.pheno_rows = None if pheno is None else join(data.samples, pheno.samples)

    def require(self, name: str) -> None:
        files = [self.data] if self.pheno is None else [self.pheno, self.data]
        if any(name in file.names() for file in files):
            return
        known = files[0].variable_names()
        by_lowered = {known.lower(): known for known in known[:50_000]}
        close = [by_lowered[match] for match in difflib.get_close_matches(name.lower(), by_lowered)]
        hint = (
            f"did you mean {' or '.join(map(repr, close))}?"
            if close
            else f"it has {listing(known)}"
        )
        raise InputError(f"{files[0].path} has no column {name!r}; {hint}")

    def values(self, name: str, as_labels: bool = False) -> Array:
        file = self.pheno if self.pheno and name in self.pheno.names() else self.data
        if file.names().count(name) > 1:
            raise InputError(f"{file.path} has several columns named {name!r}; rename all but one")
        values = file.values(file.names().index(name), as_labels)
        if file is self.data:
            return values
        missing = None if values.dtype == object else np.nan
        is_code = values == ("-9" if values.dtype == object else -9)
        values[is_code] = missing
        if is_code.any() or np.isin(values[values == values], (0, 1, 2)).all():
            notice(
                f"{file.path}: in {name!r}, -9 is missing ({is_code.sum():,} found); 0 is a value"
            )
        return np.asarray(np.append(values, np.array([missing]))[self.pheno_rows])

    def only_phenotype(self, given: list[str]) -> str | None:
        if self.pheno is None:
            return None
        names = [name for name in self.pheno.variable_names() if name not in given]
        if len(names) != 1:
            raise InputError(
                f"{self.pheno.path} has {counted(len(names), 'phenotype')} ({listing(names)}); "
                "name one with --target"
            )
        return names[0]


class Dataset(ColumnSubset):
    """A file's candidate columns, which `foci` takes as X.

    Attributes
    ----------
    y : ndarray
        The target, with NaN or None for missing.
    given : matrix or None
        The covariates, in a form that `foci` takes.
    names, sample_ids, shape
    """

    def __init__(
        self, files: _Files, target: str | None, given: list[str], exclude: list[str], y_type: str
    ) -> None:
        data = files.data
        self.path = data.path
        self.paths = [data.path, data.samples.path, *([files.pheno.path] if files.pheno else [])]
        self._files, self._target, self._given, self._y_type = files, target, given, y_type
        taken = {target, *given, *exclude}
        names = data.names()[: data.source.n_features]
        columns = data.candidates(np.flatnonzero([name in taken for name in names]))
        if len(columns) == 0:
            raise InputError(f"{self.path} has no numeric columns to select from")
        super().__init__(data.source, columns)
        self.given = None
        if given:
            self.given = Covariates({name: code_vector(files.values(name), name) for name in given})
            self.given.sample_ids = self.sample_ids

    @cached_property
    def y(self) -> Array:
        target = self._target or self._files.only_phenotype(self._given)
        if target is not None:
            return self._files.values(target, as_labels=self._y_type == "nominal")
        if (own := self._files.data.own_phenotype()) is not None:
            return own
        raise InputError(
            f"{self.path}: name the response with --target, or give a phenotype file with --pheno"
        )

    def label_of_row(self, row: int) -> str:
        lines = self._files.data.samples.line_numbers
        return super().label_of_row(row) if self.sample_ids or not lines else f"line {lines[row]}"

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {self.n_samples:,} samples x {self.n_features:,} features>"
