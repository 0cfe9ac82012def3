"""How reliable the sum of each factor's items is."""

import math

import numpy as np
import pandas as pd
from scipy import special

from ordreg.latent.sem.estimate import SemEstimate
from ordreg.latent.sem.solution import by_group, total_moments
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.correlation import correlations_of
from ordreg.numerics.links import LINKS
from ordreg.numerics.normal.bivariate import quick_cdf

# The normal curve of this deviation is everywhere within 0.01 of the logistic (Haley 1952).
_LOGISTIC_AS_NORMAL = 1.702


def reliability_table(estimate: SemEstimate) -> pd.DataFrame:
    """A factor's items are those that it reaches through loadings."""
    estimate.require_factors()
    variables, frames = estimate.specification.variables, []
    p, size = variables.n_observed, len(variables.names)
    for g, at in enumerate(estimate.solved):
        loadings = np.zeros((size, size))
        for entry in estimate.specification.entries:
            if entry.is_loading:
                loadings[entry.cell[1:]] = at.matrices.paths[entry.cell[1:]]
        effects = np.linalg.inv(np.eye(size) - loadings)[:p]
        mean, covariance = total_moments(estimate, g, at)
        scale = _Scale(estimate, g, mean[:p], covariance[:p, :p])
        rows = [scale.row(effects[:, f] * math.sqrt(abs(covariance[f, f]))) for f in range(p, size)]
        frames.append(pd.DataFrame(rows, pd.Index(variables.factors, name="factor")))
    return by_group(estimate, frames)


class _Scale:
    """A group's items, with their standardised thresholds and the correlations that were found.

    Least squares has the pairwise correlations. A marginal fit may have been chosen because those
    are biased, and so uses its own.
    """

    def __init__(self, estimate: SemEstimate, group: int, mean: Floats, covariance: Floats) -> None:
        layout, covariance = estimate.sample.layout, covariance.copy()
        at = estimate.solved[group]
        self.names = estimate.sample.names
        self.owner = layout.threshold_owner
        self.is_ordinal = np.arange(len(mean)) < layout.n_ordinal
        ordinal = np.flatnonzero(self.is_ordinal)
        if estimate.link.name == "logit":
            change = _LOGISTIC_AS_NORMAL**2 / estimate.link.variance - 1
            covariance[ordinal, ordinal] += change * at.matrices.residual[ordinal, ordinal]
        self.implied = correlations_of(covariance)
        if estimate.estimator != "ml":
            fit = estimate.least_squares
            residuals = layout.covariance(fit.residuals[fit.statistics.span(group)])
            residuals[ordinal, ordinal] = 0
            units = np.where(self.is_ordinal, np.sqrt(at.covariance.diagonal()[: len(mean)]), 1)
            covariance += residuals * np.outer(units, units)
        self.sd = np.sqrt(covariance.diagonal())
        self.correlations = correlations_of(covariance)
        self.cuts = (at.matrices.thresholds - mean[self.owner]) / self.sd[self.owner]

    def row(self, loadings: Floats) -> dict[str, object]:
        """From the items' loadings on a factor with a variance of one."""
        standard = loadings / self.sd
        items = np.flatnonzero(np.abs(standard) > 1e-12)
        standard, found = standard[items], self.correlations[np.ix_(items, items)]
        signs, count = np.sign(standard), len(items)
        total = signs @ found @ signs
        sums = [
            signs @ self._of_scores(items, r) @ signs for r in (np.outer(standard, standard), found)
        ]
        return {
            "n_items": count,
            "ordinal_alpha": count / (count - 1) * (1 - count / total) if count > 1 else math.nan,
            "omega": (signs @ standard) ** 2 / (signs @ self.implied[np.ix_(items, items)] @ signs),
            "categorical_omega": sums[0] / sums[1],
            "reversed": ", ".join(self.names[j] for j in items[signs < 0]),
        }

    def _of_scores(self, items: Ints, correlations: Floats) -> Floats:
        """The covariance of answers scored 1, 2, ..., given their latent responses' correlations.

        This is Green and Yang's (2009) sum over pairs of thresholds.
        """
        used = np.isin(self.owner, items)
        cuts, member = self.cuts[used], items.searchsorted(self.owner[used])
        of_item = 1.0 * (member[:, None] == np.arange(len(items)))
        rates = np.where(
            self.is_ordinal[items], LINKS["probit"].pdf(cuts) @ of_item, self.sd[items]
        )
        joint = quick_cdf(cuts[:, None], cuts, correlations[np.ix_(member, member)].clip(-1, 1))
        both_ordinal = of_item.T @ (joint - np.outer(*[special.ndtr(cuts)] * 2)) @ of_item
        is_ordinal = np.outer(self.is_ordinal[items], self.is_ordinal[items])
        return np.where(is_ordinal, both_ordinal, correlations * np.outer(rates, rates))
