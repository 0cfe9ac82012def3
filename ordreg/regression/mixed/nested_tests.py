"""A mixed fit's test against a smaller one, which may lack fixed terms, random effects or both."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ordreg.core.compare import NestedTest
from ordreg.core.wald import name_of_test, restrictions_to, wald_statistic
from ordreg.numerics.arrays import Floats, Ints, same_partition
from ordreg.numerics.chi_bar import mixture_pvalue
from ordreg.regression.estimate import Estimate
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.random_terms import RandomTerms
from ordreg.sampling.variance import Verdict

if TYPE_CHECKING:
    from ordreg.regression.mixed.estimate import MixedEstimate


def test_against(larger: "MixedEstimate", smaller: Estimate) -> NestedTest:
    problem = smaller.problem if isinstance(smaller, type(larger)) else None
    subspace, lost = larger.subspace(smaller), lost_parameters(larger.problem, problem)
    if subspace is None or lost is None:
        return NestedTest.none("not nested")
    fixed = restrictions_to(larger.without.parameters, np.arange(len(subspace)), subspace)
    restrictions = larger.random.joined(fixed.T, 0.0).T
    if larger.no_likelihood_ratio:
        return wald_test(larger, restrictions, lost)
    llf, is_laplace = smaller.llf, larger.solution.nodes == 1
    if problem is None or is_laplace == (problem.quadrature == 1 or bool(problem.no_quadrature)):
        return ratio_test(larger, llf, restrictions, lost)
    # The error of the Laplace approximation can be far larger than the difference to be tested.
    alike = replace(problem, quadrature=1 if is_laplace else larger.problem.quadrature)
    test = ratio_test(larger, alike.solve(smaller.independent.solution).llf, restrictions, lost)
    return test._replace(name=f"{test.name}, both by {'Laplace' if is_laplace else 'quadrature'}")


def lost_parameters(larger: MixedProblem, smaller: MixedProblem | None) -> Ints | None:
    """The positions among the random parameters of those that a smaller model holds at zero.

    Returns None if the smaller model has one that the larger lacks.
    """
    random = RandomTerms(larger.groupings, 0)
    if smaller is None:
        return np.arange(random.size)
    columns, own = random.columns(larger.rows), RandomTerms(smaller.groupings, 0)
    places = []
    for grouping, column in zip(own.grouping_of, own.columns(smaller.rows), strict=True):
        same = (
            effect
            for effect, k in enumerate(random.grouping_of)
            if same_partition(larger.data.groups[k], smaller.data.groups[grouping])
            and np.allclose(columns[effect], column, rtol=1e-10, atol=0)
        )
        if (place := next(same, None)) is None:
            return None
        places.append(place)
    kept = {frozenset((places[a], places[b])) for a, b in zip(*own.entries, strict=True)}
    every = [frozenset(pair) for pair in zip(*random.entries, strict=True)]
    if not kept.issubset(every):
        return None
    return np.flatnonzero([pair not in kept for pair in every])


def ratio_test(larger: "MixedEstimate", llf: float, restrictions: Floats, lost: Ints) -> NestedTest:
    """Against a model with this log-likelihood, these restrictions and these lost parameters.

    A variance cannot be negative, so at least half of the time it adds nothing to the statistic
    (Stram and Lee 1994). With several variances at zero, that mixture is conservative.
    """
    statistic, df = 2 * (larger.llf - llf), len(restrictions) + len(lost)
    if not len(lost):
        verdict, name = larger.ratio_test(statistic, df, restrictions)
        return NestedTest(verdict.statistic, df, verdict.pvalue, name)
    verdict = Verdict.of(statistic, df)
    if lost.min() >= len(larger.random.effects):
        return NestedTest(verdict.statistic, df, verdict.pvalue, "likelihood ratio")
    pvalue = mixture_pvalue(verdict.statistic, df, None)
    return NestedTest(verdict.statistic, df, pvalue, "likelihood ratio, boundary-corrected")


def wald_test(larger: "MixedEstimate", restrictions: Floats, lost: Ints) -> NestedTest:
    """The same by the sandwich. An effect without variance has no correlations left to test."""
    random, table = larger.random, larger.parameters
    deviations = lost[lost < len(random.effects)]
    tested = lost[~np.isin(random.entries, deviations)[:, lost].any(axis=0)]
    if np.isnan(table.std_errors[random.start + tested]).any():
        return NestedTest.none("a correlation on its boundary has no Wald test")
    covariance_df = table.variance.df
    if not len(lost):
        covariance_df = table.variance.joint_df(table.covariance, restrictions)
    # Near zero it is the variance that is normal, and its z is half the deviation's.
    halves = larger.params[random.start + deviations] / 2
    matrix = np.vstack([restrictions, table.picks(random.start + np.append(tested, deviations))])
    chi_square = wald_statistic(table, matrix, np.pad(halves, (len(matrix) - len(halves), 0)))[0]
    df = len(matrix)
    verdict = Verdict.of(chi_square, df, covariance_df)
    name = name_of_test(True, table.variance.reason)
    pvalue = verdict.pvalue
    if len(deviations):
        below = Verdict.of(chi_square, df - 1, covariance_df).pvalue if df > 1 else 0.0
        pvalue = 1.0 if chi_square < 1e-6 else (pvalue + below) / 2
        name += ", boundary-corrected"
    return NestedTest(verdict.statistic, df, pvalue, name, verdict.df_denom)
