"""Wald tests of linear hypotheses."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pandas import DataFrame
from pandas.api.types import is_list_like
from scipy import special

from ordreg.core.hypotheses import parse_equation, split_equations
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.estimate import Estimate
from ordreg.regression.sample import Description
from ordreg.report.hypothesis import HypothesisTest, chi_square_pvalue

TOO_FEW_CLUSTERS = "There are too few clusters to test so many parameters at once."


def wald_test(estimate: Estimate, hypothesis: str | Sequence[str]) -> HypothesisTest:
    """Test equations in the parameters' labels, or a term with the interactions that contain it."""
    several = is_list_like(hypothesis) and not isinstance(hypothesis, Mapping | DataFrame)
    parts: list[Any] = list(hypothesis) if several else [hypothesis]
    if not parts or not all(isinstance(p, str) and p.strip() for p in parts):
        raise OrdregError("Write the hypothesis as text, such as 'age = ed' or 'age = 0, ed = 0'.")
    rows, values, words = [], [], []
    terms = {name: term.indices for name, term in estimate.terms_by_name.items()}
    for equation in (e for part in parts for e in split_equations(part, [*estimate.names, *terms])):
        if equation in terms:
            term = estimate.terms_by_name[equation]
            above = estimate.interactions_of(term)
            indices = np.concatenate([one.indices for one in (term, *above)])
            matrix, value = picks(estimate, indices), np.zeros(len(indices))
            named = ", ".join(other.label for other in above)
            words.append(
                f"{equation} = 0" + (f", with its interactions ({named})" if above else "")
            )
        else:
            matrix, value = parse_equation(equation, estimate.names, terms)
            words.append(equation if "=" in equation else f"{equation} = 0")
        rows.append(matrix)
        values.append(value)
    statistic, df = wald_statistic(estimate, np.vstack(rows), np.concatenate(values))
    if df == 0:
        raise OrdregError("The hypothesis restricts nothing that the model leaves free.")
    note = design_note(estimate.description) if df > 1 else ""
    note = TOO_FEW_CLUSTERS if math.isnan(statistic) else note
    pvalue = wald_pvalue(estimate.description, statistic, df)
    return HypothesisTest("Wald test", ", ".join(words), statistic, df, pvalue, note)


def wald_pvalue(description: Description, statistic: float, df: int) -> float:
    """One restriction keeps the normal p-value that the table of estimates shows."""
    if df > 1 and description.options.sandwich_reason:
        return hotelling_pvalue(statistic, df, description.design_df)
    return chi_square_pvalue(statistic, df)


def hotelling_pvalue(statistic: float, df: int, units: float) -> float:
    """For a covariance that is itself estimated, with `units` degrees of freedom.

    With a few dozen clusters and a dozen contrasts, chi-square rejects several times too often.
    """
    rest = units - df + 1
    return float(special.fdtrc(df, rest, statistic * rest / (units * df)))


def design_note(description: Description) -> str:
    reason = description.options.sandwich_reason
    return reason and (
        f"Because of the {reason}, the covariance is design-based, and p-values come from the F "
        f"distribution that allows for its {description.design_df:,} degrees of freedom."
    )


def picks(estimate: Estimate, indices: Ints) -> Floats:
    """The rows of the identity that pick out some parameters."""
    return (indices[:, None] == np.arange(len(estimate.params))).astype(float)


def wald_statistic(
    estimate: Estimate, matrix: Floats, values: Floats | float = 0.0
) -> tuple[float, int]:
    """The statistic for matrix @ params = values, and the number of independent restrictions.

    The statistic is NaN where there are too few clusters to estimate their covariance.
    """
    used = matrix.any(axis=0)
    size = np.abs(matrix[:, used]) @ np.sqrt(
        estimate.covariance.variances(picks(estimate, np.flatnonzero(used)))
    )
    size[size == 0] = 1
    standard = matrix / size[:, None]
    gap = standard @ estimate.params - values / size
    variances, axes = estimate.covariance.principal_axes(standard)
    free = variances > 1e-22
    along = gap @ axes[:, free]
    if (
        estimate.description.options.sandwich_reason
        and free.sum() >= estimate.description.design_df
    ):
        wanted = int(np.linalg.matrix_rank(standard / np.abs(standard).max(axis=0).clip(1e-300)))
        if wanted > estimate.description.design_df:
            return math.nan, wanted
    if np.abs(gap - axes[:, free] @ along).max(initial=0) > 1e-6 * (1 + np.abs(gap).max(initial=0)):
        raise OrdregError("The equations contradict each other, or the structure of the model.")
    return float(along**2 @ (1 / variances[free])), int(free.sum())
