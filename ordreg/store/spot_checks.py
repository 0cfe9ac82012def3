"""A few made-up rows, by which `load` tells that it was passed the functions that a fit used."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.factors import Factor
from ordreg.data.formulas.predictors import Predictors
from ordreg.errors import DataError
from ordreg.store.allowed import NotAllowedError, write_names
from ordreg.store.values import Pairs, Record

_N_ROWS = 9


def write_spot_checks(
    predictors: Predictors, ranges: Mapping[str, Sequence[float]]
) -> list[Record]:
    """One for each factor that calls the user's functions, if those take the made-up values."""
    records = []
    for place, factor in _with_own_functions(predictors):
        factor.refuse_changed()
        names = factor.expression.variables
        inputs = Pairs({x: _made_up(predictors.variables[x], ranges.get(x)) for x in names})
        if (values := _values(factor, predictors, inputs)) is not None:
            records.append({"factor": place, "inputs": inputs, "values": values})
    return records


def run_spot_checks(records: Sequence[Record], predictors: Predictors) -> None:
    for record in records:
        factor = _factors(predictors)[record["factor"]]
        values = _values(factor, predictors, record["inputs"])
        if values is None or not _are_close(values, record["values"]):
            raise NotAllowedError(
                f"With the functions that were passed, {factor.label} gives other values than it "
                "did in the fit. Pass those that the fit used."
            )


def _factors(predictors: Predictors) -> list[Factor]:
    designs = predictors.x, predictors.z, *predictors.random_terms
    return [factor for design in designs for factor in design.factors.values()]


def _with_own_functions(predictors: Predictors) -> Iterator[tuple[int, Factor]]:
    for place, factor in enumerate(_factors(predictors)):
        if factor.expression.code and write_names(factor.expression)["functions"]:
            yield place, factor


def _made_up(variable: Column, ends: Sequence[float] | None) -> np.ndarray:
    """Values inside a number's range, whole if its ends are; or the codes of levels in turn."""
    if not variable.is_numeric:
        return np.arange(_N_ROWS) % len(variable.labels)
    low, high = ends or (0.0, 1.0)
    values = np.linspace(low, high, _N_ROWS + 2)[1:-1]
    return values.round() if low.is_integer() and high.is_integer() else values


def _values(
    factor: Factor, predictors: Predictors, inputs: Mapping[str, np.ndarray]
) -> np.ndarray | None:
    columns = {name: replace(predictors.variables[name], values=v) for name, v in inputs.items()}
    try:
        return np.array([column.values for column in factor.evaluate(columns)], dtype=float)
    except DataError:
        return None


def _are_close(found: np.ndarray, stored: np.ndarray) -> bool:
    """Another machine's library may round the last digits otherwise."""
    room = 1e-9 * np.abs(stored).max()
    return found.shape == stored.shape and np.allclose(found, stored, rtol=0, atol=room)
