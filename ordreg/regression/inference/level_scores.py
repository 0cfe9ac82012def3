"""The scores that a fit gives its levels, and tests of whether two levels can be told apart."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from ordreg.core.wald import with_denominators
from ordreg.errors import OrdregError, check_choice, check_fraction
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import Covariance
from ordreg.regression.effects.predict import level_index
from ordreg.regression.families.layout import Layout
from ordreg.regression.maximum_likelihood import FamilyEstimate
from ordreg.report.estimates import estimate_table, upper_tail
from ordreg.report.whole_table import WholeTable
from ordreg.sampling.variance import VarianceMethod

MAX_PAIRED_LEVELS = 100


def level_scores(fit: FamilyEstimate, alpha: float) -> pd.DataFrame:
    """A table of estimates by level. The two outer scores are fixed, and have no errors."""
    check_fraction("alpha", alpha)
    scores, gradients = scores_and_gradients(fit.family.layout, fit.params)
    errors, df = fit.errors_of(gradients)
    errors[[0, -1]] = np.nan
    table = estimate_table(scores, errors, level_index(fit.description), alpha, df=df)
    return table.drop(columns=["statistic", "p_value"])


def level_tests(fit: FamilyEstimate, pairs: str) -> pd.DataFrame:
    check_choice("value of pairs", pairs, ("neighbours", "all"))
    levels, names = range(fit.family.n_levels), fit.description.level_names
    if pairs == "all" and len(levels) > MAX_PAIRED_LEVELS:
        raise OrdregError(f"pairs='all' takes at most {MAX_PAIRED_LEVELS} levels.")
    low, high = np.array(list(pairwise(levels) if pairs != "all" else combinations(levels, 2))).T
    identity = np.eye(len(levels))
    contrasts, variance = identity[high] - identity[low], fit.description.variance
    differences, statistics, df = score_contrasts(
        fit.family.layout, fit.params, fit.model_root, fit.covariance, variance, contrasts
    )
    index = pd.Index(
        [f"{names[b]} - {names[a]}" for a, b in zip(low, high, strict=True)], name="levels"
    )
    columns = {
        "difference": differences,
        "statistic": statistics**2,
        "df": 1,
        "p_value": 2 * upper_tail(np.abs(statistics), df),
    }
    denominators = [None if np.isinf(one) else one for one in np.broadcast_to(df, len(index))]
    return with_denominators(WholeTable(columns, index), denominators)


def scores_and_gradients(layout: Layout, params: Floats) -> tuple[Floats, Floats]:
    """Every level's score (K,), with its gradient in the parameters (K, P)."""
    if not layout.n_coefficients:
        raise OrdregError("A model without predictors gives its levels no scores.")
    gradients = np.zeros((layout.size - layout.n_coefficients + 1, layout.size))
    gradients[1 + layout.scored, layout.phi] = np.eye(layout.n_scores)
    return np.append(0, layout.loadings(params)), gradients


def score_contrasts(
    layout: Layout,
    params: Floats,
    model_root: Floats,
    covariance: Covariance,
    variance: VarianceMethod,
    contrasts: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Some contrasts (m, K) of the scores, their Wald statistics, and the df of those.

    A score is a ratio, whose denominator is the slope of the highest level against the lowest. Its
    own Wald test loses all power when that is poorly known. So the statistic is that of the
    contrast times the size of the slopes, which is the same contrast of the levels' own slopes.
    """
    (scores, gradients), beta = scores_and_gradients(layout, params), layout.beta
    # Slopes are summed with the weights that give the most precise size, whatever their units.
    root = model_root[beta]
    units = np.linalg.norm(root, axis=1)
    inverse = np.linalg.pinv(root / units[:, None]) / units
    weights = inverse.T @ (inverse @ params[beta])
    size, values = weights @ params[beta], contrasts @ scores
    of_products = size * contrasts @ gradients
    of_products[:, beta] = np.outer(values, weights)
    errors = np.sqrt(covariance.variances(of_products))
    return values, size * values / errors, variance.t_df(covariance, of_products)
