"""Rows that are not independent, such as those of one subject."""

from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted
from ranksieve._types import Indices, Mask, Rows
from ranksieve.data.column import code_vector
from ranksieve.data.covariates import rows_of
from ranksieve.data.prepare import Cohort

FEWEST_GROUPS = 10


def group_numbers(groups: Any, n_samples: int, rows: Rows) -> Indices:
    """For each of these rows, from 0."""
    codes = code_vector(groups, "groups").values
    Cohort.require_length("groups", len(codes), "X", n_samples)
    if (is_missing := np.isnan(codes[rows])).any():
        raise InputError(f"groups has no label in row {rows[is_missing.argmax()]}")
    labels, numbers = np.unique(codes[rows], return_inverse=True)
    if len(labels) < FEWEST_GROUPS:
        raise InputError(
            f"groups has {counted(len(labels), 'group')}, and the evidence is that between groups, "
            f"which takes at least {FEWEST_GROUPS}; give a few batches or sites as covariates"
        )
    return np.asarray(numbers, np.int64)


def one_of_each_group(groups: Any, is_used: Mask, seed: int) -> Mask:
    """Drawn at random, which leaves independent rows."""
    rows = np.random.default_rng(seed).permutation(rows_of(is_used))
    firsts = np.unique(group_numbers(groups, len(is_used), rows), return_index=True)[1]
    return np.isin(np.arange(len(is_used)), rows[firsts])
