"""Wald tests of a twin model. Under a design they take the place of likelihood ratios."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import null_space, orth

from ordreg.core.compare import NestedTest
from ordreg.core.parameters import ParameterTable, TermParameters
from ordreg.core.roles import Role
from ordreg.core.wald import name_of_test, wald_statistic, wald_verdict, with_denominators
from ordreg.latent.twins.maximum import TwinLikelihood, TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import DenseCovariance
from ordreg.numerics.rank import scaled_inverse
from ordreg.report.whole_table import WholeTable
from ordreg.sampling.variance import Verdict

ON_BOUNDARY = "a correlation is on the boundary, and has no standard error"
_NO_DIRECTION = 1e-4  # a path's slope below this, relative to the largest, is that of one at zero


def verdict_on(fit: TwinMaximum, slopes: Floats, values: Floats) -> Verdict:
    """The test that functions of a fit, with these slopes and values, are all zero."""
    size, covariance = len(fit.point), DenseCovariance.from_matrix(fit.covariance)
    names, roles = list(map(str, range(size))), {Role(""): size}
    table = ParameterTable(names, fit.point, covariance, roles, variance=fit.variance)
    return wald_verdict(table, slopes, slopes @ fit.point - values)


def nested_by_wald(
    models: TwinModels,
    spec: TwinSpecification,
    others: TwinModels,
    smaller: TwinSpecification,
    kept: Floats,
) -> NestedTest:
    """The test, in the larger fit, of all that the smaller one lacks.

    `kept` has the smaller fit's covariates as combinations of the larger one's.
    """
    ours = models.sample
    theirs = others.sample
    fit = models.require(spec)
    small = others.require(smaller)
    fixed = [[trait.fixed is None for trait in sample.traits] for sample in (ours, theirs)]
    if fixed[0] != fixed[1] or ours.by_sex != theirs.by_sex:
        return NestedTest.none("test the thresholds by wald_test()")
    if fit.singular:
        return NestedTest.none(ON_BOUNDARY)
    if fit.least_squares and small.least_squares and len(kept) == kept.shape[1]:
        test = fit.least_squares.difference_test(small.least_squares)
        return NestedTest(test.statistic, test.df, test.pvalue, "scaled difference")
    lacking = np.kron(np.eye(len(ours.traits)), null_space(kept.T).T)
    of_slopes = lacking @ np.eye(len(fit.point))[fit.model.slope_span]
    if spec.has_paths and spec != smaller and not fit.least_squares:
        # Paths cannot give a negative component, so the model that they contain has none.
        inside = small if smaller.has_paths else others.require(replace(smaller, bounded=True))
        if fit.on_bound or inside.on_bound:
            df = models.count_parameters(spec) - others.count_parameters(smaller)
            return _scaled_ratio(models.likelihood(spec), fit, inside, of_slopes, df)
    # The covariances' distance from the smaller model, across the directions that it can move in.
    structure = replace(small.structure, kinds=fit.structure.kinds)
    gap = (fit.structure.at(fit.point) - structure.at(small.point)).ravel()
    if not smaller.has_paths:  # a boundary may have narrowed the fit, but not the hypothesis
        structure = replace(structure, components=smaller.components(theirs))
    slopes = fit.structure.jacobian(fit.point).reshape(gap.size, -1)
    basis = orth(slopes, _NO_DIRECTION)
    within = structure.jacobian(small.point).reshape(gap.size, -1)
    across = (basis @ null_space(within.T @ basis, _NO_DIRECTION)).T
    rows = np.vstack([fit.padded(across @ gap, across @ slopes).jacobian, of_slopes])
    if not len(rows):
        return NestedTest.none("all that the smaller fit lacks is on a bound in the larger")
    values = np.concatenate([across @ gap, of_slopes @ fit.point])
    statistic, df, pvalue, df_denom = verdict_on(fit, rows, values)
    return NestedTest(statistic, df, pvalue, name_of_test(True, fit.variance.reason), df_denom)


def _scaled_ratio(
    likelihood: TwinLikelihood, fit: TwinMaximum, small: TwinMaximum, of_slopes: Floats, df: int
) -> NestedTest:
    """The likelihood ratio over the mean design effect (Rao and Scott 1984), as an F test.

    A path of zero has no slope, so a Wald test would lose or gain that direction, and test another
    hypothesis. The design effect is that of the covariances, and of the tested slopes.
    """
    slopes = fit.structure.jacobian(fit.point).reshape(-1, len(fit.component_params))
    moving = orth(slopes.T, _NO_DIRECTION).T @ np.eye(len(fit.point))[: len(fit.component_params)]
    rows, information = np.vstack([moving, of_slopes]), likelihood.evaluate(fit.point).information
    plain = rows @ scaled_inverse(information.corner)[0] @ rows.T
    effect = np.linalg.solve(plain, rows @ fit.covariance @ rows.T).trace() / len(rows)
    verdict = Verdict.of(2 * (fit.value - small.value) / effect, df, fit.variance.df)
    return NestedTest(*verdict[:3], "scaled likelihood ratio", verdict.df_denom)


def equal_locations(models: TwinModels, spec: TwinSpecification) -> Verdict | str:
    """Whether the sets of thresholds and means of `spec` differ; or why there is no test."""
    fit, locations = models.require(spec), models.locations(spec)
    if fit.singular:
        return ON_BOUNDARY
    if len(fit.location_params) < locations.size:
        return "a level has no twins in one of the groups"
    if not locations.columns.all():
        return "a covariate already tells these twins apart, so test its slope"
    picks, gaps = np.eye(len(fit.point)), []
    others = np.flatnonzero(locations.base != np.arange(locations.n_sets))
    for trait, places in zip(models.sample.traits, locations.places, strict=True):
        own = picks[fit.model.threshold_span if trait.levels else fit.model.mean_span]
        gaps.append(own[places[others].ravel()] - own[places[locations.base[others]].ravel()])
    return verdict_on(fit, np.vstack(gaps), np.vstack(gaps) @ fit.point)


def term_tests(table: ParameterTable, terms: Sequence[TermParameters]) -> pd.DataFrame:
    """Type II tests: each term given all others, but for the interactions that contain it."""
    table, verdicts = replace(table, terms=terms), []
    for term in terms:
        above = np.array(
            [i for other in table.interactions_of(term) for i in other.indices], dtype=int
        )
        own, given = table.picks(term.indices), table.picks(above)
        both = wald_statistic(table, np.vstack([own, given]))[0]
        rest = wald_statistic(table, given)[0] if len(given) else 0.0
        covariance_df = table.variance.joint_df(table.covariance, own)
        verdicts.append(Verdict.of(both - rest, term.df, covariance_df))
    index = pd.Index([term.label for term in terms], name="term")
    frame = pd.DataFrame([v[:3] for v in verdicts], index, ["statistic", "df", "p_value"])
    frame = with_denominators(frame, [verdict.df_denom for verdict in verdicts])
    return WholeTable(frame.assign(test=name_of_test(True, table.variance.reason)))
