"""Signs in the data that a FOCI search's answer misleads."""

import math

import numpy as np

from ranksieve._checks import listing, notice, warn
from ranksieve._types import Floats
from ranksieve.search.loop import Pick
from ranksieve.stats.problem import Problem

# A column's missing values are judged from so many rows on each side, at this level over all.
_FEWEST_ROWS, _LEVEL, _MOST_CLASSES = 10, 1e-3, 8
# Subjects are looked for behind the first picks, in two rows of each of so many values.
_PICKS_EXAMINED, _FEWEST_VALUES, _MOST_VALUES = 3, 20, 64


def _channels(problem: Problem) -> Floats:
    """Each response's rank and its distance from the middle, or its commoner classes."""
    rows = []
    for y in problem.responses:
        levels, codes, counts = np.unique(y.ranks, return_inverse=True, return_counts=True)
        if y.nominal or len(levels) == 2:
            rows += [1.0 * (codes == k) for k in np.argsort(-counts)[:_MOST_CLASSES]]
        else:
            middles = (levels - counts / 2)[codes]
            rows += [middles, np.abs(middles - middles.mean())]
    centred = np.array(rows) - np.mean(rows, axis=1, keepdims=True)
    return np.asarray(centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-100))


def notice_of_telling_gaps(problem: Problem) -> None:
    """Genotypes are left alone: there, missing calls that follow y are an artefact."""
    features, n = problem.features, problem.features.n_samples
    if (source := features.source).variants is not None:
        return
    channels, names = _channels(problem), list[str]()
    # Bernstein's bound, which holds for a rare class too.
    log = math.log(2 * len(channels) * source.n_features / _LEVEL)
    for span in source.spans(features.block_bytes, widened=True):
        is_missing = np.isnan(source.to_numpy(span, features.rows))
        counts = is_missing.sum(axis=0)
        judged = np.flatnonzero(np.minimum(counts, n - counts) >= _FEWEST_ROWS)
        sums = np.abs(channels @ is_missing[:, judged])
        variances = np.minimum(counts, n - counts)[judged]
        limits = 2 * log * (variances + np.abs(channels).max(axis=1, keepdims=True) * sums / 3)
        names += [source.name_of(span.start + k) for k in judged[(sums**2 > limits).any(axis=0)]]
    if names:
        notice(
            f"being missing predicts y in {listing(names)}, and filling by draws erases that; "
            "missing='indicator' (--missing indicator) keeps it"
        )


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
