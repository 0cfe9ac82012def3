"""Twin and family models of ordinal and continuous traits."""

from typing import Any

from ordreg.data.frames import read_frame
from ordreg.errors import OrdregError, check_choice
from ordreg.latent.twins.assumptions import refuse_contradicted_thresholds
from ordreg.latent.twins.count_tables import sample_of_tables
from ordreg.latent.twins.dwls import models_for
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.extended_results import ModeratedTwinResult, MultivariateTwinResult
from ordreg.latent.twins.options import TwinOptions
from ordreg.latent.twins.result import TwinResult
from ordreg.latent.twins.rows import sample_of_rows
from ordreg.latent.twins.sample import TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.latent.twins.wide import read_wide
from ordreg.numerics.threads import serial_blas
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.survey import Survey


def twin(
    formula: str,
    data: Any,
    pair: str | None = None,
    zygosity: str = "zygosity",
    model: str = "ACE",
    *,
    suffixes: Any = None,
    continuous: Any = None,
    sex: str | None = None,
    sex_limitation: str | None = None,
    sibling: str | None = None,
    moderator: str | None = None,
    information: str | None = None,
    structure: str = "correlated",
    estimator: str | None = None,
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
    """Split the variance of traits into genes and environment.

    Args:
        formula: The trait and its covariates, as in `"y ~ age + sex"` or `"y ~ 1"`. For several
            traits, `"y1 + y2 + y3 ~ age"`.
        data: A frame with one row a twin, or with `suffixes` one row a pair. A twin whose co-twin
            is missing is kept.
        pair: The column that identifies pairs, or families.
        zygosity: The column that holds `MZ` or `DZ` in any letter case, or the values of `mz` and
            `dz`. Each value is a group, with a correlation of its own in `correlations`.
        model: `"ACE"`, `"ADE"`, `"AE"`, `"CE"` or `"E"`. With siblings, `"ACTE"`, `"ADTE"` and
            `"ATE"` add an environment T that only twins share.
        suffixes: The endings of the twins' columns, such as `("1", "2")` for `y1` and `y2`, and
            then those of up to four siblings. A column without them serves everyone.
        continuous: The traits that are normal as measured. The others are ordinal.
        sex: The column of each twin's sex. It splits the groups by sex, and gives each sex its own
            thresholds and means unless the formula has sex in it.
        sex_limitation: `"quantitative"` gives each sex its own components. `"qualitative"` also
            frees the genetic correlation of opposite-sex twins. `"scalar"` gives a continuous
            trait the same shares of a different variance.
        sibling: A column of True and False that marks the rows of a family that are not twins.
        moderator: A numeric column in which the paths of the components are linear. It also
            enters the means, with the co-twin's value if that can differ.
        information: For a continuous trait that is an estimated score, the column of each score's
            test information. One over it is added to that person's variance, as known error.
        structure: For several traits: `"correlated"` factors, or `"common"` or `"independent"`
            pathways.
        estimator: `"fiml"`, or `"dwls"` for least squares. By default, full information up to six
            ordinal traits.
        bounded: Keep the components non-negative, and test them by the chi-square mixture.
        mz: The value or values of `zygosity` that mean MZ. The others then mean DZ, unless
            they are among more than two numeric codes.
        dz: Those that mean DZ; any value in neither is an error.
        order: A column of two values, such as birth order, that tells the twins apart for tests of
            equal thresholds. By default a pair's first row is its first twin.
        levels: The trait's order, lowest first; a tuple merges levels. For several traits, one
            list for all or a dict by name.
        missing: Values to treat as missing: one list for the traits, the covariates and the
            zygosity, or a dict of lists by column.
        freq_weights: A column that counts identical pairs.
        thresholds: Fixed thresholds, which hold where the covariates are zero. For several
            traits, one list for all or a dict by name. They state the population's proportions;
            for another unit of the liability, use the result's `identify`.
        ascertainment: `"complete"` if every pair with an affected twin was sampled, or `"single"`
            if pairs were found through one affected twin each. The first trait counts.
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
    spec = TwinSpecification.of(model, bounded, structure, sex_limitation, moderator is not None)
    if estimator is not None:
        check_choice("estimator", estimator, ("fiml", "dwls"))
    if weights is not None:
        raise OrdregError(
            "There is no weights=. Counts of identical pairs go in freq_weights=, and a survey's "
            "weights in sampling_weights=."
        )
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
    options = TwinOptions(
        pair=pair,
        zygosity=zygosity,
        mz=mz,
        dz=dz,
        order=order,
        sibling=sibling,
        sex=sex,
        moderator=moderator,
        information=information,
        continuous=continuous,
        levels=levels,
        freq_weights=freq_weights,
        thresholds=thresholds,
        ascertainment=ascertainment,
        affected=affected,
        plan=plan,
    )
    options.check(is_wide=suffixes is not None)
    frame = (
        read_frame(data, missing)
        if suffixes is None
        else read_wide(data, suffixes, missing, formula)
    )
    return _fit(sample_of_rows(formula, frame, options), spec, estimator)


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
    spec = TwinSpecification.of(model, bounded)
    return _fit(sample_of_tables(mz, dz, thresholds), spec, None)


@serial_blas
def _fit(sample: TwinSample, spec: TwinSpecification, estimator: str | None) -> TwinResult:
    spec.check(sample)
    models = models_for(sample, spec, estimator)
    refuse_contradicted_thresholds(models)
    estimate = TwinEstimate.of(models, spec)
    if len(sample.traits) > 1:
        return MultivariateTwinResult(estimate)
    return ModeratedTwinResult(estimate) if spec.moderated else TwinResult(estimate)
