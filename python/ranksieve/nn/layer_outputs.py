"""A layer's outputs, kept by a hook for a loss that is called after the forward passes."""

from functools import partial

import torch
from torch import Tensor, nn

from ranksieve._checks import InputError
from ranksieve.nn.replay import is_inside_reentrant_checkpoint, is_recomputing
from ranksieve.ops._private import is_transformed


class _Pass:
    def __init__(self, output: Tensor, is_training: bool) -> None:
        # A copy, since an in-place activation may come next.
        self.output, self.is_training = output.clone(), is_training
        # A list, since a hook that held this object would keep its graph alive in a cycle.
        self.backpropagated: list[bool] = []
        if output.requires_grad and not torch.compiler.is_compiling():
            output.register_hook(partial(_mark, self.backpropagated))


def _mark(backpropagated: list[bool], grad: Tensor) -> None:
    # With create_graph=True, as in a gradient penalty, the step is still being built.
    if not torch.is_grad_enabled():
        backpropagated.append(True)


class LayerOutputs:
    def __init__(self) -> None:
        self._with_gradient: list[_Pass] = []
        self._without: list[Tensor] = []
        self._checkpointed: list[Tensor] = []
        self._recomputed: list[Tensor] = []

    def add(self, output: Tensor, layer: nn.Module) -> None:
        if is_recomputing():
            self._recomputed.append(output.clone())
            return
        if self._recomputed:
            self._recomputed, self._checkpointed = [], []
        self._with_gradient = [
            kept
            for kept in self._with_gradient
            if not kept.backpropagated
            and (kept.is_training == layer.training or not torch.is_grad_enabled())
        ]
        if output.requires_grad or (torch.is_grad_enabled() and is_transformed()):
            self._with_gradient.append(_Pass(output, layer.training))
            self._without = []
        elif is_inside_reentrant_checkpoint():
            self._checkpointed.append(output.clone())
        elif torch.is_grad_enabled():
            # A frozen layer, whose outputs no backward pass will ever mark.
            self._with_gradient, self._without = [_Pass(output, layer.training)], []
        else:
            self._without = [output.clone()]

    def usable(self, is_training: bool) -> list[Tensor]:
        """What a call made now should see."""
        if is_recomputing():
            return self._recomputed
        with_gradient = [kept.output for kept in self._with_gradient]
        if not torch.is_grad_enabled():
            return self._checkpointed or self._without or with_gradient
        if self._checkpointed:
            raise InputError(
                "an attached layer ran inside a reentrant checkpoint, where its output has no "
                "gradient; pass use_reentrant=False to checkpoint"
            )
        if self._without and not with_gradient and is_training:
            raise InputError(
                "an attached layer has run only under no_grad, so the regulariser has no gradient; "
                "run it with gradients, or make this call under no_grad too"
            )
        return with_gradient or self._without
