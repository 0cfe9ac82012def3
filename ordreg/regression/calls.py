"""The entry points for regression."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ordreg.data.frames import is_dask
from ordreg.errors import OrdregError, check_choice, warn
from ordreg.numerics.threads import serial_blas
from ordreg.regression.censored import fit_censored
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Shape
from ordreg.regression.families.choice import FAMILIES, choose_family
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.maximum_likelihood import FamilyEstimate, fit_sample
from ordreg.regression.options import Options, refuse_keywords
from ordreg.regression.reading import detached, read_sample
from ordreg.regression.reduced_bias import firth_obstacle, fit_firth
from ordreg.regression.results.multinomial import MultinomialFit
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.results.stereotype import StereotypeFit
from ordreg.regression.solving.coordinates import F
from ordreg.sampling.survey import Survey

if TYPE_CHECKING:
    from ordreg.regression.mixed.result import MixedFit

E = TypeVar("E", bound=Estimate)
_RESULTS = {"stereotype": StereotypeFit}  # the families whose results have members of their own


@serial_blas
def fit(
    formula: str,
    data: Any,
    *,
    family: str = "cumulative",
    link: str = "logit",
    direction: str = "forward",
    levels: Sequence[Any] | None = None,
    missing: Any = None,
    scores: Sequence[float] | Mapping[Any, float] | None = None,
    nonparallel: str | Sequence[str] | bool | None = None,
    scale: str | Sequence[str] | None = None,
    thresholds: str = "flexible",
    offset: str | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    survey: Survey | None = None,
    subpop: str | None = None,
    robust: bool | str = False,
    method: str = "ml",
    quadrature: int | None = None,
    group_weights: Mapping[str, str] | None = None,
    **unknown: Any,
) -> "OrdinalFit | MixedFit":
    """Fit an ordinal regression. By default it is the cumulative-link model

        P(Y <= j | x) = F((tau_j - x'beta - w'gamma_j - offset) / exp(z'zeta))

    In every family, a positive coefficient moves the response up.

    Args:
        formula: Such as `"warm ~ male + age"`. It is code: never build it from untrusted text.
            Random terms are written as in lme4, such as `+ (1 + time | id)`, `+ (1 | school/class)`
            or `+ (1 | rater) + (1 | item)`, and the result is then a `MixedFit`.
            A censored response is `interval(low, high)`, or a column of numbers and limits (`<30`).
        data: A pandas, polars or pyarrow frame, or a dict of columns. A Dask DataFrame is
            fitted where it lies.
        family: `"cumulative"`; `"adjacent"`, for log(P(Y = j + 1) / P(Y = j)) = x'beta - tau_j;
            `"continuation"`, for P(Y = j | Y >= j) = F(tau_j - x'beta); or `"stereotype"`, for
            log(P(Y = j) / P(Y = 1)) = phi_j x'beta - tau_j, whose result is a `StereotypeFit`.
        link: F: `"logit"`, `"probit"`, `"cloglog"`, `"loglog"` or `"cauchit"`.
        direction: For the continuation ratio: `"forward"`, or `"backward"` for stages that run
            down from the highest level, P(Y = j + 1 | Y <= j + 1) = F(x'beta - tau_j).
        levels: The order of the response, lowest first. A tuple merges levels.
        missing: Values to treat as missing: one list for all of the model's variables, or a dict
            of lists by column. An empty list says that all of a column's values are real.
        scores: The number that each level counts as in a mean, as a list or a dict by level.
        nonparallel: The terms w that get a slope for each cutpoint, or True for all. A label
            such as `"country[T.USA]"` frees one column of a factor.
        scale: The terms z of the latent log standard deviation. Numbers are measured from their
            means, unless `anchor(x, value)` gives another origin.
        thresholds: `"flexible"`, `"equidistant"` or `"symmetric"`.
        offset: A column added to the linear predictor.
        freq_weights: A column of counts of identical rows.
        sampling_weights: A column of survey weights. Standard errors become design-based.
        cluster: A column whose groups of rows may be correlated.
        strata: A column of sampling strata. Clusters are taken as nested in them.
        survey: A `Survey`: a design with stages, finite populations or replicate weights. The three
            options above are its short form.
        subpop: A boolean or 0/1 column. The fit uses those rows, and the design all.
        robust: Whether to use sandwich standard errors even without the options above. With
            under 50 clusters, `"cr1"` gives the plain sandwich in place of the bias-reduced one.
        method: `"ml"` for maximum likelihood, or `"firth"` for reduced-bias estimates, which are
            finite under separation.
        quadrature: The number of nodes for each random effect; 1 is the Laplace approximation.
            By default, as many as it takes for the figures to settle.
        group_weights: The sampling weights of the groups of random terms, as `{"school": "w2"}`.
        **unknown: Refused, with the nearest valid name.

    Raises:
        DataError: The data or the formula cannot be used as they are.
        SeparationError: The estimates would be infinite.
        ConvergenceError: No maximum was found.

    Examples:
        >>> import ordreg
        >>> m = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine"))
        >>> m.slopes.round(3).to_dict()
        {'temp[T.warm]': 2.503, 'contact[T.yes]': 1.528}
    """
    refuse_keywords(fit, unknown)
    check_choice("method", method, ("ml", "firth"))
    options = Options(
        levels=levels,
        missing=missing,
        scores=scores,
        nonparallel=nonparallel,
        scale=scale,
        offset=offset,
        freq_weights=freq_weights,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        robust=robust,
        survey=survey,
        subpop=subpop,
        group_weights=group_weights,
    )
    terms = {"nonparallel": options.nonparallel, "scale": options.scale, "offset": offset}
    model = choose_family(family, link, direction, thresholds, method=method, **terms)
    kind, result = FAMILIES[family], _RESULTS.get(family, OrdinalFit)
    sample = None if is_dask(data) else read_sample(formula, data, options, borrow=True)
    if sample is not None and sample.groups:
        # The larger kinds of fit are imported when needed, to keep `import ordreg` quick.
        from ordreg.regression.mixed.estimate import fit_mixed
        from ordreg.regression.mixed.result import MixedFit

        if not issubclass(kind, LocationFamily):
            raise OrdregError(
                f"family={family!r} takes no random effects. Remove them from the formula, and "
                "pass cluster= for standard errors that allow for the groups."
            )
        return MixedFit(_warned(fit_mixed(detached(sample), model, method, quadrature)))
    if quadrature is not None:
        raise OrdregError(
            "quadrature= applies only to a random intercept or slope, as in + (1 | group), fitted "
            "to a frame in memory. Add that to the formula, or leave the option out."
        )
    if sample is None:
        if method != "ml":
            raise OrdregError(f"method={method!r} needs the rows in memory, not a Dask frame.")
        return result(_warned(_fit_dask(formula, data, options, model, ordered=True)))
    if method == "firth":
        return result(_warned(fit_firth(detached(sample), model)))
    if sample.description.has_ranges:
        return result(_warned(fit_censored(detached(sample), model)))
    remedy = ""
    if "method" in kind.options and not firth_obstacle(sample.description):
        remedy = "Fit with method='firth', which stays finite."
    return result(_warned(fit_sample(sample, model, remedy)))


@serial_blas
def multinomial(
    formula: str,
    data: Any,
    *,
    levels: Sequence[Any] | None = None,
    missing: Any = None,
    scores: Sequence[float] | Mapping[Any, float] | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    survey: Survey | None = None,
    subpop: str | None = None,
    robust: bool | str = False,
    **unknown: Any,
) -> MultinomialFit:
    """Fit a baseline-category logit model, whose levels need no order.

        log(P(Y = j | x) / P(Y = baseline | x)) = alpha_j + x'beta_j

    Args:
        formula: Such as `"warm ~ male + age"`. It is code: never build it from untrusted text.
        data: A pandas, polars or pyarrow frame, or a dict of columns. A Dask DataFrame is
            fitted where it lies.
        levels: The levels, with the baseline first. A tuple merges levels. By default they keep
            their known order, or else that of their categories or of the alphabet.
        missing: Values to treat as missing: one list for all of the model's variables, or a dict
            of lists by column. An empty list says that all of a column's values are real.
        scores: The number that each level counts as in a mean, as a list or a dict by level.
        freq_weights: A column of counts of identical rows.
        sampling_weights: A column of survey weights. Standard errors become design-based.
        cluster: A column whose groups of rows may be correlated.
        strata: A column of sampling strata. Clusters are taken as nested in them.
        survey: A `Survey`: a design with stages, finite populations or replicate weights. The three
            options above are its short form.
        subpop: A boolean or 0/1 column. The fit uses those rows, and the design all.
        robust: Whether to use sandwich standard errors even without the options above. With
            under 50 clusters, `"cr1"` gives the plain sandwich in place of the bias-reduced one.
        **unknown: Refused, with the nearest valid name.

    Raises:
        DataError: The data or the formula cannot be used as they are.
        SeparationError: The estimates would be infinite.

    Examples:
        >>> import ordreg
        >>> housing = ordreg.datasets.load("housing")
        >>> m = ordreg.multinomial("Sat ~ Infl + Type + Cont", housing, freq_weights="Freq")
        >>> round(m.llf, 2)
        -1735.04
    """
    refuse_keywords(multinomial, unknown)
    options = Options(
        levels=levels,
        missing=missing,
        scores=scores,
        freq_weights=freq_weights,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        robust=robust,
        survey=survey,
        subpop=subpop,
    )
    if is_dask(data):
        return MultinomialFit(_fit_dask(formula, data, options, Multinomial.shaped, ordered=False))
    sample = read_sample(formula, data, options, ordered=False, borrow=True)
    if sample.groups:
        raise OrdregError(
            "A multinomial model takes no random intercept. Remove it from the formula, and pass "
            f"cluster={next(iter(sample.groups))!r} for standard errors that allow for the groups."
        )
    remedy = "Fit an ordinal model, if the levels have an order."
    return MultinomialFit(_warned(fit_sample(sample, Multinomial.shaped, remedy)))


def _fit_dask(
    formula: str, data: Any, options: Options, family: Callable[[Shape], F], *, ordered: bool
) -> FamilyEstimate[F]:
    from ordreg.regression.distributed.fit import fit_partitioned
    from ordreg.regression.distributed.sample import read_partitioned

    return fit_partitioned(read_partitioned(formula, data, options, ordered=ordered), family)


def _warned(estimate: E) -> E:
    for caution in estimate.cautions:
        warn(caution)
    return estimate
