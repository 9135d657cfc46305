"""Signs in the data that a FOCI search's answer misleads: subjects, and rows that repeat whole.

Such a row is its twin's neighbour, so even noise scores well.
"""

import numpy as np

from ranksieve._checks import counted, listing, warn
from ranksieve._foci.search import Pick
from ranksieve._types import Array, Floats
from ranksieve.data.source import BLOCK_BYTES
from ranksieve.dependence.problem import Problem

# Subjects are looked for behind the first picks, in two rows of each of so many values.
_PICKS_EXAMINED, _FEWEST_VALUES, _MOST_VALUES = 3, 20, 64


def warn_of_subjects(problem: Problem, picks: list[Pick]) -> None:
    """A subject's rows are equal in several many-valued columns that don't follow each other."""
    features, source = problem.features, problem.features.source
    for pick in picks[:_PICKS_EXAMINED] if source.variants is None else ():
        values = source.to_numpy(slice(pick.index, pick.index + 1), features.rows)[:, 0]
        rising = (order := np.argsort(values, kind="stable"))[: np.count_nonzero(values == values)]
        _, starts, counts = np.unique(values[rising], return_index=True, return_counts=True)
        repeated = np.flatnonzero(counts > 1)
        if len(repeated) < max(_FEWEST_VALUES, len(counts) / 2):
            continue
        some = repeated[:: -(-len(repeated) // _MOST_VALUES)]
        ends = order[np.r_[starts[some], starts[some] + counts[some] - 1]]
        rows, places = np.unique(ends.astype(np.int32), return_inverse=True)
        rows = rows if features.rows is None else features.rows[rows]
        for span in source.spans(features.block_bytes, widened=True):
            first, last = np.split(source.to_numpy(span, rows)[places], 2)
            steps = np.sign(np.diff(first, axis=0))
            turns = (steps[1:] * steps[:-1] < 0).mean(axis=0)
            for k in np.flatnonzero((first == last).all(axis=0) & (turns > 0.4))[:1].tolist():
                warn(
                    f"rows that are equal in {source.name_of(pick.index)} are equal in "
                    f"{source.name_of(span.start + k)} too, as one subject's are. If so, noise "
                    "scores well; name the subjects with groups= (--groups)"
                )
                return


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
