"""An association study: checking the request, and handing back its results."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_choice, check_flag, check_number, warn
from ranksieve.data.column import named_columns
from ranksieve.data.covariates import with_environments
from ranksieve.data.prepare import Cohort
from ranksieve.data.responses import Y_TYPES
from ranksieve.data.source import ColumnSource
from ranksieve.execution.blocks import executing
from ranksieve.execution.budget import Size
from ranksieve.execution.options import Execution
from ranksieve.execution.progress import Report
from ranksieve.genotypes.filters import Filters
from ranksieve.genotypes.places import Region
from ranksieve.genotypes.variants import Variants
from ranksieve.study.kinship.relatives import checked_relatives
from ranksieve.study.pipeline import Pipeline, Settings
from ranksieve.study.result import Study


def gwas(
    X: Any,
    y: Any,
    *,
    covariates: Any = None,
    threshold: float | None = None,
    loci: bool = True,
    partners: bool = True,
    relatives: str = "none",
    kinship_from: Any = None,
    chromosomes: Any = None,
    null_model: str | PathLike[str] | None = None,
    maf: float | None = None,
    mac: float | None = 20,
    max_missing: float | None = None,
    y_type: str = "auto",
    n_threads: int | None = None,
    progress: Report | bool | None = None,
    memory: Size = None,
    checkpoint: str | PathLike[str] | None = None,
    client: Any = None,
    autosomes: int | None = None,
    interact: Any = None,
    rint: bool = False,
    condition: str | Sequence[str] | None = None,
    region: str | None = None,
    min_hwe: float | None = None,
    pairs: bool = False,
    device: Any = "cpu",
) -> Any:
    """Test every variant for any effect on a trait, and find the independent loci.

    Parameters
    ----------
    X : matrix, shape (n, p)
        Anything that `foci` takes: calls, dosages, or continuous columns, with NaN for missing.
    y : array_like, shape (n,); or a frame, mapping or matrix of several traits
        Two values make a trait binary, and text makes it nominal. People without it are dropped.
    covariates : array_like, shape (n,) or (n, d), or a mapping of columns, optional
        Text and unordered categories are factors. People who lack one are dropped.
    threshold : float, optional
        The `p_any` that a lead must reach. By default the larger of 5e-8 and 0.05 over the number
        of variants tested.
    loci, partners : bool
        Whether to search for leads, and then for variants that interact with one.
    pairs : bool
        Whether to test every two variants for an interaction, as well.
    relatives : {"none", "mixed"}
        "mixed" fits a mixed model, and tests each chromosome with a kinship from the others.
    kinship_from : path or matrix, optional
        The genotypes that the kinship is made from, joined by sample ID. By default X, thinned.
    chromosomes : array_like, shape (p,), optional
        Each column's chromosome, for an X that doesn't say. A covariate named "sex" then tells who
        is male (1 or "M") and female (2 or "F").
    autosomes : int, optional
        How many the species has. The next four numbers then mean X, Y, XY and MT, as in PLINK.
    null_model : path, optional
        Where the fitted mixed model is saved, or read from if the file exists. By default beside
        the checkpoint, if there is one.
    maf, mac, max_missing : float, optional
        Test a variant only if, among the trait's people, its minor allele reaches this frequency
        and count, and at most this share of its calls is missing.
    min_hwe : float, optional
        And only if its Hardy-Weinberg p reaches this.
    interact : names of covariates, or columns as in `covariates`, optional
        Environments, each a number or a factor of two levels, to test every variant's product with.
    rint : bool
        Whether to replace each quantitative trait by its normal scores.
    condition : str or list of str, optional
        Variants to adjust for, by name. A saved `null_model` still serves.
    region : str, optional
        Test only the variants in a region such as "17:34,000,000-38,000,000".
    y_type : {"auto", "ordered", "nominal"}
        "nominal" takes numbers for class codes.
    n_threads, progress, memory, checkpoint, client
        As in `foci`. None changes a bit of the result. The checkpoint keeps each finished block.
    device : str
        "cuda" makes the sums of the scan and of the pairs on a GPU, through torch. The tests
        themselves stay on the CPU, and the findings are the same.

    Returns
    -------
    Study, or a dict of them by trait
        A trait that can't be studied is left out of the dict, with a warning that says why.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.4, (2000, 500))
    >>> y = 0.3 * X[:, 3] + rng.normal(size=2000) * (1 + 0.25 * X[:, 7])
    >>> sorted(gwas(X, y).loci[["name", "effect"]].values.tolist())
    [['x3', 'additive'], ['x7', 'spread']]
    """
    settings = checked_settings(
        threshold,
        loci,
        partners,
        Filters.checked(maf, mac, max_missing, min_hwe),
        y_type,
        rint,
        region,
        condition,
    )
    mixed = checked_relatives(relatives, kinship_from, null_model, checkpoint, autosomes)
    settings = replace(settings, relatives=mixed, pairs=check_flag("pairs", pairs))
    execution = Execution.checked(n_threads, memory, checkpoint, client, progress, device)
    cohort, (traits, is_several) = Cohort.of(X, y, covariates, "X", "covariates"), named_columns(y)
    cohort = replace(cohort, source=placed(cohort.source, chromosomes, autosomes))
    cohort, environments = with_environments(cohort, interact)
    studies, failures = run_study(
        cohort, traits, replace(settings, environments=environments), execution
    )
    if not studies:
        raise InputError("; ".join(failures))
    for failure in failures:
        warn(failure)
    return studies if is_several else next(iter(studies.values()))


def placed(
    source: ColumnSource, chromosomes: Any, autosomes: int | None, positions: Any = None
) -> ColumnSource:
    if chromosomes is None and positions is None and (autosomes is None or source.variants is None):
        return source
    copied, p = copy.copy(source), source.n_features
    variants = source.variants or Variants.of(position=np.zeros(p))
    if chromosomes is not None:
        if (names := np.asarray(chromosomes).astype(str)).shape != (p,):
            raise InputError(f"chromosomes needs a name for each of X's {p:,} columns")
        variants = variants.with_columns(chromosome=names)
    if positions is not None:
        if (numbers := np.asarray(positions)).shape != (p,) or numbers.dtype.kind not in "iu":
            raise InputError(f"variant_positions needs an integer for each of X's {p:,} columns")
        variants = variants.with_columns(position=numbers)
    copied.variants = variants.placed(autosomes)
    return copied


def checked_settings(
    threshold: float | None,
    loci: bool,
    partners: bool,
    filters: Filters,
    y_type: str,
    rint: bool,
    region: str | None,
    condition: str | Sequence[str] | None,
) -> Settings:
    names = () if condition is None else np.atleast_1d(np.asarray(condition, str)).tolist()
    return Settings(
        None if threshold is None else check_number("threshold", threshold, above=0, below=1),
        check_flag("loci", loci),
        check_flag("partners", partners),
        filters,
        check_choice("y_type", y_type, Y_TYPES),
        rint=check_flag("rint", rint),
        region=None if region is None else Region.parsed(region),
        condition=tuple(dict.fromkeys(names)),
    )


def run_study(
    cohort: Cohort,
    traits: Mapping[str, Any],
    settings: Settings,
    execution: Execution,
    on_scan: Callable[[Study], None] = lambda study: None,
) -> tuple[dict[str, Study], list[str]]:
    """The studies, and a message for each trait that could not be studied."""
    from threadpoolctl import threadpool_limits

    if 0 in cohort.source.shape:
        raise InputError(f"X is empty: its shape is {cohort.source.shape}")
    cohort.notice_of_missing_codes()
    # A threaded BLAS rounds differently for each thread count.
    with threadpool_limits(1, "blas"), executing(execution, "variants") as executor:
        run = Pipeline(cohort, traits, settings, executor)
        run.run(execution.checkpoint, on_scan)
    return run.studies, [f"the trait {k!r} was not studied: {v}" for k, v in run.failures.items()]
