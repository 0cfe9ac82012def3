"""The caller's own functions and constants, as a formula found them."""

import copy
import importlib
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Module:
    """A module by its name, because modules do not pickle."""

    name: str


def captured(value: Any) -> Any:
    """What to keep of one of the caller's variables, so that later edits do not reach it."""
    if isinstance(value, list | dict | set | np.ndarray | pd.Series):
        return copy.deepcopy(value)
    return Module(value.__name__) if isinstance(value, ModuleType) else value


def released(value: Any) -> Any:
    """The inverse of `captured`."""
    return importlib.import_module(value.name) if isinstance(value, Module) else value


def can_change(value: Any) -> bool:
    """Whether a captured value could give other results later, as a function or an object can."""
    fixed = Number | str | list | tuple | dict | set | np.ndarray | np.ufunc | pd.Series | None
    libraries = ("numpy", "pandas", "scipy", "math")
    if isinstance(value, Module):
        return value.name.partition(".")[0] not in libraries
    return not isinstance(value, fixed)


def constants_read_by(context: Mapping[str, Any]) -> dict[str, str]:
    """The outer numbers and strings that the caller's functions read, as text by name."""
    return dict(_constants(list(context.values()), set()))


def _constants(values: list[Any], seen: set[FunctionType]) -> Iterator[tuple[str, str]]:
    for function in values:
        if not isinstance(function, FunctionType) or function in seen:
            continue
        seen.add(function)
        outer = inspect.getclosurevars(function)
        variables = {**outer.globals, **outer.nonlocals}
        for name, value in variables.items():
            if isinstance(value, Number | str):
                yield name, repr(value)
        helpers = [
            v for v in variables.values() if getattr(v, "__module__", "") == function.__module__
        ]
        yield from _constants(helpers, seen)
