"""What is known of a table beside its values. A view of the table slices this along with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ranksieve._types import Array, Floats, Indices, Mask, Rows
from ranksieve.data.column import Column, ColumnType
from ranksieve.genotypes.variants import Variants

#: The numbers that stand for a missing value, or None to judge that from each column.
MissingValues = tuple[float, ...] | None


@dataclass(frozen=True, eq=False)
class Roles:
    """What `read` was told about the analysis. A method's own arguments add to it."""

    covariates: Mapping[str, Column] = field(default_factory=dict)
    #: The covariates that a study tests for interactions, and those that stay numbers.
    environments: Sequence[str] = ()
    numeric: Sequence[str] = ()
    y_type: str = "auto"
    missing_values: MissingValues = None
    autosomes: int | None = None


@dataclass(frozen=True, eq=False)
class Schema:
    """The names and types of a table's columns, and who its rows are. Any part may be unknown."""

    names: Sequence[str] | None = None
    #: The columns that are not plain numbers.
    types: Mapping[int, ColumnType] = field(default_factory=dict)
    variants: Variants | None = None
    #: Each column's place in the input before the user's filters, if not its own.
    input_indices: Indices | None = None

    sample_ids: Sequence[str] | None = None
    #: Each row's line in a text file.
    line_numbers: Sequence[int] | None = None
    #: 1 for male, 2 for female and 0 for unknown.
    sexes: Array | None = None
    #: The samples that the user's filters leave, if not all.
    kept: Mask | None = None
    #: Whether the rows are an AnnData's cells.
    are_cells: bool = False
    #: By cell: its detected genes and its total count, as obs gives them, or else NaN.
    depths: Floats | None = None
    roles: Roles = field(default_factory=Roles)

    def of_columns(self, columns: Indices) -> "Schema":
        """Return the schema of some columns. Unnamed ones are named after their old places."""
        places, names = columns.tolist(), self.names
        types = {k: self.types[c] for k, c in enumerate(places) if c in self.types}
        return replace(
            self,
            names=[f"x{c}" for c in places] if names is None else [names[c] for c in places],
            types=types,
            variants=self.variants and self.variants[columns],
            input_indices=_sliced(self.input_indices, columns),
        )

    def of_rows(self, rows: Rows) -> "Schema":
        """Return the schema of some rows."""
        covariates = {name: each.of_rows(rows) for name, each in self.roles.covariates.items()}
        return replace(
            self,
            sample_ids=_sliced(self.sample_ids, rows),
            line_numbers=_sliced(self.line_numbers, rows),
            sexes=_sliced(self.sexes, rows),
            kept=_sliced(self.kept, rows),
            depths=_sliced(self.depths, rows),
            roles=replace(self.roles, covariates=covariates),
        )


def _sliced(items: Any, places: Array) -> Any:
    if items is None:
        return None
    return items[places] if isinstance(items, np.ndarray) else [items[k] for k in places.tolist()]


@dataclass(frozen=True)
class Storage:
    """How a source holds its values, which decides how a pass reads them."""

    #: What reading one value costs in memory, which sets the width of a block.
    bytes_per_value: float = 8
    #: "values" have NaN for missing. "calls" are int8 genotypes, missing unless 0, 1 or 2. "bed"
    #: packs PLINK's two-bit genotypes four samples to a byte.
    encoding: Literal["values", "calls", "bed"] = "values"
    #: If the values are a genotype file's dosages: the steps of a copy that hold them in 16 bits.
    dosage_steps: int = 0
    #: Whether reading takes long enough to be done while the previous block is scored.
    reads_ahead: bool = False
    #: Whether a pickled copy reopens its file, so that a worker process can read for itself.
    reopens: bool = False

    @property
    def holds_genotypes(self) -> bool:
        """Whether the format itself says that the values are calls or dosages."""
        return self.encoding != "values" or self.dosage_steps > 0

    def in_memory(self) -> "Storage":
        """Return the storage of the same values, once they are held."""
        return replace(self, reads_ahead=False, reopens=False)
