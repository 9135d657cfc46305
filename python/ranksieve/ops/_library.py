"""Registering custom ops. `torch.library.custom_op` would cost seconds on its first call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ranksieve._devices import wants_cuda_kernels
from ranksieve._types import Array
from ranksieve.ops._private import schema_of

Kernel = Callable[..., Any]

LIBRARY: Any = torch.library.Library("ranksieve", "FRAGMENT")

#: The implementation that CPU tensors take. Tests set it to "portable" or "cuda", as on a GPU.
on_cpu = "cpu"

# The portable path reads values on the host, which a CUDA graph can't record. Older torch lacks
# that tag.
_TAGS = [
    getattr(torch.Tag, t)
    for t in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, t)
]


def may_take_cuda_kernels(x: Tensor) -> bool:
    """Whether x is on a GPU. Unlike the next, this can be traced."""
    return x.is_cuda or on_cpu != "cpu"


def takes_cuda_kernels(x: Tensor) -> bool:
    return wants_cuda_kernels() if x.is_cuda else on_cpu == "cuda"


def completer(op: Any) -> Callable[[tuple[Any, ...]], list[Any]]:
    """The dispatcher drops trailing arguments that have their default; this puts them back."""
    defaults = [argument.default_value for argument in schema_of(op).arguments]
    return lambda given: [*given, *defaults[len(given) :]]


def define(
    schema: str,
    *,
    allocate: Kernel,
    portable: Kernel,
    cpu: Kernel | None = None,
    cuda: Kernel | None = None,
    mapped: Kernel | None = None,
) -> Any:
    """Register an op that has no gradient until `differentiate` gives it one.

    `allocate` checks the arguments and returns empty results, so it is the fake kernel too. The
    next three take those results and the arguments, and fill them: `portable` from tensors on any
    device, `cpu` from NumPy views, and `cuda` with our kernels.

    Under vmap, every tensor gets the mapped dimension first, and `mapped` is called with the op and
    those arguments. Without it, the op must itself take leading batch dimensions.
    """
    name = LIBRARY.define(schema, tags=_TAGS)
    op = getattr(torch.ops.ranksieve, name).default
    complete = completer(op)

    def kernel(fill: Kernel, view: Callable[[Tensor], Any]) -> Kernel:
        def run(*given: Any) -> Any:
            arguments = complete(given)
            out = allocate(*arguments)
            results = out if isinstance(out, tuple) else (out,)
            fill(*[view(a) if isinstance(a, Tensor) else a for a in (*results, *arguments)])
            return out

        return run

    def vmap_rule(info: Any, dims: tuple[Any, ...], *given: Any) -> tuple[Any, Any]:
        arguments = complete(
            tuple(_mapped_first(a, d, info.batch_size) for a, d in zip(given, dims, strict=True))
        )
        out = mapped(op, *arguments) if mapped else op(*arguments)
        return out, (0,) * len(out) if isinstance(out, tuple) else 0

    anywhere = kernel(portable, Tensor.detach)
    kernels = {
        "portable": anywhere,
        "cpu": kernel(cpu, _numpy_view) if cpu else anywhere,
        "cuda": kernel(cuda, Tensor.detach) if cuda else anywhere,
    }
    LIBRARY.impl(name, lambda *given: kernels[on_cpu](*given), "CPU")
    LIBRARY.impl(
        name, lambda *given: kernels["cuda" if wants_cuda_kernels() else "portable"](*given), "CUDA"
    )
    LIBRARY.impl(name, anywhere, "CompositeExplicitAutograd")
    torch.library.register_fake(op, lambda *given: allocate(*complete(given)), lib=LIBRARY)
    torch.library.register_vmap(op, vmap_rule, lib=LIBRARY)
    return op


def _mapped_first(argument: Any, dim: int | None, size: int) -> Any:
    if not isinstance(argument, Tensor):
        return argument
    return argument.expand(size, *argument.shape) if dim is None else argument.movedim(dim, 0)


def _numpy_view(tensor: Tensor) -> Array:
    is_narrow = tensor.dtype.is_floating_point and tensor.dtype.itemsize < 4
    if is_narrow or tensor.requires_grad or tensor.is_neg():
        return (tensor.float() if is_narrow else tensor).numpy(force=True)
    return tensor.numpy()


def define_constant(schema: str, **kernels: Any) -> Any:
    """Register an op that is piecewise constant, so its result never requires a gradient."""
    op = define(schema, **kernels)
    LIBRARY.impl(op, torch.library.fallthrough_kernel, "Autograd")
    return op


def define_composite(schema: str, function: Kernel) -> None:
    """Register a function that is made of other ops."""
    name = LIBRARY.define(schema)
    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        LIBRARY.impl(name, function, key)
