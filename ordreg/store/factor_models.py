"""The records of the results of `sem` and `efa`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from ordreg.errors import OrdregError
from ordreg.latent.design_errors import Errors
from ordreg.latent.items import ItemData
from ordreg.latent.least_squares import LeastSquaresFit, ScaledTest
from ordreg.latent.sample_statistics import SampleStatistics
from ordreg.latent.sem.efa_result import EfaResult, Rotated
from ordreg.latent.sem.estimate import LeastSquaresEstimate, MarginalEstimate, SemEstimate
from ordreg.latent.sem.paths import PathModels
from ordreg.latent.sem.result import SemResult
from ordreg.latent.sem.rotation import CRITERIA, Rotation
from ordreg.latent.sem.sample import Answers, Covariates, SemSample
from ordreg.latent.sem.specification import Cell, Entry, SemSpecification, Variables
from ordreg.latent.sem.syntax import Line, Statement, Syntax, parse_model
from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.links import LINKS
from ordreg.store.absent import NO_ROWS, refuse
from ordreg.store.covariances import read_variance, write_variance
from ordreg.store.predictors import (
    read_missing,
    read_predictors,
    read_variable,
    write_missing,
    write_predictors,
    write_variable,
)
from ordreg.store.values import Record, as_given, from_record, shaped, to_record

_TEST = ("statistic", "df", "pvalue", "unscaled")


@dataclass(frozen=True, eq=False)
class _SavedSample(SemSample):
    """`record` has the groups, and `pairwise` is None where least squares could not be fitted."""

    record: Record = field(kw_only=True)
    pairwise: list[Record] | None = field(kw_only=True)

    @property
    def nobs(self) -> float:
        return self.record["nobs"]

    @property
    def group_sizes(self) -> Floats:
        return np.array([group["nobs"] for group in self.record["groups"]])

    @property
    def x_moments(self) -> list[tuple[Floats, Floats]]:
        return [(g["covariate_means"], g["covariate_covariance"]) for g in self.record["groups"]]

    @property
    def answers(self) -> Answers:
        return NO_ROWS

    @property
    def statistics(self) -> SampleStatistics:
        if self.pairwise is None:
            refuse()
        groups: Any = tuple(_Statistics(g["values"], g["known"], g["nobs"]) for g in self.pairwise)
        return SampleStatistics(self.layout, groups, NO_ROWS, self.normal)

    def difference(self, other: SemSample) -> str:
        refuse("Use wald_test() on the larger fit, or read each fit's fit_indices.")


class _Statistics(NamedTuple):
    """One group's pairwise statistics, without the rows' influence on them."""

    values: Floats
    known: Bools
    nobs: float

    def __getattr__(self, name: str) -> Any:
        return getattr(NO_ROWS, name)


@dataclass(frozen=True, eq=False)
class _SavedLeastSquares(LeastSquaresFit):
    sample: SemSample
    record: Record

    @property
    def statistics(self) -> SampleStatistics:
        return self.sample.statistics

    @property
    def residuals(self) -> Floats:
        return self.record["residuals"]

    def residual_variances(self) -> Floats:
        return self.record["residual_variances"]

    @property
    def test(self) -> ScaledTest:
        return ScaledTest(**from_record(self.record["test"], _TEST))

    @property
    def independence_test(self) -> ScaledTest:
        return ScaledTest(**from_record(self.record["independence_test"], _TEST))


@dataclass(frozen=True, eq=False)
class _SavedEstimate(SemEstimate):
    record: Record = field(kw_only=True)

    @property
    def errors(self) -> Errors:
        return Errors(self.record["covariance"], read_variance(self.record["variance"]))

    @property
    def least_squares(self) -> LeastSquaresFit:
        if self.record["least_squares"] is None:
            raise OrdregError(self.record["no_least_squares"])
        return _SavedLeastSquares(NO_ROWS, self.point, self.sample, self.record["least_squares"])


@dataclass(frozen=True, eq=False)
class _SavedByLeastSquares(_SavedEstimate, LeastSquaresEstimate):
    pass


@dataclass(frozen=True, eq=False)
class _SavedMarginal(_SavedEstimate, MarginalEstimate):
    pass


class _Rule(NamedTuple):
    """As much of a marginal likelihood as a summary reports."""

    depth: int
    n_nodes: int


class _Maximum(NamedTuple):
    value: float
    likelihood: _Rule


def write_sem(result: SemResult) -> Record:
    return _write_estimate(result._estimate)


def read_sem(record: Record) -> SemResult:
    return SemResult(_read_estimate(record))


def write_efa(result: EfaResult) -> Record:
    found = result._rotated
    rotation = {
        "name": found.name,
        "normalize": found.method.normalize,
        "matrix": found.turn,
        "n_agreeing": found.n_agreeing,
        "n_starts": found.n_starts,
    }
    return _write_estimate(result._estimate) | {
        "rotation": rotation,
        "eigenvalues_by_chance": result._chance,
        "by_parallel_analysis": result._by_chance is not None,
    }


def read_efa(record: Record) -> EfaResult:
    own, chance = record["rotation"], record["eigenvalues_by_chance"]
    method = Rotation(CRITERIA[own["name"]], own["normalize"])
    found = Rotated(own["name"], method, own["matrix"], own["n_agreeing"], own["n_starts"])
    by_chance = chance if record["by_parallel_analysis"] else None
    result = EfaResult(_read_estimate(record), found, by_chance, NO_ROWS)
    vars(result)["_chance"] = chance  # which would otherwise be simulated from the rows
    return result


def _write_estimate(estimate: SemEstimate) -> Record:
    specification, variables = estimate.specification, estimate.specification.variables
    record = {
        "estimator": estimate.estimator,
        "link": estimate.link.name,
        "equal": estimate.equal,
        "data": _write_sample(estimate.sample),
        "factors": list(variables.factors),
        "residual_variance": variables.residual_variance,
        "statements": [
            [one.left, one.operator, one.right, one.line.text]
            for one in specification.syntax.statements
        ],
        "definitions": [one.line.text for one in specification.syntax.definitions],
        "entries": list(map(_write_entry, specification.entries, specification.parameter)),
        "values": estimate.point,
        "covariance": estimate.errors.covariance,
        "variance": write_variance(estimate.errors.variance),
        "notes": list(estimate.notes),
    }
    if isinstance(estimate, MarginalEstimate):
        rule = estimate.maximum.likelihood
        record["likelihood"] = {"llf": estimate.llf, "depth": rule.depth, "n_nodes": rule.n_nodes}
    try:
        return record | {"least_squares": _write_least_squares(estimate.least_squares)}
    except OrdregError as error:  # a marginal fit stands where the pairwise one does not
        return record | {"least_squares": None, "no_least_squares": str(error)}


def _read_estimate(record: Record) -> SemEstimate:
    pairwise = record["least_squares"] and record["least_squares"]["statistics"]
    sample = _read_sample(record["data"], pairwise)
    specification = SemSpecification(
        _read_syntax(record),
        Variables(sample, tuple(record["factors"]), record["residual_variance"]),
        tuple(map(_read_entry, record["entries"])),
        np.array([entry["parameter"] for entry in record["entries"]], dtype=np.intp),
    )
    size = specification.size
    shaped(record["covariance"], size, size)
    shared = (
        *(specification, PathModels.of(specification), shaped(record["values"], size)),
        *(record["estimator"], LINKS[record["link"]], record["equal"], tuple(record["notes"])),
    )
    if (own := record.get("likelihood")) is None:
        return _SavedByLeastSquares(*shared, NO_ROWS, record=record)
    maximum = _Maximum(own["llf"], _Rule(own["depth"], own["n_nodes"]))
    return _SavedMarginal(*shared, cast(Any, maximum), record=record)


def _read_syntax(record: Record) -> Syntax:
    """What was fixed, freed and labelled is in the entries. Definitions are parsed, never run."""
    statements = tuple(
        Statement(left, operator, right, (), Line(1, text))
        for left, operator, right, text in record["statements"]
    )
    # The parser refuses a model of definitions alone, so it gets a statement that is dropped again.
    return Syntax(
        statements, parse_model("\n".join(["a ~~ b", *record["definitions"]])).definitions
    )


def _write_entry(entry: Entry, parameter: int) -> Record:
    return {
        "name": entry.name,
        "group": entry.group,
        "kind": "loading" if entry.is_loading else entry.cell.kind,
        "row": entry.cell.row,
        "column": entry.cell.column,
        "fixed": entry.fixed,
        "parameter": parameter,
        "label": entry.label,
    }


def _read_entry(record: Record) -> Entry:
    is_loading = record["kind"] == "loading"
    cell = Cell("path" if is_loading else record["kind"], record["row"], record["column"])
    return Entry(
        record["group"], cell, record["name"], record["fixed"], is_loading, label=record["label"]
    )


def _write_sample(sample: SemSample) -> Record:
    predictors = sample.covariates.predictors
    each = zip(sample.groups, sample.group_sizes, sample.x_moments, strict=True)
    return {
        "variables": [write_variable(column) for column in sample.items.columns],
        "levels": as_given(sample.orders),
        "missing": write_missing(sample.missing),
        "covariates": predictors and write_predictors(predictors),
        "center": sample.covariates.center,
        "group": sample.group_name,
        "groups": [
            {"label": label, "nobs": n, "covariate_means": mean, "covariate_covariance": covariance}
            for label, n, (mean, covariance) in each
        ],
        "nobs": sample.nobs,
        "subpop": sample.items.subpop,
        "robust": not sample.normal,
    }


def _read_sample(record: Record, pairwise: list[Record] | None) -> SemSample:
    columns = tuple(map(read_variable, record["variables"]))
    predictors = record["covariates"] and read_predictors(record["covariates"], {})
    return _SavedSample(
        items=ItemData(columns, NO_ROWS, (), design=NO_ROWS, subpop=record["subpop"]),
        x=np.empty((0, len(record["center"]))),
        covariates=Covariates(predictors, record["center"]),
        group=NO_ROWS,
        groups=tuple(group["label"] for group in record["groups"]),
        group_name=record["group"],
        index=NO_ROWS,
        rows=NO_ROWS,
        missing=read_missing(record["missing"]),
        orders=record["levels"],
        normal=not record["robust"],
        source=None,
        record=record,
        pairwise=pairwise,
    )


def _write_least_squares(fit: LeastSquaresFit) -> Record:
    return {
        "statistics": [
            {"values": group.values, "known": group.known, "nobs": group.nobs}
            for group in fit.statistics.groups
        ],
        "residuals": fit.residuals,
        "residual_variances": fit.residual_variances(),
        "test": to_record(fit.test, _TEST),
        "independence_test": to_record(fit.independence_test, _TEST),
    }
