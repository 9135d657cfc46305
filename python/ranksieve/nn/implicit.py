"""Implicit constrained optimisation (Kumar, Narasimhan and Cotter, 2021)."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ranksieve._checks import InputError, check_choice, check_count, check_number
from ranksieve.nn.rates import (
    RATES,
    SURROGATES,
    Batch,
    Rates,
    quantile_thresholds,
    solved_thresholds,
)


class ImplicitThresholdLoss(nn.Module):
    """Minimise an objective at the thresholds where a rate meets its targets.

    The thresholds are an implicit function of the scores, and the gradient passes through them.
    Call it as `loss(scores, labels)`, both of shape (n,) or (n, attributes), with labels 0 or 1.
    The result is the mean over attributes and targets; an attribute that lacks a class adds 0.

    Parameters
    ----------
    objective : str or callable
        A rate's name, or a function of `Rates`, such as `lambda r: r["fnr"] + r["fpr"]`.
    constraint : {"fpr", "tnr", "tpr", "fnr", "coverage"}
    targets : sequence of float
    surrogate, constraint_surrogate : {"sigmoid", "softplus"}
        The smooth steps of the objective, and of the constraint (by default the same).
    tau : float
        Multiplies score - threshold inside them.
    threshold : {"quantile", "surrogate", "tracked"}
        "quantile" uses the batch's exact rate. "surrogate" solves for the smooth rate, and only
        then is the gradient the loss's true derivative. "tracked" carries thresholds across
        batches, for rates too rare to read from one.
    correct_every, correction_batches : int
        Tracked thresholds are reset this often (None: only by `correct`), from the exact rate of
        this many latest batches.
    parameters : iterable of Tensor, optional
        The model's. With them, tracked thresholds also follow each optimiser step to first order.

    Attributes
    ----------
    thresholds : Tensor, shape (attributes, targets)
        Those of the latest training batch. Saved in the state dict.
    """

    _version = 1
    thresholds: Tensor
    step: Tensor

    def __init__(
        self,
        objective: str | Callable[[Rates], Tensor],
        constraint: str,
        targets: Sequence[float],
        *,
        surrogate: str = "sigmoid",
        constraint_surrogate: str | None = None,
        tau: float = 1.0,
        threshold: str = "quantile",
        correct_every: int | None = 100,
        correction_batches: int = 10,
        parameters: Iterable[Tensor] = (),
    ) -> None:
        super().__init__()
        self.objective = (
            objective if callable(objective) else check_choice("objective", objective, RATES)
        )
        self.constraint = check_choice("constraint", constraint, RATES)
        self.targets = [
            check_number(f"the target {constraint}", t, above=0, below=1) for t in targets
        ]
        self.surrogate = check_choice("surrogate", surrogate, SURROGATES)
        self.constraint_surrogate = check_choice(
            "constraint_surrogate", constraint_surrogate or surrogate, SURROGATES
        )
        self.tau = check_number("tau", tau, above=0)
        self.threshold = check_choice("threshold", threshold, ("quantile", "surrogate", "tracked"))
        self.correct_every = (
            None if correct_every is None else check_count("correct_every", correct_every)
        )
        self._recent: deque[Batch] = deque(
            maxlen=check_count("correction_batches", correction_batches)
        )
        self._followed = [parameter for parameter in parameters if parameter.requires_grad]
        self._previous: list[Tensor] = []
        self.register_buffer("thresholds", torch.empty(0, len(self.targets)))
        self.register_buffer("step", torch.tensor(0))

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        batch = Batch.of(scores, labels)
        fixed = batch.detach()
        found = self._tracked(batch) if self.threshold == "tracked" else self._of_batch(fixed)
        if self.training:
            self.thresholds = found
        found = found.nan_to_num(0, 0, 0)

        # Equal to `found`, with the gradient of the implicit function.
        thresholds = found + (self._slopes(fixed, found) * (batch.scores - fixed.scores)).sum(0)
        rates = Rates(batch, thresholds, SURROGATES[self.surrogate], self.tau)
        values = self.objective(rates) if callable(self.objective) else rates[self.objective]
        return (values * batch.has_both_classes()).mean()

    def _slopes(self, batch: Batch, thresholds: Tensor) -> Tensor:
        rates = Rates(batch, thresholds, SURROGATES[self.constraint_surrogate], self.tau)
        return rates.threshold_slopes(self.constraint)

    def _of_batch(self, batch: Batch) -> Tensor:
        targets = batch.scores.new_tensor(self.targets)
        if self.threshold != "surrogate":
            return quantile_thresholds(batch, self.constraint, targets)
        surrogate = SURROGATES[self.constraint_surrogate]
        return solved_thresholds(batch, self.constraint, targets, surrogate, self.tau)

    def correct(self, scores: Tensor, labels: Tensor) -> None:
        """Reset tracked thresholds from these scores of the current model."""
        self.thresholds = self._of_batch(Batch.of(scores, labels).detach())
        self._previous = [parameter.detach().clone() for parameter in self._followed]
        self.step.clamp_(min=self._recent.maxlen)

    def _tracked(self, batch: Batch) -> Tensor:
        fixed, kept = batch.detach(), self.thresholds.to(batch.scores)
        fresh = self._of_batch(fixed)
        if len(kept) not in (0, len(fresh)):
            raise InputError(f"thresholds are tracked for {len(kept)} attributes; got {len(fresh)}")
        kept = torch.where(kept.isfinite(), kept, fresh) if len(kept) else fresh
        if not self.training:
            return kept

        has_rows = fixed.rows_of(self.constraint).any(0)
        kept = kept + has_rows * (
            self._slopes(fixed, kept.nan_to_num()) * self._score_change(batch)
        ).sum(0)
        self._recent.append(fixed)
        self.step += 1
        step, is_starting = int(self.step), self.step <= (self._recent.maxlen or 0)
        if is_starting or (self.correct_every and step % self.correct_every == 0):
            scores, labels = zip(*((b.scores, b.is_positive) for b in self._recent), strict=True)
            pooled = self._of_batch(Batch(torch.cat(scores), torch.cat(labels)))
            return torch.where(pooled.isfinite(), pooled, kept)
        return kept

    def _score_change(self, batch: Batch) -> Tensor:
        """To first order, how far the optimiser's last step moved this batch's scores.

        Differentiating a gradient gives that for all scores at once, so the cost doesn't grow with
        the number of thresholds.
        """
        change = torch.zeros_like(batch.scores)
        if not (self._followed and batch.scores.requires_grad):
            return change
        before, self._previous = self._previous, [p.detach().clone() for p in self._followed]
        if not before:
            return change
        probe = change.requires_grad_()
        gradients = torch.autograd.grad(
            batch.scores, self._followed, probe, create_graph=True, materialize_grads=True
        )
        steps = (now - then for now, then in zip(self._previous, before, strict=True))
        along = torch.stack([(g * step).sum() for g, step in zip(gradients, steps, strict=True)])
        return torch.autograd.grad(along.sum(), probe, retain_graph=True)[0]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # The number of attributes is only known once a batch has been seen.
        saved = state.get(f"{prefix}thresholds")
        if saved is not None and saved.shape[1:] == self.thresholds.shape[1:]:
            self.thresholds = torch.empty_like(saved, device=self.thresholds.device)
        self._recent.clear()
        self._previous = []
        super()._load_from_state_dict(state, prefix, *rest)
