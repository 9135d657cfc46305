"""Chromosome names, which files spell in several ways."""

import re

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Array, Indices, Mask

# PLINK's codes for people. In a species with more chromosomes they are autosomes.
_HUMAN_CODES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
NOT_AUTOSOMES = {"X", "Y", "XY", "MT"}
_UNPLACED = ("0", "", ".", "NA", "UN")


def _bare(name: str) -> str:
    name = name.upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() else "MT" if name == "M" else name


def _order(name: str) -> tuple[float, str]:
    if name.isdecimal():
        return int(name), ""
    return np.inf, {code: number for number, code in _HUMAN_CODES.items()}.get(name, "~" + name)


def code_chromosomes(chromosomes: Array) -> tuple[list[str], Indices]:
    """The distinct names, bare and in genome order, and each variant's place among them.

    A variant on no chromosome has -1.
    """
    # Files are mostly sorted, so only the first name of each run is looked at.
    starts = np.flatnonzero(np.r_[True, chromosomes[1:] != chromosomes[:-1]])
    spellings, spelling_of_run = np.unique(chromosomes[starts], return_inverse=True)
    bare = [_bare(name) for name in spellings.tolist()]
    names = sorted(set(bare).difference(_UNPLACED), key=_order)
    code_of = {name: code for code, name in enumerate(names)}
    codes = np.array([code_of.get(name, -1) for name in bare])[spelling_of_run]
    return names, np.repeat(codes, np.diff(starts, append=len(chromosomes)))


def on_chromosomes(chromosomes: Array, wanted: set[str]) -> Mask:
    """Which variants lie on any of these, given bare. 0 stands for none."""
    names, codes = code_chromosomes(chromosomes)
    is_human = not any(name.isdecimal() and int(name) > 26 for name in names)
    if is_human:
        wanted, names = (
            {_HUMAN_CODES.get(n, n) for n in wanted},
            [_HUMAN_CODES.get(n, n) for n in names],
        )
    return np.array([name in wanted for name in [*names, "0"]])[codes]


def parse_chromosomes(text: str) -> set[str]:
    """The bare names in a list such as 1-22,X."""
    wanted = set()
    for item in re.split(r"[,\s]+", re.sub(r"\s*[-\u2013]\s*", "-", text).strip(", ")):
        first, _, last = map(_bare, item.partition("-"))
        if not (first.isdecimal() and last.isdecimal()):
            wanted.add(_bare(item))
        elif int(first) <= int(last) <= 100_000:
            wanted.update(map(str, range(int(first), int(last) + 1)))
        else:
            raise InputError(f"{item} is not a range of chromosomes; write them as in 1-22,X")
    return wanted
