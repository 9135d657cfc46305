"""Opening a file, and giving its columns their roles."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_count, check_number
from ranksieve._types import Array, Indices, Mask
from ranksieve.data.column import Covariates, code_vector, labels_of
from ranksieve.data.covariates import with_covariates
from ranksieve.data.sexes import NAMES_FOR_SEX, sexes_by_ploidy, sexes_in
from ranksieve.data.source import ColumnSubset
from ranksieve.genotypes.chromosomes import Linkage
from ranksieve.io.contents import ReadOptions, Several
from ranksieve.io.formats import open_data
from ranksieve.io.joining import join_tables
from ranksieve.io.samples import Samples
from ranksieve.io.sites import notice_of_places
from ranksieve.io.subsets import chosen_samples, chosen_variants, well_imputed
from ranksieve.io.text import TextFile
from ranksieve.io.variables import Traits, Variables

FilePath = str | PathLike[str]


def read(
    path: FilePath | Sequence[FilePath],
    *,
    target: str | Sequence[str] | None = None,
    given: Sequence[str] = (),
    exclude: Sequence[str] = (),
    pheno: FilePath | None = None,
    id_column: str | None = None,
    decimal: str | None = None,
    transpose: bool = False,
    dosages: bool = False,
    layer: str | None = None,
    y_type: str = "auto",
    covar: FilePath | Sequence[FilePath] = (),
    categorical: Sequence[str] = (),
    keep: FilePath | None = None,
    remove: FilePath | None = None,
    extract: FilePath | None = None,
    chromosomes: str | None = None,
    encoding: str | None = None,
    sample: FilePath | None = None,
    min_info: float | None = None,
    autosomes: int | None = None,
    interact: Sequence[str] = (),
    text: bool = False,
) -> "Dataset":
    """Open a file as a lazy matrix for `foci`, `xi` and `gwas`.

    Parameters
    ----------
    path
        A text table, Parquet, .npy, PLINK .bed or .pgen (or the set's prefix), VCF, BCF, BGEN or
        .h5ad. Several files of the same samples act as one matrix.
    target
        The column that becomes `.y`. By default a PLINK set's own phenotype, or the only column of
        `pheno`. Several become `.traits`.
    given, exclude
        The columns that become `.given`, and those to leave out. `given` takes ranges such as
        "PC1-PC10", and a PLINK set's "sex".
    pheno
        A table or .h5ad of phenotypes and covariates, joined by sample ID. In it, -9 is missing.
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
    covar
        Tables of covariates, joined by sample ID. All of a table's columns join `.given`, unless
        `given` names some. Samples that lack a covariate are left out.
    categorical
        Covariates, or targets, whose numbers are class codes.
    keep, remove
        Files that list samples, by IID or by FID and IID.
    extract, chromosomes
        A file that lists the columns to use, and chromosomes as in "1-22,X".
    encoding
        Of the text files, such as "cp1250", if it is not UTF-8, UTF-16 or Windows-1252.
    sample
        A BGEN's .sample file, if it has another name than the BGEN.
    min_info
        Keep only variants of at least this imputation quality. It takes a pass over the file.
    autosomes
        How many the species has. The next four numbers then mean X, Y, XY and MT, as in PLINK.
    interact
        Columns that join `.given` whatever else does, and whose names become `.environments`.
    text
        Keep a table's columns of text and dates as features. `sieve` and `foci` can use them.
    """
    targets, given, exclude = _as_names(target), _as_names(given), _as_names(exclude)
    paths = _as_paths(path)
    if not paths or len({each.resolve() for each in paths}) < len(paths):
        raise InputError("name at least one file, and none twice")
    shared = ReadOptions(
        {
            name.casefold()
            for name in (*given, *targets, *_as_names(categorical), *_as_names(interact))
        },
        {name.casefold() for name in exclude},
        id_column,
        decimal,
        encoding,
    )
    options = replace(shared, transpose=transpose, dosages=dosages, layer=layer, text=text)
    options = replace(options, sample=None if sample is None else Path(sample).expanduser())
    if str(pheno).lower().endswith(".h5ad") and paths[0].suffix.lower() != ".h5ad":
        options, shared = replace(options, layer=None), replace(shared, layer=layer)
    if min_info is not None:
        check_number("min_info", min_info, at_least=0, at_most=1)
    if autosomes is not None:
        check_count("autosomes", autosomes)
    parts = [open_data(each, options) for each in paths]
    data = parts[0] if len(parts) == 1 else Several(parts)
    if not isinstance(pheno, str | PathLike | None):
        raise InputError(f"pheno must be one file; got {pheno!r}")
    variables = join_tables(
        data, None if pheno is None else Path(pheno).expanduser(), _as_paths(covar), shared
    )
    if (source := variables.data.source).variants is not None:
        source.variants = source.variants.placed(autosomes) if autosomes else source.variants
        notice_of_places(data.path, source.variants, are_autosomes_given=bool(autosomes))
    targets, given = variables.expanded(targets), variables.expanded(given)
    factors, exclude = (
        variables.expanded(_as_names(categorical)),
        list(map(variables.spelled, exclude)),
    )
    environments = variables.expanded(_as_names(interact))
    for name in set(targets).intersection([*given, *environments]):
        raise InputError(f"{name!r} is both the target and a covariate")
    for name in [
        *targets,
        *exclude,
        *([] if id_column is None or transpose else [variables.spelled(id_column)]),
    ]:
        variables.require(name)
    covariates = variables.covariate_names(given, factors, {*targets, *exclude})
    covariates += [name for name in environments if name not in covariates]
    dataset = Dataset(
        variables, _Roles(targets, covariates, factors, exclude, y_type, environments)
    )
    keep_file, remove_file, extract_file = (
        None if each is None else TextFile(Path(each).expanduser(), shared.encoding)
        for each in (keep, remove, extract)
    )
    dataset._choose(keep_file, remove_file, extract_file, chromosomes)
    if min_info is not None:
        dataset._narrow(well_imputed(dataset, min_info))
    return dataset


def _as_names(names: str | Sequence[str] | None) -> list[str]:
    return (
        [names] if isinstance(names, str) else list(dict.fromkeys(() if names is None else names))
    )


def _as_paths(paths: FilePath | Sequence[FilePath] | None) -> list[Path]:
    listed = [paths] if isinstance(paths, str | PathLike) else () if paths is None else paths
    return [Path(path).expanduser() for path in listed]


@dataclass(frozen=True)
class _Roles:
    targets: list[str]
    covariates: list[str]
    factors: list[str]
    excluded: list[str]
    y_type: str
    environments: Sequence[str] = ()

    @property
    def not_traits(self) -> set[str]:
        return {*self.covariates, *self.excluded}


class Dataset(ColumnSubset):
    """A file's candidate columns, which `foci` and `gwas` take as X.

    Attributes
    ----------
    y : ndarray
        The target, with NaN or None for missing.
    traits : mapping
        The targets by name or, if none was named, every phenotype that isn't a covariate.
    given : matrix or None
        The covariates, in a form that `foci` and `gwas` take.
    kept : ndarray of bool, or None
        The samples that passed the filters. Searches and studies leave the others out.
    variants : table or None
        Of genotypes: their `chromosomes`, `positions` and `ploidy`, and all as an Arrow `table`.
    names, sample_ids, shape
    """

    def __init__(self, variables: Variables, roles: _Roles) -> None:
        data = variables.data
        self.path = data.path
        self.paths = [data.path, data.samples.path, *(t.table.path for t in variables.tables)]
        self._variables, self._roles = variables, roles
        traits = roles.targets or variables.default_traits(roles.not_traits)
        taken = {*variables.twins_of_traits(traits), *roles.not_traits}
        names = data.names()[: data.source.n_features]
        columns = data.candidates(np.flatnonzero([name in taken for name in names]))
        if len(columns) == 0:
            raise InputError(f"{self.path} has no numeric columns to select from")
        super().__init__(data.source, columns)
        self.input_indices = columns if data.source.variants else None
        self.given = None
        if roles.covariates:
            self.given = Covariates(
                {name: code_vector(self._covariate(name), name) for name in roles.covariates}
            )
            self.given.sample_ids = self.sample_ids

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_files" in state:
            target, given, y_type = (state.pop(key) for key in ("_target", "_given", "_y_type"))
            state["_roles"] = _Roles([] if target is None else [target], given, [], [], y_type)
            state["_variables"] = Variables(state.pop("_files").data, None, [])
        super().__setstate__(state)

    @cached_property
    def sexes(self) -> Array | None:  # type: ignore[override]
        """From the genotype file's samples, or else their ploidy, or else a joined table."""
        data, variants = self._variables.data, self.source.variants
        if variants is None or not variants.are(Linkage.X, Linkage.Y, Linkage.Z, Linkage.W).any():
            return None
        with suppress(InputError):  # a file may give nobody's
            if (stated := data.sex()) is not None:
                return np.nan_to_num(stated).astype(np.uint8)
        found = sexes_by_ploidy(variants, data.haploid_votes, self.n_samples)
        for joined in self._variables.tables:
            for name in joined.variable_names():
                if found is None and name.casefold() in NAMES_FOR_SEX:
                    found = sexes_in(name, code_vector(joined.values(name, True), name))
        return found

    def _covariate(self, name: str) -> Array:
        is_factor = name in self._roles.factors
        values = self._variables.covariate(name, as_labels=is_factor)
        return labels_of(values) if is_factor else values

    def _choose(
        self,
        keep: TextFile | None,
        remove: TextFile | None,
        extract: TextFile | None,
        chromosomes: str | None,
    ) -> None:
        data = self._variables.data
        kept = chosen_samples(data.samples, keep, remove)
        if self._variables.covars and self.given:
            kept = with_covariates(kept, self.given)
        self.kept = None if kept.all() else kept
        if extract is not None or chromosomes is not None:
            self._narrow(chosen_variants(data, self.columns, extract, chromosomes))

    def _narrow(self, places: Indices) -> None:
        self.input_indices = places if self.input_indices is None else self.input_indices[places]
        ColumnSubset.__init__(self, self.source, self.columns[places])

    def column(self, name: str) -> Array:
        """A column of any of the files, by name."""
        return self._variables.covariate(self._variables.spelled(name))

    def text_columns(self) -> Iterator[tuple[int, Array]]:
        """The columns that the file doesn't hold as numbers, each with its values."""
        data = self._variables.data
        for k in np.flatnonzero(np.isin(self.columns, data.text_columns())).tolist():
            yield k, data.values(int(self.columns[k]))

    def where(self, passes: Mask) -> "Dataset":
        """The same data, with only these of its columns."""
        narrowed = copy.copy(self)
        narrowed._narrow(np.flatnonzero(passes))
        return narrowed

    @property
    def samples(self) -> Samples:
        return self._variables.data.samples

    @property
    def targets(self) -> list[str]:
        """Those that were named."""
        return self._roles.targets

    @property
    def environments(self) -> list[str]:
        """The names of `interact`, as the files spell them."""
        return list(self._roles.environments)

    @cached_property
    def y(self) -> Array:
        roles = self._roles
        if len(roles.targets) > 1:
            raise InputError(f"{self.path}: one target is needed here, not {len(roles.targets)}")
        target = (
            roles.targets[0] if roles.targets else self._variables.only_phenotype(roles.not_traits)
        )
        if target in roles.factors:
            return self.traits[target]
        if target is not None:
            return self._variables.trait(target, roles.y_type)
        if (own := self._variables.data.own_phenotype()) is None:
            raise self._no_target()
        return own

    @property
    def traits(self) -> Mapping[str, Array]:
        roles = self._roles
        names = roles.targets or self._variables.phenotype_names(roles.not_traits)
        if not names:
            raise self._no_target()
        return Traits(self._variables, names, set(roles.factors), roles.y_type)

    @property
    def has_ordered_y(self) -> bool:
        """Whether the file says that every trait's classes are ordered."""
        names = self.targets or self._variables.default_traits(self._roles.not_traits)
        return bool(names) and all(map(self._variables.is_ordered, names))

    def _no_target(self) -> InputError:
        return InputError(
            f"{self.path}: name the response with --target, or give a phenotype file with --pheno"
        )

    def label_of_row(self, row: int) -> str:
        lines = self._variables.data.samples.line_numbers
        return super().label_of_row(row) if self.sample_ids or not lines else f"line {lines[row]}"

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {self.n_samples:,} samples x {self.n_features:,} features>"
