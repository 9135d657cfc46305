"""PLINK's codes for sex and phenotype."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, notice
from ranksieve._types import Floats
from ranksieve.data.missing import without_codes
from ranksieve.data.schema import MissingValues
from ranksieve.data.sexes import CODE_OF


def coded_sex(path: Path, texts: Sequence[str]) -> Floats:
    codes = np.array([CODE_OF.get(text.lower(), np.nan) for text in texts], float)
    if np.isnan(codes).all():
        raise InputError(f"{path} gives nobody's sex; put it in a covariate file")
    return codes


def coded_phenotype(path: Path, values: Floats, name: str, rule: MissingValues) -> Floats:
    """Apply PLINK's codes for missing."""
    values = without_codes(values, f"{path}, {name}", rule, is_plink=True)
    if np.isnan(values).all():
        raise InputError(f"{path} has no phenotype; give one with --pheno")
    if set(values[~np.isnan(values)].tolist()) - {0} == {1, 2}:
        values[values == 0] = np.nan
        reading = "case/control (1 = control, 2 = case; 0 and -9 are missing)"
    else:
        reading = "quantitative (0 is a value)"
    notice(f"{path}: read {name} as {reading}")
    return values
