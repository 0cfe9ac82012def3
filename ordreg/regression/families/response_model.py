"""What every regression model offers: predictions as functions of a parameter vector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.links import LINKS, Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.ranges import first_and_last
from ordreg.numerics.rows import Direction, Rows
from ordreg.regression.families.totals import Totals

Largest = Callable[[Callable[[Rows], float]], float]
"""Gives the largest value that a function takes on the stretches of some rows."""


class Labels(NamedTuple):
    """The names of a fit's response, levels and columns."""

    response: str
    levels: tuple[str, ...]
    cutpoints: tuple[str, ...]
    x: tuple[str, ...]
    w: tuple[str, ...]
    z: tuple[str, ...]
    nonparallel_terms: str  # as in a formula
    scale_terms: str


class Coarse(NamedTuple):
    """A model with few thresholds, whose `Totals` give those of a model with very many."""

    family: "ResponseModel"
    params: Floats
    basis: csr_array | None = None  # for `Totals.interpolated`; None if it is the same model


def cuts_around(cuts: Floats, y: Ints) -> tuple[Floats, Floats]:
    """From sorted cuts (n, K - 1), those below and above each row's level or range."""
    padded = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    rows, (first, last) = np.arange(len(y)), first_and_last(y)
    return padded[rows, first], padded[rows, last + 1]


class ResponseModel(ABC):
    """A model for K levels, apart from its parameter values.

    `params` is on the natural scale, in the order in which results show it. Methods take memory
    in proportion to their output, so pass long data in chunks.
    """

    n_levels: int

    @property
    def is_ordered(self) -> bool:
        """Whether the model itself depends on the order of the levels."""
        return True

    @property
    def is_ordered_by_location(self) -> bool:
        """Whether of two rows the one with the higher location is higher at every cutpoint."""
        return False

    @abstractmethod
    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        """P(Y = j): (n, K)."""

    @abstractmethod
    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        """(n,), or (n, K - 1) where it differs by cutpoint or level."""

    @abstractmethod
    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        """Each row's gradient (n, P) of the sum over s of weights[i, s] * P(Y <= cuts[i, s])."""

    @abstractmethod
    def predictor_gradient(self, rows: Rows, which: Ints) -> Matrix:
        """Each row's gradient (n, P) of its own one of the linear predictors."""

    def predictor_names(self, labels: Labels) -> tuple[str, ...]:
        """The names of the linear predictors, where there is one for each cutpoint or level."""
        return ()

    def log_probabilities(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        """log P(Y = y) of each row. A family makes it finite however small the probability."""
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities(params, rows)[np.arange(len(y)), y])

    def ranking(self, params: Floats, rows: Rows, probabilities: Floats) -> Floats:
        """A number that orders rows from low to high predictions: here, the expected rank."""
        return probabilities @ np.arange(self.n_levels)

    @property
    def error_link(self) -> Link:
        """The distribution of a surrogate residual: the latent error's, or else the normal."""
        return LINKS["probit"]

    @property
    def values_per_row(self) -> int:
        """About how many values `error_bounds` needs for each row."""
        return 4 * self.n_levels

    def error_bounds(self, params: Floats, rows: Rows, y: Ints) -> tuple[Floats, Floats]:
        """The stretch of the scale of `error_link` that stands for each row's level."""
        below, above = self.cumulative(params, rows), self.exceedance(params, rows)
        normal = self.error_link
        # Far beyond the range of a double's probabilities, a finite cut keeps a draw finite.
        cuts = np.where(below < 0.5, normal.ppf(below), -normal.ppf(above)).clip(-39, 39)
        return cuts_around(cuts, y)

    def generalized_residuals(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        """The derivative of each row's log-likelihood in its linear predictor."""
        raise OrdregError(
            "Generalized residuals need a cumulative-link fit without a random intercept. "
            "Use kind='surrogate' or 'probability'."
        )

    def latent_moments(self, params: Floats, rows: Rows) -> tuple[Floats, Floats] | None:
        """Each row's latent location and error variance; None without one latent variable."""
        return None

    def cumulative(self, params: Floats, rows: Rows) -> Floats:
        """P(Y <= j) at each cutpoint: (n, K - 1)."""
        return np.minimum(self.probabilities(params, rows)[:, :-1].cumsum(axis=1), 1)

    def exceedance(self, params: Floats, rows: Rows) -> Floats:
        """P(Y > j) at each cutpoint, summed from the top so that small values stay accurate."""
        return np.minimum(self.probabilities(params, rows)[:, :0:-1].cumsum(axis=1), 1)[:, ::-1]

    def quantile(self, params: Floats, rows: Rows, shares: Floats) -> Ints:
        """Each row's lowest level at which P(Y <= j) reaches the row's share: (n,)."""
        return (self.cumulative(params, rows) < shares[:, None]).sum(axis=1)

    def crossed(self, params: Floats, rows: Rows) -> int:
        """The number of rows whose cumulative probabilities had to be sorted."""
        return 0

    def forecast_scores(self, params: Floats, rows: Rows, y: Ints) -> Floats | None:
        """Each row's log loss, ranked probability score, hit and Brier score: (4, n).

        None unless the model has a quicker way to them than every level's probability.
        """
        return None

    def coarse(self, params: Floats, largest: Largest | None = None) -> Coarse:
        """The model whose `totals` and `slope_totals` are the quickest way to this one's.

        It serves any rows or, given `largest`, only those that this ranges over.
        """
        return Coarse(self, params)

    def totals(self, params: Floats, rows: Rows, weights: Floats) -> Totals:
        """The weighted sum over rows of P(Y <= j) at each cutpoint, with its gradient."""
        ones = np.ones((len(rows), 1))
        gradients = (
            self.gradient(params, rows, np.full((len(rows), 1), cut), ones).transpose_dot(weights)
            for cut in range(self.n_levels - 1)
        )
        value = weights @ self.cumulative(params, rows)
        return Totals(value, np.array(list(gradients)), np.empty(0))

    def slope_totals(
        self, params: Floats, rows: Rows, weights: Floats, directions: Sequence[Direction]
    ) -> list[Totals]:
        """The derivative of `totals` along each direction; here by central differences."""
        found = []
        for direction in directions:
            scaled = weights / (2 * direction.step)
            up, down = (rows.moved(direction, sign * direction.step) for sign in (1, -1))
            found.append(self.totals(params, up, scaled) - self.totals(params, down, scaled))
        return found
