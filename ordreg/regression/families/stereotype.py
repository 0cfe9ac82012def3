"""The stereotype model (Anderson 1984).

    log(P(Y = j) / P(Y = 0)) = phi_j x'beta - tau_j

It is the multinomial model whose slopes have rank one. The scores phi are 0 at the lowest level
and 1 at the highest. Those between are not forced into order, so that they can show whether the
levels are in order. The likelihood is not concave, and phi has no meaning where beta is zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from ordreg.core.roles import SLOPES, THRESHOLDS, Role
from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.largest_root import largest_root_pvalue
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import CorrectedRatio, Family, Wording, dense_sums
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.logits import LogitCuts, first_order, scored_information
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.families.ordinal import CutPairs
from ordreg.regression.families.response_model import Labels
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood, is_regular

SCORES = Role("Scores", test="none")
_STRONG = 30.0  # a likelihood ratio, for each score, past which chi-square needs no correction
_SMALL_UNIT = 0.1  # beside the largest score
_LARGEST_SCORE = 1e4
_ROUNDS, _STEPS_PER_ROUND = 5, 8
_RIVAL_SHARE = 0.5  # of the largest canonical correlation
_WEAK_CORRELATION = 0.15
_CHEAP = 50_000  # rows times parameters of a multinomial fit


@dataclass(frozen=True)
class Stereotype(LogitCuts):
    """`unit` is the cut whose score is 1. It is the last in any fit that users see."""

    unit: int = -1

    name = "stereotype"
    options = frozenset[str]()
    proportionality = "each term's slopes at the levels are in proportion to the scores"

    @cached_property
    def layout(self) -> Layout:
        n_scores = self.n_levels - 2 if self.n_parallel else 0
        layout = Layout.of(self.n_parallel, 0, 0, self.n_levels - 1, n_scores=n_scores)
        return layout._replace(unit=self.unit if n_scores else -1)

    def parameter_names(self, labels: Labels) -> tuple[str, ...]:
        lowest, *others = labels.levels
        scores = [f"phi: {level}" for level in others[: self.layout.n_scores]]
        return (*labels.x, *scores, *(f"{lowest}|{level}" for level in others))

    @property
    def roles(self) -> dict[Role, int]:
        n_scores = self.layout.n_scores
        return {SLOPES: self.n_parallel, SCORES: n_scores, THRESHOLDS: self.n_levels - 1}

    def wording(self, labels: Labels) -> Wording:
        lowest, top, reading = labels.levels[0], labels.levels[-1], []
        if self.n_parallel:
            reading.append(
                f"A positive coefficient moves {labels.response} up, toward {top}. Its exponential "
                f"is the odds ratio of {top} against {lowest}."
            )
        if self.layout.n_scores:
            reading.append(
                "For any other two levels, multiply the coefficient by the difference of their "
                f"scores phi, which are 0 for {lowest} and 1 for {top}."
            )
        odds = "the highest level against the lowest"
        return Wording("Stereotype logit model", "stereotype", " ".join(reading), odds=odds)

    @property
    def is_ordered_by_location(self) -> bool:
        return False

    def contains(self, rows: Rows, smaller: Family, smaller_rows: Rows) -> bool:
        """Any case of the multinomial with one slope for each column has scores of its own."""
        multinomial = Multinomial(self.n_levels, self.n_parallel)
        return not smaller_rows.w.width and multinomial.contains(rows, smaller, smaller_rows)

    def test_without_columns(self, statistic: float, n_slopes: int) -> tuple[int, float]:
        """Without slopes the scores are free to fit noise, so the ratio is not chi-square.

        It is the largest root of a Wishart matrix (Haberman 1981, Annals of Statistics 9).
        """
        df = n_slopes + self.n_levels - 2
        return df, largest_root_pvalue(statistic, n_slopes, self.n_levels - 1)

    def corrected_ratio(self, statistic: float, df: int, whole: float) -> CorrectedRatio | None:
        """Where the other slopes barely determine the scores, those tested help to choose them.

        Given the other slopes' own likelihood ratio s, this one exceeds t about as often as does a
        chi-square on df, plus t / (t + s) times another on (K - 2) df (Moreira 2003, Econometrica
        71). That sum is taken as a scaled chi-square with the same mean and variance.
        """
        n_scores, n_others = self.layout.n_scores, self.n_parallel - df
        if not n_scores or df <= 0:
            return None
        if n_others <= 0:
            df, pvalue = self.test_without_columns(statistic, self.n_parallel)
            return CorrectedRatio(df, pvalue, "as a largest root" if self.n_parallel > 1 else "")
        strength = max(whole - statistic - (n_others - 1), 0)  # noise gives one for each column
        if strength > _STRONG * n_scores or statistic <= 0:
            return None
        share = statistic / (statistic + strength)
        mean, half_variance = df * (1 + n_scores * share), df * (1 + n_scores * share**2)
        pvalue = special.chdtrc(mean**2 / half_variance, statistic * mean / half_variance)
        return CorrectedRatio(df, float(pvalue), "allowing for weak scores")

    # The cuts are minus the logits.

    def logits(self, cuts: Floats) -> Floats:
        logits = np.zeros((len(cuts) + 1, *cuts.shape[1:]))
        np.negative(cuts, out=logits[1:])
        return logits

    def to_cuts(self, by_logit: Floats) -> Floats:
        return -by_logit[1:]

    def cuts(self, params: Floats, rows: Rows, which: Ints | None = None) -> Floats:
        products = np.outer(self.layout.loadings(params), self.location(params, rows))
        cuts = (params[self.layout.tau, None] - products).T
        return cuts if which is None else np.take_along_axis(cuts, which, axis=1)

    def cut_gradient(self, params: Floats, rows: Rows, which: Ints, weights: Floats) -> Matrix:
        by_cut = Matrix.from_entries(which, weights, self.n_levels - 1).toarray()
        beta = rows.x.times_rows(-by_cut @ self.layout.loadings(params))
        phi = -by_cut[:, self.layout.scored] * self.location(params, rows)[:, None]
        return Matrix.side_by_side([beta, Matrix.from_array(phi), Matrix.from_array(by_cut)])

    def total_gradient(self, params: Floats, rows: Rows, by_cut: Floats) -> Floats:
        beta = rows.x.transpose_dot(self.layout.loadings(params) @ by_cut)
        phi = (by_cut @ self.location(params, rows))[self.layout.scored]
        return np.concatenate([-beta, -phi, by_cut.sum(axis=1)])

    def slope_factors(
        self, cuts: Floats, p: Floats, below: Floats, above: Floats
    ) -> tuple[Floats, Floats, Floats]:
        return -p[1:], below * p[1:], p[1:]

    def cut_information(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        p = self.probabilities(params, rows).T[1:]
        for j, k in combinations_with_replacement(range(len(p)), 2):
            yield j, k, p[j] * ((j == k) - p[k])

    def free_directions(self, params: Floats, width: int) -> Floats:
        columns, cuts = np.eye(width), np.eye(self.n_levels - 1)
        x = columns[:, : self.n_parallel]
        beta = np.kron(self.layout.loadings(params)[:, None], x)
        phi = np.kron(cuts[:, self.layout.scored], x @ params[self.layout.beta, None])
        return np.hstack([beta, phi, np.kron(cuts, columns[:, -1:])])

    # The likelihood

    def start(self, level_weights: Floats) -> Floats:
        return np.log(level_weights[0] / level_weights[1:])

    def block_sums(self, params: Floats, block: Block) -> Sums:
        """In the information, the scores act as the slopes by level of the column x'beta."""
        rows, at, n_cuts = block.rows, self.layout, self.n_levels - 1
        value, residuals, p = first_order(self.logits(self.cuts(params, rows).T), block)
        location = Matrix.from_array(self.location(params, rows)[:, None])
        scores = np.append(0, self.layout.loadings(params))
        information = scored_information(rows.x, location, scores, p, block.weights)
        fixed = self.n_parallel + np.delete(np.arange(n_cuts), at.scored)
        information = np.delete(np.delete(information, fixed, axis=0), fixed, axis=1)
        information[at.tau] *= -1  # a threshold is minus an intercept
        information[:, at.tau] *= -1
        # A logit is a product of phi and beta, so their mixed derivative is not zero.
        mixed = rows.x.transpose_dot(residuals[1:].T)[:, self.layout.scored]
        information[at.beta, at.phi] -= mixed
        information[at.phi, at.beta] -= mixed.T
        gradient = self.total_gradient(params, rows, self.to_cuts(residuals))
        return dense_sums(value, gradient, information)

    def first_start(self, likelihood: Likelihood) -> Floats:
        """The highest of the peaks that the linear discriminants and the multinomial lead to."""
        if not self.layout.n_scores:
            return likelihood.marginal_start()
        starts = _discriminants(likelihood) + self._from_multinomial(likelihood)
        peaks = [_rough_climb(likelihood, *self._at(*start)) for start in starts]
        _, model, point = max(peaks, key=lambda peak: peak[0])
        if abs(model.layout.loadings(point)[self.unit]) < _SMALL_UNIT:
            # Steps are badly conditioned in such a unit, so the climb is finished before it.
            point = likelihood.with_family(model).climb(point, _STEPS_PER_ROUND).point
        return self._at(*model._parts(point), self.unit)[1]

    def _from_multinomial(self, likelihood: Likelihood) -> list[tuple[Floats, Floats, Floats]]:
        """beta, the scores and tau nearest to the multinomial fit, where that fit is cheap.

        With skewed columns, a few far rows can hide a peak from the discriminants.
        """
        multinomial = Multinomial(self.n_levels, self.n_parallel)
        if self.n_parallel < 2 or likelihood.blocks.n_rows * multinomial.layout.size > _CHEAP:
            return []
        larger = likelihood.with_family(multinomial)
        point = larger.climb(larger.marginal_start(), _STEPS_PER_ROUND, looser=1e9).point
        table = point.reshape(-1, self.n_levels - 1)  # the slopes by column, then the intercepts
        directions, sizes, scores = np.linalg.svd(table[:-1], full_matrices=False)
        return [(directions[:, 0] * sizes[0], scores[0], -table[-1])]

    def highest_peak(self, likelihood: Likelihood, optimum: Optimum) -> Optimum:
        """On long data a subsample has chosen the peak, and it may have ranked two wrongly."""
        is_long = likelihood.blocks.n_rows >= 4 * likelihood.blocks.least_subsample
        if not self.layout.n_scores or not is_long or len(_discriminants(likelihood)) == 1:
            return optimum
        other = likelihood.climb(self.first_start(likelihood), _STEPS_PER_ROUND)
        return other if is_regular(other) and other.value > optimum.value + 1e-6 else optimum

    def best_scaled(self, point: Floats) -> tuple[Self, Floats]:
        """The largest score is the unit.

        With the last as the unit, a climb could not pass a point where the highest level is like
        the lowest, since the other scores are infinite there.
        """
        return self._at(*self._parts(point)) if self.layout.n_scores else (self, point)

    def _parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """beta, the K - 1 scores and tau."""
        return point[self.layout.beta], self.layout.loadings(point), point[self.layout.tau]

    def _at(
        self, beta: Floats, phi: Floats, tau: Floats, unit: int | None = None
    ) -> tuple[Self, Floats]:
        """The model with this unit, or else the largest score's, and its point for these parts."""
        unit = int(np.abs(phi).argmax()) if unit is None else unit
        size = phi[unit] or 1e-12
        point = np.concatenate([beta * size, np.delete(phi, unit) / size, tau])
        return replace(self, unit=unit), point

    def separating_direction(self, likelihood: Likelihood) -> Floats | None:
        """These estimates can be infinite only in a direction where the multinomial's are."""
        multinomial = Multinomial(self.n_levels, self.n_parallel)
        found = multinomial.separating_direction(likelihood.with_family(multinomial))
        if found is None:
            return None
        direction, slopes = np.zeros(self.layout.size), multinomial.layout.split(found)[0]
        direction[self.layout.beta] = np.linalg.svd(slopes, full_matrices=False)[0][:, 0]
        return direction

    def check_identified(self, likelihood: Likelihood) -> None:
        if self.layout.n_scores:
            raise _no_scale()

    def check_maximum(self, likelihood: Likelihood, optimum: Optimum) -> None:
        beta, phi = optimum.point[self.layout.beta], optimum.point[self.layout.phi]
        if len(phi) and (np.abs(phi).max() > _LARGEST_SCORE or np.abs(beta).max() < 1e-8):
            raise _no_scale()


