"""Opening a study's checkpoint, whichever release wrote it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import counted, notice
from ranksieve._gwas.models.design import Stratum
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._gwas.scan.columns import FIELDS, HIT_BELOW, TESTS, rows_named
from ranksieve._gwas.scan.scan import scan_key
from ranksieve._gwas.scan.table import FIELDS_OF_FORMAT_1, as_declared
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.execution.checkpoints import CheckpointFile, Journal, digest, hasher
from ranksieve.genotypes.chromosomes import Linkage

FORMAT = 2
_SINCE_FORMAT_1 = {"relatives": "none", "min_hwe": 0, "region": None, "condition": []}
Entries = Iterator[tuple[str, slice, Floats]]


def open_journal(
    path: Path,
    source: ColumnSource,
    strata: list[Stratum],
    options: dict[str, Any],
    digests: Callable[[], dict[str, str]],
) -> Journal:
    file, is_mixed = CheckpointFile(path, "gwas", FORMAT), options["relatives"] == "mixed"
    saved = file.load(options, digests, _SINCE_FORMAT_1)
    values, variants = hasher(source), source.variants
    identity = {"X": values.hexdigest()}
    if saved and saved["format"] == 1:
        # Its digest took in which variants were on X, unless sex was a covariate.
        if variants and saved["identity"]["X"] != identity["X"]:
            values.update(variants.are(Linkage.X).tobytes())
        file.require_same(saved, {"X": values.hexdigest()})
        file.identity |= identity
    else:
        file.require_same(saved, identity)
    people = (a for s in strata for a in (s.columns, s.is_eligible, s.is_male) if a is not None)
    ploidy = {"a sex or a ploidy": digest(*people, *([variants.ploidy] if variants else []))}
    file.require_same(saved if saved and saved["format"] > 1 else None, ploidy)

    if saved is None:
        return Journal.begun(file, (), fields=FIELDS)
    if saved["format"] == 1:
        is_diploid = (
            np.ones(source.n_features, bool)
            if variants is None
            else (variants.ploidy == 2).all(axis=1)
        )
        journal = Journal.begun(
            file, _of_format_1(file, strata[0].columns, is_diploid, is_mixed), fields=FIELDS
        )
    elif tuple(saved["fields"]) != FIELDS:
        journal = Journal.begun(
            file, _with_todays_fields(Journal(file), saved["fields"]), fields=FIELDS
        )
    else:
        journal = Journal(file)
    n_done = sum(journal.n_done(key) for key in journal.keys if key.startswith("scan"))
    notice(f"{path}: resuming after {counted(n_done // len(options['the traits']), 'variant')}")
    return journal


def _with_todays_fields(journal: Journal, fields: list[str]) -> Entries:
    for span, results in journal.replay(journal.keys):
        for key, values in results.items():
            yield key, span, as_declared(values, fields) if key.startswith("scan") else values


def _of_format_1(
    file: CheckpointFile, columns: Indices, is_diploid: Any, is_mixed: bool
) -> Entries:
    """It took every variant for diploid, so its results are kept up to the first that is not."""
    columns = columns[np.logical_and.accumulate(is_diploid[columns])]
    for (kind, key, place), values, _ in file.entries():
        if kind == "screen":
            if is_diploid.all():
                yield key, slice(0, place), values
            continue
        results, (fold, name) = (
            as_declared(values, FIELDS_OF_FORMAT_1),
            key.split(" ", 1) if is_mixed else (WHOLE, key),
        )
        # Without a verdict, the scan tests its hits again: on the people with a call, as claims.
        least = np.fmin.reduce(results[rows_named(["p_value", *TESTS])])
        results[0, least < np.log(HIT_BELOW)] = np.nan
        if not is_mixed:
            low, high = np.searchsorted(columns, [place, place + results.shape[1]]).tolist()
            if low < high:
                yield (
                    scan_key(name, "", WHOLE),
                    slice(low, high),
                    results[:, columns[low:high] - place],
                )
        elif is_diploid.all() or int(fold) != WHOLE:
            yield scan_key(name, "", int(fold)), slice(place, place + results.shape[1]), results
