"""Choosing samples and variants, by list, chromosome or imputation quality, with a notice."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice, warn
from ranksieve._types import Array, Floats, Indices, Mask
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset, Concatenated
from ranksieve.genotypes.filters import info_score, ploidy_by_person
from ranksieve.genotypes.places import on_chromosomes
from ranksieve.io.samples.lists import listed_samples, listed_variants
from ranksieve.io.samples.samples import Samples
from ranksieve.io.text.lines import TextFile


def chosen_samples(samples: Samples, keep: TextFile | None, remove: TextFile | None) -> Mask:
    kept = np.ones(samples.count, dtype=bool)
    for file, keeps in ((keep, True), (remove, False)):
        if file is None:
            continue
        path, (is_listed, n_listed) = file.path, listed_samples(file, samples)
        if not is_listed.any() and (keeps or n_listed):
            shown = listing((samples.pairs(" ") if samples.fids else samples.iids) or (), 3)
            problem = f"{path} lists none of the samples in {samples.path}, which has {shown}"
            if keeps:
                raise InputError(f"{problem}; make the IDs agree")
            warn(f"{problem}; none was removed")
            continue
        n_dropped, n_unknown = np.sum(kept & (is_listed != keeps)), n_listed - is_listed.sum()
        if n_dropped or n_unknown > 0:
            notice(
                f"dropped {counted(int(n_dropped), 'sample')} {'not ' if keeps else ''}in {path}"
                + (f"; {n_unknown:,} of its IDs are not in the data" if n_unknown > 0 else "")
            )
        kept &= is_listed == keeps
    if remove and not kept.any():
        raise InputError(f"{remove.path} removes every sample that is left")
    return kept


def chosen_variants(
    data: ColumnSubset, path: Path, extract: TextFile | None, chromosomes: str | None
) -> Indices:
    """Return the columns that pass."""
    places, variants = np.arange(data.n_features), data.variants
    if chromosomes is not None:
        if variants is None:
            raise InputError(f"{path} gives no chromosomes, so --chr doesn't apply")
        is_on = on_chromosomes(data.unfiltered.variants or variants, chromosomes)[data.columns]
        if not is_on.any():
            raise InputError(
                f"{path} has no variant on chromosome {chromosomes}; it has "
                + listing(variants.coded[0] or ["0"], 25)
            )
        places = _narrowed(places, is_on, f"on chromosome {chromosomes}")
    if extract is not None:
        listed = listed_variants(extract)
        is_listed = np.array([data.name_of(column) in listed for column in places.tolist()])
        if not is_listed.any():
            shown = listing([data.name_of(column) for column in places[:3]])
            raise InputError(
                f"{extract.path} lists none of the variants of {path}, such as {shown}"
            )
        places = _narrowed(places, is_listed, f"in {extract.path}")
    return places


def well_imputed(data: ColumnSubset, least: float) -> Indices:
    """The columns whose imputation quality, among the kept samples, passes."""
    rows = np.arange(data.n_samples) if data.kept is None else np.flatnonzero(data.kept)
    qualities = imputation_quality(data, rows)
    if not (passes := qualities >= least - 1e-6).any():
        raise InputError(
            f"no variant has an imputation quality of {least:g}; the best is {qualities.max():.3g}"
        )
    return _narrowed(np.arange(data.n_features), passes, f"imputed with a quality of {least:g}")


def _narrowed(places: Indices, passes: Mask, where: str) -> Indices:
    if not passes.all():
        notice(f"dropped {counted(int((~passes).sum()), 'variant')} not {where}")
    return places[passes]


_BLOCK_BYTES = 16 << 20


def imputation_quality(data: ColumnSubset, rows: Indices) -> Floats:
    if data.storage.encoding != "values" or data.variants is None:
        raise InputError("--min-info needs a BGEN, or the dosages of a .pgen or VCF")
    sexes, qualities = None if data.sexes is None else data.sexes[rows], []
    moments = _moments(data.source, data.columns)
    for ploidy, (dosages, squares) in zip(data.variants.ploidy, moments, strict=True):
        by_person = ploidy_by_person(ploidy, sexes, len(rows))
        qualities.append(
            info_score(dosages[rows], by_person, None if squares is None else squares[rows])
        )
    return np.array(qualities)


def _moments(source: ColumnSource, columns: Indices) -> Iterator[tuple[Array, Array | None]]:
    """Each variant's dosages and, where the file has probabilities, their expected squares."""
    if isinstance(source, Concatenated):
        for part, own in source.shares(columns):
            yield from _moments(part, own)
    elif (moments := getattr(source, "moments", None)) is not None:
        yield from moments(columns)
    else:
        subset = ColumnSubset(source, columns)
        for span in subset.spans(_BLOCK_BYTES, widened=True):
            yield from ((row, None) for row in subset.dosages(span))
