"""The cumulative-link family: its parameters' names, and how its likelihood is maximised."""

from itertools import combinations

import numpy as np
from scipy import sparse

from ordreg.errors import DataError
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.interval import level_probabilities
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families import peaks
from ordreg.regression.families.base import Wording
from ordreg.regression.families.cumulative import deletion, identification, kernel
from ordreg.regression.families.cumulative.linear_start import linear_start
from ordreg.regression.families.cumulative.model import CumulativeModel
from ordreg.regression.families.cumulative.shifted import ShiftedCumulative
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.families.ordinal import CutPairs
from ordreg.regression.families.response_model import Labels
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood

_WITH_SCALE = "with scale terms, where the ratio differs from row to row"
_MOST_FOR_LEAST_SQUARES = 100  # columns; with more, it costs as much as the step that it saves


class Cumulative(CumulativeModel, LocationFamily):
    name = "cumulative"
    options = frozenset({"link", "nonparallel", "scale", "thresholds", "offset", "method"})
    has_latent_variable = True
    takes_ranges = True

    def wording(self, labels: Labels) -> Wording:
        no_odds_ratios = ""
        if self.link.name != "logit":
            no_odds_ratios = f"with the {self.link.name} link"
        elif self.n_scale:
            no_odds_ratios = _WITH_SCALE
        reading = []
        if self.layout.n_coefficients:
            top = labels.levels[-1]
            reading.append(f"A positive coefficient moves {labels.response} up, toward {top}.")
        if reading and not no_odds_ratios:
            reading.append("Its exponential is the odds ratio of a higher level.")
        if self.n_scale:
            reading.append("A positive scale coefficient widens the latent distribution.")
        extras = ["with scale terms"] if self.n_scale else []
        if not no_odds_ratios and not self.n_nonparallel:
            extras.append("proportional odds")
        title = self.titled(f"Cumulative {self.link.name} model", *extras)
        variant = self.variant(labels, self.link.name)
        wording = Wording(title, variant, " ".join(reading), no_odds_ratios)
        if self.link.name != "cloglog":
            return wording
        return wording._replace(no_hazard_ratios=_WITH_SCALE if self.n_scale else "")

    @property
    def constants_increase(self) -> bool:
        """Non-parallel curves may cross, so their thresholds need no order."""
        return not self.n_nonparallel

    def start(self, level_weights: Floats) -> Floats:
        shares = level_weights / level_weights.sum()
        below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1]
        low = below < 0.5  # each quantile comes from its nearer tail
        return np.concatenate([self.link.ppf(below[low]), -self.link.mirror.ppf(above[~low])])

    def first_start(self, likelihood: Likelihood) -> Floats:
        """Least squares where that suits the model, and otherwise no effects."""
        suits_least_squares = (
            self.link.name in ("logit", "probit")  # in other tails a far row would stall the climb
            and 0 < self.n_parallel <= _MOST_FOR_LEAST_SQUARES
            and not (self.n_nonparallel or self.n_scale)
            and self.structure.basis is None
            and likelihood.blocks.is_plain
        )
        if suits_least_squares:
            return linear_start(likelihood, self.link)
        return likelihood.marginal_start()

    def block_sums(self, params: Floats, block: Block) -> Sums:
        return kernel.block_sums(self, params, block)

    def gradient_sums(self, params: Floats, block: Block) -> Sums:
        return kernel.gradient_sums(self, params, block)

    def cutpoints_of(self, block: Block) -> Ints:
        levels = block.levels()
        return np.array([np.minimum(levels, self.n_levels - 2), np.maximum(levels - 1, 0)])

    def cumulative_slopes(self, cuts: Floats, cutpoints: Ints, weights: Floats) -> Floats:
        return self.link.pdf(cuts) * weights.T[:, None]

    def shifted(self, params: Floats, block: Block) -> ShiftedCumulative:
        lower, upper = kernel.distances(block, self.layout, params, np.inf)
        offset = 0.0 if block.rows.offset is None else block.rows.offset
        return ShiftedCumulative(self, params, block, self, lower - offset, upper - offset)

    def log_likelihoods(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return self.observed(params, rows, y).log_p

    def margin_total(self, block: Block) -> Sums:
        """The margins are the distances to the thresholds above and below a row's level."""
        signs = np.ones((2, len(block.rows))) * [[1], [-1]]
        signs[0, block.reach_top] = signs[1, : block.edges[1]] = 0
        beta = -block.rows.x.transpose_dot(signs.sum(axis=0))
        gamma = -kernel.to_cutpoints(block.dot_by_end(signs, block.rows.w))
        tau = kernel.to_cutpoints(block.sum_by_end(signs))
        return (Layout.join(beta, gamma, np.zeros(self.n_scale), tau),)

    def violated_margins(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        lower, upper = kernel.distances(block, self.layout, direction, np.inf)
        levels, origin, found = block.levels(), np.zeros(len(direction)), []
        last = levels if block.last is None else block.last
        for margin, sign, cut in ((upper, 1.0, last), (-lower, -1.0, levels - 1)):
            rows = block.worst_rows(margin)
            weights = np.full((len(rows), 1), sign)
            gradient = self.cut_gradient(origin, block.rows.take(rows), cut[rows, None], weights)
            found.append(gradient.tosparse())
        if block.last is not None and self.constants_increase:
            # A level that no row has alone has no margins to keep its thresholds in order.
            tau, identity = self.layout.tau, sparse.eye_array(len(direction), format="csr")
            crossed = tau.start + np.flatnonzero(np.diff(direction[tau]) < -1e-9)
            found.append(identity[crossed + 1] - identity[crossed])
        return found

    @property
    def other_infinity(self) -> str:
        if not self.n_scale:
            return ""
        return (
            "a group lies only in neighbouring levels or only in the two outer ones, so its latent "
            "scale is zero or unbounded. Merge the groups concerned, or drop the term from scale=."
        )

    def check_identified(self, likelihood: Likelihood) -> None:
        if self.n_scale and not identification.is_identified(likelihood):
            raise identification.unidentified_scale()

    def check_maximum(self, likelihood: Likelihood, optimum: Optimum) -> None:
        if not self.n_scale:
            return
        if identification.on_a_ridge(likelihood, optimum):
            raise identification.unidentified_scale()
        with np.errstate(over="ignore"):
            if not 1e-100 < likelihood.coordinates.latent_scale(optimum.point) < 1e100:
                raise DataError(
                    "The scale terms lie so far from their anchor that the latent scale overflows "
                    "there. Leave out anchor(), or give it a value within the data."
                )

    def highest_peak(self, likelihood: Likelihood, optimum: Optimum) -> Optimum:
        concave = self.link.is_log_concave and not self.n_scale
        if concave or not self.layout.n_coefficients:
            return optimum
        return peaks.highest_peak(likelihood, optimum)

    @property
    def can_lose_levels(self) -> bool:
        return self.structure.basis is None and not self.n_nonparallel

    def with_lost_levels(self, params: Floats, present: Bools) -> Floats:
        """At the maximum a lost level's two thresholds meet, or its one is infinite."""
        coefficients, cuts = np.split(params, [self.layout.n_coefficients])
        padded = np.concatenate([[-np.inf], cuts, [np.inf]])
        return np.append(coefficients, padded[present.cumsum()[:-1]])

    def cut_scores(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        own, cutpoints = self.observed(params, rows, y), np.arange(self.n_levels - 1)[:, None]
        return (y == cutpoints) * own.upper - (y == cutpoints + 1) * own.lower

    def cut_information(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        cuts = self.cuts(params, rows)
        shares, density = level_probabilities(self.link, cuts).T, self.link.pdf(cuts).T
        # A level between crossed curves has no probability, and gives no information.
        inverse = np.divide(1, shares, np.zeros_like(shares), where=shares > 1e-290)
        for j, own in enumerate(density):
            yield j, j, own * (inverse[j] + inverse[j + 1]) * own
            if j:
                yield j - 1, j, -density[j - 1] * inverse[j] * own

    def deletion_changes(
        self,
        params: Floats,
        inverse: Covariance,
        rows: Rows,
        y: Ints,
        weights: Floats | float,
        alone: Bools,
        count: int,
    ) -> Floats:
        return deletion.deletion_changes(self, params, inverse, rows, y, weights, alone, count)

    def dichotomy(self, cutpoint: int) -> tuple[int, int]:
        return 0, self.n_levels - 1

    def residual_covariances(self, below: Floats, above: Floats, y: Ints) -> CutPairs:
        for j, k in combinations(range(self.n_levels - 1), 2):
            # Where separate fits cross, P(Y <= j) (1 - P(Y <= k)) would imply a correlation above
            # one. The smaller of each pair is the same elsewhere, and always a covariance.
            yield j, k, np.minimum(below[j], below[k]) * np.minimum(above[j], above[k])
