"""A study of related people: null models, then a scan and a search for each fold left out."""

import heapq
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ranksieve._checks import InputError, counted, notice, warn
from ranksieve._types import Floats, Indices, Mask
from ranksieve.columns.source import BLOCK_BYTES
from ranksieve.execution.checkpoints import digest
from ranksieve.study import needs
from ranksieve.study.loci import LeadSearch, Locus, most_exact_leads
from ranksieve.study.mixed import exact
from ranksieve.study.mixed.iterative import EVEN, IterativeSolver
from ranksieve.study.mixed.linear import Linear, Precision, Solver
from ranksieve.study.mixed.markers import LEAST_MARKERS, WHOLE, Markers, choose_markers, folds_of
from ranksieve.study.mixed.modeller import MixedModeller, Shared, linears_of, width_for
from ranksieve.study.mixed.null_models import NullModels
from ranksieve.study.mixed.sizes import exact_room, iterative_room
from ranksieve.study.models import Model, Modeller
from ranksieve.study.partners import PartnerSearch, Residual, residuals_of
from ranksieve.study.passes import FIELDS, Variants
from ranksieve.study.run import StudyRun
from ranksieve.study.scan_table import ScanTable
from ranksieve.study.traits import Trait
from ranksieve.study.working_set import WorkingSet

# Tested variants are thinned to twice the people, within these bounds.
_FEWEST_THINNED, _MOST_THINNED = 20_000, 100_000
# The solvers take at most this share of the memory that one trait's pass leaves.
_SOLVERS_SHARE = 0.7
#: A model, with its results under the typical ratio and a table for the final ones.
Scanned = tuple[MixedModeller, Model, ScanTable, ScanTable]


@dataclass(eq=False)
class _Group:
    """Traits that share a kinship, and so their passes over its markers."""

    markers: Markers
    #: Its people, as rows of the kinship's source.
    rows: Indices
    solver: Solver = field(init=False)


