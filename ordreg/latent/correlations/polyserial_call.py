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
from ordreg.latent.correlations.pairwise_covariance import pairwise_covariance
from ordreg.latent.correlations.polyserial import SerialModel, fit_serial
from ordreg.latent.correlations.product_moments import standardized
from ordreg.latent.correlations.two_step import FARTHEST_Z
from ordreg.latent.items import (
    FEW_VALUES,
    ItemData,
    checked_items,
    missing_notes,
    on_shared_scales,
    read_pair,
    refuse_uninformative,
)
from ordreg.latent.items import continuous as as_continuous


def polyserial(
    continuous: Any,
    ordinal: Any,
    method: str = "ml",
    freq_weights: Any = None,
    *,
    levels: Sequence[Any] | None = None,
    missing: Any = None,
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
    x, y, weights, declared = read_pair(continuous, ordinal, names, freq_weights, missing)
    suspects = [in_predictor(x, weights), in_response(y, weights, levels)]
    refuse_suspects(suspects, declared, [x.name, y.name])
    x = as_continuous(x, "The continuous variable comes first, and the ordinal one second.")
    items = checked_items([x, *on_shared_scales([y], [levels])], weights)
    refuse_uninformative(items.columns[0], items.columns[1])
    absent = np.add(*(column.missing() for column in items.columns), dtype=np.intp)
    nobs, alone, neither = np.bincount(absent, items.weights, 3)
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
    fit = fit_serial(model) if method == "ml" else _in_two_steps(items, model)
    if fit is None:
        raise ConvergenceError("The search for the polyserial correlation did not converge.")
    return Polyserial(method, int(nobs), tuple(notes), fit, items)


def _in_two_steps(items: ItemData, model: SerialModel) -> PairFit:
    fit = fit_pairwise(items)
    z, cuts = np.clip(fit.z[0, 1], -FARTHEST_Z, FARTHEST_Z), fit.cuts[1]
    llf = model.evaluate(np.concatenate([[z, 0.0, 0.0], cuts])).value
    covariance = np.roll(pairwise_covariance(fit), 1, axis=(0, 1))  # rho to the front
    return PairFit(
        float(fit.matrix[0, 1]), np.empty(0), cuts, covariance, llf, partial(_limit, fit)
    )


def _limit(fit: PairwiseFit, side: int, drop: float) -> float:
    return float(fit.boundary_limits(drop)[0, 1])
