"""A factor model's estimates, by least squares or by marginal likelihood."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ordreg.core.compare import Maximum, NestedTest
from ordreg.core.wald import name_of_test
from ordreg.errors import OrdregError
from ordreg.latent.design_errors import Errors, from_scores
from ordreg.latent.least_squares import Discrepancy, LeastSquaresFit
from ordreg.latent.sem import faults
from ordreg.latent.sem.marginal import MarginalMaximum
from ordreg.latent.sem.paths import PathModels, Solved
from ordreg.latent.sem.rough import rough_discrepancy
from ordreg.latent.sem.sample import SemSample
from ordreg.latent.sem.search import lowest_discrepancy
from ordreg.latent.sem.specification import SemSpecification
from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import Link
from ordreg.numerics.rank import scaled_inverse
from ordreg.report.hypothesis import chi_square_pvalue
from ordreg.sampling.variance import VarianceMethod

EXTRA_FACTOR = "a factor that may be absent has no chi-square test"
_VANISHED = 1e-3  # of a parameter's information
_NESTED = 1e-4  # the most discrepancy that is left when a model fits one that it contains


@dataclass(frozen=True, eq=False)
class SemEstimate(Maximum):
    """What both kinds of fit have. `equal` describes the constraints across groups or occasions."""

    specification: SemSpecification
    models: PathModels
    point: Floats
    estimator: str
    link: Link
    equal: str
    notes: tuple[str, ...]
    kind = "factor model"

    @property
    @abstractmethod
    def errors(self) -> Errors: ...

    @property
    @abstractmethod
    def least_squares(self) -> LeastSquaresFit:
        """The model's fit to the pairwise statistics, which gives indices and residuals."""

    @property
    def sample(self) -> SemSample:
        return self.specification.sample

    @cached_property
    def solved(self) -> list[Solved]:
        return self.models.solve(self.point)

    @property
    def nobs(self) -> float:
        return self.sample.nobs

    @property
    def n_params(self) -> int:  # type: ignore[override]
        return len(self.point)

    @property
    def label(self) -> str:
        lines = (statement.line.text for statement in self.specification.syntax.statements)
        return " ".join("; ".join(dict.fromkeys(lines)).split())

    @property
    def variant(self) -> str:
        return self.equal

    def require_factors(self) -> None:
        if not self.specification.variables.factors:
            raise OrdregError("The model has no factor.")

    def difference_in_data(self, other: "SemEstimate") -> str:
        if self.estimator != other.estimator or self.sample.normal != other.sample.normal:
            return "have different estimators"
        return self.sample.difference(other.sample)

    @property
    @abstractmethod
    def _discrepancy(self) -> Discrepancy:
        """One that is quick to find, for measuring how far apart two models' moments are."""

    def why_no_test(self, smaller: "SemEstimate") -> str:
        """Why the smaller model cannot be tested against this one; or an empty string.

        It is nested if this model can fit its implied moments exactly (Bentler and Satorra 2010).
        This model must also be identified there, which it is not if a factor's loadings all vanish.
        """
        own, statistics = self._discrepancy, self._discrepancy.statistics
        implied = replace(own, model=smaller.models).implied(smaller.point)
        groups = [
            replace(group, values=implied[statistics.span(g)])
            for g, group in enumerate(statistics.groups)
        ]
        exact = replace(own, statistics=replace(statistics, groups=tuple(groups)))
        for start in (self.point, _borrowed_start(self, smaller)):
            found = exact.maximize(start, _NESTED / 100)
            if -2 * found.value < _NESTED:
                usual = own.evaluate(self.point).information.corner.diagonal()
                is_lost = (found.information.corner.diagonal() < _VANISHED * usual).any()
                return EXTRA_FACTOR if is_lost else ""
        return "not nested"


def _borrowed_start(larger: SemEstimate, smaller: SemEstimate) -> Floats:
    """The larger model's point, with the smaller's values in the entries that both have."""
    values = smaller.specification.values(smaller.point)
    theirs = {
        (e.group, e.name): v for e, v in zip(smaller.specification.entries, values, strict=True)
    }
    point, ours = larger.point.copy(), larger.specification
    for entry, k in zip(ours.entries, ours.parameter, strict=True):
        if k >= 0:
            point[k] = theirs.get((entry.group, entry.name), point[k] / 2)
    return point


