"""Twin models of the liability behind a binary or ordinal trait."""

from typing import Any

from ordreg.data.frames import read_frame
from ordreg.errors import OrdregError, check_choice, check_flag
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.models import MODELS, TwinModels
from ordreg.latent.twins.result import TwinResult
from ordreg.latent.twins.rows import TwinOptions, sample_of_rows
from ordreg.latent.twins.sample import TwinSample, sample_of_tables
from ordreg.numerics.threads import serial_blas
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.survey import Survey


def twin(
    formula: str,
    data: Any,
    pair: str,
    zygosity: str,
    model: str = "ACE",
    *,
    bounded: bool = False,
    mz: Any = None,
    dz: Any = None,
    order: str | None = None,
    levels: Any = None,
    missing: Any = None,
    freq_weights: str | None = None,
    thresholds: Any = None,
    ascertainment: str | None = None,
    affected: Any = None,
    survey: Survey | None = None,
    subpop: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    robust: bool | str = False,
    weights: None = None,
) -> TwinResult:
    """Split the variance of one or two traits' liabilities into genes and environment.

    Args:
        formula: The trait and its covariates, as in `"y ~ age + sex"` or `"y ~ 1"`. For two
            traits, `"y1 + y2 ~ age"`.
        data: A frame with one row a twin. A twin whose co-twin is missing is kept.
        pair: The column that identifies pairs.
        zygosity: The column that holds `MZ` or `DZ`, in any letter case.
        model: `"ACE"`, `"ADE"`, `"AE"`, `"CE"` or `"E"`.
        bounded: Keep the components non-negative, and test them by the chi-square mixture.
        mz: The value or values of `zygosity` that mean MZ. The others then mean DZ.
        dz: Those that mean DZ; any value in neither is an error.
        order: A column of two values, such as birth order, that tells the twins apart for tests of
            equal thresholds. By default a pair's first row is its first twin.
        levels: The trait's order, lowest first; a tuple merges levels. For two traits, one list
            for both or a dict by name.
        missing: Values to treat as missing: one list for the traits, the covariates and the
            zygosity, or a dict of lists by column.
        freq_weights: A column that counts identical pairs.
        thresholds: Fixed thresholds, which hold where the covariates are zero. For two traits,
            one list for both or a dict by name.
        ascertainment: `"complete"` if every pair with an affected twin was sampled, or `"single"`
            if pairs were found through one affected twin each. Of two traits, the first counts.
        affected: The lowest level that is affected. By default, all but the lowest are.
        survey: The sampling design, as an `ordreg.Survey`. Its unit is the pair, so co-twins must
            agree in its columns. Errors are then design-based, and tests are Wald's.
        subpop: A column of True and False that marks the twins to analyse. The others' pairs stay
            in the design.
        sampling_weights: The pairs' weights. With `cluster` and `strata`, the short form of
            `survey`.
        cluster: The column of clusters of pairs, such as schools.
        strata: The column of strata.
        robust: Sandwich errors, which take pairs as independent but do not assume normality.
        weights: Not accepted: it does not say which kind of weights is meant.

    Examples:
        >>> from ordreg.datasets import simulate_twins
        >>> twins = simulate_twins(20_000)  # A, C and E are 0.5, 0.2 and 0.3
        >>> fit = twin("smoking ~ age + sex", twins, pair="pair", zygosity="zygosity")
        >>> fit.components["estimate"].round(1).to_dict()
        {'A': 0.5, 'C': 0.2, 'E': 0.3}
    """
    letters = _checked_model(model, bounded)
    if weights is not None:
        raise OrdregError(
            "There is no weights=. Counts of identical pairs go in freq_weights=, and a survey's "
            "weights in sampling_weights=."
        )
    if ascertainment is not None:
        check_choice("ascertainment", ascertainment, ("single", "complete"))
    elif affected is not None:
        raise OrdregError("affected= needs ascertainment='single' or 'complete'.")
    plan = SamplingPlan.of(
        survey,
        subpop,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        robust=robust,
    )
    if plan.reason and bounded:
        raise OrdregError(
            f"bounded=True cannot be combined with {plan.reason}: its tests and intervals rest on "
            "the likelihood. Fit the unbounded model, or drop a component with model=."
        )
    if plan.reason and ascertainment:
        raise OrdregError(
            f"ascertainment= cannot be combined with {plan.reason}. If every kind of pair had a "
            "known chance of being sampled, use sampling_weights= alone."
        )
    options = TwinOptions(
        pair,
        zygosity,
        mz,
        dz,
        order,
        levels,
        freq_weights,
        thresholds,
        ascertainment,
        affected,
        plan,
    )
    return _fit(sample_of_rows(formula, read_frame(data, missing), options), letters, bounded)


def twin_table(
    mz: Any, dz: Any, model: str = "ACE", *, bounded: bool = False, thresholds: Any = None
) -> TwinResult:
    """The same model as `twin`, from counts of pairs.

    Args:
        mz: A square table with a row for each level of one twin, and a column for each of the
            other. Enter each pair once. A NaN cell could not have been sampled.
        dz: The same for DZ pairs.
        model: `"ACE"`, `"ADE"`, `"AE"`, `"CE"` or `"E"`.
        bounded: Keep the components non-negative, and test them by the chi-square mixture.
        thresholds: Fixed thresholds: one list, or a pair of lists for the rows and the columns.

    Examples:
        >>> fit = twin_table([[508, 48], [35, 34]], [[497, 59], [49, 20]])
        >>> fit.components["estimate"].round(3).to_dict()
        {'A': 0.568, 'C': 0.079, 'E': 0.354}
    """
    letters = _checked_model(model, bounded)
    return _fit(sample_of_tables(mz, dz, thresholds), letters, bounded)


def _checked_model(model: str, bounded: bool) -> str:
    letters = model.upper() if isinstance(model, str) else model
    check_choice("model", letters, MODELS)
    check_flag("bounded", bounded)
    return letters


@serial_blas
def _fit(sample: TwinSample, letters: str, bounded: bool) -> TwinResult:
    models = TwinModels(sample)
    return TwinResult(TwinEstimate.of(models, models.structure(letters, bool(bounded))))
