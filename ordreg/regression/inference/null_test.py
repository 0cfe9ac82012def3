"""The test of a model against the one without predictors."""

import numpy as np

from ordreg.core.parameters import ParameterTable
from ordreg.core.wald import as_test, wald_verdict
from ordreg.errors import UnavailableError
from ordreg.numerics.arrays import Floats
from ordreg.regression.estimate import Estimate
from ordreg.report.hypothesis import HypothesisTest

NULL = "all the predictors' coefficients are zero"
MOST_IN_SUMMARY = 500  # coefficients; a Wald test of more would keep a summary waiting


def null_test(estimate: Estimate) -> HypothesisTest:
    """By likelihood ratio, or by Wald where the design or the method rules that out."""
    if not estimate.df_model:
        return HypothesisTest.chi_square("No test", NULL, 0.0, 0, "The model has no predictors.")
    if reason := estimate.no_likelihood_ratio:
        verdict = wald_verdict(estimate.parameters, all_terms(estimate.parameters))
        return as_test(f"Wald test ({reason})", NULL, verdict)
    verdict, name = estimate.ratio_test(
        likelihood_ratio(estimate), estimate.df_model, all_terms(estimate.parameters)
    )
    return as_test(name.replace("likelihood ratio", "Likelihood-ratio test"), NULL, verdict)


def likelihood_ratio(estimate: Estimate) -> float:
    """Twice the gain in log-likelihood over the model without predictors."""
    if reason := estimate.no_likelihood_ratio:
        raise UnavailableError(
            f"There is no likelihood-ratio statistic with {reason}. null_test() gives the Wald "
            "test in its place, and llr_pvalue is that test's."
        )
    return max(2 * (estimate.llf - estimate.llnull), 0.0)


def all_terms(parameters: ParameterTable) -> Floats:
    """The restrictions that remove every term."""
    positions = [position for term in parameters.terms for position in term.indices]
    return parameters.picks(np.array(positions, dtype=int))