@dataclass(frozen=True, eq=False)
class LeastSquaresEstimate(SemEstimate):
    fit: LeastSquaresFit
    llf = math.nan

    @property
    def errors(self) -> Errors:
        return self.fit.errors

    @property
    def least_squares(self) -> LeastSquaresFit:
        return self.fit

    @property
    def _discrepancy(self) -> Discrepancy:
        return Discrepancy.of(self.models, self.sample.statistics)

    def figures(self) -> dict[str, float]:
        test = self.fit.test
        return {"n_params": self.n_params, "chisq": test.statistic, "model_df": test.df}

    def test_of(self, smaller: "LeastSquaresEstimate") -> NestedTest:
        if why := self.why_no_test(smaller):
            return NestedTest.none(why)
        test = self.fit.difference_test(smaller.fit)
        return NestedTest(test.statistic, test.df, test.pvalue, "scaled difference")


@dataclass(frozen=True, eq=False)
class MarginalEstimate(SemEstimate):
    maximum: MarginalMaximum

    @property
    def llf(self) -> float:  # type: ignore[override]
        return self.maximum.value

    @cached_property
    def errors(self) -> Errors:
        inverse, design = scaled_inverse(self.maximum.information)[0], self.sample.items.design
        if design is None:
            return Errors(inverse, VarianceMethod())
        scores = self.maximum.likelihood.scores(self.point)
        rows, group = np.arange(design.n_rows), self.sample.group[:, None].astype(float)
        return from_scores(inverse, scores, rows, group, design)

    @cached_property
    def least_squares(self) -> LeastSquaresFit:
        if skips := faults.skip_patterns(self.sample):
            raise OrdregError(f"This rests on the pairwise correlations. {skips} Use compare().")
        discrepancy = Discrepancy.of(self.models, self.sample.statistics)
        point = lowest_discrepancy(self.specification, discrepancy, self.point)
        return LeastSquaresFit(discrepancy, point)

    @cached_property
    def _discrepancy(self) -> Discrepancy:
        return rough_discrepancy(self.sample, self.models)

    @property
    def no_aic(self) -> str:
        variance = self.errors.variance
        return "" if variance.has_likelihood else variance.reason

    @property
    def variant(self) -> str:
        return ", ".join(filter(None, [self.link.name, self.equal]))

    def test_of(self, smaller: "MarginalEstimate") -> NestedTest:
        if self.link is not smaller.link:
            return NestedTest.none("not nested")
        if why := self.why_no_test(smaller):
            return NestedTest.none(why)
        if self.maximum.likelihood.n_latent != smaller.maximum.likelihood.n_latent:
            return NestedTest.none(EXTRA_FACTOR)
        df, ratio = self.n_params - smaller.n_params, max(2 * (self.llf - smaller.llf), 0.0)
        variance = self.errors.variance
        if not variance.is_design_based:
            return NestedTest(ratio, df, chi_square_pvalue(ratio, df), name_of_test(False, ""))
        # Rao and Scott's (1984) correction: the mean design effect on the tested directions.
        information, within = self.maximum.information, self._directions_of(smaller)
        kept = within @ scaled_inverse(within.T @ information @ within)[0] @ within.T
        tested = information - information @ kept @ information
        effect = np.einsum("ij,ji->", tested, self.errors.covariance) / df
        statistic = ratio / effect / df
        pvalue = float(special.fdtrc(df, variance.df, statistic))
        return NestedTest(statistic, df, pvalue, "scaled likelihood ratio", variance.df)

    def _directions_of(self, smaller: "MarginalEstimate") -> Floats:
        """The smaller model's parameters, as directions in this one's."""
        big, small = (one._discrepancy.jacobian(one.point) for one in (self, smaller))
        weighted = self._discrepancy.weights.times(big)
        return scaled_inverse(big.T @ weighted)[0] @ (weighted.T @ small)
