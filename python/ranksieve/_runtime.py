"""The thread count and instruction set that kernels run with."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

from ranksieve import _core
from ranksieve._checks import check_count, look_up

_MAX_THREADS = 1024

Item = TypeVar("Item")
Result = TypeVar("Result")
_own = threading.local()


def thread_count(n_threads: int | None = None) -> int:
    """The argument, else OMP_NUM_THREADS, else the CPUs this process may use (as -1 asks)."""
    if n_threads is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        n_threads = int(outermost) if outermost.isdecimal() and int(outermost) else -1
    if n_threads != -1:
        return min(check_count("n_threads", n_threads), _MAX_THREADS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def instruction_sets() -> dict[str, _core.Isa]:
    """Those that this build and this CPU share."""
    return {name: isa for name, isa in _core.Isa.__members__.items() if _core.is_supported(isa)}


if _requested := os.environ.get("RANKSIEVE_ISA"):
    _core.set_active_isa(look_up("RANKSIEVE_ISA", _requested, instruction_sets()))


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Generator[Result, None, None]:
    """As `map`, for work that mostly runs outside the GIL. It is at most `n_threads` ahead."""
    if n_threads <= 1:
        yield from map(work, items)
        return
    is_abandoned, running = threading.Event(), deque[Future[Result]]()
    with ThreadPoolExecutor(n_threads, "", setattr, (_own, "is_abandoned", is_abandoned)) as pool:
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > n_threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            is_abandoned.set()
            pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """For long work under `in_threads`, since only the main thread sees Ctrl-C."""
    if (is_abandoned := getattr(_own, "is_abandoned", None)) and is_abandoned.is_set():
        raise CancelledError
