"""Score tests of a fit against models with more slopes, without fitting those.

All such models lie within the one where every column has a slope at every cutpoint. Its expected
information is summed once for all the tests.
"""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats, add_up, chunks
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.proportionality.binary_fits import with_threshold
from ordreg.regression.checks.proportionality.brant import TermwiseTest
from ordreg.regression.checks.quadratic import NEGLIGIBLE, Form, standard_form
from ordreg.regression.checks.verdicts import (
    check_free_size,
    check_proportionality_applies,
    design_test,
    require_maximum,
    sentences,
    tests_frame,
)
from ordreg.regression.families.ordinal import CutPairs
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Sample
from ordreg.regression.solving.solve import Solution
from ordreg.sampling.sandwich import Scores

NAME = "Score test of proportionality"


@serial_blas
def score_test(fit: OrdinalEstimate) -> TermwiseTest:
    require_maximum(fit, "score_test()")
    check_proportionality_applies(fit, "score_test()")
    check_free_size(fit, "score_test()")
    description, coordinates = fit.description, fit.solution.coordinates
    null = fit.family.proportionality
    score = FreeScore.of(fit.fitted_rows, fit.solution)
    # The alternative is what nonparallel= would fit, whose slopes follow the thresholds' structure.
    basis = coordinates.structure.basis
    shapes = np.eye(fit.family.n_levels - 1) if basis is None else basis
    every = np.eye(fit.family.n_parallel)
    columns = coordinates.x.conditioned(every)
    by_term = {
        term.label: design_test(NAME, null, score.test(columns[:, own], shapes), description)
        for term, own in description.predictors.x.term_columns.items()
    }
    whole = design_test(NAME, null, score.test(every, shapes), description)
    note = sentences(whole.note, description.variance.note)
    return TermwiseTest(
        NAME,
        null,
        whole.statistic,
        whole.df,
        whole.pvalue,
        note,
        df_denom=whole.df_denom,
        _table=tests_frame(by_term, "term"),
    )


@dataclass(frozen=True, eq=False)
class FreeScore:
    """Derivatives in the slopes of [x, w, extra, threshold] at each cutpoint, and then in zeta."""

    gradient: Floats
    information: Floats
    meat: Covariance | None  # the gradient's covariance under a design; else the information
    fitted: Floats  # the directions that the fit itself is free in
    width: int  # the number of slopes at each cutpoint

    @classmethod
    def of(cls, rows: FittedRows, solution: Solution, extra: Matrix | None = None) -> "FreeScore":
        """`extra` holds further columns of rows in memory: of a size near 1, with zero slopes."""
        model = solution.coordinates.family
        width = model.n_parallel + model.n_nonparallel + (0 if extra is None else extra.width) + 1
        size = width * (model.n_levels - 1) + model.n_scale

        def sums(sample: Sample) -> tuple[Floats, ...]:
            gradient, information = np.zeros(size), np.zeros((size, size))
            weights = sample.design.weights
            for part in chunks(sample.n_rows, sample.rows.stored_width + model.n_levels, 2**17):
                own = np.ones(part.stop - part.start) if weights is None else weights[part]
                _CutDerivatives.of(solution, sample, extra, part).add_to(gradient, information, own)
            return gradient, information

        def scores(sample: Sample) -> Scores:
            return lambda part: _CutDerivatives.of(solution, sample, extra, part).scores()

        gradient, information = rows.total(sums, lambda *both: add_up(both))
        information = np.triu(information) + np.triu(information, 1).T
        meat = None
        if rows.description.variance.is_design_based:
            meat = rows.covariance(Covariance(np.eye(size)), scores)
        fitted = model.free_directions(solution.coordinates.expand(solution.point), width)
        return cls(gradient, information, meat, fitted, width)

    def test(self, columns: Floats, shapes: Floats) -> Form:
        """Test slopes for the combinations `columns` (leading columns, c) over `shapes` (K - 1, s).

        Directions that the fit already has, or that the data cannot identify, do not count.
        """
        columns = np.pad(np.linalg.qr(columns)[0], ((0, self.width - len(columns)), (0, 0)))
        added = np.kron(shapes, columns)
        added = np.pad(added, ((0, len(self.gradient) - len(added)), (0, 0)))
        size = np.sqrt(np.einsum("pa,pa->a", added, self.information @ added))
        added = added[:, size > 0] / size[size > 0]
        coupling = self.fitted.T @ self.information
        added -= self.fitted @ np.linalg.solve(coupling @ self.fitted, coupling @ added)
        variances, axes = np.linalg.eigh(added.T @ self.information @ added)
        new = variances > NEGLIGIBLE
        white = (added @ (axes[:, new] / np.sqrt(variances[new]))).T
        values = white @ self.gradient
        if self.meat is None:
            return Form(float(values @ values), len(values), len(values))
        return standard_form(white, self.gradient, self.meat)


@dataclass(frozen=True, eq=False)
class _CutDerivatives:
    """Those of some conditioned rows. Arrays are (cutpoints, rows)."""

    design: Matrix  # minus the derivative of a cut in that cutpoint's slopes
    z: Matrix
    cuts: Floats
    slopes: Floats  # of each row's log-likelihood in its cuts
    information: CutPairs  # in the cuts; it can be read once

    @classmethod
    def of(
        cls, solution: Solution, sample: Sample, extra: Matrix | None, part: slice
    ) -> "_CutDerivatives":
        coordinates, y = solution.coordinates, sample.y[part]
        model, params = coordinates.family, coordinates.expand(solution.point)
        rows = coordinates.condition(sample.rows, np.arange(part.start, part.stop))
        further = Matrix.empty(len(y)) if extra is None else extra.take(part)
        design = with_threshold(Matrix.side_by_side([rows.x, rows.w, further]))
        return cls(
            design.times_rows(model.precision(params, rows)),
            rows.z,
            model.cuts(params, rows).T,
            model.cut_scores(params, rows, y),
            model.cut_information(params, rows, y),
        )

    def scores(self) -> Matrix:
        in_scale = self.z.times_rows(-(self.slopes * self.cuts).sum(axis=0))
        return Matrix.side_by_side([*(self.design.times_rows(-s) for s in self.slopes), in_scale])

    def add_to(self, gradient: Floats, information: Floats, weights: Floats) -> None:
        """Add the weighted sums, to the upper triangle of the information."""
        width, count = self.design.width, len(self.cuts)
        at, scale = [slice(j * width, (j + 1) * width) for j in range(count)], count * width
        gradient[:scale] -= self.design.transpose_dot((self.slopes * weights).T).T.ravel()
        pull = np.zeros_like(self.cuts)  # the information times the cuts
        for j, k, values in self.information:
            # A product with weights that are all positive takes half the time.
            sign = -1 if values.max(initial=0) <= 0 else 1
            information[at[j], at[k]] += sign * self.design.gram(sign * values * weights)
            if self.z.width:
                pull[j] += values * self.cuts[k]
                if j < k:
                    pull[k] += values * self.cuts[j]
        if not self.z.width:
            return
        gradient[scale:] -= self.z.transpose_dot((self.slopes * self.cuts).sum(axis=0) * weights)
        information[scale:, scale:] += self.z.gram((pull * self.cuts).sum(axis=0) * weights)
        for j in range(count):
            with_z = self.z.times_rows(pull[j] * weights).toarray()
            information[at[j], scale:] += self.design.transpose_dot(with_z)
