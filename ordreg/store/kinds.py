"""Which writer and reader each kind of fit has. A pooled fit is stored as its fits."""

from collections.abc import Callable
from typing import Any

from ordreg.core.pooled.result import Pooled
from ordreg.core.result import Result
from ordreg.errors import OrdregError
from ordreg.latent.correlations.matrix_result import CorrelationMatrix
from ordreg.latent.correlations.pair_results import Polychoric, Polyserial
from ordreg.latent.sem.efa_result import EfaResult
from ordreg.latent.sem.result import SemResult
from ordreg.latent.twins.result import TwinResult
from ordreg.pooling import pooled_kind
from ordreg.regression.mixed.result import MixedFit
from ordreg.regression.results.base import Fit
from ordreg.store import correlations, factor_models, mixed, regression, twins
from ordreg.store.predictors import Functions
from ordreg.store.values import Record

# The kinds that hold no code, by the name that a file gives them.
_LATENT: dict[str, tuple[type, Callable[[Any], Record], Callable[[Record], Result]]] = {
    "polychoric": (Polychoric, correlations.write_polychoric, correlations.read_polychoric),
    "polyserial": (Polyserial, correlations.write_polyserial, correlations.read_polyserial),
    "correlations": (CorrelationMatrix, correlations.write_matrix, correlations.read_matrix),
    "sem": (SemResult, factor_models.write_sem, factor_models.read_sem),
    "efa": (EfaResult, factor_models.write_efa, factor_models.read_efa),
    "twin": (TwinResult, twins.write_twin, twins.read_twin),
}


def write_fit(fit: Result, random_effects: bool) -> Record:
    if isinstance(fit, Pooled):
        fits = [write_fit(one, random_effects) for one in fit.fits]
        return {"kind": "pooled", "df_complete": fit._df_complete, "fits": fits}
    if isinstance(fit, MixedFit):
        return {"kind": "mixed", **mixed.write_mixed(fit, random_effects)}
    if random_effects:
        raise OrdregError("random_effects=True needs a fit with random terms, such as (1 | id).")
    if isinstance(fit, Fit):
        return {"kind": "regression", **regression.write_regression(fit)}
    for name, (kind, write, _) in _LATENT.items():
        if isinstance(fit, kind):
            return {"kind": name, **write(fit)}
    raise OrdregError(
        f"This result, a {type(fit).__name__}, is worked out from a fit. Save that fit, or write "
        "this result's table with tidy().to_csv()."
    )


def read_fit(record: Record, functions: Functions) -> Result:
    fit: Result
    match record["kind"]:
        case "pooled":
            fits = tuple(read_fit(one, functions) for one in record["fits"])
            fit = pooled_kind(fits[0], 1)(fits, record["df_complete"])
        case "mixed":
            fit = mixed.read_mixed(record, functions)
        case "regression":
            fit = regression.read_regression(record, functions)
        case name:
            _, _, read = _LATENT[name]
            fit = read(record)
    # Building the table now shows a record whose parts disagree, before anyone relies on it.
    if len(fit._parameters.names) != len(fit._parameters.values):
        raise ValueError("the parameters' names and values differ in number")
    return fit
