"""Signs in the data that a FOCI search's answer misleads."""

import numpy as np

from ranksieve._checks import warn
from ranksieve._foci.search import Pick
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
