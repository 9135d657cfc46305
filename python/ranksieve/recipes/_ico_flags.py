"""The flags of the ICO authors' two CelebA scripts, with their defaults."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option


def about(panel: str, help: str, *names: str) -> object:
    return Option(*names, help=help, rich_help_panel=panel)


def _of_ico(help: str, *names: str) -> object:
    return about("Thresholds", help, *names)


_Temperature = Annotated[float, _of_ico("Multiplies score - threshold.", "--sigmoid_temp")]
_Objective = Annotated[str, _of_ico("The objective's surrogate.", "--proxy_fn_obj")]
_Constraint = Annotated[str, _of_ico("The constraint's surrogate.", "--proxy_fn_cons")]
_Batches = Annotated[int, _of_ico("Batches per correction.", "--n_batches_for_threshold")]


@dataclass(frozen=True)
class Flags:
    data_dir: Annotated[
        Path, about("Data", "CelebA, or an IDX folder like Fashion-MNIST.", "--data_dir")
    ]
    attr: Annotated[
        str | None, about("Data", "A name or A,B; by default High_Cheekbones, or Shirt.")
    ] = None
    method: Annotated[str, about("Training", "ico, ce or, for AUC, pairwise; or a list.")] = "ico"
    lr: Annotated[float, about("Training", "Adam's learning rate.")] = 0.001
    batch_size: Annotated[int, about("Training", "Rows per step.", "--batch_size")] = 512
    train_iters: Annotated[int, about("Training", "Steps.", "--train_iters")] = 50_000
    eval_freq: Annotated[int, about("Training", "Steps between validations.", "--eval_freq")] = 317
    seeds: Annotated[int, about("Training", "Runs per method.")] = 1
    width: Annotated[float, about("Training", "Scales the network's channels.")] = 1.0
    sigmoid_temp: _Temperature = 0.001
    proxy_fn_obj: _Objective = "softplus"
    proxy_fn_cons: _Constraint = "softplus"
    th_project_freq: Annotated[int, _of_ico("Steps between corrections.", "--th_project_freq")] = (
        1000
    )
    n_batches_for_threshold: _Batches = 10
    grad_update_threshold: Annotated[
        bool,
        _of_ico("Move them with each step.", "--grad_update_threshold/--nograd_update_threshold"),
    ] = True
    model_dir: Annotated[
        Path | None, about("Output", "Where to save each run's best model.", "--model_dir")
    ] = None
    logtostderr: Annotated[
        bool, about("Output", "Log validations to standard error.", "--logtostderr/--nologtostderr")
    ] = False


@dataclass(frozen=True)
class AreaFlags(Flags):
    sigmoid_temp: _Temperature = 1.0
    proxy_fn_obj: _Objective = "sigmoid"
    proxy_fn_cons: _Constraint = "sigmoid"
    n_batches_for_threshold: _Batches = 100


def names_in(text: str | None) -> list[str]:
    """Of A,B, or of a list as Python prints one."""
    return re.findall(r"[^\s,\[\]'\"]+", text or "")
