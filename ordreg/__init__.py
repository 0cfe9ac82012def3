"""Ordinal regression, polychoric correlations and twin models."""

import importlib
from typing import TYPE_CHECKING, Any

from ordreg.errors import (
    ConvergenceError,
    DataError,
    OrdregError,
    OrdregWarning,
    SeparationError,
)
from ordreg.regression import compare, fit
from ordreg.result.ordinal import OrdinalFit

if TYPE_CHECKING:
    from ordreg import datasets, liability
    from ordreg.inference.planning import power
    from ordreg.liability.correlations import correlations
    from ordreg.liability.polychoric import polychoric, polychoric_table
    from ordreg.liability.polyserial import polyserial
    from ordreg.liability.twins.calls import twin, twin_table
    from ordreg.multinomial_regression import multinomial
    from ordreg.result.mixed import MixedFit
    from ordreg.result.multinomial import MultinomialFit
    from ordreg.result.scan import ScanTable
    from ordreg.scanning import scan

__version__ = "0.2.0"

__all__ = [
    "ConvergenceError",
    "DataError",
    "MixedFit",
    "MultinomialFit",
    "OrdinalFit",
    "OrdregError",
    "OrdregWarning",
    "ScanTable",
    "SeparationError",
    "compare",
    "correlations",
    "datasets",
    "fit",
    "liability",
    "multinomial",
    "polychoric",
    "polychoric_table",
    "polyserial",
    "power",
    "scan",
    "twin",
    "twin_table",
]

# What a first fit does not need loads on first use: each name with its module.
_ON_FIRST_USE = {
    "MixedFit": "result.mixed",
    "MultinomialFit": "result.multinomial",
    "ScanTable": "result.scan",
    "correlations": "liability.correlations",
    "multinomial": "multinomial_regression",
    "polychoric": "liability.polychoric",
    "polychoric_table": "liability.polychoric",
    "polyserial": "liability.polyserial",
    "power": "inference.planning",
    "scan": "scanning",
    "twin": "liability.twins.calls",
    "twin_table": "liability.twins.calls",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "liability", "sklearn"):
        try:
            return importlib.import_module(f"ordreg.{name}")
        except ImportError as error:  # an extra is not installed
            raise AttributeError(str(error)) from error
    if name in _ON_FIRST_USE:
        return getattr(importlib.import_module(f"ordreg.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module 'ordreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
