"""Scoring on a Dask cluster, with the same kernels: each task takes a shard of the columns."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_count, is_instance
from ranksieve._extras import require
from ranksieve.columns.source import TILE_WIDTH
from ranksieve.stats.problem import Points, Problem
from ranksieve.stats.step import Scan, scan

# Every task repeats a step's shared work, so there are only enough to even out the load.
_SHARDS_PER_THREAD = 2
# Shards that carry their values must each fit in a message.
_MAX_SHARD_BYTES = 1 << 30


class ClusterScorer:
    """Shards and selected columns are tasks, not scattered data, so a lost worker's are remade."""

    def __init__(self, client: Any, problem: Problem, n_threads: int) -> None:
        if not is_instance(client, "distributed", "Client"):
            raise InputError(
                f"client must be a dask.distributed.Client; got {type(client).__name__}"
            )
        self.client, self.n_threads, self.n_given = client, n_threads, len(problem.given)
        source = problem.features.source
        n_shards = _SHARDS_PER_THREAD * max(sum(client.nthreads().values()), 4)
        column_bytes = source.bytes_per_value * source.n_samples
        width = min(max(TILE_WIDTH, -(-source.n_features // n_shards)), source.n_features)
        if not source.reopens:
            width = min(width, max(1, int(_MAX_SHARD_BYTES / column_bytes)))
        starts = range(0, source.n_features, width)
        self.shards = [
            self._send(_shard(problem, slice(s, min(s + width, source.n_features)))) for s in starts
        ]
        self.columns: list[Any] = []

    def _send(self, value: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(pickle.loads, pickle.dumps(value), pure=False)

    def __call__(
        self, base: Points, selected: Sequence[int], on_columns: Callable[[int], None]
    ) -> Scan:
        for new in range(self.n_given + len(self.columns), len(base)):
            self.columns.append(self._send(Points(base.columns[[new]], base.weights[[new]])))
        tasks = [
            self.client.submit(
                _scan_shard, shard, self.n_threads, list(selected), *self.columns, pure=False
            )
            for shard in self.shards
        ]
        scans, done = {}, 0
        for task in require("distributed").as_completed(tasks):
            scans[task.key] = task.result()
            done += len(scans[task.key].scores)
            on_columns(done)
        parts = [scans[task.key] for task in tasks]
        return Scan(
            np.concatenate([part.scores for part in parts]),
            sum(part.n_filled for part in parts),
            np.max([part.permuted_gains for part in parts], axis=0),
        )


def _shard(problem: Problem, span: slice) -> Problem:
    features = problem.features
    return replace(
        problem,
        features=replace(features, source=features.source.shard(span), key_offset=span.start),
    )


def _scan_shard(shard: Problem, n_threads: int, selected: list[int], *columns: Points) -> Scan:
    return scan(shard, sum(columns, shard.given), n_threads, selected)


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
