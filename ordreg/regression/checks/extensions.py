"""Larger models that contain a fit, built from its arrays, and the fit's test against them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError, DataError, SeparationError, plural
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.ranges import observed_alone
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.quadratic import wald_form
from ordreg.regression.checks.rare_sides import with_steady_slopes
from ordreg.regression.checks.verdicts import design_test, no_test
from ordreg.regression.estimate import count_crossed
from ordreg.regression.families.base import Shape
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.ordinal import MAX_NONPARALLEL, OrdinalFamily
from ordreg.regression.maximum_likelihood import OrdinalEstimate, sample_covariance
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution, solve_globally
from ordreg.report.hypothesis import HypothesisTest


class Limit(NamedTuple):
    params: Floats
    llf: float
    finite: bool


@dataclass(frozen=True, eq=False)
class Extension:
    fit: OrdinalEstimate
    rows: Rows
    start: Floats  # the larger model's parameters that reproduce the fit
    contrasts: Floats  # of those parameters: all zero under the fit, and independent

    @cached_property
    def model(self) -> OrdinalFamily:
        small = self.fit.family
        return small.reshaped(Shape.of(small.n_levels, self.rows))

    @cached_property
    def _likelihood(self) -> Likelihood:
        coordinates, sample = Coordinates.of(self.model, self.rows), self.fit.sample
        return Likelihood.of(coordinates, self.rows, sample.response, sample.design.weights)

    def solve(self) -> Solution:
        likelihood = self._likelihood
        return solve_globally(likelihood, likelihood.coordinates.point(self.start))

    def limit(self) -> Limit | None:
        """The parameters and likelihood at the maximum, or as near to an infinite one as matters.

        None where the climb does not settle, or gains only by crossing the curves.
        """
        likelihood = self._likelihood
        start = likelihood.coordinates.point(self.start)
        best = likelihood.maximize(start, tolerance=1e-9)
        params = likelihood.coordinates.natural(best.point)
        runaway = np.abs(best.step).max() > 0.01
        if not best.converged or (runaway and count_crossed(self.model, params, self.rows)):
            return None
        return Limit(params, best.value, not runaway)

    def test(self, name: str, null: str) -> HypothesisTest:
        """By likelihood ratio, or by Wald where the sampling rules that out."""
        df = len(self.contrasts)
        if not df:
            return no_test(name, null, "The model already contains all that this would add.")
        try:
            solution = self.solve()
        except SeparationError:
            return self._separated(name, null)
        except (ConvergenceError, DataError):
            why = "The larger model has no single maximum: the data do not identify it."
            return no_test(name, null, why, df)
        crossed = count_crossed(self.model, solution.params, self.rows)
        note = f"The larger model's curves cross for {plural(crossed, 'row')}." if crossed else ""
        if not self.fit.no_likelihood_ratio:
            return self._ratio(name, null, solution.llf, note)
        covariance = sample_covariance(replace(self.fit.sample, rows=self.rows), solution)
        bread, description = solution.covariance().root, self.fit.description
        covariance = with_steady_slopes(covariance, bread, self.model, description.counts)
        form = wald_form(self.contrasts, solution.params, bread, covariance)
        return design_test(name, null, form, description, note)

    def _ratio(self, name: str, null: str, llf: float, note: str) -> HypothesisTest:
        statistic = max(2 * (llf - self.fit.llf), 0.0)
        return HypothesisTest.chi_square(name, null, statistic, len(self.contrasts), note)

    def _separated(self, name: str, null: str) -> HypothesisTest:
        why = "The larger model is separated, so some of its estimates are infinite"
        limit = None if self.fit.no_likelihood_ratio or self.model.n_scale else self.limit()
        if limit is None:
            return no_test(name, null, f"{why}.", len(self.contrasts))
        return self._ratio(name, null, limit.llf, f"{why}; the test uses its likelihood's limit.")


def with_free_slopes(fit: OrdinalEstimate, columns: Ints) -> Extension:
    """Some parallel columns made non-parallel. Their slopes come after the others in gamma."""
    rows, model = fit.sample.rows, fit.family
    if not observed_alone(fit.sample.response, model.n_levels).all():
        raise DataError("Non-parallel slopes need every level to be some row's exact value.")
    count = model.n_levels - 1
    size = (model.n_nonparallel + len(columns) + 1) * count
    if size > MAX_NONPARALLEL:
        raise DataError(
            f"This would take {size:,} slopes and thresholds; the limit is {MAX_NONPARALLEL:,}."
        )
    moved = np.isin(np.arange(model.n_parallel), columns)
    beta, gamma, zeta, tau = model.layout.split(fit.params)
    freed = np.tile(beta[moved, None], count)
    start = Layout.join(beta[~moved], np.vstack([gamma, freed]), zeta, tau)
    steps = np.diff(np.eye(count)[fit.solution.coordinates.structure.free], axis=0)
    after = len(zeta) + len(tau)
    margins = ((0, 0), (len(start) - freed.size - after, after))
    contrasts = np.pad(np.kron(np.eye(len(freed)), steps), margins)
    w = Matrix.side_by_side([rows.w, rows.x.select(moved)])
    return Extension(fit, replace(rows, x=rows.x.select(~moved), w=w), start, contrasts)


def with_scale(fit: OrdinalEstimate, columns: Matrix) -> Extension:
    """More columns in the scale."""
    rows = fit.sample.rows
    new = new_columns([rows.z], columns)
    larger = replace(rows, z=Matrix.side_by_side([rows.z, new]))
    return _with_zeros(fit, larger, fit.family.layout.zeta.stop, new.width)


def with_location(fit: OrdinalEstimate, columns: Matrix) -> Extension:
    """More parallel columns."""
    rows = fit.sample.rows
    new = new_columns([rows.x, rows.w], columns)
    larger = replace(rows, x=Matrix.side_by_side([rows.x, new]))
    return _with_zeros(fit, larger, fit.family.layout.beta.stop, new.width)


def new_columns(present: list[Matrix], columns: Matrix) -> Matrix:
    """Those that are no combination of a constant and the columns already present."""
    both = Matrix.side_by_side([*present, columns])
    return columns.select(Moments.of(both).independent()[both.width - columns.width :])


def _with_zeros(fit: OrdinalEstimate, rows: Rows, at: int, count: int) -> Extension:
    start = np.insert(fit.params, at, np.zeros(count))
    return Extension(fit, rows, start, np.eye(count, len(start), at))
