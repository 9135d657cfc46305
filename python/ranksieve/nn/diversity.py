"""Feature diversity (Laakom, Raitoharju, Iosifidis and Gabbouj)."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from ranksieve._checks import InputError, check_flag, check_number
from ranksieve.ops import pairwise_diversity


class DiversityRegularizer(nn.Module):
    """-beta times `ops.pairwise_diversity`: add it to a loss to push a layer's units apart.

    Call it on features, or `attach` it to layers and call it with no argument after the forward
    pass. Scaling the features up lowers it without bound, so keep beta small.

    Parameters
    ----------
    beta : float
        The authors use 1e-13 to 1e-11, unnormalised.
    normalize : bool
        Take the mean over the N D^2 terms, not their sum, so that beta suits any batch and width.
    """

    def __init__(self, beta: float = 1e-11, normalize: bool = False) -> None:
        super().__init__()
        self.beta = check_number("beta", beta, at_least=0)
        self.normalize = check_flag("normalize", normalize)
        self._hooks: list[RemovableHandle] = []
        self._outputs: dict[int, Tensor] = {}

    def attach(self, *layers: nn.Module) -> Self:
        """Keep each layer's latest output for the next call."""
        self._hooks += [layer.register_forward_hook(self._keep) for layer in layers]
        return self

    def remove(self) -> None:
        """Undo every `attach`."""
        while self._hooks:
            self._hooks.pop().remove()
        self._outputs.clear()

    def _keep(self, layer: nn.Module, inputs: Any, output: Any) -> None:
        # A copy, since an in-place activation may come next.
        self._outputs[id(layer)] = (output[0] if isinstance(output, tuple) else output).clone()

    def forward(self, features: Tensor | None = None) -> Tensor:
        outputs = [features] if features is not None else list(self._outputs.values())
        self._outputs.clear()
        if not outputs:
            raise InputError(
                "no features: pass them, or attach a layer and run it before each call"
            )
        first, *rest = (pairwise_diversity(x, "mean" if self.normalize else "sum") for x in outputs)
        return -self.beta * sum(rest, first)

    def __getstate__(self) -> dict[str, Any]:
        """Outputs belong to a graph, which can't be copied or pickled."""
        return {**self.__dict__, "_outputs": {}}

    def extra_repr(self) -> str:
        return f"beta={self.beta:g}, normalize={self.normalize}"


def estimate_diversity(features: Tensor, tau: float = 0.95) -> Tensor:
    """The greatest theta for which these rows are (theta, tau)-diverse.

    That is, half a row's pair sum is at least theta^2 in a share `tau` of the rows.
    """
    check_number("tau", tau, above=0, at_most=1)
    halves = pairwise_diversity(features.detach(), "none") / 2
    if len(halves) == 0:
        raise InputError("estimate_diversity needs at least one row")
    return torch.sqrt(halves.kthvalue(int((1 - tau) * len(halves) + 1e-9) + 1).values)
