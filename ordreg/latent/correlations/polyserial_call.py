"""The polyserial correlation of a continuous and an ordinal column."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ordreg.data.screening import in_predictor, in_response, refuse_suspects
from ordreg.errors import ConvergenceError, check_choice, warn
from ordreg.latent.correlations.one_correlation import PairFit
from ordreg.latent.correlations.pair_results import METHODS, Polyserial
from ordreg.latent.correlations.pairwise import PairwiseFit, fit_pairwise
from ordreg.latent.correlations.pairwise_covariance import pairwise_covariance, pairwise_errors
from ordreg.latent.correlations.polyserial import SerialModel, fit_serial
from ordreg.latent.correlations.product_moments import standardized
from ordreg.latent.correlations.two_step import FARTHEST_Z
from ordreg.latent.design_columns import one_column
from ordreg.latent.design_errors import variance_of_some
from ordreg.latent.item_levels import on_shared_scales
from ordreg.latent.items import (
    FEW_VALUES,
    ItemData,
    checked_items,
    missing_notes,
    read_pair,
    refuse_uninformative,
    sampled_items,
)
from ordreg.latent.items import continuous as as_continuous
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.survey import Survey
from ordreg.sampling.variance import VarianceMethod


def polyserial(
    continuous: Any,
    ordinal: Any,
    method: str = "ml",
    freq_weights: Any = None,
    *,
    levels: Sequence[Any] | None = None,
    missing: Any = None,
    survey: Survey | None = None,
    subpop: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    strata: Any = None,
    robust: bool | str = False,
) -> Polyserial:
    """The correlation of a continuous variable with the normal one behind an ordinal variable.

    With two levels, this is the biserial correlation.

    Args:
        continuous: A column of numbers: a Series of any library, an array or a list.
        ordinal: The ordinal column, of the same length.
        method: `"ml"` estimates everything together, and uses rows with one value missing.
            `"two-step"` uses complete pairs, and takes the thresholds from their proportions.
        freq_weights: How many identical pairs each row stands for.
        levels: The order of `ordinal` from low to high. A tuple merges levels.
        missing: Values to treat as missing: one list for both, or a dict of lists by name.
        survey: The sampling design, as an `ordreg.Survey` that holds the columns themselves.
            Errors are then design-based, and tests use t and F on `df_design`.
        subpop: True for the rows to analyse. The others stay in the design.
        sampling_weights: With `cluster` and `strata`, the short form of `survey`.
        cluster: Each row's cluster.
        strata: Each row's stratum.
        robust: Sandwich errors, which do not assume normality. Two-step errors never do.

    Returns:
        The estimate, with its error and thresholds.

    Examples:
        >>> import ordreg
        >>> score = [12, 15, 11, 19, 17, 14, 21, 13]
        >>> passed = ["no", "yes", "no", "yes", "no", "no", "yes", "yes"]
        >>> round(ordreg.polyserial(score, passed).rho, 2)
        0.65
    """
    check_choice("method", method, METHODS)
    names = ("continuous", "ordinal")
    plan = SamplingPlan.of(
        survey,
        subpop,
        sampling_weights=sampling_weights,
        cluster=one_column(cluster),
        strata=strata,
        robust=robust,
    )
    x, y, weights, declared, sampling = read_pair(
        continuous, ordinal, names, freq_weights, missing, plan
    )
    suspects = [in_predictor(x, weights), in_response(y, weights, levels)]
    refuse_suspects(suspects, declared, [x.name, y.name])
    x = as_continuous(x, "The continuous variable comes first, and the ordinal one second.")
    pair = [x, *on_shared_scales([y], [levels])]
    items = sampled_items(pair, weights, sampling, complete=method != "ml")
    refuse_uninformative(items.columns[0], items.columns[1])
    absent = np.add(*(column.missing() for column in items.columns), dtype=np.intp)
    nobs, alone, neither = np.bincount(absent, items.repeats, 3)
    notes = [*items.notes, *missing_notes(method, alone, neither)]
    if method == "two-step" and absent.any():
        items = checked_items(items.columns, items.weights * (absent == 0))
        notes += items.notes
    x, y = items.columns
    if len(y.labels) > FEW_VALUES and len(y.labels) > len(x.labelled().labels):
        warn(
            f"The ordinal variable, {y.name!r}, has more distinct values than the continuous one, "
            f"{x.name!r}. Check their order: the continuous variable comes first."
        )
    scores, _, unit = standardized(x.values, items.weights)
    model = SerialModel.of(scores, unit, y.values, items.weights)
    fit = fit_serial(model, items.design) if method == "ml" else _in_two_steps(items, model)
    if fit is None:
        raise ConvergenceError("The search for the polyserial correlation did not converge.")
    return Polyserial(method, int(nobs), tuple(notes), fit, items, _subpop=items.subpop)


def _in_two_steps(items: ItemData, model: SerialModel) -> PairFit:
    fit = fit_pairwise(items)
    z, cuts = np.clip(fit.z[0, 1], -FARTHEST_Z, FARTHEST_Z), fit.cuts[1]
    llf = model.evaluate(np.concatenate([[z, 0.0, 0.0], cuts])).value
    if items.design is None:
        covariance, variance = pairwise_covariance(fit), VarianceMethod()
    else:
        covariance, variance = pairwise_errors(fit, items.design)
    order = np.roll(np.arange(len(covariance)), 1)  # rho to the front
    covariance, variance = covariance[np.ix_(order, order)], variance_of_some(variance, order)
    return PairFit(
        float(fit.matrix[0, 1]), np.empty(0), cuts, covariance, llf, partial(_limit, fit), variance
    )


def _limit(fit: PairwiseFit, side: int, drop: float) -> float:
    return float(fit.boundary_limits(drop)[0, 1])
