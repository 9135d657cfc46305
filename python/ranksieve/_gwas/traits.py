"""A trait: its kind, and who is tested for it on each chromosome, with what covariates.

As in PLINK 2, X has sex among its covariates, and Y leaves out the females. Z and W mirror those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._gwas.models.design import SPARE_PEOPLE, Stratum, count_columns, in_pure_levels
from ranksieve._types import Array, Floats, Mask, Rows
from ranksieve.data.column import Column
from ranksieve.data.covariates import FEMALE, MALE, NAMES_FOR_SEX, sexes_in
from ranksieve.data.memory import Covariates
from ranksieve.data.responses import Response
from ranksieve.data.source import ColumnSource, rows_of
from ranksieve.data.views import ColumnSubset
from ranksieve.genotypes.chromosomes import Linkage

_VARIANTS_EXAMINED = 64
_REMEDY = "give it in the .fam, or in a covariate named sex (1 or M, 2 or F)"


def strata_of(
    source: ColumnSource, is_eligible: Mask, covariates: Covariates | None, adjusts: bool = True
) -> list[Stratum]:
    """From the widest to the narrowest. Unless `adjusts`, sex only decides who is counted how."""
    everybody = Stratum("", np.arange(source.n_features), is_eligible, covariates)
    own = []
    for stratum in _sex_linked(source, everybody, adjusts):
        if stratum.covariates is covariates and (stratum.is_eligible == is_eligible).all():
            if stratum.adjusts_for_sex:
                everybody = replace(everybody, is_male=stratum.is_male, adjusts_for_sex=True)
        else:
            own.append(stratum)
    rest = np.delete(everybody.columns, np.concatenate([[], *(s.columns for s in own)]).astype(int))
    return [replace(everybody, columns=rest), *own]


def _sex_linked(source: ColumnSource, everybody: Stratum, adjusts: bool) -> Iterator[Stratum]:
    kinds = Linkage.X, Linkage.Z, Linkage.Y, Linkage.W
    if source.variants is None or not source.variants.are(*kinds).any():
        return
    sexes = source.sexes
    for name, column in everybody.covariates.columns.items() if everybody.covariates else ():
        if sexes is None and name.casefold() in NAMES_FOR_SEX:
            sexes = sexes_in(name, column)
    for kind in kinds:
        if len(columns := np.flatnonzero(source.variants.are(kind))):
            stratum = replace(everybody, name=kind.name, columns=columns)
            yield (
                _with_sex(stratum, sexes, adjusts)
                if kind in kinds[:2]
                else _of_one_sex(source, stratum, sexes)
            )


def _with_sex(stratum: Stratum, sexes: Array | None, adjusts: bool) -> Stratum:
    is_eligible, given = (
        stratum.is_eligible,
        stratum.covariates.columns if stratum.covariates else {},
    )
    haploid, other = ("male", "female")[:: 1 if stratum.name == "X" else -1]
    coding = f"{counted(len(stratum.columns), 'variant')} on {stratum.name}, "
    coding += f"where a {haploid} counts 0 or 2 copies"
    if sexes is None or not sexes[is_eligible].any():
        is_given = any(
            word in name.casefold() for name in given for word in (*NAMES_FOR_SEX, "male")
        )
        untested = (
            ""
            if is_given or not adjusts
            else f"only {other}s are heterozygous, so dominance is not tested, and "
        )
        notice(f"{coding}. Sex is unknown: {untested}all count two alleles; {_REMEDY}")
        return replace(stratum, adjusts_for_sex=is_given)
    is_known, is_male = is_eligible & (sexes > 0), sexes == MALE
    n_unknown = int(is_eligible.sum() - is_known.sum())
    stratum = replace(stratum, is_eligible=is_known, is_male=is_male, adjusts_for_sex=True)
    if (
        adjusts
        and np.ptp(sexes[is_known])
        and not any(_tells(c.values[is_known], is_male[is_known]) for c in given.values())
    ):
        coding += "; sex is a covariate there"
        name = "sex (on its chromosome)" if "sex" in given else "sex"
        stratum = replace(
            stratum, covariates=Covariates(given | {name: Column(sexes.astype(float))})
        )
    notice(
        coding + f"; left out there {counted(n_unknown, 'sample')} of unknown sex" * (n_unknown > 0)
    )
    return stratum


def _tells(values: Array, is_male: Mask) -> bool:
    return bool(np.ptp(values[is_male]) == np.ptp(values[~is_male]) == 0 < np.ptp(values))


def _of_one_sex(source: ColumnSource, stratum: Stratum, sexes: Array | None) -> Stratum:
    """A person of unknown sex is in, given a call at any of a sample of the variants."""
    sexes = np.zeros(source.n_samples, np.uint8) if sexes is None else sexes
    carrier, noun = (MALE, "males") if stratum.name == "Y" else (FEMALE, "females")
    is_unknown = stratum.is_eligible & (sexes == 0)
    if is_unknown.any():
        sample = ColumnSubset(
            source, stratum.columns[:: -(-len(stratum.columns) // _VARIANTS_EXAMINED)]
        )
        is_unknown &= np.any(
            [
                ~np.isnan(sample.to_numpy(span)).all(axis=1)
                for span in sample.spans(4 << 20, widened=True)
            ],
            axis=0,
        )
    is_known = stratum.is_eligible & (sexes == carrier)
    unknown = f", and {counted(int(is_unknown.sum()), 'sample')} with calls but no sex; {_REMEDY}"
    notice(
        f"{counted(len(stratum.columns), 'variant')} on {stratum.name}, "
        f"which {is_known.sum():,} {noun} have" + unknown * bool(is_unknown.any())
    )
    return replace(stratum, is_eligible=is_known | is_unknown)


MOST_CLASSES = 50
_CASE_WORDS = {"case", "cases", "yes", "y", "affected", "true", "positive", "patient", "disease"}
_CONTROL_WORDS = {"control", "controls", "ctrl", "no", "n", "unaffected", "false", "negative"}
_CONTROL_WORDS |= {"healthy", "normal"}


@dataclass(frozen=True, eq=False)
class Trait:
    """A trait among the people of one stratum."""

    name: str
    stratum: Stratum
    #: "quantitative", "binary" or "nominal".
    kind: str
    rows: Rows
    #: Numbers or, with `classes`, indices into those. A binary trait's case is its second class.
    values: Floats
    classes: list[str]
    n_covariates: int
    #: The covariates that are tested for an interaction.
    environments: tuple[str, ...] = ()
    #: The values as they were, if those above are rank-normalised.
    raw: Floats | None = None

    @property
    def measured(self) -> Floats:
        return self.values if self.raw is None else self.raw

    @property
    def n_stored(self) -> int:
        """The source's samples, all of which have a row in the kernel's table."""
        return len(self.stratum.is_eligible)

    @property
    def n_bytes(self) -> int:
        return self.rows.nbytes + self.values.nbytes * (1 + (self.raw is not None))

    def within(self, stratum: Stratum) -> "Trait":
        is_in = stratum.is_eligible[self.rows]
        rows, values, classes = self.rows[is_in], self.values[is_in], self.classes
        if len(rows) < SPARE_PEOPLE:
            raise InputError(f"it has {counted(len(rows), 'value')}")
        if values.min() == values.max():
            raise InputError("it is constant")
        if classes:
            present = np.unique(values)
            values, classes = (
                np.searchsorted(present, values).astype(float),
                [classes[int(k)] for k in present],
            )
        n_covariates = count_columns(stratum.covariates, rows)
        return replace(
            self,
            stratum=stratum,
            rows=rows,
            values=values,
            classes=classes,
            n_covariates=n_covariates,
            raw=None if self.raw is None else self.raw[is_in],
        ).without_pure_levels()

    def without_pure_levels(self) -> "Trait":
        """Where a level has only cases or only controls, its people say nothing of any variant."""
        if self.kind != "binary" or (covariates := self.stratum.covariates) is None:
            return self
        is_pure, levels = in_pure_levels(covariates, self.rows, self.values)
        if not is_pure.any() or np.count_nonzero(~is_pure) < SPARE_PEOPLE:
            return self
        notice(
            f"{self.name}: dropped {counted(int(is_pure.sum()), 'sample')}"
            f"{self.stratum.name and ' on '}{self.stratum.name} with {listing(levels)}, "
            "where all are controls or all are cases"
        )
        rows, values = self.rows[~is_pure], self.values[~is_pure]
        return replace(self, rows=rows, values=values, n_covariates=count_columns(covariates, rows))

    @property
    def n_models(self) -> int:
        return len(self.classes) if self.kind == "nominal" else 1

    def outcomes(self) -> dict[str, Floats]:
        """The indicator of each class that gets a logistic model."""
        first = len(self.classes) - self.n_models
        return {
            label: (self.values == code).astype(float)
            for code, label in enumerate(self.classes[first:], first)
        }

    def describe(self) -> str:
        people, n_lacking = (
            f"{len(self.rows):,} people",
            self.stratum.is_eligible.sum() - len(self.rows),
        )
        lacking = f"; dropped {n_lacking:,} without a value" if n_lacking else ""
        if self.kind == "binary":
            n_cases, (control, case) = int(self.values.sum()), self.classes
            return (
                f"binary, {people}: {counted(n_cases, 'case')} ({case}) and "
                f"{counted(len(self.rows) - n_cases, 'control')} ({control}){lacking}"
            )
        classes = f" in {len(self.classes)} classes ({listing(self.classes)})"
        return f"{self.kind}, {people}{classes if self.classes else ''}{lacking}"


def make_trait(name: str, column: Column, y_type: str, stratum: Stratum) -> Trait:
    is_eligible = stratum.is_eligible
    rows = rows_of(is_eligible & ~np.isnan(column.values))

    def trait(kind: str, values: Floats, classes: list[str]) -> Trait:
        n_covariates = count_columns(stratum.covariates, rows)
        return Trait(name, stratum, kind, rows, values, classes, n_covariates)

    if len(rows) < SPARE_PEOPLE:
        raise InputError(
            f"it has a value for only {len(rows)} of the {is_eligible.sum():,} people in the "
            f"study, and needs at least {SPARE_PEOPLE}"
        )
    levels = np.unique(column.values[rows])
    if np.isinf(levels).any():
        raise InputError(f"it is infinite in row {np.isinf(column.values).argmax()}")
    is_nominal = y_type == "nominal" or (column.is_factor and y_type != "ordered")
    if len(levels) > 2 and not is_nominal:
        return trait("quantitative", Response.of(column, y_type, "y").values[rows], [])
    if len(levels) > MOST_CLASSES:
        raise InputError(
            f"it has {len(levels):,} classes, and a nominal trait may have {MOST_CLASSES}; "
            "if it holds no trait, name the traits with --target"
        )
    classes = column.labels(levels)
    codes = np.searchsorted(levels, column.values[rows]).astype(float)
    if len(levels) == 1:
        raise InputError(f"it is constant: all {len(rows):,} people have {classes[0]}")
    if len(levels) > 2:
        return trait("nominal", codes, classes)
    if _first_is_the_case(*classes):
        classes, codes = classes[::-1], 1 - codes
    return trait("binary", codes, classes)


def _first_is_the_case(first: str, second: str) -> bool:
    try:
        return float(first) > float(second)
    except ValueError:
        first_says, second_says = (
            (word in _CASE_WORDS) - (word in _CONTROL_WORDS)
            for word in (first.lower(), second.lower())
        )
        return first_says > second_says
