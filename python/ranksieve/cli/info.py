"""ranksieve info"""

import json
import platform
from typing import Annotated

import numpy as np
from typer import Option

from ranksieve import _core
from ranksieve._runtime import instruction_sets, thread_count


def info_command(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show what was built, and what this machine will use."""
    facts = {
        "version": _core.version,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "compiler": _core.compiler,
        "instruction_set": _core.active_isa().name,
        "instruction_sets": list(instruction_sets()),
        "threads": thread_count(),
    }
    if as_json:
        print(json.dumps({"format": 1, **facts}))
        return
    for key, value in facts.items():
        print(f"{key.replace('_', ' '):18}{', '.join(value) if isinstance(value, list) else value}")
