"""ranksieve info"""

import json
import platform
from typing import Annotated

import numpy as np
from typer import Option

from ranksieve import _core
from ranksieve._devices import cuda_module, wants_cuda_kernels
from ranksieve._runtime import instruction_sets, thread_count


def info_command(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show what was built, and what this machine will use."""
    module = cuda_module()
    facts = {
        "version": _core.version,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "compiler": _core.compiler,
        "instruction_set": _core.active_isa().name,
        "instruction_sets": list(instruction_sets()),
        "threads": thread_count(),
        "cuda_module": f"built with CUDA {module.toolkit}" if module else "not built",
        "cuda_tensors_use": "ranksieve's kernels" if wants_cuda_kernels() else "plain torch",
    }
    if as_json:
        print(json.dumps({"format": 1, **facts}))
        return
    for key, value in facts.items():
        print(f"{key.replace('_', ' '):18}{', '.join(value) if isinstance(value, list) else value}")
