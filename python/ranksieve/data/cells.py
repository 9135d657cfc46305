"""Single cells: arguments that name obs keys or genes, and each cell's sequencing depth."""

from typing import Any

import numpy as np

from ranksieve._checks import InputError, close_names, is_instance, listing, notice
from ranksieve._types import Floats
from ranksieve.data.column import Column
from ranksieve.data.source import ColumnSource, columns_of
from ranksieve.data.views import blanked, values_of

#: The covariate's name.
DEPTH = "log(genes detected)"
# How many of fewer genes are detected says more about those genes than about depth.
_FEWEST_GENES = 20
# Where more of the values are detected, they are no counts.
_MOST_DETECTED = 0.95


class Keys:
    """Looks up the arguments that are names: in an AnnData's obs, or else among its genes.

    What `read` returns is asked for its own columns.
    """

    def __init__(self, data: Any, source: ColumnSource, x_role: str) -> None:
        self._data, self._source, self._x_role = data, source, x_role
        self._named_columns: set[int] = set()

    def __call__(self, argument: Any, role: str) -> Any:
        """Return the columns that an argument names, by name. Any other is returned as it is."""
        if isinstance(argument, str):
            return {argument: self._column(argument, role)}
        is_list = isinstance(argument, list | tuple) and 0 < len(argument) != self._source.n_samples
        are_texts = is_list and all(isinstance(name, str) for name in argument)
        # Texts that repeat are labels, of the wrong length.
        if are_texts and self._has_keys and len(set(argument)) == len(argument):
            return {name: self._column(name, role) for name in argument}
        return argument

    def one(self, argument: Any, role: str) -> Any:
        """Return the one column that an argument names. Any other is returned as it is."""
        return self._column(argument, role) if isinstance(argument, str) else argument

    def candidates(self) -> ColumnSource:
        """Return the features, with those that were named for another role blanked out."""
        return blanked(self._source, sorted(self._named_columns))

    @property
    def _has_keys(self) -> bool:
        return is_instance(self._data, "anndata", "AnnData") or (
            isinstance(self._data, ColumnSource) and hasattr(self._data, "column")
        )

    def _column(self, name: str, role: str) -> Any:
        if not self._has_keys:
            raise InputError(
                f"{role} is the name {name!r}, but {self._x_role} is no AnnData and was not opened "
                "by ranksieve.read; pass the values"
            )
        genes = self._source.names or ()
        places = [column for column, gene in enumerate(genes) if gene == name]
        if isinstance(self._data, ColumnSource):
            self._named_columns.update(places)
            return self._data.column(name, as_labels=role == "groups")  # type: ignore[attr-defined]
        keys = list(map(str, self._data.obs.columns))
        if name in keys:
            return self._data.obs.iloc[:, keys.index(name)].array
        if not places:
            hint = close_names(name, [*keys, *genes]) or f"obs has {listing(keys, 10) or 'none'}"
            raise InputError(f"{role} names {name!r}, which is no key of obs and no gene; {hint}")
        if len(places) > 1:
            raise InputError(f"{len(places)} genes are called {name!r}; use var_names_make_unique")
        self._named_columns.update(places)
        rows = np.arange(self._source.n_samples, dtype=np.int32)
        return values_of(self._source, np.array(places), rows)[0]


def depth_of(source: ColumnSource, block_bytes: int) -> Column | None:
    """Return the log of each cell's number of detected genes, or None if that is unknown.

    Cells that were sequenced less deeply differ in every gene, even after normalising, which
    leaves this number alone (Finak et al., 2015).
    """
    n_detected = source.schema.n_detected
    if n_detected is None:
        n_detected = _count_detected(source.unfiltered, block_bytes)
    if n_detected is None or not np.ptp(n_detected):
        return None
    notice(
        "the tests are given each cell's depth, as the log of its number of detected genes; "
        "--no-depth (depth=False) leaves it out"
    )
    return Column(np.log1p(n_detected))


def _count_detected(source: ColumnSource, block_bytes: int) -> Floats | None:
    if source.n_features < _FEWEST_GENES:
        return None
    counts = np.zeros(source.n_samples)
    for span in source.spans(block_bytes):
        matrix = source.sparse(columns_of(span))
        if matrix is not None and not (matrix.data < 0).any():
            counts += np.bincount(matrix.indices[matrix.data > 0], minlength=len(counts))
        else:
            # Scaling moves a gene's zeros to its least value.
            values = source.read(span)
            counts += np.count_nonzero(values > np.fmin(np.fmin.reduce(values), 0), axis=1)
    return None if counts.mean() > _MOST_DETECTED * source.n_features else counts
