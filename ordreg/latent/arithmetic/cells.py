"""Exact values of what treating ordinal data as continuous would give."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import ConvergenceError, OrdregError, check_fraction
from ordreg.latent.margins import marginal_thresholds
from ordreg.latent.tables import FARTHEST_THRESHOLD, MAX_LEVELS, check_increasing
from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Information
from ordreg.numerics.links import LINKS
from ordreg.numerics.newton import Evaluation, maximize
from ordreg.numerics.normal.bivariate import cdf, log_cells


def check_correlation(name: str, value: object) -> float:
    """A number from -1 to 1."""
    if isinstance(value, bool) or not (isinstance(value, Real) and abs(float(value)) <= 1):
        raise OrdregError(f"{name} must be a number from -1 to 1, not {value!r}.")
    return float(value)


def number_list(name: str, values: Any) -> Floats:
    """One number, or a flat list of them, no longer than the limit on levels."""
    try:
        numbers = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.ndim != 1 or not numbers.size or not np.isfinite(numbers).all():
        raise OrdregError(f"{name} must be a finite number or a list of them, not {values!r}.")
    if len(numbers) > MAX_LEVELS:
        raise OrdregError(f"{name} has {len(numbers):,} values, and the limit is {MAX_LEVELS}.")
    return numbers


def checked_cuts(name: str, values: Any) -> Floats:
    """Increasing standard normal scores."""
    cuts = number_list(name, values)
    check_increasing(name, cuts)
    return cuts


def thresholds_for(proportions: Any) -> Floats:
    """The thresholds that cut a standard normal liability into levels of these sizes.

    Args:
        proportions: The levels' shares or counts, from low to high.

    Examples:
        >>> thresholds_for([0.99, 0.01]).round(3)
        array([2.326])
    """
    shares = number_list("proportions", proportions)
    if len(shares) < 2 or shares.min() <= 0:
        raise OrdregError(
            "proportions must give each level a positive share, such as [0.99, 0.01] for a "
            f"prevalence of 1%, not {proportions!r}."
        )
    return marginal_thresholds(shares)


def cell_probabilities(rho: float, thresholds_x: Any, thresholds_y: Any) -> pd.DataFrame:
    """The proportions expected in the table of two ordinal variables.

    Args:
        rho: The correlation of their standard normal liabilities.
        thresholds_x: The thresholds of the rows' variable.
        thresholds_y: Those of the columns' variable.

    Examples:
        >>> cell_probabilities(0.6, [1.4], [1.4]).round(5)
        y        0        1
        x
        0  0.86782  0.05142
        1  0.05142  0.02933
    """
    x, y = checked_cuts("thresholds_x", thresholds_x), checked_cuts("thresholds_y", thresholds_y)
    cells = np.exp(log_cells(x, y, check_correlation("rho", rho)))
    return pd.DataFrame(cells).rename_axis(index="x", columns="y")


def pearson(rho: float, thresholds_x: Any, thresholds_y: Any = None) -> float:
    """Pearson's r in the population, with the levels scored 0, 1, 2 and so on.

    Args:
        rho: The correlation of the liabilities.
        thresholds_x: Where the first is cut.
        thresholds_y: Where the second is cut. With None, it stays continuous.

    Examples:
        >>> round(pearson(0.7, [0.0]), 4), round(pearson(0.7, [0.0], [0.0]), 4)
        (0.5585, 0.4936)
    """
    rho, x = check_correlation("rho", rho), checked_cuts("thresholds_x", thresholds_x)
    if thresholds_y is None:
        return rho * float(LINKS["probit"].pdf(x).sum()) / _score_deviation(x)
    y = checked_cuts("thresholds_y", thresholds_y)
    # A score counts the thresholds passed, so covariances are sums over pairs of thresholds.
    # Each is taken in the nearer tails, where the difference keeps its digits.
    h, k = -np.abs(x)[:, None], -np.abs(y)
    sign = np.where((x[:, None] > 0) == (y > 0), 1, -1)
    covariance = (sign * (cdf(h, k, sign * rho) - special.ndtr(h) * special.ndtr(k))).sum()
    return float(np.clip(covariance / (_score_deviation(x) * _score_deviation(y)), -1, 1))


def _score_deviation(cuts: Floats) -> float:
    low, high = np.minimum.outer(cuts, cuts), np.maximum.outer(cuts, cuts)
    return math.sqrt((special.ndtr(low) * special.ndtr(-high)).sum())


def odds_ratio(rho: float, prevalence: float) -> float:
    """The odds ratio per standard deviation that logistic regression tends to in large samples.

    Args:
        rho: The correlation of a normal predictor with the liability of a binary trait.
        prevalence: The share of the population that has the trait.

    Examples:
        >>> round(odds_ratio(0.3, 0.5), 3), round(odds_ratio(0.3, 0.01), 3)
        (1.662, 2.259)
    """
    rho = check_correlation("rho", rho)
    check_fraction("prevalence", prevalence)
    # The odds ratio is the same for the trait and for its absence, so take the rarer.
    rare = min(prevalence, 1 - prevalence)
    cut, spread = -float(special.ndtri(rare)), math.sqrt((1 - rho) * (1 + rho))
    if cut > FARTHEST_THRESHOLD:
        raise OrdregError(f"The prevalence {prevalence:g} is beyond the smallest allowed, 1e-23.")
    if spread < 1 / 400:  # the log odds ratio is then past 700, and its exponential past a float
        return math.inf if rho > 0 else 0.0
    # The trapezoid rule converges geometrically, on a grid finer than the logistic curve's rise.
    x = np.arange(-9.0, cut + 9.0, spread / 10)
    mass = LINKS["probit"].pdf(x) * spread / 10 / rare
    design = np.array([np.ones_like(x), x])
    among_cases = np.array([1.0, abs(rho) * float(LINKS["probit"].pdf(np.array(cut))) / rare])

    def expected_likelihood(point: Floats) -> Evaluation:
        logit = point @ design
        p = special.expit(logit)
        information = Information.dense((design * (mass * p * (1 - p))) @ design.T)
        value = point @ among_cases - mass @ np.logaddexp(0, logit)
        return Evaluation(value, among_cases - design @ (mass * p), information)

    top = maximize(expected_likelihood, np.array([special.logit(rare), 0.0]), tolerance=1e-18)
    if not top.converged:
        raise ConvergenceError(f"No odds ratio was found for rho = {rho}, prevalence {prevalence}.")
    with np.errstate(over="ignore"):
        return float(np.exp(math.copysign(top.point[1], rho)))


def falconer(r_mz: float, r_dz: float) -> pd.Series:
    """A, C and E from MZ and DZ correlations, by Falconer's formulas.

    Examples:
        >>> falconer(0.7, 0.45).round(3).to_dict()
        {'A': 0.5, 'C': 0.2, 'E': 0.3}
    """
    shares = falconer_shares(check_correlation("r_mz", r_mz), check_correlation("r_dz", r_dz))
    return pd.Series(shares, pd.Index(["A", "C", "E"], name="component"), name="share")


def falconer_shares(r_mz: Floats | float, r_dz: Floats | float) -> Floats:
    """A, C and E along a new first axis."""
    return np.array([2 * (r_mz - r_dz), 2 * r_dz - r_mz, 1 - r_mz])
