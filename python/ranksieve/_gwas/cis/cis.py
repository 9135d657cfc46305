"""Molecular traits in windows: checking the request, and running its passes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve import _stored
from ranksieve._checks import InputError, check_count, check_flag, counted, listing, notice
from ranksieve._gwas.cis.result import CisStudy
from ranksieve._gwas.cis.scan import FARTHEST, CisScan, Windows, places_of_starts
from ranksieve._gwas.gwas import GWAS, placed
from ranksieve._gwas.models.design import checked_covariates
from ranksieve._gwas.traits import strata_of
from ranksieve._runtime import one_blas_thread
from ranksieve._types import Floats
from ranksieve.data.prepare import Prepared, prepare
from ranksieve.data.relatedness import warn_of_relatives
from ranksieve.data.source import rows_of
from ranksieve.execution.blocks import Execution, executing
from ranksieve.execution.budget import Size
from ranksieve.execution.checkpoints import CheckpointFile, FileKind, Journal, digest, identity_of
from ranksieve.execution.progress import Report
from ranksieve.genotypes.filters import Filters
from ranksieve.io.contents import Tabular
from ranksieve.io.positions import Start, read_starts, starts_of
from ranksieve.io.variables import Traits

CHECKPOINT = FileKind("cis", format=2)
CIS = replace(GWAS, name="cis")


def cis(
    X: Any,
    y: Any = None,
    positions: Any = None,
    *,
    covariates: Any = None,
    numeric: str | Sequence[str] = (),
    missing_values: Any = None,
    window: int = 1_000_000,
    chromosomes: Any = None,
    variant_positions: Any = None,
    autosomes: int | None = None,
    rint: bool = False,
    maf: float | None = None,
    mac: float | None = 20,
    max_missing: float | None = None,
    min_hwe: float | None = None,
    n_threads: int | None = None,
    progress: Report | bool | None = None,
    memory: Size = None,
    checkpoint: str | PathLike[str] | None = None,
    client: Any = None,
) -> CisStudy:
    """Test molecular traits, such as genes' expression, against the variants near each.

    A trait's p-value is the ACAT combination of its variants' `p_any`, and traits get
    Benjamini-Hochberg q-values.

    Parameters
    ----------
    X : matrix, shape (n, p)
        Genotypes, as in `gwas`.
    y : frame or mapping of numeric traits, with a row for each of X's, optional
        By default the traits of an X that `read` opened with `pheno`.
    positions : path, frame or mapping, optional
        Each trait's chromosome and start, as in `{"APOE": ("19", 44_905_796)}`. By default those
        in the phenotype BED that y comes from.
    window : int
        A trait's variants lie within this many base pairs of its start.
    chromosomes, variant_positions : array_like, shape (p,), optional
        For an X that doesn't say where its variants lie.
    covariates, numeric, missing_values, autosomes, rint, maf, mac, max_missing, min_hwe
        As in `gwas`.
    n_threads, progress, memory, checkpoint, client
        As in `gwas`. None changes a bit of the result.

    Returns
    -------
    CisStudy

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.4, (500, 300))
    >>> y = {"a": X[:, 20] + rng.normal(size=500), "b": rng.normal(size=500)}
    >>> places = {"chromosomes": [1] * 300, "variant_positions": 20_000 * np.arange(1, 301)}
    >>> found = cis(X, y, {"a": (1, 500_000), "b": (1, 4_000_000)}, **places).traits
    >>> found.query("q_value < 0.05")[["trait", "name", "distance"]].values.tolist()
    [['a', 'x20', -80000]]
    """
    settings = CisSettings.checked(window, Filters.checked(maf, mac, max_missing, min_hwe), rint)
    execution = Execution.checked(n_threads, memory, checkpoint, client, progress)
    if y is None:
        if not hasattr(X, "traits"):
            raise InputError("give the traits as y, or open X with read(..., pheno=FILE)")
        y = X.traits
    prepared = prepare(
        CIS,
        X,
        y,
        covariates,
        missing_values=missing_values,
        numeric=numeric,
        memory=execution.budget,
    )
    source = placed(prepared.source, chromosomes, autosomes, variant_positions)
    starts = _starts_for(prepared.traits.given, positions)
    return _run(replace(prepared, source=source), starts, settings, execution)


@dataclass(frozen=True)
class CisSettings:
    window: int
    filters: Filters
    rint: bool

    @classmethod
    def checked(cls, window: float, filters: Filters, rint: bool) -> "CisSettings":
        whole = int(window) if isinstance(window, float) and window.is_integer() else window
        return cls(
            min(check_count("window", whole, 0), FARTHEST), filters, check_flag("rint", rint)
        )


def _starts_for(traits: Mapping[str, Any], positions: Any) -> dict[str, Start]:
    names = list(map(str, traits))
    pheno = traits.variables.pheno if isinstance(traits, Traits) else None
    encoding = pheno.table.options.encoding if pheno and isinstance(pheno.table, Tabular) else None
    if positions is None:
        if pheno is None or pheno.table.source.variants is None:
            raise InputError(
                f"{pheno.table.path if pheno else 'y'} doesn't say where its traits lie; give a "
                "table of their names, chromosomes and positions with --positions (positions=)"
            )
        positions = pheno.table.path
    if isinstance(positions, str | PathLike):
        return read_starts(Path(positions).expanduser(), names, encoding)
    return starts_of(positions, names)


def _run(
    prepared: Prepared, starts: Mapping[str, Start], settings: CisSettings, execution: Execution
) -> CisStudy:
    source, names = prepared.source, list(prepared.traits)
    if (
        (variants := source.variants) is None
        or "chromosome" not in variants
        or not (variants.positions > 0).any()
    ):
        raise InputError(
            "the data doesn't say where its variants lie; use a genotype file, or give "
            "chromosomes= and variant_positions="
        )
    own = [starts.get(name) for name in names]
    places = places_of_starts(own, variants)
    is_in, covariates = prepared.is_in, checked_covariates(prepared)
    values, reasons = _values_of(prepared, starts)
    scans = [
        CisScan(stratum, windows, values, settings.filters, settings.rint)
        for stratum in strata_of(source, is_in, covariates)
        if len((windows := Windows.of(variants, stratum.columns, places, settings.window)).traits)
    ]
    if not scans:
        raise InputError(
            f"no variant lies within {settings.window:,} base pairs of any trait. The variants are "
            f"on chromosome {listing(variants.coded[0])}, and the traits on "
            f"{listing([*dict.fromkeys(s.chromosome for s in starts.values())]) or 'none'}"
        )
    study = CisStudy(names, np.array([s.position if s else 0 for s in own]), source.described())
    with one_blas_thread(), executing(execution, "variants") as executor:
        executor.beside = values.nbytes
        plans = [executor.plan(source, scan.needs(source)) for scan in scans]
        if execution.checkpoint:
            executor.journal = _open_journal(execution.checkpoint, prepared, scans, settings)
        people = rows_of(is_in & ~np.isnan(values).all(axis=0))
        warn_of_relatives(source, people, "leave one of each pair out with --remove")
        for scan, plan in zip(scans, plans, strict=True):
            key, some = f"cis {scan.stratum.name}", scan.windows.source(source)
            for _, results in executor.map_blocks(scan, some, plan, [key]):
                study._add(results[key])
        _account_for_the_untested(study, scans, reasons)
    return study


def _values_of(prepared: Prepared, starts: Mapping[str, Start]) -> tuple[Floats, dict[int, str]]:
    """Return a row for each trait, and why some have none."""
    values = np.full((len(prepared.traits), prepared.source.n_samples), np.nan)
    reasons = {}
    for k, name in enumerate(prepared.traits):
        if name not in starts:
            reasons[k] = "there is no position"
        elif (column := prepared.traits[name]).is_factor or np.isinf(column.values).any():
            reasons[k] = "some values are text or infinite"
        else:
            values[k] = column.values
    return values, reasons


def _open_journal(
    path: Path, prepared: Prepared, scans: list[CisScan], settings: CisSettings
) -> Journal:
    options = {"window": settings.window, "rint": settings.rint} | asdict(settings.filters)
    windows = digest(*(array for scan in scans for array in vars(scan.windows).values()))
    identity = identity_of(prepared, options, [scans[0].values], lambda: {"a position": windows})
    former = partial(_stored.cis_identity, prepared.source, scans, options)
    file = CheckpointFile(path, CHECKPOINT, identity, former)
    if file.record is None:
        return Journal.begun(file, ())
    journal = Journal(file)
    n_done = sum(map(journal.n_done, journal.keys))
    notice(f"{path}: resuming after {counted(n_done, 'variant')}")
    return journal


def _account_for_the_untested(study: CisStudy, scans: list[CisScan], known: dict[int, str]) -> None:
    scan_of = {trait: scan for scan in reversed(scans) for trait in scan.windows.traits.tolist()}
    untested = defaultdict(list)
    for k, name in enumerate(study._names):
        if k in study._runs:
            continue
        if k in known or k not in scan_of:
            reason = known.get(k, "no variant lies in the window")
        else:
            fit = scan_of[k].model(k)
            reason = (
                str(fit)
                if isinstance(fit, InputError)
                else "no variant in the window passes the filters"
            )
        untested[reason].append(name)
    messages = [
        f"{counted(len(v), 'trait')} ({listing(v, 3)}), where {k}" for k, v in untested.items()
    ]
    if not study._runs:
        raise InputError(f"nothing could be tested: {'; '.join(messages[:5])}")
    for message in messages:
        notice(f"not tested: {message}")
