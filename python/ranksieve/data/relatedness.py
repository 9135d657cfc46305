"""A quick look for close relatives, in a sample of the people and of the variants."""

import numpy as np

from ranksieve._checks import counted, warn
from ranksieve._runtime import in_threads
from ranksieve._types import Array, Rows
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset
from ranksieve.genotypes.block import could_be_genotypes
from ranksieve.genotypes.chromosomes import Linkage

_PEOPLE, _RUN, _VARIANTS, _LEAST_VARIANTS = 1000, 10, 2000, 200
# Between the kinships of first-degree and second-degree relatives, 1/4 and 1/8.
_CLOSE = 2**-2.5
_STANDARD_ERRORS, _EXCESS = 7, 12


def warn_of_relatives(
    source: ColumnSource, rows: Rows | None, remedy: str, n_threads: int = 1
) -> None:
    rows = np.arange(source.n_samples, dtype=np.int32) if rows is None else rows
    # In short runs, since files often list a family together.
    starts = np.linspace(0, max(len(rows) - _RUN, 0), _PEOPLE // _RUN).astype(int)
    sampled = rows if len(rows) <= _PEOPLE else rows[np.unique(starts[:, None] + np.arange(_RUN))]
    calls = _sampled_calls(source, sampled, n_threads) if len(sampled) >= 20 else None
    if calls is None or not len(pairs := close_pairs(calls, n_threads)):
        return
    first, second = (source.label_of_row(int(row)) for row in sampled[pairs[0]])
    among = "the" if len(sampled) == len(rows) else "a sample of"
    warn(
        f"among {among} {len(sampled):,} people there are close relatives: at least "
        f"{counted(len(pairs), 'pair')}, such as {first} and {second}. Relatives give false "
        f"hits; {remedy}"
    )


def _sampled_calls(source: ColumnSource, rows: Rows, n_threads: int) -> Array | None:
    """Common variants, a row each, with NaN for missing. None if the source has too few."""
    columns = np.arange(source.n_features)
    if source.variants is not None:
        columns = columns[source.variants.are(Linkage.AUTOSOME)]
    if len(columns) < _LEAST_VARIANTS:
        return None
    # Decoding is slow for all but a .bed, so there the look is kept small beside the job.
    count = (
        _VARIANTS if source.storage.encoding == "bed" else max(len(columns) // 20, _VARIANTS // 2)
    )
    subset = ColumnSubset(source, columns[:: -(-len(columns) // min(count, _VARIANTS))])

    def common_calls(span: slice) -> Array | None:
        if subset.storage.dosage_steps and (rounded := subset.rounded(span, 1)) is not None:
            values = rounded[:, rows] / np.float32(subset.storage.dosage_steps)
            values[values > 2] = np.nan
        else:
            values = subset.to_numpy(span, rows).T.astype(np.float32)
        if not could_be_genotypes(values):
            return None
        is_called = ~np.isnan(values := np.rint(values))
        n_called = np.maximum(is_called.sum(axis=1), 1)
        frequency = np.nansum(values, axis=1) / (2 * n_called)
        # Too many heterozygotes mark a column that is no genotype, such as one of 0 and 1.
        is_genotype = (values == 1).sum(axis=1) / n_called < 2.4 * frequency * (1 - frequency)
        is_common = np.abs(frequency - 0.5) < 0.45
        return np.asarray(values[is_genotype & is_common & (n_called > 0.9 * len(rows))])

    parts = []
    for part in in_threads(
        common_calls, subset.spans(4 << 20), n_threads if source.storage.reopens else 1
    ):
        if part is None:
            return None
        parts.append(part)
    calls = np.concatenate(parts)
    return calls if len(calls) >= _LEAST_VARIANTS else None


def close_pairs(calls: Array, n_threads: int = 1) -> Array:
    """By KING's robust kinship, which ancestry doesn't raise (Manichaikul et al., 2010).

    Linkage makes it noisier than the count of variants suggests, so the genome is cut in halves.
    Either far more pairs are close in both than chance allows, or a pair must stand out against
    how much the halves disagree.
    """
    is_missing, calls = np.isnan(calls), calls - 1
    is_usable = is_missing.mean(axis=0) < 0.1
    if is_missing.any():
        calls = np.where(
            is_missing, np.rint(np.nanmean(calls + 1, axis=1, keepdims=True)) - 1, calls
        )
    is_pair = ~np.tri(len(is_usable), dtype=bool) & is_usable & is_usable[:, None]

    def kinships(half: Array) -> Array:
        products = half.T @ half  # of small whole numbers, so exact
        squares = np.diag(products)
        n_het = np.maximum(len(half) - squares, 1)
        distances = (squares + squares[:, None] - 2 * products)[is_pair]
        return np.asarray(0.5 - distances / (4 * np.minimum.outer(n_het, n_het)[is_pair]))

    first, second = in_threads(kinships, np.array_split(calls, 2), min(n_threads, 2))
    if not (np.minimum(first, second) > _CLOSE / 2).any():
        return np.empty((0, 2), int)
    is_close = np.minimum(first, second) > _CLOSE
    by_chance = np.count_nonzero(first > _CLOSE) * np.mean(second > _CLOSE)
    if is_close.sum() < _EXCESS * (by_chance + 1):
        gaps = np.abs(first - second)[first + second > 0]
        error = 1.4826 * np.median(gaps) / 2 if len(gaps) >= 20 else np.inf
        is_close = (first + second) / 2 > max(_CLOSE, _STANDARD_ERRORS * error)
        is_close &= np.minimum(first, second) > _CLOSE / 2
    return np.argwhere(is_pair)[is_close] if is_close.any() else np.empty((0, 2), int)
