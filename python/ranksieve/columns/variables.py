"""Finding a trait or a covariate by name, in the data or in the tables that are joined to it."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._types import Array, Indices
from ranksieve.columns.readers.contents import Contents

# PLINK writes these beside the IDs.
_ABOUT_THE_PEDIGREE = ("SID", "PAT", "MAT")
_NUMBERED_RANGE = re.compile(r"(.*?)(?:(\d{1,5})[-\u2013](?:\1)?(\d{1,5})|\{(\d{1,5}):(\d{1,5})\})")


@dataclass(frozen=True)
class Joined:
    """A table, with its row for each of the data's samples, or -1."""

    table: Contents
    rows: Indices

    def variable_names(self) -> list[str]:
        return [name for name in self.table.variable_names() if name not in _ABOUT_THE_PEDIGREE]

    def values(self, name: str, as_labels: bool) -> Array:
        values = _column(self.table, name, as_labels)
        is_text = values.dtype == object
        missing = None if is_text else np.nan
        if is_text and self.table.is_from_plink2:
            values[values == "NONE"] = None  # PLINK 2's missing category
        is_code = values == ("-9" if is_text else -9)
        values[is_code] = missing
        if is_code.any() or (not is_text and _could_be_plink_coded(values)):
            found = f" ({is_code.sum():,} found)" if is_code.any() else ""
            notice(f"{self.table.path}: in {name!r}, -9 is missing{found}; 0 is a value")
        return np.asarray(np.append(values, np.array([missing]))[self.rows])


def _could_be_plink_coded(values: Array) -> bool:
    """PLINK would take 0 for missing among 1 and 2."""
    counts = [np.count_nonzero(values == code) for code in (0, 1, 2)]
    return all(counts) and sum(counts) == np.count_nonzero(values == values)


def _column(file: Contents, name: str, as_labels: bool) -> Array:
    names = file.names()
    if names.count(name) > 1:
        raise InputError(f"{file.path} has several columns named {name!r}; rename all but one")
    return file.values(names.index(name), as_labels)


class Variables:
    def __init__(self, data: Contents, pheno: Joined | None, covars: list[Joined]) -> None:
        self.data, self.pheno, self.covars = data, pheno, covars
        self.tables = [*([pheno] if pheno else []), *covars]

    def has(self, name: str) -> bool:
        return any(name in file.names() for file in [*(t.table for t in self.tables), self.data])

    def require(self, name: str) -> None:
        if self.has(name):
            return
        files = list({t.table.path: t.table for t in self.tables}.values()) or [self.data]
        known = [each for file in files for each in file.variable_names()]
        by_lowered = {known.lower(): known for known in known[:50_000]}
        close = [by_lowered[match] for match in difflib.get_close_matches(name.lower(), by_lowered)]
        verb = "has" if len(files) == 1 else "have"
        hint = (
            f"did you mean {' or '.join(map(repr, close))}?"
            if close
            else f"{'it' if len(files) == 1 else 'they'} {verb} {listing(known)}"
        )
        paths = " and ".join(str(file.path) for file in files)
        raise InputError(f"{paths} {verb} no column {name!r}; {hint}")

    def trait(self, name: str, as_labels: bool = False) -> Array:
        return self._values(name, self.tables, as_labels)

    def covariate(self, name: str, as_labels: bool = False) -> Array:
        if name.lower() == "sex" and not self.has(name) and (sex := self.data.sex()) is not None:
            return sex
        self.require(name)
        paths = list(dict.fromkeys(t.table.path for t in self.covars if name in t.table.names()))
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} both have a column {name!r}; rename one")
        return self._values(name, [*self.covars, *self.tables], as_labels)

    def _values(self, name: str, tables: list[Joined], as_labels: bool) -> Array:
        for joined in tables:
            if name in joined.table.names():
                return joined.values(name, as_labels)
        return _column(self.data, name, as_labels)

    def expanded(self, names: Sequence[str]) -> list[str]:
        """The names, with lists and ranges such as age,PC1-PC10 written out."""
        return list(dict.fromkeys(each for name in names for each in self._range(name)))

    def _range(self, name: str) -> list[str]:
        if not re.search(r"[-\u2013{,]", name) or self.has(name):
            return [name]
        if "," in name:
            return self.expanded([part.strip() for part in name.split(",") if part.strip()]) or [
                name
            ]
        if found := _NUMBERED_RANGE.fullmatch(name):
            prefix, first, last = (group for group in found.groups() if group is not None)
            numbers = range(int(first), int(last) + 1)
            return [f"{prefix}{number:0{len(first)}}" for number in numbers] or [name]
        # As in PLINK, any other range runs over the columns between its ends.
        first, _, last = name.partition("-")
        for known in (joined.variable_names() for joined in self.tables):
            if first in known and last in known:
                return known[known.index(first) : known.index(last) + 1] or [name]
        return [name]

    def covariate_names(
        self, given: list[str], categorical: list[str], left_out: set[str]
    ) -> list[str]:
        """Those given, and all the columns of each covariate file of which none is."""
        names = []
        for known in (joined.variable_names() for joined in self.covars):
            if set(given).isdisjoint(known):
                names += [name for name in known if name not in left_out]
        factors = [name for name in categorical if name not in left_out]
        return list(dict.fromkeys([*names, *given, *factors]))

    def phenotype_names(self, taken: set[str]) -> list[str]:
        """The traits when none is named."""
        if self.pheno is None:
            return [name for name in self.data.own_phenotype_names() if name not in taken]
        names = [name for name in self.pheno.variable_names() if name not in taken]
        if not names:
            raise InputError(
                f"{self.pheno.table.path} has no phenotype, as its columns are all covariates or "
                "IDs; name one with --target"
            )
        return list(dict.fromkeys(names))

    def only_phenotype(self, taken: set[str]) -> str | None:
        if self.pheno is None:
            return None
        if len(names := self.phenotype_names(taken)) > 1:
            raise InputError(
                f"{self.pheno.table.path} has {counted(len(names), 'phenotype')} "
                f"({listing(names)}); name one with --target"
            )
        return names[0]


class Traits(Mapping[str, Array]):
    """Each is read when it is asked for, so a column that can't be read costs no other."""

    def __init__(self, variables: Variables, names: list[str], nominal: set[str]) -> None:
        self.variables, self.names, self.nominal = variables, names, nominal

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise KeyError(name)
        if not self.variables.has(name):
            return np.asarray(self.variables.data.own_phenotype())
        values = self.variables.trait(name, as_labels=name in self.nominal)
        return as_labels(values) if name in self.nominal else values

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def as_labels(values: Array) -> Array:
    if values.dtype == object:
        return values
    return np.array([None if v != v else f"{v:.15g}" for v in values.tolist()], dtype=object)
