"""What the energy-based recipes share: training with the regulariser, on paired seeds."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import torch
import typer
from torch import Tensor, nn

from ranksieve.nn import DiversityRegularizer, estimate_diversity
from ranksieve.nn.training import seeded, train
from ranksieve.ops import pairwise_diversity
from ranksieve.recipes._report import Results

Outcome = TypeVar("Outcome")
Betas = Annotated[list[float] | None, typer.Option("--beta", help="A normalised beta; repeatable.")]
Bounded = Annotated[bool, typer.Option(help="Try two bounded forms of the term instead.")]


class _OnUnitRows(DiversityRegularizer):
    """From -beta to 0, whatever the features' scale."""

    def forward(self, features: Tensor | None = None, *, mask: Tensor | None = None) -> Tensor:
        assert features is not None
        return super().forward(nn.functional.normalize(features)) * features.shape[1] / 2


class _Hinged(DiversityRegularizer):
    """No reward once a row's units have a variance of 1, which is theta = D."""

    def forward(self, features: Tensor | None = None, *, mask: Tensor | None = None) -> Tensor:
        assert features is not None
        variances = pairwise_diversity(features, "none") / (2 * features.shape[1] ** 2)
        return -self.beta * variances.clamp(max=1).mean()


def settings_for(betas: list[float] | None, bounded: bool) -> dict[str, DiversityRegularizer]:
    settings = {"no regulariser": DiversityRegularizer(0)}
    if bounded:
        forms = {"unit rows": _OnUnitRows, "hinge": _Hinged}
        return settings | {
            f"{name} {b:g}": form(b, True)
            for name, form in forms.items()
            for b in betas or (1e-3, 0.1)
        }
    settings["paper's beta 1e-11"] = DiversityRegularizer(1e-11)
    return settings | {
        f"normalised beta {b:g}": DiversityRegularizer(b, True) for b in betas or (1e-4, 1e-2)
    }


def encoder(n_inputs: int, width: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    """Two hidden layers. The regulariser acts on the second."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(n_inputs, width),
        activation(),
        nn.Linear(width, width),
        activation(),
    )


def fit(
    model: nn.Module,
    regularizer: DiversityRegularizer,
    loss_and_features: Callable[[Tensor], tuple[Tensor, Tensor]],
    n: int,
    steps: int,
    batch_size: int,
) -> None:
    def loss_of(rows: Tensor) -> Tensor:
        loss, features = loss_and_features(rows)
        return loss + regularizer(features) if regularizer.beta else loss

    train(torch.optim.Adam(model.parameters(), 1e-3, fused=True), loss_of, n, steps, batch_size)


def compare(
    results: Results,
    settings: dict[str, DiversityRegularizer],
    seeds: int,
    trial: Callable[[DiversityRegularizer], tuple[dict[str, float], Tensor, Outcome]],
) -> dict[str, Outcome]:
    """Run `trial`, which gives measures, test features and something to draw, for each setting.

    A seed gives every setting the same data, weights and batches, so their differences are paired.
    Returns the last seed's drawings.
    """
    drawings = {}
    for seed in range(seeds):
        plain = None
        for name, regularizer in settings.items():
            with seeded(seed):
                measures, features, drawings[name] = trial(regularizer)
            first = next(iter(measures.values()))
            plain = first if plain is None else plain
            results.add(
                name,
                {**measures, "paired change": first - plain, "theta": estimate_diversity(features)},
            )
    results.show()
    return drawings
