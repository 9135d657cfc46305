"""What a network is trained to output, and by which loss."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ranksieve._checks import InputError
from ranksieve._types import Array, Floats


@dataclass(frozen=True)
class Task:
    #: "mse", "bce" or "binary" on a matrix of targets, or "classes" on a vector of codes.
    kind: str
    targets: Tensor
    n_outputs: int
    #: Map an "mse" output back to the user's units.
    centre: Floats | float = 0.0
    spread: float = 1.0

    @classmethod
    def of_response(cls, y: Floats, nominal: bool) -> "Task":
        if not nominal:
            # Dividing by the range first keeps the variance within float64.
            spread = float(np.std((y - y.mean()) / np.ptp(y)) * np.ptp(y))
            targets = torch.tensor((y - y.mean()) / spread).float()[:, None]
            return cls("mse", targets, 1, float(y.mean()), spread)
        if y.max() == 1:
            return cls("binary", torch.tensor(y).float()[:, None], 1)
        return cls("classes", torch.tensor(y).long(), int(y.max()) + 1)

    @classmethod
    def of_features(cls, centred: Array, centre: Floats, loss: str) -> "Task":
        """Reconstruction of `centred + centre`."""
        if loss == "mse":
            spread = float(np.sqrt(np.mean(np.square(centred))))
            return cls("mse", torch.tensor(centred / spread).float(), len(centre), centre, spread)
        values = centred + centre
        if values.min() < -1e-5 or values.max() > 1 + 1e-5:
            raise InputError(
                f"loss='bce' needs X in [0, 1], but it runs from {values.min():g} to "
                f"{values.max():g}"
            )
        return cls("bce", torch.tensor(values).float().clamp(0, 1), len(centre))

    def of_rows(self, rows: Tensor) -> "Task":
        return replace(self, targets=self.targets[rows])

    def to(self, device: Any) -> "Task":
        return replace(self, targets=self.targets.to(device))

    def loss(self, output: Tensor, rows: Tensor) -> Tensor:
        if output.numel() != len(rows) * self.n_outputs:
            raise InputError(
                f"the network must give {self.n_outputs} values per row; "
                f"{len(rows)} rows gave shape {tuple(output.shape)}"
            )
        output, targets = output.reshape(len(rows), -1), self.targets[rows]
        if self.kind == "mse":
            return functional.mse_loss(output, targets)
        if self.kind == "classes":
            return functional.cross_entropy(output, targets)
        return functional.binary_cross_entropy_with_logits(output, targets)

    def as_matrix(self) -> Tensor:
        """The targets, with classes as indicators."""
        return functional.one_hot(self.targets).float() if self.kind == "classes" else self.targets

    def expected(self, output: Tensor) -> Tensor:
        """The output as an estimate of `as_matrix`."""
        output = output.reshape(len(output), -1)
        if self.kind == "mse":
            return output
        return output.softmax(1) if self.kind == "classes" else output.sigmoid()

    def decode(self, output: Tensor) -> Array:
        """The output in the user's units, or as probabilities."""
        output = output.reshape(len(output), -1).double()
        if self.kind == "mse":
            values = output.numpy() * self.spread + self.centre
            return np.asarray(values if np.ndim(self.centre) else values[:, 0])
        if self.kind == "binary":
            output = torch.cat([torch.zeros_like(output), output], 1)
        return (output.sigmoid() if self.kind == "bce" else output.softmax(1)).numpy()
