"""Running a model in evaluation mode, and leaving it as it was."""

import inspect
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from ranksieve._checks import InputError

# Each normalisation's flag for using the batch's own statistics.
_FLAGS = {functional.batch_norm: "training", functional.instance_norm: "use_input_stats"}


@contextmanager
def evaluating(model: object) -> Iterator[None]:
    """A function's modules are found as it calls them."""
    thread, seen = threading.get_ident(), set[nn.Module]()
    with ExitStack() as stack:

        def enter(module: nn.Module, *_: Any) -> None:
            if module not in seen and threading.get_ident() == thread:
                seen.update(module.modules())
                stack.enter_context(_evaluating(module))

        if isinstance(owner := getattr(model, "__self__", model), nn.Module):
            enter(owner)
        else:
            stack.enter_context(register_module_forward_pre_hook(enter))
            stack.enter_context(_RefusingUpdates())
        yield


class _RefusingUpdates(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _FLAGS:
            call = inspect.signature(func).bind(*args, **(kwargs or {}))
            call.apply_defaults()
            if call.arguments[_FLAGS[func]] and call.arguments["running_mean"] is not None:
                raise InputError(
                    f"the function runs {func.__name__} in training mode, which would change its "
                    "running statistics; pass the module itself, or call its eval() first"
                )
        return func(*args, **(kwargs or {}))


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    buffers = [
        (module, name, buffer, buffer.clone())
        for module in modes
        for name, buffer in module.named_buffers(recurse=False)
    ]
    uses_cudnn = torch.backends.cudnn.enabled
    try:
        model.eval()
        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        torch.backends.cudnn.enabled &= not any(isinstance(m, nn.RNNBase) for m in modes)
        yield
    finally:
        torch.backends.cudnn.enabled = uses_cudnn
        for module, training in modes.items():
            module.training = training
        for module, name, buffer, before in buffers:
            setattr(module, name, buffer)
            if not torch.equal(buffer, before):
                buffer.data = before
