"""Ordinal regression, polychoric correlations and twin models."""

import importlib
from typing import TYPE_CHECKING, Any

from ordreg.core.compare import compare
from ordreg.errors import (
    ConvergenceError,
    DataError,
    OrdregError,
    OrdregWarning,
    SeparationError,
)
from ordreg.regression.calls import fit, multinomial
from ordreg.regression.checks.diagnosis.diagnose import Diagnosis
from ordreg.regression.checks.goodness import GoodnessOfFit
from ordreg.regression.checks.prediction.comparison import MultinomialComparison
from ordreg.regression.checks.proportionality.brant import BrantTest
from ordreg.regression.inference.bootstrap import Bootstrap
from ordreg.regression.inference.identify import Identified
from ordreg.regression.results.multinomial import MultinomialFit
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.results.plots import OrdinalPlots, Plots
from ordreg.regression.results.stereotype import StereotypeFit
from ordreg.report.hypothesis import HypothesisTest
from ordreg.sampling.survey import Survey

if TYPE_CHECKING:
    from ordreg import datasets, liability
    from ordreg.latent.correlations.matrix_call import correlations
    from ordreg.latent.correlations.polychoric_call import polychoric, polychoric_table
    from ordreg.latent.correlations.polyserial_call import polyserial
    from ordreg.latent.sem.calls import sem
    from ordreg.latent.sem.efa import efa
    from ordreg.latent.sem.invariance import invariance
    from ordreg.latent.twins.calls import twin, twin_table
    from ordreg.latent.twins.power import twin_power
    from ordreg.paper.shares import Shares, shares
    from ordreg.paper.table import table
    from ordreg.pooling import pool
    from ordreg.regression.inference.power import Power, power
    from ordreg.regression.mixed.result import MixedFit
    from ordreg.regression.pooled.result import PooledFit
    from ordreg.regression.scan.call import scan
    from ordreg.regression.scan.result import ScanTable
    from ordreg.report.side_by_side import PaperTable
    from ordreg.store.files import load

__version__ = "0.2.0"

__all__ = [
    "Bootstrap",
    "BrantTest",
    "ConvergenceError",
    "DataError",
    "Diagnosis",
    "GoodnessOfFit",
    "HypothesisTest",
    "Identified",
    "MixedFit",
    "MultinomialComparison",
    "MultinomialFit",
    "OrdinalFit",
    "OrdinalPlots",
    "OrdregError",
    "OrdregWarning",
    "PaperTable",
    "Plots",
    "PooledFit",
    "Power",
    "ScanTable",
    "SeparationError",
    "Shares",
    "StereotypeFit",
    "Survey",
    "compare",
    "correlations",
    "datasets",
    "efa",
    "fit",
    "invariance",
    "liability",
    "load",
    "multinomial",
    "polychoric",
    "polychoric_table",
    "polyserial",
    "pool",
    "power",
    "scan",
    "sem",
    "shares",
    "table",
    "twin",
    "twin_power",
    "twin_table",
]

# What a first fit does not need loads on first use: each name with its module.
_ON_FIRST_USE = {
    "MixedFit": "regression.mixed.result",
    "PaperTable": "report.side_by_side",
    "PooledFit": "regression.pooled.result",
    "Power": "regression.inference.power",
    "ScanTable": "regression.scan.result",
    "Shares": "paper.shares",
    "correlations": "latent.correlations.matrix_call",
    "efa": "latent.sem.efa",
    "invariance": "latent.sem.invariance",
    "load": "store.files",
    "polychoric": "latent.correlations.polychoric_call",
    "polychoric_table": "latent.correlations.polychoric_call",
    "polyserial": "latent.correlations.polyserial_call",
    "pool": "pooling",
    "power": "regression.inference.power",
    "scan": "regression.scan.call",
    "shares": "paper.shares",
    "table": "paper.table",
    "sem": "latent.sem.calls",
    "twin": "latent.twins.calls",
    "twin_power": "latent.twins.power",
    "twin_table": "latent.twins.calls",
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
