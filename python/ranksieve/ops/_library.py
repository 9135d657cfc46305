"""Registering custom ops. `torch.library.custom_op` would cost seconds on its first call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ranksieve._devices import wants_cuda_kernels
from ranksieve._types import Array

Kernel = Callable[..., Any]

_LIBRARY: Any = torch.library.Library("ranksieve", "FRAGMENT")

#: The implementation that CPU tensors take. Tests set it to "portable" or "cuda".
on_cpu = "cpu"


def define(
    schema: str,
    *,
    allocate: Kernel,
    portable: Kernel,
    cpu: Kernel | None = None,
    cuda: Kernel | None = None,
) -> Any:
    """Register an op that has no gradient until `differentiate` gives it one.

    `allocate` checks the arguments and returns an empty result, so it is the fake kernel too. The
    others take that result and the arguments, and fill it: `portable` from tensors on any device,
    `cpu` from NumPy views, and `cuda` with our kernels.
    """
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.ranksieve, name).default
    defaults = [argument.default_value for argument in op._schema.arguments]

    def complete(arguments: tuple[Any, ...]) -> list[Any]:
        return [*arguments, *defaults[len(arguments) :]]

    def kernel(fill: Kernel, view: Callable[[Tensor], Any]) -> Kernel:
        def run(*given: Any) -> Tensor:
            arguments = complete(given)
            out: Tensor = allocate(*arguments)
            fill(view(out), *[view(a) if isinstance(a, Tensor) else a for a in arguments])
            return out

        return run

    anywhere = kernel(portable, Tensor.detach)
    kernels = {
        "portable": anywhere,
        "cpu": kernel(cpu, _numpy_view) if cpu else anywhere,
        "cuda": kernel(cuda, Tensor.detach) if cuda else anywhere,
    }
    _LIBRARY.impl(name, lambda *given: kernels[on_cpu](*given), "CPU")
    _LIBRARY.impl(
        name, lambda *given: kernels["cuda" if wants_cuda_kernels() else "portable"](*given), "CUDA"
    )
    _LIBRARY.impl(name, anywhere, "CompositeExplicitAutograd")
    torch.library.register_fake(op, lambda *given: allocate(*complete(given)), lib=_LIBRARY)
    return op


def _numpy_view(tensor: Tensor) -> Array:
    is_narrow = tensor.dtype.is_floating_point and tensor.dtype.itemsize < 4
    if is_narrow or tensor.requires_grad or tensor.is_neg():
        return (tensor.float() if is_narrow else tensor).numpy(force=True)
    return tensor.numpy()


def define_constant(schema: str, **kernels: Kernel) -> Any:
    """Register an op that is piecewise constant, so its result never requires a gradient."""
    op = define(schema, **kernels)
    _LIBRARY.impl(op, torch.library.fallthrough_kernel, "Autograd")
    return op


def define_composite(schema: str, function: Kernel) -> None:
    """Register a function that is made of other ops."""
    _LIBRARY.impl(_LIBRARY.define(schema), function, "CompositeImplicitAutograd")


def differentiate(op: Any, setup_context: Kernel, backward: Kernel) -> Callable[..., Tensor]:
    """Give `op` a gradient, and return the function that wrappers should call it through."""
    torch.library.register_autograd(op, backward, setup_context=setup_context, lib=_LIBRARY)

    # torch.func accepts only this form, which costs tens of microseconds more than the next.
    class Transformable(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*arguments: Any) -> Any:
            return op(*arguments)

    class Plain(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                out = op(*arguments)
            setup_context(ctx, arguments, out)
            return out

    functions: tuple[Any, Any] = (Transformable, Plain)
    functions[0].setup_context = staticmethod(setup_context)
    for function in functions:
        function.backward = staticmethod(backward)

    def call(*arguments: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            return functions[0].apply(*arguments)
        if torch.compiler.is_compiling():
            return op(*arguments)
        if torch.is_grad_enabled() or forward_ad._current_level >= 0:
            return functions[1].apply(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    return call
