"""Wald tests and contrasts of the parameters of any model."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.linalg import null_space

from ordreg.core.hypotheses import is_equation, parse_equation, split_equations
from ordreg.core.parameters import ParameterTable
from ordreg.errors import OrdregError, listing
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.covariance import check_covariance_size
from ordreg.report.estimates import estimate_table
from ordreg.report.hypothesis import HypothesisTest
from ordreg.sampling.variance import Verdict

TOO_FEW_CLUSTERS = "There are too few clusters to test these parameters."

_RUN = 64  # parameters that are probed together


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
            words.append(equation if is_equation(equation, table.names) else f"{equation} = 0")
        rows.append(matrix)
        values.append(value)
    restrictions = np.vstack(rows)
    _refuse_untestable(table, restrictions)
    verdict = wald_verdict(table, *_on_fishers_z(table, restrictions, np.concatenate(values)))
    if verdict.df == 0:
        raise OrdregError("The hypothesis restricts nothing that the model leaves free.")
    return as_test("Wald test", ", ".join(words), verdict)


def as_test(name: str, null: str, verdict: Verdict, note: str = "") -> HypothesisTest:
    statistic, df, pvalue, df_denom = verdict
    if df_denom is not None and math.isnan(df_denom):
        note = TOO_FEW_CLUSTERS
    return HypothesisTest(name, null, statistic, df, pvalue, note, df_denom=df_denom)


def with_denominators(table: pd.DataFrame, df_denom: Sequence[float | None]) -> pd.DataFrame:
    """A table of tests with a column `df_denom` after `df`, if any of them is an F test."""
    if any(value is not None for value in df_denom):
        table.insert(table.columns.get_loc("df") + 1, "df_denom", np.array(df_denom, dtype=float))
    return table


def contrast(table: ParameterTable, combinations: Any, alpha: float) -> pd.DataFrame:
    """A table of estimates for linear combinations as text, or for a function of the estimates."""
    if callable(combinations):
        labels, values, gradients = _linearized(table, combinations)
    else:
        labels = _equations(table, combinations, "contrast", "'age + ed' or ['a - b', 'a - c']")
        gradients, constants = map(
            np.array, zip(*(_one_sum(table, x) for x in labels), strict=True)
        )
        values = gradients @ table.values + constants
        for j in np.flatnonzero(gradients.any(axis=0)):
            if table.role_of(j).no_wald_test and np.isnan(table.std_errors[j]):
                gradients[:, j] = np.where(gradients[:, j], np.nan, 0)
    errors = np.sqrt(table.covariance.variances(np.nan_to_num(gradients)).clip(0))
    errors[np.isnan(gradients).any(axis=1)] = np.nan
    df = table.variance.t_df(table.covariance, np.nan_to_num(gradients))
    frame = estimate_table(values, errors, pd.Index(labels, name="contrast"), alpha, df=df)
    for i, gradient in enumerate(gradients):
        used = np.flatnonzero(gradient)
        roles = [table.role_of(position) for position in used]
        if (
            len(used) == 1
            and values[i] == table.values[used[0]]
            and not abs(gradient.sum() - 1) > 1e-6
        ):
            # A parameter by itself keeps the test and the interval that suit its role.
            frame.iloc[i] = table.rows(roles[0], alpha, slice(used[0], used[0] + 1)).iloc[0]
        elif any(role.no_wald_test for role in roles):
            frame.iloc[i, 2:4] = np.nan
    frame.attrs["alpha"] = alpha
    return frame


def _one_sum(table: ParameterTable, text: str) -> tuple[Floats, float]:
    """A linear combination's weights, and its constant."""
    if (term := table.terms_by_name.get(text)) and len(term.indices) > 1:
        raise OrdregError(
            f"{text!r} has several coefficients: {listing(table.labels[term.indices])}. Combine "
            "those, or test them together with wald_test()."
        )
    if is_equation(text, table.names):
        raise OrdregError(
            f"A contrast is one sum of parameters, such as 'a - b', and {text!r} is an equation. "
            "wald_test() takes those."
        )
    (weights,), (value,) = _parsed(table, text)
    return weights, -value


