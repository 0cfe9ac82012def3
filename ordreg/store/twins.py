"""The record of a twin model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.data.formulas.expressions import Expression
from ordreg.data.formulas.formula import Term
from ordreg.errors import OrdregError
from ordreg.latent.twins.components import Components
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.extended_results import ModeratedTwinResult, MultivariateTwinResult
from ordreg.latent.twins.maximum import TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.result import TwinResult
from ordreg.latent.twins.sample import Moderator, Trait, TwinCovariates, TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.numerics.arrays import Floats
from ordreg.report.document import Document
from ordreg.store.absent import NO_ROWS, ByAlpha, at_each_alpha, refuse
from ordreg.store.covariances import read_variance, write_variance
from ordreg.store.printed import (
    read_frame,
    read_page,
    read_parameters,
    write_frame,
    write_page,
    write_parameters,
)
from ordreg.store.values import Record, from_record, to_record

_MODEL = ("letters", "bounded", "structure", "sex_limitation", "moderated")
_TRAIT = ("name", "fixed", "center", "scale")
_MODERATOR = ("name", "reference", "scale", "range")


class _Families(NamedTuple):
    """Of the families, only each trait's number of levels is known."""

    sizes: tuple[int, ...]

    def __getattr__(self, name: str) -> Any:
        return getattr(NO_ROWS, name)


class _Structure(NamedTuple):
    """Of a family's covariance, only the kind of components is known."""

    components: Components

    def __getattr__(self, name: str) -> Any:
        return getattr(NO_ROWS, name)


@dataclass(frozen=True, eq=False)
class _SavedMaximum(TwinMaximum):
    """The components with their slopes in the parameters, which is all the delta method needs."""

    record: Record = field(kw_only=True)
    kind: Components = field(kw_only=True)

    @property
    def structure(self) -> Any:
        return _Structure(self.kind)

    @property
    def component_params(self) -> Floats:
        return self.point[: self.component_slopes.shape[-1]]

    @property
    def components(self) -> Floats:
        return self.record["components"]

    @property
    def component_slopes(self) -> Floats:
        return self.record["slopes"]


@dataclass(frozen=True, eq=False)
class _SavedModels(TwinModels):
    reason: str = ""

    @property
    def why_wald(self) -> str:
        return self.reason

    def find(self, spec: TwinSpecification) -> TwinMaximum | None:
        refuse()


@dataclass(frozen=True, eq=False)
class _SavedEstimate(TwinEstimate):
    record: Record = field(kw_only=True)

    @cached_property
    def fit(self) -> TwinMaximum:
        return self._read_maximum(self.record["maximum"])

    @cached_property
    def errors_from(self) -> TwinMaximum | None:
        return self.record["errors_from"] and self._read_maximum(self.record["errors_from"])

    @property
    def nobs(self) -> float:
        return self.record["nobs"]

    @property
    def limits_by_paths(self) -> bool:
        return bool(self.record.get("limits_by_paths", False))

    @cached_property
    def parameters(self) -> ParameterTable:
        table = read_parameters(self.record["parameters"])
        terms = self.terms(table, range(len(self.sample.traits)))
        return replace(table, terms=terms, own_limits=self._share_limits)

    def difference_in_data(self, other: TwinEstimate) -> str:
        refuse("Use wald_test() on the larger fit, or read each fit's llf and aic.")

    def _profile_shares(self, alpha: float) -> Floats:
        if self.record["share_limits"] is None:
            self.refuse_profiles()
            refuse()
        return ByAlpha(self.record["share_limits"])(alpha)

    def _read_maximum(self, record: Record) -> TwinMaximum:
        return _SavedMaximum(
            model=NO_ROWS,
            point=record["values"],
            value=NO_ROWS,
            covariance=record["covariance"],
            singular=record["singular"],
            on_bound=record["on_bound"],
            variance=read_variance(record["variance"]),
            least_squares=NO_ROWS if self.record["estimator"] == "dwls" else None,
            record=record,
            kind=self.spec.components(self.sample),
        )


@dataclass(frozen=True, repr=False, eq=False)
class SavedTwinResult(TwinResult):
    """A twin model that was loaded. The file has what other models of the families would give."""

    _estimate: _SavedEstimate

    @property
    def correlations(self) -> pd.DataFrame:
        if (records := self._estimate.record["correlations"]) is None:
            refuse("The model that leaves the correlations free had no maximum.")
        return read_frame(ByAlpha(records)(self._alpha))

    @property
    def implied_correlations(self) -> pd.Series:
        return read_frame(self._estimate.record["implied_correlations"])["implied"]

    @property
    def pairs(self) -> pd.DataFrame:
        pairs = read_frame(self._estimate.record["pairs"])
        return pairs.set_axis(pairs.index.infer_objects())

    def _document(self) -> Document:
        return read_page(ByAlpha(self._estimate.record["pages"])(self._alpha))


