"""Opening what earlier releases stored: where their classes are now, and their states' upgrades."""

import sys
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from ranksieve._checks import InputError

#: Each module that a pickle may name and that is gone, with the modules that have its classes.
_MOVED = {
    "columns.dataset": ["io.dataset"],
    "columns.labels": ["data.memory"],
    "columns.memory": ["data.memory"],
    "columns.readers.contents": ["io.contents"],
    "columns.readers.h5ad": ["io.formats.h5ad"],
    "columns.readers.npy": ["io.formats.npy"],
    "columns.readers.parquet": ["io.formats.parquet"],
    "columns.readers.pgen": ["io.formats.plink"],
    "columns.readers.plink": ["io.formats.plink"],
    "columns.readers.samples": ["io.samples.samples"],
    "columns.source": ["data.views", "genotypes.variants"],
    "columns.spool": ["data.spool"],
    "io.bgen": ["io.formats.bgen"],
    "io.h5ad": ["io.formats.h5ad"],
    "io.ids": ["io.samples.samples"],
    "io.npy": ["io.formats.npy"],
    "io.parquet": ["io.formats.parquet"],
    "io.pgen": ["io.formats.plink"],
    "io.plink": ["io.formats.plink"],
    "io.plink_tables": ["io.formats.plink_tables"],
    "io.samples": ["io.samples.samples"],
    "io.tables.dialects": ["io.text.dialects"],
    "io.tables.grid": ["io.text.grid"],
    "io.tables.layout": ["io.text.layout"],
    "io.tables.rows": ["io.text.layout"],
    "io.tables.table": ["io.text.table"],
    "io.text": ["io.text.lines"],
    "nn.layer_outputs": ["nn.diversity"],
    "nn.rate_batches": ["nn.rates"],
    "reporting.shape_plots": ["plots.selection"],
    "search.progress": ["execution.progress"],
    "search.result": ["_foci.result"],
    "selectors.tasks": ["selectors.training_data"],
    "sieving.result": ["_sieve.result"],
    "simulate.expression": ["simulate.traits"],
    "simulate.people": ["simulate.genotypes"],
    "stats.significance": ["dependence.permutations"],
    "study.cis.result": ["_gwas.cis.result"],
    "study.loci": ["_gwas.loci.locus"],
    "study.pair_table": ["_gwas.output.tables"],
    "study.result": ["_gwas.output.study"],
    "study.scan_table": ["_gwas.scan.table"],
}
#: Classes that are gone. Each is read as a plain record, which its owner's upgrade takes apart.
_RETIRED = {"_Files", "Coded"}
_RENAMED = {"Loci": "Variants"}


def former_name(module: str, name: str) -> Any:
    """Return the class or function that a pickle knows by this module and name."""
    if name in _RETIRED:
        return SimpleNamespace
    homes = [] if name.startswith("__") else _MOVED.get(module.removeprefix("ranksieve."), [])
    for home in homes:
        if found := vars(import_module(f"ranksieve.{home}")).get(_RENAMED.get(name, name)):
            return found
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _FormerModules:
    """The last of Python's import hooks. It stands in for the modules of `_MOVED`."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if any(f"ranksieve.{old}.".startswith(f"{name}.") for old in _MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(former_name, module.__name__)


def find_former_modules() -> None:
    """Let pickles import the modules that have moved."""
    sys.meta_path.append(_FormerModules())


def restore_source(source: Any, state: dict[str, Any]) -> None:
    """Restore a column source of format 1, which had an attribute for each fact about it."""
    from ranksieve.data.schema import Schema

    state["variants"] = state.pop("loci", None) or state.get("variants")
    facts = {each.name: state.pop(each.name) for each in fields(Schema) if each.name in state}
    form = {
        each.name: state.pop(each.name) for each in fields(source.storage) if each.name in state
    }
    vars(source).update(state)
    kind = type(source).__name__
    if kind == "Covariates":
        type(source).__init__(source, {k: _column(old) for k, old in state["columns"].items()})
        source.schema = replace(source.schema, sample_ids=facts.get("sample_ids"))
    elif kind == "Dataset":
        _restore_dataset(source, facts)
    else:
        # These were their classes' attributes, and so are not in the state.
        is_in_place = kind in ("H5adSource", "NpySource", "PgenSource")
        form |= {"reads_ahead": True} if is_in_place or kind == "SpooledSource" else {}
        form |= {"reopens": True} if is_in_place else {}
        source.schema, source.storage = Schema(**facts), replace(source.storage, **form)
    if kind == "ParquetSource" and "parts" not in state:  # version 0834403
        source.parts = import_module(type(source).__module__).parts_of(source.path)


def _column(coded: SimpleNamespace) -> Any:
    from ranksieve.data.column import NUMBERS, Column, ColumnType, Kind

    is_factor = coded.classes is not None
    return Column(
        coded.values, ColumnType(Kind.FACTOR, tuple(coded.classes)) if is_factor else NUMBERS
    )


def _restore_dataset(data: Any, facts: dict[str, Any]) -> None:
    from ranksieve.data.memory import as_column
    from ranksieve.data.schema import Roles
    from ranksieve.data.views import ColumnSubset, overlaid
    from ranksieve.io.dataset import _Roles
    from ranksieve.io.variables import Variables

    state = vars(data)
    if "_files" in state:  # at 0834403, only one without a phenotype file could be pickled
        target, given, y_type = (state.pop(key) for key in ("_target", "_given", "_y_type"))
        data._roles = _Roles([] if target is None else [target], given, [], [], y_type)
        data._variables = Variables(state.pop("_files").data, None, [])
    file = data._variables.data

    def typed(column: int) -> Any:
        try:
            return file.column(column)
        except InputError:  # it was a factor then, whatever its cells were
            return as_column(file.values(column, as_labels=True), "X")

    with_text = sorted(set(file.text_columns()).intersection(data.columns.tolist()))
    given = state.pop("given")
    environments = vars(data._roles).pop("environments", ())
    whole = overlaid(data.source, ((column, typed(column)) for column in with_text)).with_schema(
        sample_ids=file.samples.iids,
        line_numbers=file.samples.line_numbers,
        sexes=data._variables.sexes(data.source.variants),
        kept=facts.get("kept"),
        roles=Roles(given.columns if given else {}, environments, y_type=data._roles.y_type),
    )
    ColumnSubset.__init__(data, whole, data.columns)
    data.schema = replace(data.schema, input_indices=facts.get("input_indices"))


def parquet_table_state(state: dict[str, Any]) -> dict[str, Any]:
    """Add what a Parquet table of 0834403 lacks."""
    from ranksieve.io.contents import ReadOptions

    older = {"header": state["table"].fields, "is_ordered_by_name": {}, "options": ReadOptions()}
    return older | state


def foci_result_state(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a FOCI result that called its variants `loci`."""
    return {"variants" if key == "loci" else key: value for key, value in state.items()}


def network_state(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a fitted network from when each of its inputs was one column's value."""
    from ranksieve.selectors.inputs import Input

    columns = state.get("columns_", state.get("_places"))
    if columns is None or "_inputs" in state:
        return state
    return state | {"_inputs": list(map(Input, columns.tolist())), "_codes": {}}
