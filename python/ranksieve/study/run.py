"""A study's stages: scan all the traits, search each for its leads, and screen for partners."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._types import Floats, Indices, Mask
from ranksieve.columns.source import ColumnSource
from ranksieve.columns.spool import Spool
from ranksieve.execution.checkpoints import digest
from ranksieve.execution.options import Execution
from ranksieve.execution.progress import Report
from ranksieve.io.subsets import with_covariates
from ranksieve.stats.relatedness import warn_of_relatives
from ranksieve.study import needs
from ranksieve.study.checkpoint import Checkpoint
from ranksieve.study.cohort import checked_covariates, count_columns, rows_of
from ranksieve.study.inflation import inflation_of, warn_if_high
from ranksieve.study.loci import WORKING_SET_BELOW, LeadSearch, Locus
from ranksieve.study.mixed.relatives import Relatives
from ranksieve.study.models import Cohorts, Model, Modeller, require_no_separation
from ranksieve.study.partners import PartnerSearch, residuals_of, without_mirrors
from ranksieve.study.passes import FIELDS, Filters, Job, Variants
from ranksieve.study.result import Labels, Study
from ranksieve.study.scan_table import ScanTable
from ranksieve.study.scheduler import Scheduler
from ranksieve.study.screens import LEADS_AT_ONCE, Screens
from ranksieve.study.traits import Trait, make_trait
from ranksieve.study.variants import variants_of
from ranksieve.study.working_set import SPOOLED_IN_MEMORY, WorkingSet

GENOME_WIDE = 5e-8


@dataclass(frozen=True)
class Settings:
    """What to compute."""

    threshold: float | None
    loci: bool
    partners: bool
    filters: Filters
    y_type: str
    relatives: Relatives | None = None


class StudyRun:
    """A trait that can't be studied moves to `failures`, and the others go on."""

    def __init__(
        self,
        source: ColumnSource,
        traits: Mapping[str, Any],
        covariates: Any,
        settings: Settings,
        execution: Execution,
        report: Report,
    ) -> None:
        self.source, self.settings = source, settings
        self.failures: dict[str, InputError] = {}
        self.studies: dict[str, Study] = {}
        self.checkpoint = Checkpoint(execution.checkpoint)
        self.covariates = checked_covariates(covariates, source.n_samples)
        self.cohorts = Cohorts(self.covariates)
        self.traits: dict[str, Trait] = {}
        self.n_covariates: dict[str, int] = {}
        self.eligible = self._eligible()
        self._add_traits(traits)
        self.scheduler = Scheduler(variants_of(source, self.covariates), execution, report)
        self.spool = Spool(SPOOLED_IN_MEMORY)
        self.tables = {name: ScanTable(self.spool) for name in self.traits}

    def run(self, on_scan: Callable[[Study], None]) -> None:
        """`on_scan` gets each study as soon as its scan is whole, before it has loci."""
        if not self.traits:
            return
        self._prepare()
        for batch in self._batches():
            for name in self._scan(batch):
                with self._guarding(name):
                    self.studies[name] = self._study(self.traits[name])
                if name in self.studies:
                    on_scan(self.studies[name])
        if self.settings.loci:
            self._find_loci()

    @contextmanager
    def _guarding(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures[name] = error
            self.traits.pop(name, None)

    def _prepare(self) -> None:
        self._reserve_memory()
        self.checkpoint.load(self._options(), self._digests, self.tables)
        people = rows_of(np.bincount(np.concatenate([t.rows for t in self.traits.values()])) > 0)
        warn_of_relatives(self.source, people, "use --relatives mixed (relatives='mixed')")

    def _options(self) -> dict[str, Any]:
        shape = {"n_samples": self.source.n_samples, "n_features": self.source.n_features}
        model = {
            "the traits": list(self.traits),
            "relatives": "mixed" if self.settings.relatives else "none",
        }
        return shape | asdict(self.settings.filters) | model

    def _eligible(self) -> Mask:
        source, covariates = self.source, self.covariates
        eligible = np.ones(source.n_samples, bool) if source.kept is None else source.kept
        if covariates:
            eligible = with_covariates(eligible, covariates)
            names = [f"{k} (factor)" if v.classes else k for k, v in covariates.columns.items()]
            notice(f"{counted(len(names), 'covariate')}: {listing(names, 30)}")
        return eligible

    def _add_traits(self, traits: Mapping[str, Any]) -> None:
        eligible, covariates = self.eligible, self.covariates
        for key in traits:
            with self._guarding(name := str(key)):
                trait = make_trait(name, traits[key], self.settings.y_type, eligible)
                self.n_covariates[name] = count_columns(covariates, trait.rows)
                self.traits[name] = trait
                n_lacking = int(eligible.sum()) - len(trait.rows)
                lacking = f"; dropped {n_lacking:,} without a value" if n_lacking else ""
                notice(f"{name}: {trait.describe()}{lacking}")

    def _shape(self, trait: Trait) -> needs.Shape:
        return needs.Shape(trait, self.n_covariates[trait.name], self.source.n_samples)

    def _reserve_memory(self, beside: float = 0) -> None:
        """Refuse now what the budget would refuse at a later stage."""
        self.scheduler.beside = self._held_throughout() + beside
        self.scheduler.require_room_for_each(self._stages())

    def _held_throughout(self) -> float:
        return needs.beside_the_passes([self._shape(trait) for trait in self.traits.values()])

    def _stages(self) -> list[needs.Load]:
        shapes = [self._shape(trait) for trait in self.traits.values()]
        stages = [needs.model_load(shape) for shape in shapes]
        if self.settings.loci:
            stages += map(needs.search_load, shapes)
        if self.settings.loci and self.settings.partners:
            stages += (needs.screen_load(shape, LEADS_AT_ONCE) for shape in shapes)
        return stages

    def _model_digests(self) -> dict[str, str]:
        traits = [part for trait in self.traits.values() for part in (trait.rows, trait.values)]
        kinds = np.array([len(trait.classes) for trait in self.traits.values()])
        covariates = self.covariates
        return {
            "y": digest(kinds, *traits),
            "covariates": digest(covariates, np.array(covariates.is_nominal)) if covariates else "",
        }

    def _digests(self) -> dict[str, str]:
        flags = self.scheduler.variants.additive_only
        return self._model_digests() | {
            "X": digest(self.source, *([] if flags is None else [flags]))
        }

    def _batches(self) -> Iterator[dict[str, needs.Load]]:
        batch: dict[str, needs.Load] = {}
        for trait in list(self.traits.values()):
            load = needs.model_load(self._shape(trait))
            if batch and not self.scheduler.fits([*batch.values(), load]):
                yield batch
                batch = {}
            batch[trait.name] = load
        yield batch

    def _null_models(self, names: list[str], tells: bool = True) -> dict[str, Model]:
        models, dropped = {}, defaultdict(list)
        for name in names:
            with self._guarding(name):
                trait = self.traits[name]
                model = Modeller(trait, self.cohorts.of(trait)).fit()
                require_no_separation(model, trait, self.covariates)
                models[name] = model
                for covariate, reason in model.cohort.dropped.items():
                    dropped[f"dropped the covariate {covariate}, which is {reason}"].append(name)
        for message, affected in dropped.items() if tells else ():
            notice(
                message if len(affected) == len(self.traits) else f"{listing(affected)}: {message}"
            )
        return models

    def _scan(self, batch: dict[str, needs.Load]) -> list[str]:
        """One pass. Returns the traits that it took."""
        models = self._null_models(list(batch))
        if models:
            self._pass(models, list(batch.values()), self.tables)
        return list(models)

    def _pass(
        self,
        models: dict[str, Model],
        loads: list[needs.Load],
        tables: dict[str, ScanTable],
        columns: Indices | None = None,
    ) -> None:
        job = Job(list(models.values()), self.settings.filters, refits=True)
        start = min(tables[key].n_done for key in models)
        for span, results in self.scheduler.run(job, loads, start, columns):
            for key, own in zip(models, results.reshape(len(models), len(FIELDS), -1), strict=True):
                if tables[key].n_done < span.stop:
                    tables[key].add(span.start, own)
                    self.checkpoint.save_scan(key, span.start, own)

    def _heritability(self, trait: Trait) -> float | None:
        return None

    def _study(self, trait: Trait) -> Study:
        source, table = self.source, self.tables[trait.name]
        left_out = self.settings.filters.describe(table.verdicts)
        if not table.n_tested:
            raise InputError(f"no variant is left to test: {left_out}")
        notice(
            f"{trait.name}: tested {counted(table.n_tested, 'variant')}"
            + (f"; dropped {left_out}" if left_out else "")
        )
        inflation = inflation_of(table.field("p_additive")[1])
        warn_if_high(trait, table, inflation, is_mixed=bool(self.settings.relatives))
        threshold = self.settings.threshold or max(GENOME_WIDE, 0.05 / table.n_tested)
        labels = Labels(source.names, source.loci, source.input_indices)
        counts = len(trait.rows), table.n_tested
        study = Study(trait.name, trait.kind, *counts, threshold, inflation, table, labels)
        return replace(study, heritability=self._heritability(trait))

    def _find_loci(self) -> None:
        screens = Screens(self.scheduler, self.settings.filters, self.checkpoint)
        leads = {name: self._find_leads(self.traits[name], screens) for name in self.studies}
        screens.flush()
        for name, study in self.studies.items():
            partners = without_mirrors(screens.partners[name], leads[name])
            self.studies[name] = replace(study, _loci=[*leads[name], *partners])

    def _find_leads(self, trait: Trait, screens: Screens) -> list[Locus]:
        threshold, table = self.studies[trait.name].threshold, self.tables[trait.name]
        columns, results = table.below(math.log(max(WORKING_SET_BELOW, threshold)))
        if not (results[FIELDS.index("p_any")] <= math.log(threshold)).any():
            return []
        shape = self._shape(trait)
        screens.make_room(load := needs.search_load(shape))
        variants = self.scheduler.sized_for([*screens.loads, load])
        leads, partners = self._search(trait, columns, results, variants)
        if partners:
            screens.add(shape, partners)
        return leads

    def _search(
        self, trait: Trait, columns: Indices, results: Floats, variants: Variants
    ) -> tuple[list[Locus], PartnerSearch | None]:
        """Among the working set's columns, which have these results."""
        threshold, working = (
            self.studies[trait.name].threshold,
            WorkingSet(variants, columns, trait.rows),
        )
        modeller = Modeller(trait, self.cohorts.of(trait))
        search = LeadSearch(modeller, working, results, threshold)
        leads = search.run()
        if not self.settings.partners or search.model is None:
            return leads, None
        residuals = residuals_of(modeller, search.model)
        return leads, PartnerSearch(modeller.cohort, residuals, leads, working, threshold)
