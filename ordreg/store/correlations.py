"""The records of polychoric and polyserial correlations, and of a matrix of them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ordreg.core.parameters import at_boundary
from ordreg.latent.boundary import boundary_drop
from ordreg.latent.correlations.matrix_result import (
    CorrelationMatrix,
    MatrixEstimate,
    SavedItems,
    pearson_matrix,
)
from ordreg.latent.correlations.one_correlation import PairFit
from ordreg.latent.correlations.pair_results import LatentCorrelation, Polychoric, Polyserial
from ordreg.latent.correlations.polychoric import TableModel
from ordreg.latent.items import ItemData
from ordreg.latent.tables import CountTable
from ordreg.numerics.arrays import Floats
from ordreg.sampling.variance import VarianceMethod
from ordreg.store.absent import NO_ROWS, ByAlpha, at_each_alpha, refuse
from ordreg.store.covariances import read_variance, write_variance
from ordreg.store.predictors import read_variable, write_variable
from ordreg.store.values import Record, shaped

MAX_JOINT = 2_000  # thresholds and correlations whose joint covariance is stored


def write_polychoric(result: Polychoric) -> Record:
    table, model = result._table, result._model
    return _write_pair(result) | {
        "names": list(table.names),
        "levels": [list(table.rows), list(table.columns)],
        "counts": table.counts,
        "seen_alone": [model.only_x, model.only_y],
        "equal_thresholds": model.equal,
        "fixed_thresholds": model.fixed and list(model.fixed),
    }


def read_polychoric(record: Record) -> Polychoric:
    (rows, columns), (x, y) = map(tuple, record["levels"]), record["names"]
    counts = shaped(record["counts"], len(rows), len(columns))
    only_x, only_y = record["seen_alone"]
    fixed = record["fixed_thresholds"] and tuple(record["fixed_thresholds"])
    model = TableModel(counts, only_x, only_y, record["equal_thresholds"], fixed)
    table = CountTable(counts, rows, columns, (x, y))
    return Polychoric(**_read_pair(record), _table=table, _model=model)


def write_polyserial(result: Polyserial) -> Record:
    return _write_pair(result) | {"items": _write_items(result._items)}


def read_polyserial(record: Record) -> Polyserial:
    return Polyserial(**_read_pair(record), _items=_read_items(record["items"]))


def _write_pair(result: LatentCorrelation) -> Record:
    fit = result._fit
    inner = partial(fit.limit, -int(np.sign(fit.rho)))
    return {
        "method": result.method,
        "nobs": result.nobs,
        "subpop": result._subpop,
        "notes": list(result.notes),
        "rho": fit.rho,
        "thresholds": [fit.cuts_x, fit.cuts_y],
        "covariance": fit.covariance,
        "variance": write_variance(fit.variance),
        "llf": fit.llf,
        "boundary_limits": _write_limits(inner, result.boundary, fit.variance),
    }


def _read_pair(record: Record) -> dict[str, Any]:
    (cuts_x, cuts_y), limits = record["thresholds"], record["boundary_limits"]
    limit = NO_ROWS if limits is None else partial(_limit_on_side, limits)
    variance = read_variance(record["variance"])
    fit = PairFit(
        record["rho"], cuts_x, cuts_y, record["covariance"], record["llf"], limit, variance
    )
    return {
        "method": record["method"],
        "nobs": record["nobs"],
        "notes": tuple(record["notes"]),
        "_fit": fit,
        "_subpop": record["subpop"],
    }


def write_matrix(result: CorrelationMatrix) -> Record:
    estimate, size = result._estimate, len(result._items.columns)
    n_joint = size * (size - 1) // 2 + sum(map(len, estimate.cuts.values()))
    on_boundary = bool(at_boundary(result._parameters.values, result._parameters.std_errors).any())
    return {
        "method": result.method,
        "items": _write_items(result._items),
        "matrix": estimate.matrix,
        "std_errors": estimate.se,
        "nobs": result._nobs,
        "thresholds": list(estimate.cuts.values()),
        "covariance": estimate.covariance() if n_joint <= MAX_JOINT else None,
        "variance": write_variance(estimate.variance),
        "llf": estimate.llf,
        "notes": list(estimate.notes),
        "boundary_limits": _write_limits(estimate.boundary_limits, on_boundary, estimate.variance),
    }


def read_matrix(record: Record) -> CorrelationMatrix:
    items, limits = _read_items(record["items"]), record["boundary_limits"]
    size = len(items.columns)
    ordinal = [j for j, column in enumerate(items.columns) if not column.is_numeric]
    estimate = MatrixEstimate(
        matrix=shaped(record["matrix"], size, size),
        se=shaped(record["std_errors"], size, size),
        nobs=shaped(record["nobs"], size, size),
        cuts=dict(zip(ordinal, record["thresholds"], strict=True)),
        covariance=_no_covariance if record["covariance"] is None else record["covariance"].copy,
        boundary_limits=NO_ROWS if limits is None else partial(_limit, limits),
        llf=record["llf"],
        notes=tuple(record["notes"]),
        variance=read_variance(record["variance"]),
    )
    return CorrelationMatrix(record["method"], items, estimate)


def _no_covariance() -> Floats:
    refuse(f"The joint covariance is stored only for up to {MAX_JOINT:,} parameters.")


def _write_items(items: ItemData) -> Record:
    return {
        "variables": [write_variable(column) for column in items.columns],
        "header": list(items.header),
        "pearson": pearson_matrix(items),
        "subpop": items.subpop,
        "notes": list(items.notes),
    }


def _read_items(record: Record) -> ItemData:
    return SavedItems(
        tuple(map(read_variable, record["variables"])),
        NO_ROWS,
        tuple(record["notes"]),
        tuple(record["header"]),
        subpop=record["subpop"],
        pearson=record["pearson"],
    )


def _write_limits(
    by_drop: Callable[[float], Any], on_boundary: bool, variance: VarianceMethod
) -> list[Record] | None:
    """The inner limits of estimates at +1 or -1, which a design does not give."""
    if variance.is_design_based or not on_boundary:
        return None
    return at_each_alpha(lambda alpha: by_drop(boundary_drop(alpha)))


def _limit(records: list[Record], drop: float) -> Any:
    """The limits that were stored by alpha, for a `drop` of `boundary_drop(alpha)`."""
    return ByAlpha(records)(math.exp(-drop))


def _limit_on_side(records: list[Record], side: int, drop: float) -> float:
    return _limit(records, drop)
