"""Running a kernel on torch's own threads."""

import ctypes
from functools import cache

import torch

from ranksieve import _core
from ranksieve.ops._private import EXTENSION_FILE


@cache
def _lend_openmp() -> None:
    """torch's idle threads spin after each of its ops, and would take the cores from new ones."""
    start = getattr(ctypes.CDLL(EXTENSION_FILE), "GOMP_parallel", None)
    _core.lend_openmp((start and ctypes.cast(start, ctypes.c_void_p).value) or 0)


class TorchThreads:
    """Within it, this thread's kernels borrow torch's team, where that is OpenMP's."""

    def __enter__(self) -> int:
        _lend_openmp()
        _core.borrow_team(count := torch.get_num_threads())
        return count

    def __exit__(self, *_: object) -> None:
        _core.borrow_team(0)
