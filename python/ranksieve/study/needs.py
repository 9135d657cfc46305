"""What a study holds in memory. These are upper bounds, in bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ranksieve.columns.source import ColumnSource
from ranksieve.execution.budget import Needs
from ranksieve.study.loci import most_exact_leads
from ranksieve.study.passes import FIELDS
from ranksieve.study.traits import Trait
from ranksieve.study.working_set import SPOOLED_IN_MEMORY

# A score is a float64 in its model, and an int32 in the kernel's table.
_PER_SCORE = 12
_QUANTITATIVE_SCORES = 10
_PER_VARIANT = 32
# A thread's sums of 64 variants, for each column of the table.
_THREAD_PER_SCORE = 64 * 52


@dataclass(frozen=True)
class Load:
    """What one trait, or some of its leads, add to a pass."""

    held: float
    n_scores: int
    n_rows: int


@dataclass(frozen=True)
class Shape:
    trait: Trait
    n_covariates: int
    #: The source's samples, all of which have a row in the kernel's table.
    n_stored: int
    is_mixed: bool = False


def model_load(shape: Shape) -> Load:
    trait, k = shape.trait, shape.n_covariates
    is_quantitative = trait.kind == "quantitative"
    n_scores = 2 + k + (_QUANTITATIVE_SCORES if is_quantitative else trait.n_models * (2 + k))
    also_held = 0 if is_quantitative else 8 * trait.n_models * (4 + k)
    # Beside a fold's model, a mixed one keeps the plain model, its responses and their solutions.
    also_held += shape.is_mixed * 8 * (18 if is_quantitative else trait.n_models * (8 + k))
    return Load(shape.n_stored * (_PER_SCORE * n_scores + also_held), n_scores, len(FIELDS))


def screen_load(shape: Shape, n_leads: int) -> Load:
    n_models = shape.trait.n_models
    n_scores = 1 + shape.n_covariates + n_leads * n_models
    held = shape.n_stored * (_PER_SCORE * n_scores + 16 * n_models) + SPOOLED_IN_MEMORY
    return Load(held, n_scores, 1 + n_leads * n_models)


def search_load(shape: Shape) -> Load:
    """The search for leads, at its widest model. The model before is held while that is fitted."""
    trait = shape.trait
    n_added = 2 * most_exact_leads(len(trait.rows), trait.n_models) + trait.n_models
    widest = model_load(replace(shape, n_covariates=shape.n_covariates + n_added))
    fitting = 0 if trait.kind == "quantitative" else 24 * shape.n_stored * n_added
    fitting += shape.is_mixed * 32 * shape.n_stored * n_added * trait.n_models
    return replace(widest, held=2 * widest.held + fitting + SPOOLED_IN_MEMORY)


def beside_the_passes(shapes: Sequence[Shape]) -> float:
    """The traits' values, and the temporaries while one model is fitted."""
    fitting = max(8 * s.n_stored * (3 * s.n_covariates + 3 * _QUANTITATIVE_SCORES) for s in shapes)
    return fitting + sum(12 * len(shape.trait.rows) for shape in shapes)


def needs_of(source: ColumnSource, loads: Sequence[Load], beside: float = 0) -> Needs:
    n, p = source.shape
    # Any but packed calls are first widened, up to 16 columns or 16 MB at a time.
    loader = 0 if source.encoding == "bed" else 32 * n + max(8 * n, min(128 * n, 16 << 20))
    return Needs(
        f"{n:,} samples and {p:,} variants",
        sum(load.held for load in loads) + beside + _PER_VARIANT * p + SPOOLED_IN_MEMORY,
        _THREAD_PER_SCORE * sum(load.n_scores for load in loads) + 16 * n + loader + (1 << 17),
        8 * sum(load.n_rows for load in loads),
    )
