"""Fitting the mixed model's solvers into the memory that a study's passes leave."""

from ranksieve.execution.options import Execution
from ranksieve.study.mixed.exact import MATRICES
from ranksieve.study.mixed.markers import Markers
from ranksieve.study.mixed.products import LANES, Room

# A lane holds three vectors of float64 and their next values, its rounded copies, and its product.
_LANE_PER_PERSON, _LANE_PER_MARKER, _MOST_LANES = 48, 24, 96
_LEAST_BLOCK, _MOST_BLOCK = 4 << 20, 64 << 20
# Choosing and packing the markers, or taking some variants' own ratios.
_WORKSPACE = 48 << 20


def exact_room(n_people: int, spare: float, execution: Execution) -> tuple[int, float]:
    """The threads, and the bytes that they need."""
    matrix = 8 * n_people**2
    n_threads = int(
        min(max((spare - _WORKSPACE) / matrix - 2, 0) // MATRICES or 1, execution.n_threads)
    )
    return n_threads, (2 + n_threads * MATRICES) * matrix + _WORKSPACE


def iterative_room(markers: Markers, spare: float, execution: Execution) -> tuple[Room, float]:
    """The markers are held if that leaves two batches of lanes, and else read in every pass."""
    n, m = markers.source.shape
    batch, packed = LANES * (_LANE_PER_PERSON * n + _LANE_PER_MARKER * m), m * (n + 3) // 4
    block = int(min(max(spare / 16, _LEAST_BLOCK), _MOST_BLOCK))
    spare -= (fixed := max(2 * block, _WORKSPACE))
    holds = execution.client is None and spare >= packed + 2 * batch
    n_batches = int(min(max((spare - holds * packed) // batch, 1), _MOST_LANES // LANES))
    n_threads = execution.n_threads if execution.client is None else execution.n_task_threads
    room = Room(n_batches * LANES, block, holds, n_threads, execution.client)
    return room, fixed + holds * packed + n_batches * batch