class MixedRun(StudyRun):
    @cached_property
    def _kinship_rows(self) -> Indices:
        assert self.settings.relatives
        return self.settings.relatives.rows_for(self.source)

    def _eligible(self) -> Mask:
        eligible = super()._eligible()
        if n_lacking := int(np.count_nonzero(eligible & (self._kinship_rows < 0))):
            notice(f"dropped {counted(n_lacking, 'sample')} that the kinship's set lacks")
        return eligible & (self._kinship_rows >= 0)

    def _prepare(self) -> None:
        assert self.settings.relatives
        self.groups: dict[str, _Group] = {}
        by_people: dict[bytes, _Group] = {}
        for name, trait in list(self.traits.items()):
            # A large cohort's traits share everybody's kinship, unless most people lack them.
            shares = len(trait.rows) > max(exact.MOST_PEOPLE, self.eligible.sum() / 2)
            rows = self._kinship_rows[self.eligible if shares else trait.rows]
            with self._guarding(name):
                if (key := rows.tobytes()) not in by_people:
                    by_people[key] = _Group(self._markers(rows), rows)
                self.groups[name] = by_people[key]
        if not self.traits:
            raise next(reversed(self.failures.values()))
        self._make_solvers(list(by_people.values()))
        self.nulls = NullModels(self.settings.relatives.null_model)
        self.parts: dict[str, ScanTable] = defaultdict(lambda: ScanTable(self.spool))
        self._fit_null_models()
        self.checkpoint.load(
            self._options(), lambda: self._digests() | self._kinship_digest, self.parts
        )

    def _markers(self, rows: Indices) -> Markers:
        assert self.settings.relatives
        source, n_threads = self.settings.relatives.kinship_from, self.scheduler.execution.n_threads
        if source is None and self.source.loci is None:
            raise InputError(
                "a mixed model leaves each chromosome out, but the data names none; give each "
                "column's with chromosomes=, or other variants with --kinship-from"
            )
        most = None if source else min(max(2 * len(rows), _FEWEST_THINNED), _MOST_THINNED)
        markers = choose_markers(
            source or self.source, np.sort(rows).astype(np.int32), most, n_threads
        )
        for fold in self._columns_by_fold(markers):
            if (count := markers.count_without(fold)) < LEAST_MARKERS:
                name = next(name for name, own in markers.fold_by_name.items() if own == fold)
                others = "none" if count == 0 else f"only {count:,}, too few for a kinship"
                raise InputError(
                    f"chromosome {name} is tested with a kinship from the variants of the other "
                    f"chromosomes, but there are {others}; name a genome-wide set with "
                    "--kinship-from"
                )
        return markers

    def _columns_by_fold(self, markers: Markers) -> dict[int, Indices]:
        loci, p = self.source.loci, self.source.n_features
        folds = (
            np.full(p, WHOLE) if loci is None else folds_of(loci.chromosomes, markers.fold_by_name)
        )
        return {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}

    def _make_solvers(self, groups: list[_Group]) -> None:
        scheduler, store, reserved = self.scheduler, exact.Store(), 0.0
        spare = _SOLVERS_SHARE * (scheduler.spare(self._stages()) - self._held_throughout())
        for group in groups:
            markers, n = group.markers, len(group.rows)
            if n <= exact.MOST_PEOPLE:
                n_threads, size = exact_room(n, spare, scheduler.execution)
                group.solver = exact.ExactSolver(
                    markers, markers.places(group.rows), store, n_threads
                )
            else:
                room, size = iterative_room(markers, spare, scheduler.execution)
                group.solver = IterativeSolver(markers, room, scheduler.count_a_pass)
                size += 8 * len(FIELDS) * max(map(len, self._columns_by_fold(markers).values()))
            reserved = max(reserved, size)
            notice(
                f"the kinship of {n:,} people has {counted(len(markers.folds), 'variant')}; its "
                f"solver is {'exact' if group.solver.is_exact else 'iterative'}"
            )
        self.solvers_room = reserved
        self._reserve_memory(reserved)

    def _shape(self, trait: Trait) -> needs.Shape:
        return replace(super()._shape(trait), is_mixed=True)

    @cached_property
    def _kinship_digest(self) -> dict[str, str]:
        markers = dict.fromkeys(group.markers for group in self.groups.values())
        return {
            "the kinship": digest(*(part for each in markers for part in (each.source, each.folds)))
        }

    def _linears(self, name: str, plain: Model) -> list[Linear]:
        rows = self._kinship_rows[self.traits[name].rows]
        return linears_of(plain, self.groups[name].markers.places(rows))

    def _fit_null_models(self) -> None:
        def digests() -> dict[str, str]:
            ids, own = self.source.sample_ids or (), self._model_digests()
            people = digest(self.eligible, np.frombuffer("\0".join(ids).encode(), np.uint8))
            return {
                "the list of people": people,
                "a covariate": own["covariates"],
                "a trait": own["y"],
                **self._kinship_digest,
            }

        tested = {
            fold for group in self.groups.values() for fold in self._columns_by_fold(group.markers)
        }
        if self.nulls.load({"the traits": list(self.traits)}, digests, {WHOLE, *tested}):
            return
        for batch in self._batches():
            plain = self._null_models(list(batch), tells=False)
            for group in dict.fromkeys(self.groups[name] for name in plain):
                # A file serves the jobs of the other chromosomes too.
                folds = (
                    group.markers.fold_by_name.values()
                    if self.nulls.file
                    else self._columns_by_fold(group.markers)
                )
                names = [name for name in plain if self.groups[name] is group]
                linears = {
                    (name, k): each
                    for name in names
                    for k, each in enumerate(self._linears(name, plain[name]))
                }
                keys = list(linears)
                for index, fold, fit in group.solver.fit(
                    list(linears.values()), sorted({WHOLE, *folds})
                ):
                    self.nulls.put((*keys[index], fold), fit.flat())
        self.nulls.save()

    def _modeller(self, name: str, plain: Model, linears: list[Linear], fold: int) -> MixedModeller:
        trait = self.traits[name]
        fits = [self.nulls.get((name, k, fold), len(trait.rows)) for k in range(len(linears))]
        pairs = [
            (Precision(linear, fold, fit.heritability), fit)
            for linear, fit in zip(linears, fits, strict=True)
        ]
        return MixedModeller(trait, plain, self.groups[name].solver, pairs)

    def _scan(self, batch: dict[str, needs.Load]) -> list[str]:
        plain = self._null_models([name for name in batch if name in self.traits])
        linears = {name: self._linears(name, model) for name, model in plain.items()}
        # Traits share a pass wherever their kinships leave out the same variants.
        passes: dict[bytes, tuple[Indices, dict[str, int]]] = {}
        for name in plain:
            for fold, columns in self._columns_by_fold(self.groups[name].markers).items():
                passes.setdefault(columns.tobytes(), (columns, {}))[1][name] = fold
        finished: dict[str, list[tuple[Indices, ScanTable]]] = defaultdict(list)
        for columns, folds in passes.values():
            modellers = {
                name: self._modeller(name, plain[name], linears[name], fold)
                for name, fold in folds.items()
            }
            models = {f"{fold} {name}": modellers[name].fit() for name, fold in folds.items()}
            self._pass(models, loads := list(batch.values()), self.parts, columns)
            variants = self.scheduler.sized_for(loads).among(columns)
            by_solver: dict[Solver, list[Scanned]] = defaultdict(list)
            for (name, modeller), (key, model) in zip(
                modellers.items(), models.items(), strict=True
            ):
                finished[name].append((columns, table := ScanTable(self.spool)))
                by_solver[modeller.solver].append((modeller, model, self.parts.pop(key), table))
            for solver, scanned in by_solver.items():
                _sharpen(solver, variants, scanned)
        for name, parts in finished.items():
            self.tables[name].add_interleaved(parts)
        return list(plain)

    def _heritability(self, trait: Trait) -> float | None:
        fits = (
            self.nulls.get((trait.name, k, WHOLE), len(trait.rows)) for k in range(trait.n_models)
        )
        return float(np.mean([fit.heritability for fit in fits]))

    def _searches_at_once(self, trait: Trait, folds: list[int]) -> int:
        """With one ratio for all variants the solver is idle, so further searches take its room."""
        keys = ((trait.name, k, fold) for k in range(trait.n_models) for fold in folds)
        if self.groups[trait.name].solver.is_exact or any(
            self.nulls.get(key, len(trait.rows)).variation > EVEN for key in keys
        ):
            return 1
        shape = self._shape(trait)
        size = needs.search_load(shape).held + needs.beside_the_passes([shape]) + BLOCK_BYTES
        return min(self.scheduler.execution.n_threads, 1 + int(self.solvers_room // size))

    def _search(
        self, trait: Trait, columns: Indices, results: Floats, variants: Variants
    ) -> tuple[list[Locus], PartnerSearch | None]:
        """Each fold's leads are conditional on one another; the other folds' are in its kinship."""
        name, threshold = trait.name, self.studies[trait.name].threshold
        modeller = Modeller(trait, self.cohorts.of(trait))
        plain, reading = modeller.fit(), threading.Lock()
        linears = self._linears(name, plain)
        is_hit = results[FIELDS.index("p_any")] <= np.log(threshold)
        by_fold = self._columns_by_fold(self.groups[name].markers)
        folds = [fold for fold, own in by_fold.items() if np.isin(columns[is_hit], own).any()]
        at_once = self._searches_at_once(trait, folds)
        each = replace(variants, n_threads=max(1, variants.n_threads // at_once))

        def search(fold: int) -> list[Locus]:
            is_own = np.isin(columns, by_fold[fold])
            with reading:
                working = WorkingSet(each, columns[is_own], trait.rows)
                own = self._modeller(name, plain, linears, fold)
            return LeadSearch(own, working, results[:, is_own], threshold).run()

        with ThreadPoolExecutor(at_once) as pool:
            found = list((pool.map if at_once > 1 else map)(search, folds))
        leads = list(heapq.merge(*found, key=lambda lead: lead.log_p))
        if not (self.settings.partners and leads):
            return leads, None
        working = WorkingSet(variants, np.sort([lead.column for lead in leads]), trait.rows)
        try:
            residuals = residuals_of(modeller, _with_all(modeller, plain, working))
        except InputError as error:
            warn(f"{name}: no search for partners, since with the leads as covariates {error}")
            return leads, None
        whole = self._modeller(name, plain, linears, WHOLE)
        residuals = [
            _decorrelated(r, whole.solver, p)
            for r, (p, _) in zip(residuals, whole.fits, strict=True)
        ]
        return leads, PartnerSearch(modeller.cohort, residuals, leads, working, threshold)


def _sharpen(solver: Solver, variants: Variants, scanned: list[Scanned]) -> None:
    """An exact solver takes a few variants at a time for all the traits, which share work."""
    n, p = variants.source.shape
    step = width_for(n) if solver.is_exact else p
    for first in range(0, p, step):
        stop, shared = min(first + step, p), Shared()
        some = variants.among(np.arange(first, stop))
        for modeller, model, rough, table in sorted(scanned, key=lambda each: each[0].trait.kind):
            table.add(first, modeller.sharpened(model, some, rough.between(first, stop), shared))


def _with_all(modeller: Modeller, model: Model, leads: WorkingSet) -> Model:
    """The plain model with every lead. Where they are many, earlier ones enter as their fit."""
    count, step = (
        len(leads.columns),
        most_exact_leads(len(modeller.trait.rows), modeller.trait.n_models),
    )
    for first in range(0, count, step):
        columns = [model.fitted, *map(leads.covariates, range(first, min(first + step, count)))]
        model = modeller.fit(modeller.cohort.with_columns(np.concatenate(columns)), model)
    return model


def _decorrelated(residual: Residual, solver: Solver, precision: Precision) -> Residual:
    """No product of two variants is in the kinship, so no chromosome needs to be left out."""
    roots = np.sqrt(np.maximum(residual.variances, 1e-12))
    even = residual.values / roots
    (solved,) = solver.solve(precision, even[None], roughly=True)
    return Residual(roots * solved * np.sqrt(even @ even / (solved @ solved)), residual.variances)
