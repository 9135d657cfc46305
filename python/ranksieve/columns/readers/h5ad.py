"""AnnData's .h5ad: X, a layer or raw, with the columns of obs as annotations."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, listing
from ranksieve._extras import require
from ranksieve._types import Array
from ranksieve.columns.labels import code_vector
from ranksieve.columns.memory import as_source
from ranksieve.columns.readers.contents import Annotated, ReadOptions, reading
from ranksieve.columns.readers.samples import Samples
from ranksieve.columns.source import ColumnSource
from ranksieve.columns.spool import Spool

_VALUES_PER_BATCH = 1 << 22


class H5adSource(ColumnSource):
    """A dense or CSC matrix is read in place. A CSR one is first rewritten by columns, sparsely."""

    reads_ahead = reopens = True

    def __init__(self, path: Path, key: str, element: Any) -> None:
        self.path, self.key = path.absolute(), key
        self.layout = element.attrs.get("encoding-type", "array")
        is_dense = self.layout == "array"
        self.n_samples, self.n_features = map(
            int, element.shape if is_dense else element.attrs["shape"]
        )
        self.dtype = (element if is_dense else element["data"]).dtype
        self.bytes_per_value = self.dtype.itemsize * (1 if is_dense else 2)
        self._by_columns: tuple[Spool, list[tuple[int, Array, int, int]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_by_columns": None}

    def read(self, span: slice) -> Array:
        with reading(self.path, "an .h5ad file"), require("h5py").File(self.path, "r") as file:
            if self.layout == "array":
                return np.asarray(file[self.key][:, span])
            matrix = require("anndata.io").sparse_dataset(file[self.key])
            if self.layout == "csc_matrix":
                return np.asarray(matrix[:, span].toarray(order="F"))
            self._by_columns = self._by_columns or self._rewrite(
                matrix, len(file[self.key]["data"])
            )
        spool, batches = self._by_columns
        out = np.zeros((self.n_samples, span.stop - span.start), self.dtype, order="F")
        for first_row, pointers, rows_at, values_at in batches:
            edges = pointers[span.start : span.stop + 1]
            rows = spool.get(rows_at, edges[0], edges[-1] - edges[0], np.dtype(np.int32))
            columns = np.repeat(np.arange(out.shape[1]), np.diff(edges))
            out[first_row + rows, columns] = spool.get(values_at, edges[0], len(rows), self.dtype)
        return out

    def _rewrite(
        self, matrix: Any, n_values: int
    ) -> tuple[Spool, list[tuple[int, Array, int, int]]]:
        spool, batches = Spool(), []
        step = max(1, self.n_samples * _VALUES_PER_BATCH // max(n_values, 1))
        for row in range(0, self.n_samples, step):
            batch = matrix[row : min(row + step, self.n_samples)].tocsc()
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


class H5ad(Annotated):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        anndata, layer = require("anndata"), options.layer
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
                source = as_source(_chosen(path, layer, matrices))
                obs, var = (
                    data.obs,
                    (data.raw if layer == "raw" and "raw" not in data.layers else data).var,
                )
        ids = obs.get(options.id_column, obs.index)
        source.names, source.sample_ids = list(map(str, var.index)), list(map(str, ids))
        super().__init__(path, source, Samples(path, source.n_samples, source.sample_ids))
        self.samples.require_unique()
        self.annotations = {str(name): _as_array(obs[name]) for name in obs}


def _chosen(path: Path, layer: str | None, matrices: dict[str | None, Any]) -> Any:
    if matrices.get(layer) is None:
        others = listing([name for name in matrices if name]) or "none"
        raise InputError(
            f"{path} has no {'X' if layer is None else f'layer {layer!r}'}; --layer can "
            f"name: {others}"
        )
    return matrices[layer]


def _as_array(column: Any) -> Array:
    coded = code_vector(column, "obs")
    if coded.classes is None:
        return coded.values
    labels = np.array([*map(str, coded.classes), None], dtype=object)
    return np.asarray(labels[np.nan_to_num(coded.values, nan=-1).astype(int)])