def _linearized(
    table: ParameterTable, function: Callable[[pd.Series], Any]
) -> tuple[list[str], Floats, Floats]:
    """A function's labels, values and Jacobian, for the delta method."""
    check_covariance_size(len(table))

    def at(values: Floats) -> pd.Series:
        try:
            answer = function(table.series(values))
        except KeyError as error:
            raise OrdregError(
                f"The function asks for the parameter {error}. The parameters are "
                f"{listing(table.labels, 20)}."
            ) from error
        numbers = np.asarray(list(answer.values()) if isinstance(answer, Mapping) else answer)
        if numbers.dtype.kind not in "iuf" or numbers.ndim > 1 or not numbers.size:
            raise OrdregError("The function must give a number, or a dict or Series of numbers.")
        return pd.Series(answer, dtype=float)

    center = at(table.values)
    # Each step is small beside the estimate's error, and large beside its rounding.
    steps = np.maximum(1e-4 * table.std_errors, 1e-9 * np.abs(table.values)).clip(1e-300)
    jacobian = np.zeros((len(center), len(table)))
    for i in _used(lambda values: at(values).equals(center), table.values, steps):
        step, unit = steps[i], np.eye(1, len(table), i)[0]
        if np.isnan(step):  # on a boundary, where whatever depends on it has no standard error
            jacobian[:, i] = np.where(at(table.values + 1e-4 * unit) == center, 0, np.nan)
        else:
            jacobian[:, i] = (at(table.values + step * unit) - at(table.values - step * unit)) / (
                2 * step
            )
    labels = [": ".join(map(str, x)) if isinstance(x, tuple) else x for x in center.index]
    return labels, center.to_numpy(), jacobian


def _used(is_same: Callable[[Floats], bool], values: Floats, steps: Floats) -> Iterator[int]:
    """The parameters that a function may depend on. Few of a thousand thresholds are among them.

    A run of parameters is moved at once, by irregular steps so that no two moves cancel.
    """
    irregular = np.nan_to_num(steps, nan=1e-4) * np.random.default_rng(0).uniform(1, 2, len(steps))
    for run in chunks(len(values), 1, _RUN):
        moves = np.zeros(len(values))
        moves[run] = irregular[run]
        if len(values) <= _RUN or not (is_same(values + moves) and is_same(values - moves)):
            yield from range(run.start, run.stop)


def _on_fishers_z(table: ParameterTable, matrix: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Restate `rho = c` and `rho_1 = rho_2` in atanh(rho), as the table of estimates does."""
    matrix, values = matrix.copy(), values.copy()
    for i, row in enumerate(matrix):
        used = np.flatnonzero(row)
        if not 0 < len(used) <= 2 or any(table.role_of(j).interval != "fisher" for j in used):
            continue
        rho, weights = table.values[used], row[used]
        if len(used) == 1 and abs(null := values[i] / weights[0]) < 1:
            gap = weights[0] * (np.arctanh(rho[0]) - np.arctanh(null))
        elif len(used) == 2 and not values[i] and abs(weights[0]) == abs(weights[1]):
            gap = weights @ np.arctanh(rho)
        else:
            continue
        row[used] = weights / (1 - rho**2)
        values[i] = row[used] @ rho - gap
    return matrix, values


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
    if np.isnan(table.covariance.of(restrictions)).any():
        raise OrdregError(
            f"There is no Wald test of {listing(compress(table.names, used))}: an estimate on a "
            "boundary has no standard error. Read its interval instead."
        )


def wald_verdict(table: ParameterTable, matrix: Floats, values: Floats | float = 0.0) -> Verdict:
    """The test of matrix @ params = values: chi-square, or F if the covariance is design-based."""
    statistic, df = wald_statistic(table, matrix, values)
    return Verdict.of(statistic, df, table.variance.joint_df(table.covariance, matrix))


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
    if free.sum() >= table.variance.df:
        wanted = int(np.linalg.matrix_rank(standard / np.abs(standard).max(axis=0).clip(1e-300)))
        if wanted > table.variance.df:
            return math.nan, wanted
    if np.abs(gap - axes[:, free] @ along).max(initial=0) > 1e-6 * (1 + np.abs(gap).max(initial=0)):
        raise OrdregError("The equations contradict each other, or the structure of the model.")
    return float(along**2 @ (1 / variances[free])), int(free.sum())
