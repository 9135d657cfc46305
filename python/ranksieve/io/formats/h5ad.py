"""AnnData's .h5ad: X, a layer or raw, with the columns of obs as annotations."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, listing
from ranksieve._runtime import require
from ranksieve._types import Array, Indices
from ranksieve.data.column import Column, ColumnType, Kind, labels_of
from ranksieve.data.memory import as_column, as_source, as_variable
from ranksieve.data.schema import Storage
from ranksieve.data.source import ColumnSource
from ranksieve.data.spool import Spool
from ranksieve.data.typer import are_declared_levels
from ranksieve.data.words import is_likely_id_name
from ranksieve.io.contents import Annotated, Naming, ReadOptions
from ranksieve.io.files import Stamp, reading, unchanged
from ranksieve.io.formats.hdf5_probe import survives
from ranksieve.io.samples.samples import Samples, Standing

_VALUES_PER_BATCH = 1 << 22


class H5adSource(ColumnSource):
    """A dense or CSC matrix is read in place. A CSR one is first rewritten by columns, sparsely."""

    stamp: Stamp | None = None

    def __init__(self, path: Path, key: str, element: Any) -> None:
        self.path, self.key, self.stamp = path.absolute(), key, Stamp(path)
        self.layout = element.attrs.get("encoding-type", "array")
        is_dense = self.layout == "array"
        self.n_samples, self.n_features = map(
            int, element.shape if is_dense else element.attrs["shape"]
        )
        self.dtype = (element if is_dense else element["data"]).dtype
        if (
            self.layout not in ("array", "csr_matrix", "csc_matrix")
            or self.dtype.kind not in "biuf"
        ):
            raise InputError(f"{path}: {key} holds {self.layout} of {self.dtype}, not real numbers")
        size = self.dtype.itemsize * (1 if is_dense else 2)
        self.storage = Storage(size, reads_ahead=True, reopens=True)
        self._by_columns: tuple[Spool, list[tuple[int, Array, int, int]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_by_columns": None}

    def read(self, span: slice) -> Array:
        if self.layout != "array":
            return np.asarray(self._sparse_span(span).toarray(order="F"))
        with self._opened() as group:
            return np.asarray(group[:, span])

    def sparse(self, columns: Indices) -> Any:
        if self.layout == "array":
            return None
        from scipy.sparse import hstack

        parts = [
            self._sparse_span(slice(int(run[0]), int(run[-1]) + 1))[:, run - run[0]]
            for run in self.runs_of(columns)
        ]
        return hstack(parts, format="csc")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with (
            unchanged(self.stamp),
            reading(self.path, "an .h5ad file"),
            require("h5py").File(self.path, "r") as file,
        ):
            yield file[self.key]

    def _sparse_span(self, span: slice) -> Any:
        from scipy.sparse import csc_matrix, vstack

        with self._opened() as group:
            if self.layout == "csc_matrix":
                return _compressed(group, span, self.n_features, self.n_samples).T
            self._by_columns = self._by_columns or self._rewrite(group)
        spool, batches = self._by_columns
        ends, parts = [*(batch[0] for batch in batches[1:]), self.n_samples], []
        for (first_row, pointers, rows_at, values_at), end in zip(batches, ends, strict=True):
            edges = pointers[span.start : span.stop + 1]
            rows = spool.get(rows_at, edges[0], edges[-1] - edges[0], np.dtype(np.int32))
            values = spool.get(values_at, edges[0], len(rows), self.dtype)
            shape = end - first_row, len(edges) - 1
            parts.append(csc_matrix((values, rows, edges - edges[0]), shape))
        return vstack(parts, format="csc")

    def _rewrite(self, group: Any) -> tuple[Spool, list[tuple[int, Array, int, int]]]:
        spool, batches = Spool(), []
        step = max(1, self.n_samples * _VALUES_PER_BATCH // max(len(group["data"]), 1))
        for row in range(0, self.n_samples, step):
            rows = slice(row, min(row + step, self.n_samples))
            batch = _compressed(group, rows, self.n_samples, self.n_features).tocsc()
            batch.sum_duplicates()
            batches.append(
                (
                    row,
                    batch.indptr,
                    spool.put(batch.indices.astype(np.int32)),
                    spool.put(batch.data),
                )
            )
        return spool, batches


def _compressed(group: Any, span: slice, n_major: int, n_minor: int) -> Any:
    """Some rows of a CSR matrix, or columns of a CSC one. SciPy trusts their indices blindly."""
    from scipy.sparse import csr_matrix

    pointers, n_values = group["indptr"][span.start : span.stop + 1], len(group["data"])
    if len(group["indptr"]) != n_major + 1 or len(group["indices"]) != n_values:
        raise ValueError("its sparse matrix's arrays don't fit its shape")
    bounds = np.r_[0, pointers, n_values]
    is_whole = (span.start > 0 or pointers[0] == 0) and (
        span.stop < n_major or pointers[-1] == n_values
    )
    if pointers.dtype.kind not in "iu" or (bounds[1:] < bounds[:-1]).any() or not is_whole:
        raise ValueError("its sparse matrix's pointers are out of order")
    indices, values = (group[name][pointers[0] : pointers[-1]] for name in ("indices", "data"))
    if indices.dtype.kind not in "iu" or (
        len(indices) and not 0 <= indices.min() <= indices.max() < n_minor
    ):
        raise ValueError("its sparse matrix has an index out of range")
    return csr_matrix((values, indices, pointers - pointers[0]), (len(pointers) - 1, n_minor))


class H5ad(Annotated):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        with ThreadPoolExecutor(1) as waiter:
            probe = waiter.submit(survives, path)
            anndata, layer = require("anndata"), options.layer
        if not probe.result():
            raise InputError(
                f"{path} is damaged: the HDF5 library crashes or hangs on it; copy it again"
            )
        with (
            reading(path, "an .h5ad file"),
            require("h5py").File(path, "r") as file,
            warnings.catch_warnings(action="ignore"),
        ):
            if "encoding-type" in file.attrs:
                keys = {
                    None: "X",
                    "raw": "raw/X",
                    **{k: f"layers/{k}" for k in file.get("layers", ())},
                }
                key = _chosen(path, layer, {name: key for name, key in keys.items() if key in file})
                source: ColumnSource = H5adSource(path, key, file[key])
                obs, var = (
                    anndata.io.read_elem(file[k])
                    for k in ("obs", "raw/var" if key == "raw/X" else "var")
                )
            else:
                # Only anndata's whole-file reader knows the layouts from before version 0.8.
                data = anndata.read_h5ad(path)
                matrices = {
                    None: data.X,
                    **({} if data.raw is None else {"raw": data.raw.X}),
                    **data.layers,
                }
                if hasattr(matrix := _chosen(path, layer, matrices), "check_format"):
                    matrix.check_format(full_check=True)
                source = as_source(matrix)
                obs, var = (
                    data.obs,
                    (data.raw if layer == "raw" and "raw" not in data.layers else data).var,
                )
            if source.shape != (len(obs), len(var)) or 0 in source.shape:
                raise ValueError(
                    f"its matrix has shape {source.shape}, but obs has {len(obs):,} rows and var "
                    f"{len(var):,}"
                )
            ids = obs.get(options.id_column, obs.index)
            source = source.with_schema(
                names=list(map(str, var.index)), sample_ids=list(map(str, ids))
            )
            self.annotations = {str(name): _as_array(obs[name]) for name in obs}
            self.ordered = frozenset(str(k) for k in obs if getattr(obs[k].dtype, "ordered", False))
        super().__init__(path, source, Samples(path, source.n_samples, source.sample_ids))
        if options.id_column not in self.annotations:
            is_numbered = source.sample_ids == list(map(str, range(source.n_samples)))
            self.standing = Standing.ROW_NUMBERS if is_numbered else Standing.LIKELY
        self.named = options.named

    def values(self, column: int, as_labels: bool = False) -> Array:
        values = super().values(column)
        if values.dtype != object:
            return values
        name = list(self.annotations)[column - self.source.n_features]
        return as_variable(values, f"{self.path}, {name!r}", as_labels).to_array()

    def trait_names(self) -> list[str]:
        return self.names()[: self.source.n_features]

    def settle(self) -> None:
        """Concatenated batches repeat their obs_names. Only a join needs them unique."""

    def other_namings(self) -> Iterator[Naming]:
        for name, values in self.annotations.items():
            ids = [label or "" for label in labels_of(values)]
            if name.casefold() not in self.named and len(set(ids)) == len(ids):
                standing = Standing.LIKELY if is_likely_id_name(name) else Standing.ANY
                yield Naming(Samples(self.path, len(ids), ids), standing, name)


def _chosen(path: Path, layer: str | None, matrices: dict[str | None, Any]) -> Any:
    if matrices.get(layer) is None:
        others = listing([name for name in matrices if name]) or "none"
        raise InputError(
            f"{path} has no {'X' if layer is None else f'layer {layer!r}'}; --layer can "
            f"name: {others}"
        )
    return matrices[layer]


def _as_array(column: Any) -> Array:
    """Return a column of obs, whose text is typed only if it is used."""
    if isinstance(getattr(column.dtype, "ordered", None), bool):
        typed = Column(np.where(column.cat.codes < 0, np.nan, column.cat.codes))
        if column.dtype.ordered:
            return typed.values
        levels = column.dtype.categories
        if not are_declared_levels(list(levels)):
            return np.asarray(column.to_numpy(dtype=object, na_value=None))
        return replace(typed, type=ColumnType(Kind.FACTOR, tuple(levels))).to_array()
    if column.dtype.kind in "biuf":
        return as_column(column, "obs").values
    return np.asarray(column.to_numpy(dtype=object, na_value=None))
