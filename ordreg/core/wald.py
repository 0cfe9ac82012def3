"""Wald tests and contrasts of the parameters of any model."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.linalg import null_space

from ordreg.core.hypotheses import parse_equation, split_equations
from ordreg.core.parameters import ParameterTable
from ordreg.errors import OrdregError, listing, suggestion
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import check_covariance_size
from ordreg.report.estimates import estimate_table
from ordreg.report.hypothesis import HypothesisTest, chi_square_pvalue
from ordreg.sampling.design import VarianceMethod

TOO_FEW_CLUSTERS = "There are too few clusters to test so many parameters at once."


def wald_test(table: ParameterTable, hypothesis: str | Sequence[str]) -> HypothesisTest:
    """Test equations in the parameters' labels, or a term with the interactions that contain it."""
    rows, values, words = [], [], []
    for equation in _equations(table, hypothesis, "hypothesis", "'age = ed' or 'age = 0, ed = 0'"):
        if term := table.terms_by_name.get(equation):
            above = table.interactions_of(term)
            indices = np.concatenate([one.indices for one in (term, *above)])
            matrix, value = table.picks(indices), np.zeros(len(indices))
            named = ", ".join(other.label for other in above)
            words.append(
                f"{equation} = 0" + (f", with its interactions ({named})" if above else "")
            )
        else:
            matrix, value = _parsed(table, equation)
            words.append(equation if "=" in equation else f"{equation} = 0")
        rows.append(matrix)
        values.append(value)
    restrictions = np.vstack(rows)
    _refuse_untestable(table, restrictions)
    statistic, df = wald_statistic(table, restrictions, np.concatenate(values))
    if df == 0:
        raise OrdregError("The hypothesis restricts nothing that the model leaves free.")
    note = table.variance.note if df > 1 else ""
    note = TOO_FEW_CLUSTERS if math.isnan(statistic) else note
    pvalue = wald_pvalue(table.variance, statistic, df)
    return HypothesisTest("Wald test", ", ".join(words), statistic, df, pvalue, note)


def contrast(table: ParameterTable, combinations: Any, alpha: float) -> pd.DataFrame:
    """A table of estimates for linear combinations as text, or for a function of the estimates."""
    if callable(combinations):
        labels, values, gradients = _linearized(table, combinations)
    else:
        labels = _equations(table, combinations, "contrast", "'age + ed' or ['a - b', 'a - c']")
        parsed = [_parsed(table, text) for text in labels]
        for text, (matrix, _) in zip(labels, parsed, strict=True):
            if "=" in text or len(matrix) != 1:
                raise OrdregError(
                    f"A contrast is one sum of parameters, such as 'a - b', and {text!r} is not. "
                    "wald_test() takes equations and whole terms."
                )
        gradients = np.vstack([matrix for matrix, _ in parsed])
        values = gradients @ table.values - np.concatenate([value for _, value in parsed])
    errors = np.sqrt(table.covariance.variances(gradients).clip(0))
    return estimate_table(values, errors, pd.Index(labels, name="contrast"), alpha)


def _linearized(
    table: ParameterTable, function: Callable[[pd.Series], Any]
) -> tuple[list[Any], Floats, Floats]:
    """A function's labels, values and Jacobian, for the delta method."""
    check_covariance_size(len(table))

    def at(values: Floats) -> pd.Series:
        try:
            return pd.Series(function(table.series(values)), dtype=float)
        except KeyError as error:
            raise OrdregError(
                f"The function asks for the parameter {error}.{suggestion(error, table.names)} "
                f"The parameters are {listing(table.names, 20)}."
            ) from error

    center = at(table.values)
    # Each step is small beside the estimate's error, and large beside its rounding.
    steps = np.fmax(1e-4 * table.std_errors, 1e-9 * np.abs(table.values)).clip(1e-300)
    jacobian = np.empty((len(center), len(table)))
    for i, step in enumerate(steps):
        move = step * (np.arange(len(table)) == i)
        jacobian[:, i] = (at(table.values + move) - at(table.values - move)) / (2 * step)
    return list(center.index), center.to_numpy(), jacobian


def _equations(table: ParameterTable, given: Any, what: str, example: str) -> list[str]:
    several = is_list_like(given) and not isinstance(given, Mapping | pd.DataFrame)
    parts: list[Any] = list(given) if several else [given]
    if not parts or not all(isinstance(part, str) and part.strip() for part in parts):
        raise OrdregError(f"Write the {what} as text, such as {example}.")
    labels = [*table.names, *table.terms_by_name]
    return [equation for part in parts for equation in split_equations(part, labels)]


def _parsed(table: ParameterTable, text: str) -> tuple[Floats, Floats]:
    terms = {name: term.indices for name, term in table.terms_by_name.items()}
    return parse_equation(text, table.names, terms)


def _refuse_untestable(table: ParameterTable, restrictions: Floats) -> None:
    used = np.count_nonzero(restrictions, axis=0) > 0
    for role, span in table.spans.items():
        if role.no_wald_test and used[span].any():
            raise OrdregError(role.no_wald_test)
    if np.isnan(table.covariance.variances(restrictions)).any():
        raise OrdregError(
            f"There is no Wald test of {listing(compress(table.names, used))}: an estimate on a "
            "boundary has no standard error. Read its interval instead."
        )


def wald_pvalue(variance: VarianceMethod, statistic: float, df: int) -> float:
    """One restriction keeps the normal p-value that the table of estimates shows."""
    return variance.joint_pvalue(statistic, df) if df > 1 else chi_square_pvalue(statistic, df)


def name_of_test(wald: bool, reason: str) -> str:
    if not wald:
        return "likelihood ratio"
    return f"Wald ({reason})" if reason else "Wald"


def restrictions_to(table: ParameterTable, positions: Ints, directions: Floats) -> Floats:
    """Rows R for which R @ params is zero if those at `positions` lie in the directions' span."""
    picks = table.picks(positions)
    if not directions.size:
        return picks
    # In units of standard errors, the null space is accurate whatever the columns' units.
    errors = np.sqrt(table.covariance.variances(picks))
    errors[errors == 0] = 1
    spanning = directions / errors[:, None]
    return null_space((spanning / np.linalg.norm(spanning, axis=0)).T).T / errors @ picks


def wald_statistic(
    table: ParameterTable, matrix: Floats, values: Floats | float = 0.0
) -> tuple[float, int]:
    """The statistic for matrix @ params = values, and the number of independent restrictions.

    The statistic is NaN where there are too few clusters to estimate their covariance.
    """
    used = np.flatnonzero(matrix.any(axis=0))
    size = np.abs(matrix[:, used]) @ np.sqrt(table.covariance.variances(table.picks(used)))
    size[size == 0] = 1
    standard = matrix / size[:, None]
    gap = standard @ table.values - values / size
    variances, axes = table.covariance.principal_axes(standard)
    free = variances > 1e-22
    along = gap @ axes[:, free]
    if not table.variance.can_test(free.sum() + 1):
        wanted = int(np.linalg.matrix_rank(standard / np.abs(standard).max(axis=0).clip(1e-300)))
        if not table.variance.can_test(wanted):
            return math.nan, wanted
    if np.abs(gap - axes[:, free] @ along).max(initial=0) > 1e-6 * (1 + np.abs(gap).max(initial=0)):
        raise OrdregError("The equations contradict each other, or the structure of the model.")
    return float(along**2 @ (1 / variances[free])), int(free.sum())
