"""A factor model's estimates, by least squares or by marginal likelihood."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ordreg.core.compare import Maximum, NestedTest
from ordreg.core.wald import name_of_test
from ordreg.errors import DataError, OrdregError, warn
from ordreg.latent.design_errors import Errors, from_scores
from ordreg.latent.least_squares import (
    TOLERANCE,
    Discrepancy,
    LeastSquaresFit,
    Weights,
    scaled_inverse,
)
from ordreg.latent.sem import faults
from ordreg.latent.sem.marginal import (
    MarginalLikelihood,
    MarginalMaximum,
    maximize_marginal,
    refuse_unsuited,
)
from ordreg.latent.sem.paths import PathModels, Solved
from ordreg.latent.sem.sample import Sample
from ordreg.latent.sem.specification import Specification
from ordreg.latent.sem.start import oriented, starting_point
from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import LINKS, Link
from ordreg.numerics.newton import Optimum
from ordreg.report.hypothesis import chi_square_pvalue
from ordreg.sampling.variance import VarianceMethod

MAX_PARAMETERS = 3000
_MOST_ITERATIONS = 200
_RESTARTS = 4
_NESTED = 1e-4  # the most discrepancy that is left when a model fits one that it contains


@dataclass(frozen=True, eq=False)
class SemEstimate(Maximum):
    """What both kinds of fit have. `equal` describes the constraints across groups or occasions."""

    specification: Specification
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
    def sample(self) -> Sample:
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
        return ", ".join(self.specification.variables.factors) or "path model"

    @property
    def variant(self) -> str:
        return self.equal

    def difference_in_data(self, other: "SemEstimate") -> str:
        if self.estimator != other.estimator or self.sample.normal != other.sample.normal:
            return "have different estimators"
        return self.sample.difference(other.sample)

    def contains(self, smaller: "SemEstimate") -> bool:
        """Whether this model fits the other's moments exactly (Bentler and Satorra 2010)."""
        statistics = self.sample.statistics
        weights = Weights.of(statistics, "dwls")
        implied = Discrepancy(smaller.models, statistics, weights).implied(smaller.point)
        groups = [
            replace(group, values=implied[statistics.span(g)])
            for g, group in enumerate(statistics.groups)
        ]
        exact = Discrepancy(self.models, replace(statistics, groups=tuple(groups)), weights)
        starts = self.point, _borrowed_start(self, smaller)
        return any(-2 * exact.maximize(start, _NESTED / 100).value < _NESTED for start in starts)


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

    def figures(self) -> dict[str, float]:
        test = self.fit.test
        return {"n_params": self.n_params, "chisq": test.statistic, "model_df": test.df}

    def test_of(self, smaller: "LeastSquaresEstimate") -> NestedTest:
        if not self.contains(smaller):
            return NestedTest.none("not nested")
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
        statistics = self.sample.statistics
        discrepancy = Discrepancy(self.models, statistics, Weights.of(statistics, "dwls"))
        return LeastSquaresFit(discrepancy, _lowest(self.specification, discrepancy, self.point))

    @property
    def no_aic(self) -> str:
        variance = self.errors.variance
        return "" if variance.has_likelihood else variance.reason

    @property
    def variant(self) -> str:
        return ", ".join(filter(None, [self.link.name, self.equal]))

    def test_of(self, smaller: "MarginalEstimate") -> NestedTest:
        if self.link is not smaller.link or not self.contains(smaller):
            return NestedTest.none("not nested")
        if self.maximum.likelihood.n_latent != smaller.maximum.likelihood.n_latent:
            return NestedTest.none("a ratio of likelihoods cannot test the number of factors")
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
        statistics = self.sample.statistics
        weights = Weights.of(statistics, "dwls")
        big, small = (
            Discrepancy(e.models, statistics, weights).jacobian(e.point) for e in (self, smaller)
        )
        weighted = weights.times(big)
        return scaled_inverse(big.T @ weighted)[0] @ (weighted.T @ small)


