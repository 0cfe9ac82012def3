"""A fitted regression of any kind: all that inference, diagnostics and reports start from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ordreg.data.formulas.formula import Term
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.regression.families.base import Family
from ordreg.regression.sample import Description, Sample
from ordreg.sampling.sandwich import Weighting


class TermParameters(NamedTuple):
    """The parameters that are all zero when a term is absent."""

    label: str  # `age`, or `scale: age`
    term: Term
    in_scale: bool
    indices: Ints
    df: int  # fewer than the indices where a threshold structure ties them


@dataclass(frozen=True, eq=False)
class Estimate(ABC):
    description: Description
    in_memory: Sample | None  # None where the rows stayed on a cluster
    family: Family
    params: Floats
    names: tuple[str, ...]
    covariance: Covariance
    llf: float
    n_params: int  # free parameters
    iterations: int
    method: ClassVar[str] = "ml"

    @property
    def sample(self) -> Sample:
        """The fitted rows, for whatever needs them."""
        if self.in_memory is None:
            raise OrdregError(
                "This needs all the fitted rows at once, and a fit to a Dask frame does not "
                "collect them. Pass new data where the call takes it, or fit a sample in memory."
            )
        return self.in_memory

    @cached_property
    def std_errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @property
    def no_likelihood_ratio(self) -> str:
        """What makes likelihood-ratio tests invalid, such as "clusters"; or an empty string."""
        return self.description.options.sandwich_reason

    @property
    def no_aic(self) -> str:
        """What makes AIC and BIC invalid; or an empty string."""
        return self.description.options.not_a_likelihood

    @property
    def aic(self) -> float:
        return np.nan if self.no_aic else 2 * self.n_params - 2 * self.llf

    @property
    def bic(self) -> float:
        penalty = float(np.log(self.description.nobs)) * self.n_params
        return np.nan if self.no_aic else penalty - 2 * self.llf

    @property
    def df_model(self) -> int:
        return sum(term.df for term in self.terms)

    @property
    @abstractmethod
    def title(self) -> str:
        """The kind of model, as the summary's first line."""

    @property
    @abstractmethod
    def variant(self) -> str:
        """A few words on all that the formula does not say, to tell fits apart."""

    @property
    @abstractmethod
    def log_odds_ratios(self) -> slice | str:
        """The parameters that are log odds ratios, or why none is: "with the probit link"."""

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The columns of a linear predictor that has several."""
        return self.description.cutpoint_names

    @property
    @abstractmethod
    def reading(self) -> str:
        """A sentence or two on what the signs of the coefficients mean."""

    @property
    @abstractmethod
    def sections(self) -> dict[str, slice]:
        """The parameters under each heading of the summary, in order."""

    @property
    @abstractmethod
    def terms(self) -> tuple[TermParameters, ...]: ...

    @cached_property
    def terms_by_name(self) -> dict[str, TermParameters]:
        """Each term by its label and, if that is free, with `country` for `C(country, Sum)`."""
        plain = {t.label.replace(t.term.label, t.term.plain_name): t for t in self.terms}
        return plain | {term.label: term for term in self.terms}

    def interactions_of(self, term: TermParameters) -> list[TermParameters]:
        """The terms that contain a term, on the same side of the model."""
        return [t for t in self.terms if t.in_scale == term.in_scale and t.term.key > term.term.key]

    @property
    @abstractmethod
    def llnull(self) -> float:
        """The log-likelihood without predictors."""

    @property
    def facts(self) -> tuple[tuple[str, str], ...]:
        """Further lines for the head of the summary."""
        return ()

    @property
    def notes(self) -> tuple[str, ...]:
        return self.description.notes

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        """Some parameters' limits, where twice the fall of the profile log-likelihood is z^2."""
        kind = self.no_likelihood_ratio or f"this kind of fit ({self.title})"
        raise OrdregError(
            f"Profile intervals do not apply to {kind}. Use method='wald', or bootstrap()."
        )

    @property
    def resampling(self) -> Weighting:
        """The design whose independent units a bootstrap draws."""
        return self.sample.weighting

    @property
    def refits_without_levels(self) -> bool:
        """Whether `refit` also takes weights that leave some levels without rows."""
        return False

    def refit(self, weights: Floats) -> Floats:
        """`params` by this estimate's own method, with new weights for the fitted rows.

        The weights replace the sample's own. They are zero for rows that a resample leaves out,
        and every level keeps some unless `refits_without_levels`. Raises SeparationError or
        ConvergenceError as a fit would.
        """
        raise OrdregError(f"bootstrap() does not apply to this kind of fit: {self.title}.")

    @abstractmethod
    def llf_without(self, dropped: Bools) -> float:
        """The maximum with the parameters of some whole terms held at zero."""

    def boundary(self, smaller: "Estimate") -> int | None:
        """The place of a standard deviation that a nested model holds at zero, if there is one."""
        return None

    @abstractmethod
    def subspace(self, smaller: "Estimate") -> Floats | None:
        """Directions (m, d) in the first m parameters that make up a model nested in this one.

        Parameters past the first m are free in both. Returns None if `smaller` is not nested.
        """
