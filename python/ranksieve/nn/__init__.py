"""torch modules and losses."""

from ranksieve._extras import require

require("torch")

from ranksieve.nn.concrete import ConcreteAutoencoder, ConcreteLayer
from ranksieve.nn.dependence import DependencePenalty, SoftCodecLoss

__all__ = ["ConcreteAutoencoder", "ConcreteLayer", "DependencePenalty", "SoftCodecLoss"]
