"""What a kind of regression model must provide in order to be fitted.

A `Family` is a `ResponseModel` with a likelihood. From these few methods follow its fits in memory
and on Dask, the check for separation, design-based errors, profile intervals and the bootstrap.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from ordreg.core.roles import Role
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.nesting import express_in
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.response_model import Labels, ResponseModel
from ordreg.regression.families.thresholds import ThresholdStructure
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.separation import separating_direction

if TYPE_CHECKING:
    from ordreg.regression.solving.likelihood import Likelihood

_FEW_LEVELS = 20


class Shape(NamedTuple):
    """The number of levels, and the numbers of columns of x, w and z."""

    n_levels: int
    x: int = 0
    w: int = 0
    z: int = 0

    @classmethod
    def of(cls, n_levels: int, rows: Rows) -> "Shape":
        return cls(n_levels, rows.x.width, rows.w.width, rows.z.width)


class Wording(NamedTuple):
    """What a summary says of a model."""

    title: str
    variant: str  # a few words on all that the formula does not say, to tell fits apart
    reading: str  # what the signs of the coefficients mean
    no_odds_ratios: str = ""  # why slopes are not log odds ratios: "with the probit link"
    facts: tuple[tuple[str, str], ...] = ()
    no_hazard_ratios: str = "without the cloglog link"  # why exp(-slope) is no hazard ratio
    odds: str = ""  # what the odds are of, where that is not simply a higher level


class CorrectedRatio(NamedTuple):
    """The verdict on a likelihood ratio that is not chi-square."""

    df: int
    pvalue: float
    remark: str  # a few words on how, for the test's name


class Family(ResponseModel):
    """A model with its likelihood. A `Block` holds centred and scaled rows, sorted by level."""

    constant_sign: ClassVar[int]  # in a linear predictor: 1 for intercepts, -1 for thresholds
    within_multinomial: ClassVar[bool] = False  # whether it is a case of the multinomial model
    takes_ranges: ClassVar[bool] = False  # whether a row's response may be a range of levels

    # The parameters

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def reshaped(self, shape: Shape) -> Self:
        """The same kind of model for other columns or levels."""

    @property
    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The family's name and the options that choose this model, whatever its columns."""

    @abstractmethod
    def parameter_names(self, labels: Labels) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def roles(self) -> dict[Role, int]:
        """The parameters' roles in order, with the number that has each."""

    @abstractmethod
    def wording(self, labels: Labels) -> Wording: ...

    @abstractmethod
    def check_size(self) -> None:
        """Raise a DataError if the model is too large to fit."""

    @property
    def structure(self) -> ThresholdStructure:
        """Which constants are free, and how the others follow from them."""
        return ThresholdStructure.named("flexible", self.n_levels - 1)

    @property
    def constants_increase(self) -> bool:
        """Whether the solver must keep the constants in order."""
        return False

    def subspace(self, rows: Rows, smaller: "Family", smaller_rows: Rows) -> Floats | None:
        """Directions (m, d) in the first m parameters that make up a model nested in this one.

        Parameters past the first m are free in both. Returns None if `smaller` is not nested.
        """
        if smaller.reshaped(Shape.of(self.n_levels, rows)) != self:
            return None
        columns = express_in(rows.x, smaller_rows.x)
        each = self.layout.by_column()[0].shape[1]
        return None if columns is None else np.kron(columns, np.eye(each)).astype(float)

    def contains(self, rows: Rows, smaller: "Family", smaller_rows: Rows) -> bool:
        """Whether a model of another family is a case of this one. It has no `subspace`."""
        return False

    def test_without_columns(self, statistic: float, n_slopes: int) -> tuple[int, float]:
        """The df and p-value of a likelihood ratio of so many slopes against none at all."""
        return n_slopes, float(special.chdtrc(n_slopes, max(statistic, 0)))

    def corrected_ratio(self, statistic: float, df: int, whole: float) -> CorrectedRatio | None:
        """For a test of `df` slopes; None where chi-square holds. `whole` is the ratio of all."""
        return None

    # The likelihood

    @abstractmethod
    def start(self, level_weights: Floats) -> Floats:
        """The constants that reproduce the levels' proportions when all coefficients are zero."""

    @abstractmethod
    def block_sums(self, params: Floats, block: Block) -> Sums:
        """A block's log-likelihood and gradient, and the four parts of its `Information`."""

    @abstractmethod
    def scores(self, params: Floats, rows: Rows, y: Ints) -> Matrix:
        """Each row's gradient (n, P) of its unweighted log-likelihood."""

    def outcomes(self, params: Floats, rows: Rows, y: Ints) -> Iterator[tuple[Matrix, Floats]]:
        """Each level's scores and probability, whose products give the expected information.

        With many levels, the observed one alone stands in for them.
        """
        if self.n_levels > _FEW_LEVELS:
            yield self.scores(params, rows, y), np.ones(len(y))
            return
        for level, chance in enumerate(self.probabilities(params, rows).T):
            with np.errstate(all="ignore"):
                scores = self.scores(params, rows, np.full(len(y), level))
            yield scores, chance

    def log_likelihoods(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        """Each row's term of the likelihood. Predictions differ from it where curves cross."""
        return self.log_probabilities(params, rows, y)

    @abstractmethod
    def gradient_sums(self, params: Floats, block: Block) -> Sums:
        """The first two of `block_sums`, which on wide data cost far less than the information."""

    @property
    def most_block_rows(self) -> int | None:
        """A limit on a block's rows, from a family that holds many values for each."""
        return None

    @property
    def has_costly_information(self) -> bool:
        """Whether it costs many gradients even with few columns."""
        return False

    def link_scale(self, params: Floats, rows: Rows) -> Floats:
        """The values, such as cuts or logits, through which parameters reach probabilities."""
        return self.linear_predictor(params, rows)

    # Separation. A row has margins, linear in the parameters, with which its likelihood rises.

    def separating_direction(self, likelihood: "Likelihood") -> Floats | None:
        """A direction to an infinite maximum, if any. A family without margins has its own way."""
        return separating_direction(likelihood)

    def margin_total(self, block: Block) -> Sums:
        """The gradient of the sum of a block's margins, as a tuple of one."""
        raise NotImplementedError

    def violated_margins(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        """The gradients of the margins that a direction narrows most; see `Block.worst_rows`."""
        raise NotImplementedError

    # A concave likelihood needs none of the following.

    def first_start(self, likelihood: "Likelihood") -> Floats:
        """The point from which to climb."""
        return likelihood.marginal_start()

    @property
    def other_infinity(self) -> str:
        """Why an estimate can be infinite although no direction separates the rows, if it can."""
        return ""

    def best_scaled(self, point: Floats) -> tuple[Self, Floats]:
        """The same model and point in parameters that suit it, where only predictions matter."""
        return self, point

    def check_identified(self, likelihood: "Likelihood") -> None:
        """After a slow climb: raise an error if no data could identify the parameters."""

    def second_start(self, likelihood: "Likelihood", stalled: Optimum) -> Floats:
        """Where to go on from after a slow climb."""
        return stalled.point

    def check_maximum(self, likelihood: "Likelihood", optimum: Optimum) -> None:
        """Raise an error if the point where the solver converged is no usable maximum."""

    def highest_peak(self, likelihood: "Likelihood", optimum: Optimum) -> Optimum:
        """This maximum, or a higher one."""
        return optimum

    # A resample may lack a level.

    @property
    def can_lose_levels(self) -> bool:
        """Whether a fit without some levels gives estimates for the model with all."""
        return False

    def with_lost_levels(self, params: Floats, present: Bools) -> Floats:
        """This model's parameters, from those of the fit to the levels that are `present`."""
        raise NotImplementedError


def dense_sums(value: float, gradient: Floats, information: Floats) -> Sums:
    """`Family.block_sums` for an information matrix without special structure."""
    whole = Information.dense(information)
    return (
        np.asarray(value),
        gradient,
        whole.corner,
        whole.border,
        whole.diagonal,
        whole.off_diagonal,
    )
