"""A pass on a Dask cluster, with the same kernels: each task takes a shard of the columns."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ranksieve._checks import InputError, check_count, is_instance
from ranksieve._extras import require
from ranksieve.columns.source import TILE_WIDTH, ColumnSource

# Every task repeats a pass's shared work, so there are only enough to even out the load.
_SHARDS_PER_THREAD = 2
# Shards that carry their values must each fit in a message.
_MAX_SHARD_BYTES = 1 << 30


def check_client(client: Any) -> None:
    if not is_instance(client, "distributed", "Client"):
        raise InputError(f"client must be a dask.distributed.Client; got {type(client).__name__}")


class Shards:
    """Shards and what is sent are tasks, not scattered data, so a lost worker's are remade.

    `cut` makes what a task needs for a span of the source's columns.
    """

    def __init__(
        self,
        client: Any,
        source: ColumnSource,
        cut: Callable[[slice], object],
        start: int = 0,
        most_columns: int | None = None,
    ) -> None:
        self.client, end = client, source.n_features
        n_shards = _SHARDS_PER_THREAD * max(sum(client.nthreads().values()), 4)
        width = min(max(TILE_WIDTH, -(-(end - start) // n_shards)), most_columns or end)
        if not source.reopens:
            column_bytes = source.bytes_per_value * source.n_samples
            width = min(width, max(1, int(_MAX_SHARD_BYTES / column_bytes)))
        self.spans = [slice(first, min(first + width, end)) for first in range(start, end, width)]
        self.shards = [self.send(cut(span)) for span in self.spans]

    def send(self, value: object) -> Any:
        """A handle that stands for `value` among the arguments of `map`."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(pickle.loads, pickle.dumps(value), pure=False)

    def map(self, function: Callable[..., Any], *arguments: Any) -> Iterator[tuple[slice, Any]]:
        """Each span with `function(shard, *arguments)`, in the order of the columns."""
        tasks = deque(
            self.client.submit(function, shard, *arguments, pure=False) for shard in self.shards
        )
        for span in self.spans:
            yield span, tasks.popleft().result()


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """A client for a new cluster on loopback, or for a running scheduler; None for neither."""
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    if workers is None and scheduler is None:
        yield None
        return
    distributed = require("distributed")
    if scheduler is None:
        client = distributed.Client(
            n_workers=check_count("--workers", workers),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=50,
        )
    else:
        try:
            client = distributed.Client(scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"can't reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client
