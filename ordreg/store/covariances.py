"""The records of a covariance, and of the method that says which tests go with it."""

from dataclasses import replace

import numpy as np

from ordreg.latent.design_errors import FewClusters
from ordreg.numerics.covariance import BandedCovariance, Covariance
from ordreg.numerics.information import Cholesky
from ordreg.numerics.matrix import Matrix
from ordreg.sampling.few_clusters import BiasReduced
from ordreg.sampling.sandwich import BandedMeat, StageMeats
from ordreg.sampling.variance import VarianceMethod
from ordreg.store.absent import NO_ROWS
from ordreg.store.values import Record, shaped


def write_variance(variance: VarianceMethod) -> Record:
    record = {
        "design": variance.reason,
        "df": variance.df,
        "n_clusters": variance.n_clusters,
        "n_strata": variance.n_strata,
        "description": variance.text,
        "few_clusters": variance.few_clusters,
    }
    if isinstance(variance, FewClusters):
        blocks = [write_covariance(block) for block in variance.blocks]
        return record | {"satterthwaite": {"blocks": blocks, "jacobian": variance.jacobian}}
    return record


def read_variance(record: Record) -> VarianceMethod:
    keys = "design", "df", "n_clusters", "n_strata", "description", "few_clusters"
    plain = [record[key] for key in keys]
    if (own := record.get("satterthwaite")) is None:
        return VarianceMethod(*plain)
    blocks = tuple(map(read_bias_reduced, own["blocks"]))
    return replace(FewClusters(*plain), blocks=blocks, jacobian=own["jacobian"])


def write_covariance(covariance: Covariance) -> Record:
    record: Record = {"root": covariance.root}
    if isinstance(covariance, BiasReduced):
        record["bias_reduced"] = {
            "whitening": covariance.white,
            "leverages": covariance.shares,
            "adjustments": covariance.adjustments,
        }
    if isinstance(covariance, BandedCovariance):
        stages = covariance.meat.stages if isinstance(covariance.meat, StageMeats) else ()
        record["many_thresholds"] = {
            "band": covariance.tail.band,
            "places": covariance.tail.places,
            "meat": [_write_meat(stage) for stage in stages],
        }
    return record


def read_covariance(record: Record, size: int) -> Covariance:
    root = shaped(record["root"], size)
    if "bias_reduced" in record:
        return read_bias_reduced(record)
    if (own := record.get("many_thresholds")) is None:
        return Covariance(root)
    meat = StageMeats(tuple(map(_read_meat, own["meat"]))) if own["meat"] else None
    return BandedCovariance(root, Cholesky(own["band"], NO_ROWS, NO_ROWS, own["places"]), meat)


def read_bias_reduced(record: Record) -> BiasReduced:
    own = record["bias_reduced"]
    return BiasReduced(record["root"], own["whitening"], own["leverages"], own["adjustments"])


def _write_meat(meat: BandedMeat) -> Record:
    return {
        "coefficients": meat.dense,
        "left": _write_matrix(meat.left),
        "right": None if meat.right is None else _write_matrix(meat.right),
        "strata": _write_matrix(meat.totals),
    }


def _read_meat(record: Record) -> BandedMeat:
    right = None if record["right"] is None else _read_matrix(record["right"])
    left, totals = _read_matrix(record["left"]), _read_matrix(record["strata"])
    return BandedMeat(record["coefficients"], left, right, totals)


def _write_matrix(matrix: Matrix) -> Record:
    return {"dense": matrix.packed().T, "sparse": matrix.sparse, "is_sparse": matrix.is_sparse}


def _read_matrix(record: Record) -> Matrix:
    dense, is_sparse = record["dense"], record["is_sparse"]
    columns = shaped(dense.T, int(np.count_nonzero(~is_sparse)))
    return Matrix(len(dense), columns, record["sparse"], is_sparse)
