"""One batch from the rows of all the processes of a `torch.distributed` group."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from ranksieve._checks import InputError
from ranksieve.ops._arguments import warn_when_traced
from ranksieve.ops._private import is_transformed


class Gathering(nn.Module):
    """`gather` is True, a process group, False, or "local", which is False without a warning."""

    # For modules that were pickled without the option.
    gather: Any = False

    def __init__(self, gather: Any) -> None:
        super().__init__()
        is_group = distributed.is_available() and isinstance(gather, distributed.ProcessGroup)
        if not (is_group or isinstance(gather, bool) or gather == "local"):
            raise InputError(f"gather must be True, False, 'local' or a group; got {gather!r}")
        self.gather = gather

    @property
    def _group(self) -> Any:
        return None if isinstance(self.gather, (bool, str)) else self.gather

    def _has_peers(self) -> bool:
        is_running = distributed.is_available() and distributed.is_initialized()
        return is_running and distributed.get_world_size(self._group) > 1

    def _gathers(self) -> bool:
        return self.gather is not False and not isinstance(self.gather, str) and self._has_peers()

    def _warn_if_alone(self) -> None:
        if self.gather is False and self.training and self._has_peers():
            warn_when_traced(
                f"{type(self).__name__} compares only this process's rows, so the averaged "
                "gradient is not the whole batch's; pass gather=True, or 'local' if that is meant"
            )

    def _gathered(self, *tensors: Any) -> Any:
        """Each tensor joined along its first dimension with those of the other processes."""
        if torch.compiler.is_compiling():
            # Sizes that other processes decide can't be traced. Wrapping on import takes seconds.
            return torch.compiler.disable(_gather)(self._group, tensors)
        return _gather(self._group, tensors)


def _gather(group: Any, tensors: tuple[Tensor | None, ...]) -> list[Tensor | None]:
    if is_transformed():
        raise InputError("gather=True doesn't work under torch.func; use backward()")
    own = [None if t is None else (tuple(t.shape), t.dtype) for t in tensors]
    described: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(described, own, group)
    # Every process makes the same checks, so that all raise and none is left waiting.
    layouts = [[d and (d[0][1:], d[1]) for d in process] for process in described]
    lengths = [{d[0][:1] for d in process if d} for process in described]
    if any(layout != layouts[0] for layout in layouts) or any(
        len(found) != 1 or () in found for found in lengths
    ):
        raise InputError(
            "gather=True needs inputs that agree in their rows within a process, and in all else "
            f"between processes; the processes have {described}"
        )
    sizes = [found.pop()[0] for found in lengths]
    return [None if t is None else _Join.apply(t, sizes, group) for t in tensors]  # type: ignore[no-untyped-call]


class _Join(torch.autograd.Function):
    """Its gradient is summed over the processes, which DistributedDataParallel's mean undoes."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, sizes: list[int], group: Any) -> Tensor:
        ctx.sizes, ctx.group = sizes, group
        padded = own.new_zeros(max(*sizes, 1), *own.shape[1:])
        padded[: len(own)] = own
        parts = [torch.empty_like(padded) for _ in sizes]
        distributed.all_gather(parts, padded, group)
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        total = grad.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=ctx.group)
        return total.split(ctx.sizes)[distributed.get_rank(ctx.group)], None, None
