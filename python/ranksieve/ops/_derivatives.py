"""Giving a custom op its derivatives, in every mode and under every `torch.func` transform.

`torch.library.register_autograd` has no forward mode, where it gives zero, and torch.func refuses
it. So the op's Autograd kernel is made the way torch.func makes its own.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ranksieve.ops._library import LIBRARY, Kernel, completer
from ranksieve.ops._private import (
    SingleLevelFunction,
    below_autograd,
    has_dual_level,
    is_transformed,
    schema_of,
    set_forward_mode,
    single_level,
)


def differentiate(op: Any, *, keep: Kernel, backward: Kernel, tangent: Kernel) -> Kernel:
    """Give `op`'s first result derivatives, and return the function to call it through.

    `keep(result, *arguments)` returns the tensors and the constants that the other two need.
    `backward(grad, *kept)` returns the gradients of the leading arguments, and
    `tangent(tangents, *kept)` the result's tangent. An argument without a tangent has None.
    """
    complete, n_results = completer(op), len(schema_of(op).returns)

    class Function(SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, *given: Any) -> Any:
            *arguments, wants_grad = given
            with below_autograd():
                out = _for_outer_transforms(op, arguments, wants_grad)
            tensors, ctx.constants = keep(out, *arguments)
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(*tensors)
            if has_dual_level():
                ctx.save_for_forward(*tensors)
            return out

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
            kept = (*ctx.saved_tensors, *ctx.constants)
            found = () if grads[0] is None else backward(grads[0], *kept)
            return (*found, *[None] * (len(ctx.needs_input_grad) - len(found)))

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            # torch turns forward mode off here, which would hide this step from an outer jvp.
            with set_forward_mode(True):
                primals = [forward_ad.unpack_dual(t).primal for t in ctx.saved_tensors]
                found = tangent(tangents, *primals, *ctx.constants)
            return found if n_results == 1 else (found, *[None] * (n_results - 1))

    apply: Callable[..., Any] = Function.apply  # type: ignore[attr-defined]

    def autograd_kernel(*given: Any) -> Any:
        with single_level():
            return apply(*complete(given), torch.is_grad_enabled())

    LIBRARY.impl(op, autograd_kernel, "Autograd")

    # Going through the dispatcher twice would cost more than a small op's arithmetic.
    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling() or is_transformed():
            return op(*arguments)
        if torch.is_grad_enabled() or has_dual_level():
            return apply(*arguments, True)
        with below_autograd():
            return op(*arguments)

    return call


def _for_outer_transforms(op: Any, arguments: list[Any], wants_grad: bool) -> Any:
    if not is_transformed():
        return op(*arguments)
    with torch.set_grad_enabled(wants_grad), set_forward_mode(True):
        return op(*arguments)
