"""Who is tested on each chromosome, and with what covariates. As in PLINK 2, X has sex among them,
and Y leaves out the females. Z and W mirror those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranksieve._checks import counted, notice
from ranksieve._types import Array, Indices, Mask
from ranksieve.data.column import Column
from ranksieve.data.memory import Covariates
from ranksieve.data.sexes import FEMALE, MALE, NAMES_FOR_SEX, sexes_in
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset
from ranksieve.genotypes.chromosomes import Linkage

_VARIANTS_EXAMINED = 64
_REMEDY = "give it in the .fam, or in a covariate named sex (1 or M, 2 or F)"


@dataclass(frozen=True, eq=False)
class Stratum:
    """Variants that share their people and covariates."""

    #: Its chromosome, or "" for the first stratum, which has everybody.
    name: str
    columns: Indices
    is_eligible: Mask
    covariates: Covariates | None
    #: Where alleles are counted by sex.
    is_male: Mask | None = None
    adjusts_for_sex: bool = False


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
