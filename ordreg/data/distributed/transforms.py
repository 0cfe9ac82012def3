"""Transforms that learn from all rows, such as `center(x)`, when the rows lie in partitions.

Each is stopped where it would start to learn, and reports a `Sketch` of its input. The sketches
of all partitions give the state that it would have learned from the whole column.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.expressions import Expression
from ordreg.data.formulas.transforms import FUNCTIONS, check_width
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.sketch import Sketch

State = dict[str, Any]

_SCALINGS = ("center", "scale", "standardize")
_SPLINES = ("bs", "cr", "cs", "cc", "ns", "rcs")
_LEARNERS = (*_SCALINGS, *_SPLINES, "poly")


@dataclass(frozen=True, eq=False)
class TransformCall:
    """One call of a transform that has no state yet. Those of different partitions add up."""

    key: str  # the call's place in the expression's state
    function: str
    arguments: Mapping[str, Any]  # all but the data
    sketch: Sketch

    def __add__(self, other: "TransformCall") -> "TransformCall":
        if repr(self.arguments) != repr(other.arguments):
            raise DataError(
                f"The arguments of {self.function}() depend on the rows, and so differ between "
                "partitions. Compute them first, and state them as numbers."
            )
        return replace(self, sketch=self.sketch + other.sketch)

    def learn(self, label: str) -> State:
        try:
            if self.function in _SPLINES:
                state: State = {}
                ends = np.array([self.sketch.low, self.sketch.high])
                FUNCTIONS[self.function](ends, **self.arguments, _state=state)
                return state
            return self._scaling() if self.function in _SCALINGS else self._polynomial()
        except (ValueError, TypeError) as error:
            raise DataError(f"Cannot evaluate {label}: {error}") from error

    def _scaling(self) -> State:
        given, sketch = self.arguments, self.sketch
        center, ddof = given.get("center", True), given.get("ddof", 1)
        scale = given.get("scale", given.get("rescale", False))
        if isinstance(center, bool):
            center = sketch.mean if center else None
        if isinstance(scale, bool):
            squares = sketch.weights @ (sketch.nodes + (sketch.origin - (center or 0.0))) ** 2
            scale = np.sqrt(squares / (sketch.weights.sum() - ddof)) if scale else None
        return {"ddof": ddof, "center": center, "scale": scale}

    def _polynomial(self) -> State:
        alpha, norms = self.sketch.recurrence()
        if len(alpha) <= self.arguments["degree"]:
            raise ValueError("the degree must be below the number of distinct values.")
        return {"alpha": dict(enumerate(alpha)), "norms2": dict(enumerate(norms))}


class _Stopped(OrdregError):
    """Ends an evaluation. `Expression.evaluate` lets errors of this family through."""


def next_request(
    expression: Expression, columns: Mapping[str, Column], known: State, counts: Floats | None
) -> TransformCall | None:
    """The innermost transform of the expression that has yet to learn, if there is one."""
    if not expression.code or not any(f"{f}(" in expression.code for f in _LEARNERS):
        return None
    stoppers = {name: _stopper(name, expression.label, counts) for name in _LEARNERS}
    state = {key: dict(value) for key, value in known.items()}
    try:
        replace(expression, context={**stoppers, **expression.context}).evaluate(columns, state)
    except _Stopped:
        key = next(key for key, value in state.items() if "request" in value)
        return TransformCall(key, *state[key]["request"])
    return None


def _stopper(name: str, label: str, counts: Floats | None) -> Callable[..., Any]:
    original = FUNCTIONS[name]

    def stop(data: Any, *args: Any, _state: State, **keywords: Any) -> Any:
        bound = inspect.signature(original).bind(data, *args, _state=_state, **keywords)
        bound.apply_defaults()
        arguments = {k: v for k, v in list(bound.arguments.items())[1:] if k != "_state"}
        stated_knots = name == "rcs" and np.ndim(arguments["knots"])
        if _state or arguments.get("raw") or stated_knots:
            return original(data, *args, _state=_state, **keywords)
        by_quantiles = name == "rcs" or arguments.get("df") is not None
        if by_quantiles or isinstance(arguments.get("constraints"), str):
            raise DataError(
                f"{label} needs all rows at once, to place its knots or centre its columns. With "
                f"a Dask frame, state the knots and no df, as in {name}(x, knots=[30, 45, 60])."
            )
        size = arguments["degree"] + 1 if name == "poly" else 2
        check_width(size - 1)
        _state["request"] = name, arguments, Sketch.of(_one_column(data, label), size, counts)
        raise _Stopped

    return stop


def _one_column(data: Any, label: str) -> Floats:
    values = np.asarray(data, dtype=float)
    if values.ndim != 1:
        raise DataError(f"With a Dask frame, {label} must transform one column at a time.")
    if not np.isfinite(values).all():
        raise DataError(
            f"{label} is undefined or infinite in rows where its columns have values. Change the "
            "transform, or leave those rows out."
        )
    return values