@dataclass(frozen=True, repr=False, eq=False)
class SavedMultivariateTwinResult(SavedTwinResult, MultivariateTwinResult):
    """A loaded model of several traits."""


@dataclass(frozen=True, repr=False, eq=False)
class SavedModeratedTwinResult(SavedTwinResult, ModeratedTwinResult):
    """A loaded model with a moderator."""


def write_twin(result: TwinResult) -> Record:
    estimate, limits = result._estimate, None
    if estimate.profiled:
        shares = np.arange(len(estimate.share_index))
        limits = at_each_alpha(lambda alpha: estimate._share_limits(shares, alpha))
    return {
        "model": to_record(estimate.spec, _MODEL),
        "estimator": "fiml" if estimate.fit.least_squares is None else "dwls",
        "no_likelihood_ratio": estimate.models.why_wald,
        "data": _write_sample(estimate.sample),
        "nobs": estimate.nobs,
        "llf": estimate.llf,
        "n_params": estimate.n_params,
        "parameters": write_parameters(estimate.parameters),
        "maximum": _write_maximum(estimate.fit),
        "errors_from": estimate.errors_from and _write_maximum(estimate.errors_from),
        "share_limits": limits,
        "limits_by_paths": estimate.limits_by_paths,
        "pairs": write_frame(result.pairs),
        "correlations": _write_correlations(result),
        "implied_correlations": write_frame(result.implied_correlations.to_frame()),
        "pages": at_each_alpha(lambda alpha: write_page(result.summary(alpha)._document())),
    }


def read_twin(record: Record) -> TwinResult:
    sample = _read_sample(record["data"])
    spec = TwinSpecification(**from_record(record["model"], _MODEL))
    models = _SavedModels(sample, reason=record["no_likelihood_ratio"])
    estimate = _SavedEstimate(models, spec, record["llf"], record["n_params"], record=record)
    if len(sample.traits) > 1:
        return SavedMultivariateTwinResult(estimate)
    return SavedModeratedTwinResult(estimate) if spec.moderated else SavedTwinResult(estimate)


def _write_correlations(result: TwinResult) -> list[Record] | None:
    try:
        return at_each_alpha(lambda alpha: write_frame(result.summary(alpha).correlations))
    except OrdregError:  # the fit stands even if the model that leaves them free has no maximum
        return None


def _write_maximum(fit: TwinMaximum) -> Record:
    return {
        "values": fit.point,
        "covariance": fit.covariance,
        "variance": write_variance(fit.variance),
        "components": fit.components,
        "slopes": fit.component_slopes,
        "singular": fit.singular,
        "on_bound": fit.on_bound,
    }


def _write_sample(sample: TwinSample) -> Record:
    covariates, moderator = sample.covariates, sample.moderator
    return {
        "traits": [
            to_record(trait, _TRAIT) | {"levels": list(trait.levels)} for trait in sample.traits
        ],
        "sexes": list(sample.sexes),
        "thresholds_by_sex": sample.by_sex,
        "moderator": moderator and to_record(moderator, _MODERATOR),
        "ascertainment": str(sample.ascertainment or ""),
        "covariates": list(covariates.names),
        "center": covariates.center,
        "terms": [
            {"factors": [_write_factor(factor) for factor in term.factors], "columns": columns}
            for term, columns in covariates.terms.items()
        ],
        "subpop": sample.subpop,
        "notes": list(sample.notes),
    }


def _read_sample(record: Record) -> TwinSample:
    traits = tuple(
        Trait(levels=tuple(one["levels"]), **from_record(one, _TRAIT)) for one in record["traits"]
    )
    terms = {Term(tuple(map(_read_factor, t["factors"]))): t["columns"] for t in record["terms"]}
    families: Any = _Families(tuple(len(trait.levels) for trait in traits))
    moderator = record["moderator"]
    return TwinSample(
        families,
        traits,
        groups=NO_ROWS,
        sexes=tuple(record["sexes"]),
        by_sex=record["thresholds_by_sex"],
        moderator=moderator and Moderator(**from_record(moderator, _MODERATOR)),
        ascertainment=record["ascertainment"] or None,
        covariates=TwinCovariates(tuple(record["covariates"]), NO_ROWS, record["center"], terms),
        notes=tuple(record["notes"]),
        subpop=record["subpop"],
    )


def _write_factor(factor: Expression) -> Record:
    """Only its names, since a twin model predicts nothing from new rows."""
    is_factor = bool(factor.factors) and not factor.series
    return {"label": factor.label, "variables": list(factor.variables), "is_factor": is_factor}


def _read_factor(record: Record) -> Expression:
    label, variables = record["label"], {name: name for name in record["variables"]}
    if record["is_factor"]:
        return Expression(label, label, None, {}, variables)
    return Expression(label, label, None, variables)
