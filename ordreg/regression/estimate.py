"""A fitted regression of any kind: all that inference, checks and reports start from."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from ordreg.core.compare import Maximum, NestedTest
from ordreg.core.parameters import ParameterTable
from ordreg.core.wald import name_of_test, restrictions_to, wald_statistic
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Wording
from ordreg.regression.families.response_model import ResponseModel
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.sample import Description, Sample
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.sandwich import Influence, Scores
from ordreg.sampling.variance import Verdict

if TYPE_CHECKING:
    from ordreg.regression.maximum_likelihood import FamilyEstimate


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model with values for its parameters, which is all that predictions and effects need."""

    description: Description
    in_memory: Sample | None  # None where the rows stayed on a cluster
    family: ResponseModel
    params: Floats
    covariance: Covariance

    @property
    def sample(self) -> Sample:
        """The fitted rows, for whatever needs them."""
        if self.in_memory is None:
            raise OrdregError(
                "This needs all the fitted rows at once, and a fit to a Dask frame does not "
                "collect them. Pass new data where the call takes it, or fit a sample in memory."
            )
        return self.in_memory

    @property
    def fitted_rows(self) -> FittedRows:
        """The fitted rows, for whatever is a sum over them, and so need not have all at once."""
        return self.sample

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The columns of the linear predictor, if it has one for each cutpoint or level."""
        return self.family.predictor_names(self.description.labels)

    @property
    def influence(self) -> Influence | None:
        """How each fitted row moves the estimates; None if they are no function of the rows."""
        return None

    def scores_in(self, part: Sample) -> Scores:
        """The scores of `influence`, for one part of the `fitted_rows`."""
        assert self.influence is not None
        return self.influence.scores

    def errors_of(self, gradients: Matrix | Floats) -> tuple[Floats, Floats]:
        """The delta-method errors of quantities with these gradients, and the df of their t."""
        errors = np.sqrt(self.covariance.variances(gradients).clip(0))
        return errors, self.description.variance.t_df(self.covariance, gradients)

    @cached_property
    def n_crossed(self) -> int:
        """The fitted rows for which non-parallel curves cross."""
        return count_crossed(self.family, self.params, self.sample.rows)


@dataclass(frozen=True, eq=False)
class Estimate(FittedModel, Maximum):
    """A model as a method of estimation has fitted it."""

    llf: float
    n_params: int
    iterations: int
    kind: ClassVar[str] = "regression"
    method: ClassVar[str] = "ml"

    @property
    @abstractmethod
    def parameters(self) -> ParameterTable: ...

    @property
    @abstractmethod
    def wording(self) -> Wording: ...

    @property
    @abstractmethod
    def independent(self) -> "FamilyEstimate":
        """The fit that takes the rows as independent: itself, unless it has random effects."""

    @abstractmethod
    def llf_with(self, rows: Rows, moments: Sequence[Moments]) -> float:
        """The maximum of the same kind of model with other columns for the same rows."""

    @abstractmethod
    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        """Some parameters' limits, where twice the fall of the profile log-likelihood is z^2."""

    @abstractmethod
    def refitter(self) -> Callable[[Floats], Floats]:
        """A function from new weights for the fitted rows to `params`, by this estimate's method.

        The weights replace the sample's own. They are zero for rows that a resample leaves out,
        and every level keeps some unless `can_lose_levels`. It raises SeparationError or
        ConvergenceError as a fit would.
        """

    @abstractmethod
    def subspace(self, smaller: "Estimate") -> Floats | None:
        """As `Family.subspace`, for a model of the same rows."""

    def contains(self, smaller: "Estimate") -> bool:
        """As `Family.contains`, for a model of the same rows."""
        return False

    @property
    def can_lose_levels(self) -> bool:
        return False

    @property
    def all_levels(self) -> Self:
        """The fit before any level without mass was left out, which other fits compare with."""
        return self

    @property
    def resampling(self) -> SamplingDesign:
        """The design whose independent units a bootstrap draws."""
        return self.sample.design

    @property
    def groups(self) -> Ints | None:
        """Each row's group in each grouping (groupings, n), if there are random terms."""
        return None

    def refuse_if_loaded(self, advice: str) -> None:
        """For what needs the rows, where a fit that came from a file deserves its own advice."""

    def refitted(self, sample: Sample) -> "Estimate":
        """The same kind of fit, by the same method, to these rows with other columns."""
        raise NotImplementedError

    def simulated_refitter(self) -> Callable[[np.random.Generator], Floats] | None:
        """Where there are no independent units: a function that fits newly simulated responses."""
        return None

    def ratio_test(self, statistic: float, df: int, restrictions: Floats) -> tuple[Verdict, str]:
        """The verdict on a likelihood ratio for `restrictions @ params = 0`, and its name."""
        return Verdict.of(statistic, df), name_of_test(False, "")

    @property
    def names(self) -> Sequence[str]:
        return self.parameters.names

    @property
    def std_errors(self) -> Floats:
        return self.parameters.std_errors

    @property
    def nobs(self) -> int:
        return self.description.nobs

    @property
    def label(self) -> str:
        return self.description.specification.formula.text

    @property
    def variant(self) -> str:
        return self.wording.variant

    @property
    def no_likelihood_ratio(self) -> str:
        """What makes likelihood-ratio tests invalid, such as "clusters"; or an empty string."""
        return self.description.variance.reason

    @property
    def no_aic(self) -> str:
        variance = self.description.variance
        return "" if variance.has_likelihood else variance.reason

    @property
    def df_model(self) -> int:
        return sum(term.df for term in self.parameters.terms)

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood without predictors."""
        return self.llf_with(*self.sample.without_columns()) if self.df_model else self.llf

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """What the fit warns of."""
        return (crossing_note(self.n_crossed),) if self.n_crossed else ()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.description.notes, *self.cautions)

    def difference_in_data(self, other: "Estimate") -> str:
        if self.in_memory is None or other.in_memory is None:
            raise OrdregError(
                "compare needs the fitted rows, and a fit to a Dask frame does not collect them. "
                "Use wald_test() or anova() on the larger fit."
            )
        return self.all_levels.sample.difference_from(other.all_levels.sample)

    def test_of(self, smaller: "Estimate") -> NestedTest:
        obstacle = self._obstacle(smaller)
        subspace = None if obstacle else self.subspace(smaller)
        df, reason = self.n_params - smaller.n_params, self.no_likelihood_ratio
        ratio = 2 * (self.llf - smaller.llf)
        if subspace is None:
            if obstacle or not self.contains(smaller):
                return NestedTest.none(obstacle or "not nested")
            if reason:
                return NestedTest.none(f"no test across families with {reason}")
            verdict = Verdict.of(ratio, df)
        elif reason:
            restrictions = restrictions_to(self.parameters, np.arange(len(subspace)), subspace)
            covariance_df = self.description.variance.joint_df(self.covariance, restrictions)
            df = min(df, len(restrictions))  # scores vanish with the last slope, untested
            chi_square = wald_statistic(self.parameters, restrictions)[0]
            verdict = Verdict.of(chi_square, df, covariance_df)
        else:
            verdict = self.ratio_test(ratio, df, np.empty((0, len(self.params))))[0]
        name = name_of_test(bool(reason), reason)
        return NestedTest(verdict.statistic, df, verdict.pvalue, name, verdict.df_denom)

    def _obstacle(self, smaller: "Estimate") -> str:
        """What rules out a test whatever the two fits' columns are; or an empty string."""
        both_ordered = smaller.family.is_ordered and self.family.is_ordered
        own, other = (fit.all_levels.sample.response for fit in (smaller, self))
        if both_ordered and not np.array_equal(own, other):
            return "levels in another order"
        if smaller.method != self.method:
            return "different methods"
        # A Wald test uses the larger fit's covariance, which would not allow for it.
        if smaller.no_likelihood_ratio and not self.no_likelihood_ratio:
            return f"only the smaller fit has {smaller.no_likelihood_ratio}"
        return ""


def count_crossed(model: ResponseModel, params: Floats, rows: Rows) -> int:
    """The rows for which non-parallel curves cross."""
    if not rows.w.width:
        return 0
    parts = chunks(len(rows), rows.stored_width + model.n_levels)
    return sum(model.crossed(params, rows.take(part)) for part in parts)


def crossing_note(count: int) -> str:
    rows = "1 row, whose" if count == 1 else f"{count:,} rows, whose"
    return (
        f"The non-parallel curves cross for {rows} cumulative probabilities are sorted so that no "
        "probability is negative."
    )