def fit_model(
    specification: Specification,
    estimator: str,
    link: str,
    equal: str,
    quadrature: int | None,
    remedy: str = "",
) -> SemEstimate:
    """Refuse a model that is not identified, fit it, and warn of an improper solution."""
    if not 0 < specification.size <= MAX_PARAMETERS:
        raise OrdregError(
            f"The model has {specification.size:,} free parameters, and needs 1 to "
            f"{MAX_PARAMETERS:,}."
        )
    models = PathModels.of(specification)
    if estimator == "ml":
        likelihood = MarginalLikelihood.of(specification, models, LINKS[link])
        refuse_unsuited(specification, likelihood, quadrature)
    statistics, warnings, notes = specification.sample.statistics, list[str](), list[str]()
    if estimator != "ml":
        warnings, notes = faults.pair_findings(specification.sample)
    weights = Weights.of(statistics, "dwls" if estimator == "ml" else estimator)
    discrepancy, start = Discrepancy(models, statistics, weights), starting_point(specification)
    first = discrepancy.evaluate(start)
    if not np.isfinite(first.value):
        raise DataError("The fixed and starting values give no valid model. Check their sizes.")
    faults.refuse_unidentified(specification, discrepancy, start, first.information.corner)
    fitted: Any
    if estimator == "ml":
        units = faults.natural_units(first.information.corner, specification.sample.nobs)
        likelihood = replace(likelihood, units=units)
        fitted = _highest(specification, likelihood, discrepancy, start, quadrature)
        if not fitted.is_confirmed:
            warnings.append(
                f"Some items are so sharp that {fitted.likelihood.n_nodes} nodes may be too few. "
                'Compare with a higher quadrature=, or use estimator="dwls".'
            )
    else:
        fitted = LeastSquaresFit(discrepancy, _lowest(specification, discrepancy, start))
    cases = faults.heywood_cases(specification, models.solve(fitted.point))
    warnings += [f"{case} {remedy}".strip() for case in cases]
    for message in warnings:
        warn(message)
    said = (*warnings, *specification.sample.items.notes, *notes)
    kind = MarginalEstimate if estimator == "ml" else LeastSquaresEstimate
    return kind(specification, models, fitted.point, estimator, LINKS[link], equal, said, fitted)


def _lowest(specification: Specification, discrepancy: Discrepancy, start: Floats) -> Floats:
    """The least-squares estimates. If the search fails, it starts again nearby."""
    models, rng = discrepancy.model, np.random.default_rng(0)
    assert isinstance(models, PathModels)
    failures: list[Optimum] = []
    for _ in range(1 + _RESTARTS):
        shaken = start * rng.uniform(0.3, 1.2, len(start)) if failures else start
        found = discrepancy.maximize(shaken, TOLERANCE, _MOST_ITERATIONS)
        if found.converged and not _runs_off(specification, models.solve(found.point)):
            if scaled_inverse(found.information.corner)[1] < len(start):
                faults.refuse_undetermined(specification, found.information.corner)
            return oriented(specification, found.point)
        failures.append(found)
    best = max(failures, key=lambda found: found.value)
    raise faults.not_converged(specification, models.solve(best.point))


def _runs_off(specification: Specification, solved: list[Solved]) -> bool:
    """Whether a residual variance that is fixed has become nothing beside the explained one."""
    fixed = [e for e in specification.entries if e.cell.is_variance and e.fixed]
    totals = [solved[e.group].covariance[e.cell.row, e.cell.row] for e in fixed]
    return any(abs(e.fixed or 0) < 1e-5 * total for e, total in zip(fixed, totals, strict=True))


def _highest(
    specification: Specification,
    likelihood: MarginalLikelihood,
    discrepancy: Discrepancy,
    start: Floats,
    quadrature: int | None,
) -> MarginalMaximum:
    """The maximum of the likelihood, from the least-squares estimates if those are proper."""
    models = discrepancy.model
    assert isinstance(models, PathModels)
    rough = discrepancy.maximize(start, 1e-2, max_iterations=30)
    is_proper = not faults.heywood_cases(specification, models.solve(rough.point), least=0.03)
    if rough.converged and is_proper and likelihood.allows(rough.point):
        start = rough.point
    if not likelihood.allows(start):
        raise DataError("The fixed and starting values give no valid model. Check their sizes.")
    found = maximize_marginal(likelihood, oriented(specification, start), quadrature)
    if found.converged and not np.array_equal(
        turned := oriented(specification, found.point), found.point
    ):
        found = maximize_marginal(likelihood, turned, quadrature)
    if not found.converged:
        raise faults.not_converged(specification, models.solve(found.point))
    return found
