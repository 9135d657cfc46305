"""How a job is run. None of this changes its result."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ranksieve._checks import InputError
from ranksieve._devices import accelerator
from ranksieve._runtime import thread_count
from ranksieve.execution.budget import Size, budget_bytes
from ranksieve.execution.cluster import check_client
from ranksieve.execution.progress import Report


@dataclass(frozen=True)
class Execution:
    #: For this process, and for each task on a cluster.
    n_threads: int
    n_task_threads: int
    memory: Size = None
    checkpoint: Path | None = None
    client: Any = None
    progress: Report | bool | None = None
    #: A torch device, or None for the CPU.
    device: Any = None

    @property
    def budget(self) -> int:
        """The memory budget in bytes."""
        return budget_bytes(self.memory)

    @classmethod
    def checked(
        cls,
        n_threads: int | None,
        memory: Size = None,
        checkpoint: str | PathLike[str] | None = None,
        client: Any = None,
        progress: Report | bool | None = None,
        device: Any = "cpu",
    ) -> "Execution":
        threads = thread_count(n_threads)
        budget_bytes(memory)
        gpu = accelerator(device)
        if client is not None:
            check_client(client)
            if gpu is not None:
                raise InputError("a cluster scores on its CPUs; give client or device, not both")
        path = None if checkpoint is None else Path(checkpoint)
        return cls(threads, threads if n_threads else 1, memory, path, client, progress, gpu)
