"""Finding rows that repeat whole. Each is its twin's neighbour, so even noise scores well."""

import numpy as np

from ranksieve._checks import counted, listing, warn
from ranksieve._types import Array, Floats
from ranksieve.data.source import BLOCK_BYTES
from ranksieve.dependence.problem import Problem


def warn_of_duplicates(problem: Problem) -> bool:
    """Return whether there are any."""
    groups = repeated_rows(problem)
    if not groups:
        return False
    label_of = problem.features.source.label_of_row
    examples = [" = ".join(label_of(row) for row in group[:3]) for group in groups[:3]]
    warn(
        f"{counted(sum(len(group) - 1 for group in groups), 'row')} duplicate another in every "
        f"feature and in y ({listing(examples)}{', ...' if len(groups) > 3 else ''}); if they are "
        "copies of one sample they inflate every score, so remove them"
    )
    return True


def repeated_rows(problem: Problem) -> list[list[int]]:
    """Groups of equal rows. Columns are read only while some rows still look alike."""
    features, ranks = problem.features, problem.response.ranks
    source = features.source
    suspects = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
    rows = suspects.astype(np.int32) if features.rows is None else features.rows[suspects]
    others = np.vstack([problem.given.columns, *(y.ranks for y in problem.responses[1:])])
    hashes = _fold(ranks[suspects].astype(np.uint64), others[:, suspects].T)

    start, width = 0, 4
    while len(rows) and start < source.n_features:
        # Hashing takes several float64 temporaries, for the suspects alone.
        column_bytes = source.storage.bytes_per_value * source.n_samples + 40 * len(rows)
        width = min(4 * width, max(1, int((features.block_bytes or BLOCK_BYTES) / column_bytes)))
        span = slice(start, min(start + width, source.n_features))
        hashes = _fold(hashes, source.to_numpy(span, rows))
        _, group_of, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
        repeats = sizes[group_of] > 1
        rows, hashes, start = rows[repeats], hashes[repeats], span.stop

    order = np.argsort(hashes, kind="stable")
    groups = np.split(rows[order], np.flatnonzero(np.diff(hashes[order])) + 1)
    return sorted(group.tolist() for group in groups if len(group))


def _fold(hashes: Array, values: Floats) -> Array:
    """Mix each row of `values` into its hash."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    salts = _mix(np.arange(1, values.shape[1] + 1, dtype=np.uint64))
    return _mix(_mix(hashes) + _mix(bits + salts).sum(axis=1, dtype=np.uint64))


def _mix(bits: Array) -> Array:
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(multiplier)
    return np.asarray(bits ^ (bits >> np.uint64(31)))
