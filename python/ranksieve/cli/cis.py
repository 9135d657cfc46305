"""ranksieve cis"""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from ranksieve._checks import InputError
from ranksieve._gwas.cis.cis import cis
from ranksieve._gwas.cis.result import DISCOVERED_BELOW, CisStudy
from ranksieve.cli import options
from ranksieve.cli.inputs import read_input
from ranksieve.cli.messages import show, transcript
from ranksieve.cli.output import JSON_FORMAT
from ranksieve.cli.saving import attempt
from ranksieve.execution.cluster import connected
from ranksieve.io.result_tables import aligned_table
from ranksieve.io.writing import check_apart, write_atomically

_MOST_SHOWN = 20


def cis_command(
    inputs: options.Input,
    subset: options.Subset,
    out: Annotated[str, options.output("Files are named PREFIX.cis.tsv, and so on.", "PREFIX")],
    positions: Annotated[
        Path | None, options.about_input("Where the traits lie, unless --pheno is a BED.", "FILE")
    ] = None,
    window: Annotated[
        float, Option(help="Base pairs to either side of a trait's start.", metavar="BP")
    ] = 1_000_000,
    target: options.Traits = None,
    given: options.CovariateNames = None,
    rint: options.Rint = False,
    min_hwe: options.MinHwe = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    memory: options.Memory = None,
    checkpoint: options.Checkpoint = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Test molecular traits, such as expression, against the variants near each."""
    if inputs.pheno is None:
        raise InputError("name the file of molecular traits with --pheno")
    log = options.log_of(out)
    table, tests = (log.with_suffix(f".cis.{ending}") for ending in ("tsv", "parquet"))
    outputs = [log, table, tests, *filter(None, [checkpoint])]
    check_apart(outputs, sources := [*inputs.paths, *subset.paths, *filter(None, [positions])])
    with transcript(log):
        data = read_input(inputs, target, given, subset)
        check_apart(outputs, [*sources, *data.paths])
        with connected(workers, scheduler) as client:
            study = cis(
                data,
                positions=positions,
                window=window,  # type: ignore[arg-type]
                rint=rint,
                **subset.study_filters,
                min_hwe=min_hwe,
                n_threads=threads,
                progress=sys.stderr.isatty(),
                memory=memory,
                checkpoint=checkpoint,
                client=client,
            )
        problems: list[str] = []
        attempt(problems, write_atomically, table, study.traits_tsv())
        attempt(problems, study.save_tests, tests)
        attempt(problems, show, _to_json(study) if as_json else _to_text(study))
        if problems:
            raise InputError("; ".join(problems))


def _to_json(study: CisStudy) -> str:
    return json.dumps({"format": JSON_FORMAT, "traits": study.records()}, allow_nan=False)


def _to_text(study: CisStudy) -> str:
    found = [row for row in study.records() if (row["q_value"] or 1) < DISCOVERED_BELOW]
    best = sorted(found, key=lambda row: row["p_trait"])[:_MOST_SHOWN]
    return study.summary() + (f"\n\n{aligned_table(best)}" if best else "")
