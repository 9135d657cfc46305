"""Telling what kind of trait a column is, and who has it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, listing
from ranksieve._types import Floats, Mask, Rows
from ranksieve.columns.labels import code_vector, warn_of_near_twins
from ranksieve.stats.response import as_numbers
from ranksieve.study.cohort import SPARE_PEOPLE, rows_of

MOST_CLASSES = 50
_CASE_WORDS = {"case", "cases", "yes", "y", "affected", "true", "positive", "patient", "disease"}
_CONTROL_WORDS = {
    "control",
    "controls",
    "ctrl",
    "no",
    "n",
    "unaffected",
    "false",
    "negative",
    "healthy",
    "normal",
}


@dataclass(frozen=True, eq=False)
class Trait:
    name: str
    #: "quantitative", "binary" or "nominal".
    kind: str
    rows: Rows
    #: Numbers or, with `classes`, indices into those. A binary trait's case is its second class.
    values: Floats
    classes: list[str]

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
        people = f"{len(self.rows):,} people"
        if self.kind == "binary":
            n_cases, (control, case) = int(self.values.sum()), self.classes
            return (
                f"binary, {people}: {counted(n_cases, 'case')} ({case}) and "
                f"{counted(len(self.rows) - n_cases, 'control')} ({control})"
            )
        classes = f" in {len(self.classes)} classes ({listing(self.classes)})"
        return f"{self.kind}, {people}{classes if self.classes else ''}"


def make_trait(name: str, y: Any, y_type: str, is_eligible: Mask) -> Trait:
    coded = code_vector(y, "y")
    if len(coded.values) != len(is_eligible):
        raise InputError(
            f"X has {counted(len(is_eligible), 'row')} but y has {len(coded.values):,}; "
            "their lengths must be equal"
        )
    rows = rows_of(is_eligible & ~np.isnan(coded.values))
    if len(rows) < SPARE_PEOPLE:
        raise InputError(
            f"it has a value for only {len(rows)} of the {is_eligible.sum():,} people in the "
            f"study, and needs at least {SPARE_PEOPLE}"
        )
    levels = np.unique(coded.values[rows])
    if np.isinf(levels).any():
        raise InputError(f"it is infinite in row {np.isinf(coded.values).argmax()}")
    is_nominal = y_type == "nominal" or (coded.classes is not None and y_type != "ordered")
    if len(levels) > 2 and not is_nominal:
        return Trait(name, "quantitative", rows, as_numbers(coded, y_type, "y")[0][rows], [])
    if len(levels) > MOST_CLASSES:
        raise InputError(
            f"it has {len(levels):,} classes, and a nominal trait may have {MOST_CLASSES}; "
            "if it holds no trait, name the traits with --target"
        )
    classes = coded.labels(levels)
    codes = np.searchsorted(levels, coded.values[rows]).astype(float)
    if len(levels) == 1:
        raise InputError(f"it is constant: all {len(rows):,} people have {classes[0]}")
    warn_of_near_twins(name, classes)
    if len(levels) > 2:
        return Trait(name, "nominal", rows, codes, classes)
    if _first_is_the_case(*classes):
        classes, codes = classes[::-1], 1 - codes
    return Trait(name, "binary", rows, codes, classes)


def _first_is_the_case(first: str, second: str) -> bool:
    try:
        return float(first) > float(second)
    except ValueError:
        first_says, second_says = (
            (word in _CASE_WORDS) - (word in _CONTROL_WORDS)
            for word in (first.lower(), second.lower())
        )
        return first_says > second_says
