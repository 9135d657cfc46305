"""`_core.sum_by_bin` with its pass over the rows on a torch device. The bins' sums are exact."""

from typing import Any

from ranksieve import _core
from ranksieve._types import Array, Floats
from ranksieve.execution.device import sent, slabs

# Their sums come back in 4 MB.
_COLUMNS_AT_ONCE = 1024


def sum_by_bin(
    bins: Array, groups: list[Array], functions: Floats, device: Any, out: Floats
) -> None:
    """For each group of four channels in turn."""
    channels = [sent(values, device) for values in groups]
    for first in range(0, len(bins), _COLUMNS_AT_ONCE):
        columns = slice(first, first + _COLUMNS_AT_ONCE)
        some = sent(bins[columns], device)
        for values, weighed in zip(channels, out, strict=True):
            sums = values.new_zeros(len(some), len(functions), values.shape[1])
            for rows in slabs(len(values), len(some)):
                added = values[rows].expand(len(some), -1, -1)
                sums.scatter_add_(1, some[:, rows, None].long().expand(added.shape), added)
            _core.weigh_bins(sums.cpu().numpy(), functions, weighed[columns])
