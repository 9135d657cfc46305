"""Which device a call runs on, and whether CUDA tensors use our kernels."""

import os
from importlib import import_module
from typing import Any

from ranksieve._checks import InputError, check_choice
from ranksieve._extras import require


def accelerator(device: Any) -> Any:
    """The torch device, or None for the CPU, which needs no torch."""
    if str(device) == "cpu":
        return None
    torch = require("torch")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be cpu, cuda or cuda:N; got {device!r}") from error
    if check_choice("the type of device", chosen.type, ("cpu", "cuda")) == "cpu":
        return None
    if (chosen.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device is {chosen}, but torch sees {count} CUDA GPUs; use the cpu")
    return chosen


def cuda_module() -> Any:
    """The CUDA extension, or None if it wasn't built."""
    try:
        return import_module("ranksieve._cuda")
    except ModuleNotFoundError:
        return None


def wants_cuda_kernels() -> bool:
    """They are opt-in until they have passed on real hardware."""
    setting = os.environ.get("RANKSIEVE_CUDA_KERNELS") or "0"
    return check_choice("RANKSIEVE_CUDA_KERNELS", setting, ("0", "1")) == "1"
