from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from ranksieve._checks import InputError, check_count, look_up
from ranksieve.ops._arguments import result_type, widest_float
from ranksieve.ops._column_sums import column_sums

Output = int | Callable[[Any], Tensor] | None
#: A batch's sums, and the weights that map them back to the input unless they are already there.
_Part = tuple[Tensor | None, Tensor]

_SUMS = {"signed": 0, "absolute": 1, "squared": 2}
_RESHAPES = ("ViewBackward0", "UnsafeViewBackward0")
# The matrix products that a dense layer leaves in the graph, with the place of their left factor.
_PRODUCTS = {"AddmmBackward0": 1, "MmBackward0": 0}


def input_sensitivity(
    model: Callable[[Tensor], Any],
    x: Tensor,
    output: Output = None,
    batch_size: int = 1024,
    *,
    kind: str = "signed",
) -> Tensor:
    """The gradient of the model's output in its input, summed over the rows of `x` in float64.

    The model runs in evaluation mode; its mode, buffers and gradients are left as they were. If the
    input reaches the output only through one dense layer, the signed sum is taken at that layer's
    output and mapped back once, so no gradient the size of the input is formed.

    Parameters
    ----------
    model : callable
        It must treat rows independently.
    x : Tensor, shape (n, ...)
    output : int or callable, optional
        Picks one value per row, by column or as a function of the model's output. Needed when the
        model has several outputs.
    batch_size : int
        Rows at a time, which bounds the memory used.
    kind : {"signed", "absolute", "squared"}
        What is summed: each gradient, its size, or its square.

    Returns
    -------
    Tensor, of the shape of one row
    """
    which = look_up("kind", kind, _SUMS)
    if not x.is_floating_point() or x.ndim < 2 or x.numel() == 0:
        raise InputError(
            f"x must be floating-point, of shape (n, ...); got {x.dtype}, {tuple(x.shape)}"
        )
    batch_size = check_count("batch_size", batch_size)
    with torch.inference_mode(False), torch.enable_grad(), _evaluating(model):
        parts = (
            _batch_sum(model, batch.clone() if batch.is_inference() else batch, output, which)
            for batch in x.detach().split(batch_size)
        )
        total = x.new_zeros(x[0].numel(), dtype=widest_float(x))
        for weights, sums in _merged(parts):
            total += sums if weights is None else weights.to(sums.dtype) @ sums
    return total.reshape(x.shape[1:]).to(result_type(x))


def _merged(parts: Iterator[_Part]) -> Iterator[_Part]:
    """Adds up consecutive parts whose weights are equal, so that those are applied once."""
    held: tuple[Tensor, Tensor] | None = None
    for weights, sums in parts:
        if weights is None:
            yield None, sums
        elif held and torch.equal(held[0], weights):
            held = held[0], held[1] + sums
        else:
            yield from [held] if held else []
            # A copy, since the model's next call may change its weights in place.
            held = weights.clone(), sums
    yield from [held] if held else []


def _batch_sum(model: Callable[[Tensor], Any], batch: Tensor, output: Output, which: int) -> _Part:
    leaf = batch.detach().requires_grad_()
    try:
        result = model(leaf)
    except RuntimeError as error:
        if "in-place" not in str(error):
            raise
        result = model(leaf.clone())
    value = _one_per_row(result, output, len(batch)).sum()
    if not value.requires_grad:
        raise InputError("the model's output has no gradient; does it detach, or use no_grad?")

    if which == _SUMS["signed"] and (product := _only_dense_use(value, leaf)) is not None:
        weights = product._saved_mat2.detach()
        (deltas,) = torch.autograd.grad(value, [GradientEdge(product, 0)])
        return weights, column_sums(deltas)[which]
    (gradients,) = torch.autograd.grad(value, leaf, materialize_grads=True)
    return None, column_sums(gradients.flatten(1))[which]


def _one_per_row(result: Any, output: Output, n: int) -> Tensor:
    if callable(output):
        result = output(result)
    elif output is not None and isinstance(result, Tensor):
        width = result.numel() // n
        if not isinstance(output, int) or not -width <= output < width:
            raise InputError(f"output is {output!r}, but the model gives {width} values per row")
        result = result.reshape(n, -1)[:, output]
    if not isinstance(result, Tensor) or result.numel() != n:
        found = (
            f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else type(result).__name__
        )
        raise InputError(
            f"one output per row is needed, but {n} rows gave {found}; "
            "pick one with output=, an index or a function"
        )
    return result


def _only_dense_use(value: Tensor, leaf: Tensor) -> Any:
    """The product `leaf @ weights`, if the recorded graph shows no other use of `leaf`."""
    uses: dict[Any, list[tuple[Any, int]]] = defaultdict(list)
    waiting: list[Any] = [value.grad_fn]
    while waiting:
        user = waiting.pop()
        for place, (used, _) in enumerate(user.next_functions):
            if used is not None:
                if used not in uses:
                    waiting.append(used)
                uses[used].append((user, place))

    node: Any = get_gradient_edge(leaf).node
    while len(uses[node]) == 1 and not leaf._backward_hooks:
        node, place = uses[node][0]
        if node.name() not in _RESHAPES:
            is_dense = _PRODUCTS.get(node.name()) == place and getattr(node, "_saved_alpha", 1) == 1
            return node if is_dense and len(node._saved_mat2) == leaf[0].numel() else None
    return None


@contextmanager
def _evaluating(model: object) -> Iterator[None]:
    if not isinstance(model, nn.Module):
        yield
        return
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
