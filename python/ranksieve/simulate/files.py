"""Writing a simulated cohort as PLINK's files."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from ranksieve._types import Array
from ranksieve.genotypes.block import packed_calls
from ranksieve.simulate.genotypes import chromosomes_of

SPACING = 20_000


def write_plink(
    prefix: str | PathLike[str],
    calls: Array,
    *,
    chromosomes: Array | None = None,
    sexes: Array | None = None,
) -> None:
    """A .bed, .bim and .fam. A call of -1 is missing, and a sex is 1, 2 or 0 for unknown."""
    blocks = (
        packed_calls(calls[:, first : first + 256].T) for first in range(0, calls.shape[1], 256)
    )
    write_packed(prefix, blocks, calls.shape, chromosomes=chromosomes, sexes=sexes)


def write_packed(
    prefix: str | PathLike[str],
    blocks: Iterable[Array],
    shape: tuple[int, ...],
    *,
    chromosomes: Array | None = None,
    sexes: Array | None = None,
) -> None:
    """As `write_plink`, from packed variants. Each chromosome has one every 20 kb."""
    n, p = shape
    with Path(f"{prefix}.bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        bed.writelines(block.tobytes() for block in blocks)
    names = np.asarray(chromosomes_of(p) if chromosomes is None else chromosomes)
    firsts = np.maximum.accumulate(np.arange(p) * (names != np.roll(names, 1)))
    sites = enumerate(
        zip(names.tolist(), ((1 + np.arange(p) - firsts) * SPACING).tolist(), strict=True)
    )
    Path(f"{prefix}.bim").write_text("".join(f"{c}\trs{j}\t0\t{x}\tA\tG\n" for j, (c, x) in sites))
    people = enumerate([0] * n if sexes is None else sexes)
    Path(f"{prefix}.fam").write_text("".join(f"f{i} i{i} 0 0 {int(sex)} -9\n" for i, sex in people))


def write_table(path: str | PathLike[str], columns: Mapping[str, Array]) -> None:
    """Phenotypes or covariates of the people in `write_plink`'s .fam."""
    rows = np.column_stack(list(columns.values())).tolist()
    cells = ("\t".join("NA" if v != v else f"{v:.6g}" for v in row) for row in rows)
    lines = (f"f{i}\ti{i}\t{text}\n" for i, text in enumerate(cells))
    Path(path).write_text("\t".join(["FID", "IID", *columns]) + "\n" + "".join(lines))
