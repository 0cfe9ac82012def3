"""The entry points for ordinal regression."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ordreg.core import compare as comparison
from ordreg.data.frames import is_dask
from ordreg.errors import OrdregError, check_choice, warn
from ordreg.numerics.links import get_link
from ordreg.numerics.threads import serial_blas
from ordreg.regression.families.cumulative.thresholds import STRUCTURES
from ordreg.regression.maximum_likelihood import CumulativeEstimate, fit_cumulative
from ordreg.regression.options import Options, refuse_keywords
from ordreg.regression.reduced_bias import fit_firth
from ordreg.regression.results.base import Fit
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.sample import read_sample


@serial_blas
def fit(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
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
    robust: bool = False,
    method: str = "ml",
    quadrature: int | None = None,
    **unknown: Any,
) -> OrdinalFit:
    """Fit a cumulative-link model.

        P(Y <= j | x) = F((tau_j - x'beta - w'gamma_j - offset) / exp(z'zeta))

    A positive coefficient moves the response up.

    Args:
        formula: Such as `"warm ~ male + age"`. It is code: never build it from untrusted text.
            `+ (1 | id)` adds a random intercept for each id, and the result is a `MixedFit`.
        data: A pandas, polars or pyarrow frame, or a dict of columns. A Dask DataFrame is
            fitted where it lies.
        link: F: `"logit"`, `"probit"`, `"cloglog"`, `"loglog"` or `"cauchit"`.
        levels: The order of the response, lowest first. A tuple merges levels.
        missing: Values to treat as missing: one list for all of the model's variables, or a dict
            of lists by column. An empty list says that all of a column's values are real.
        scores: The number that each level counts as in a mean, as a list or a dict by level.
        nonparallel: The terms w that get a slope for each cutpoint, or True for all.
        scale: The terms z of the latent log standard deviation. Numbers are measured from their
            means, unless `anchor(x, value)` gives another origin.
        thresholds: `"flexible"`, `"equidistant"` or `"symmetric"`.
        offset: A column added to the linear predictor.
        freq_weights: A column of counts of identical rows.
        sampling_weights: A column of survey weights. Standard errors become design-based.
        cluster: A column whose groups of rows may be correlated.
        strata: A column of sampling strata. Clusters are taken as nested in them.
        robust: Whether to use sandwich standard errors even without the options above.
        method: `"ml"` for maximum likelihood, or `"firth"` for reduced-bias estimates, which are
            finite under separation.
        quadrature: The number of nodes for a random intercept; 1 is the Laplace approximation.
            By default, as many as it takes for more to change nothing that is printed.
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
    distribution = get_link(link)
    check_choice("threshold structure", thresholds, STRUCTURES)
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
    )
    sample = None if is_dask(data) else read_sample(formula, data, options)
    # The two larger kinds of fit are imported here to keep `import ordreg` quick.
    if sample is not None and sample.group is not None:
        from ordreg.regression.mixed.estimate import fit_mixed
        from ordreg.regression.mixed.result import MixedFit

        return MixedFit(fit_mixed(sample, distribution, thresholds, method, quadrature))
    if quadrature is not None:
        raise OrdregError(
            "quadrature= applies only to a random intercept, + (1 | group), fitted to a frame in "
            "memory. Add that to the formula, or leave the option out."
        )
    if sample is None:
        from ordreg.regression.distributed.fit import fit_partitioned
        from ordreg.regression.distributed.sample import read_partitioned

        if method != "ml":
            raise OrdregError(f"method={method!r} needs the rows in memory, not a Dask frame.")
        rows = read_partitioned(formula, data, options)
        return _checked(fit_partitioned(rows, distribution, thresholds))
    estimator = fit_cumulative if method == "ml" else fit_firth
    return _checked(estimator(sample, distribution, thresholds))


def _checked(estimate: CumulativeEstimate) -> OrdinalFit:
    for caution in estimate.cautions:
        warn(caution)
    return OrdinalFit(estimate)


def compare(*fits: Fit) -> pd.DataFrame:
    """Compare fits to the same rows.

    Each row has a fit's log-likelihood, AIC and BIC, and its test against the fit before it if
    one of the two contains the other. The test is a likelihood ratio, or a Wald test where
    sampling weights, clusters or robust errors call for one; the column `test` says which.

    Examples:
        >>> import ordreg
        >>> wine = ordreg.datasets.load("wine")
        >>> small = ordreg.fit("rating ~ temp", wine)
        >>> big = ordreg.fit("rating ~ temp + contact", wine)
        >>> ordreg.compare(small, big)["statistic"].round(3).tolist()
        [nan, 11.043]
    """
    if len(fits) < 2 or not all(isinstance(one, Fit) for one in fits):
        raise OrdregError("compare takes two or more fitted regressions, as in compare(m1, m2).")
    return comparison.compare([one._estimate for one in fits])