def _rough_climb(
    likelihood: Likelihood, model: Stereotype, point: Floats
) -> tuple[float, Stereotype, Floats]:
    """The log-likelihood near a peak, with the model and the point there."""
    for _ in range(_ROUNDS):
        optimum = likelihood.with_family(model).climb(point, _STEPS_PER_ROUND, looser=1e9)
        model, point = model.best_scaled(optimum.point)
        if optimum.converged:
            break
    return optimum.value, model, point


def _discriminants(likelihood: Likelihood) -> list[tuple[Floats, Floats, Floats]]:
    """beta, the K - 1 scores and tau of the leading canonical variates of x and the levels.

    They are the estimates if x is normal within levels, and near them if the effects are weak.
    """
    totals = likelihood.level_weights
    shares = totals / totals.sum()
    mean, by_level, covariance = likelihood.level_moments()
    # A resample can leave a column constant.
    root = np.linalg.cholesky(covariance + 1e-10 * np.eye(len(mean)))
    between = solve_triangular(root, by_level, lower=True) / np.sqrt(shares)
    variates, correlations, scores = np.linalg.svd(between, full_matrices=False)
    weighted_scores = np.maximum(correlations, 1e-3)[:, None] * scores
    starts = []
    for mix in _mixes(correlations):
        variate, level_means = variates[:, : len(mix)] @ mix, mix @ weighted_scores[: len(mix)]
        within = max(1 - level_means @ level_means, 0.2)  # the floor tames a separated start
        beta = solve_triangular(root, variate, lower=True, trans="T") / within
        means = level_means / np.sqrt(shares)
        intercepts = np.log(shares) - means**2 / (2 * within) - means * (mean @ beta)
        if np.ptp(means) > 0:
            starts.append((beta, means[1:] - means[0], intercepts[0] - intercepts[1:]))
    if not starts:
        raise _no_scale()
    return starts


def _mixes(correlations: Floats) -> Floats:
    """Unit combinations of the first canonical variates, from each of which to climb.

    Where effects are weak, the likelihood is nearly quadratic in the multinomial's slopes, and has
    one peak. Other peaks need a further variate that is both strong and near to the first.
    """
    rivals = correlations[1:3] > max(_RIVAL_SHARE * correlations[0], _WEAK_CORRELATION)
    axes = np.eye(1 + int(rivals.sum()))
    between = [(a + sign * b) / np.sqrt(2) for a, b in combinations(axes, 2) for sign in (1, -1)]
    return np.array([*axes, *between])


def _no_scale() -> ConvergenceError:
    return ConvergenceError(
        "The stereotype scores are not identified: the predictors do not tell the highest level "
        "from the lowest, whose scores are to be 1 and 0. Check the order of the levels, or fit "
        "ordreg.multinomial, which needs none."
    )
