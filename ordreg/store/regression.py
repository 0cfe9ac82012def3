"""The record of a regression of any family. `mixed.py` adds that of its random terms."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ordreg.data.censoring import Censoring
from ordreg.data.formulas.formula import Formula, OneColumn, RandomTerm, Term
from ordreg.data.formulas.predictors import Predictors
from ordreg.data.formulas.terms import Design
from ordreg.numerics.arrays import Floats
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Family, Wording
from ordreg.regression.families.choice import choose_family
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.maximum_likelihood import FamilyEstimate
from ordreg.regression.options import Options, Specification
from ordreg.regression.reduced_bias import FirthEstimate
from ordreg.regression.results.base import Fit
from ordreg.regression.results.multinomial import MultinomialFit
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.results.stereotype import StereotypeFit
from ordreg.regression.sample import Description, SelectionStep
from ordreg.sampling.survey import Survey
from ordreg.store.absent import NO_ROWS, refuse
from ordreg.store.covariances import (
    read_covariance,
    read_variance,
    write_covariance,
    write_variance,
)
from ordreg.store.predictors import (
    Functions,
    read_expression,
    read_predictors,
    write_expression,
    write_predictors,
)
from ordreg.store.values import Record, as_given, from_record, shaped, to_record

# The arguments of `fit` and of `Survey` that are stored as they were given.
_OPTIONS = (
    *("levels", "scores", "freq_weights", "sampling_weights", "cluster", "strata", "subpop"),
    *("robust", "group_weights"),
)
_SURVEY = ("weights", "strata", "cluster", "fpc", "replicates", "method", "rho", "scale", "lonely")
_STEP = ("term", "slopes", "statistic", "df", "df_denom", "p_value")
_CENSORING = ("n_left", "n_right", "n_interval", "limits", "has_ranges", "is_restricted")
_RESULTS = {"multinomial": MultinomialFit, "stereotype": StereotypeFit}


class RowResults(NamedTuple):
    """What a fit works out from its rows on first use."""

    llnull: float
    wording: Record
    cautions: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Saved(Estimate):
    """A regression that was loaded. It answers from the file where others go to their rows."""

    findings: RowResults = field(kw_only=True)

    @property
    def llnull(self) -> float:
        return self.findings.llnull

    @property
    def cautions(self) -> tuple[str, ...]:
        return self.findings.cautions

    @property
    def notes(self) -> tuple[str, ...]:
        return self.findings.notes

    @property
    def wording(self) -> Wording:
        own = self.findings.wording
        return self.independent.family.wording(self.description.labels)._replace(
            title=own["title"],
            variant=own["variant"],
            reading=own["reading"],
            facts=tuple(map(tuple, own["facts"])),
        )

    @property
    def fitted_rows(self) -> FittedRows:
        refuse()

    def refuse_if_loaded(self, advice: str) -> None:
        refuse(advice)

    def difference_in_data(self, other: Estimate) -> str:
        refuse("Use wald_test() on the larger fit, or read each fit's llf and aic.")


@dataclass(frozen=True, eq=False)
class SavedEstimate(Saved, FamilyEstimate):
    family: Any
    null_constants: Floats = field(kw_only=True)
    root_without_design: Floats | None = field(kw_only=True)

    @property
    def model_root(self) -> Floats:
        root = self.root_without_design
        return self.covariance.root if root is None else root

    @property
    def null_params(self) -> Floats:
        return self.null_constants


@dataclass(frozen=True, eq=False)
class SavedFirth(SavedEstimate, FirthEstimate):
    """Its tests are Wald's."""


def write_regression(fit: Fit) -> Record:
    estimate = fit._estimate
    # The formula comes first, so that one which cannot be stored is refused before any refit.
    description = _write_description(estimate.description)
    family, wording = estimate.independent.family, estimate.wording
    is_design_based = estimate.description.variance.is_design_based
    return {
        "model": {**family.arguments, "method": estimate.method},
        **description,
        "parameters": {"names": list(estimate.names), "values": estimate.params},
        "covariance": write_covariance(estimate.covariance),
        "model_root": estimate.independent.model_root if is_design_based else None,
        "n_params": estimate.n_params,
        "llf": estimate.llf,
        "llnull": estimate.llnull,
        "null_parameters": estimate.independent.null_params,
        "iterations": estimate.iterations,
        "distributed": estimate.in_memory is None,
        "wording": {
            "title": wording.title,
            "variant": wording.variant,
            "reading": wording.reading,
            "facts": [list(fact) for fact in wording.facts],
        },
        "cautions": list(estimate.cautions),
        "notes": list(estimate.notes),
    }


def read_regression(record: Record, functions: Functions) -> Fit:
    estimate = read_estimate(record, read_description(record, functions))
    size = estimate.family.layout.size
    estimate = replace(
        estimate,
        params=shaped(estimate.params, size),
        covariance=read_covariance(record["covariance"], size),
    )
    return _RESULTS.get(record["model"]["family"], OrdinalFit)(estimate)


def read_estimate(record: Record, description: Description) -> SavedEstimate:
    """All but the covariance, for a fit without random terms."""
    kind = {"ml": SavedEstimate, "firth": SavedFirth}[record["model"]["method"]]
    findings = RowResults(
        record["llnull"], record["wording"], tuple(record["cautions"]), tuple(record["notes"])
    )
    return kind(
        description=description,
        in_memory=None if record["distributed"] else NO_ROWS,
        family=_read_family(record["model"], description),
        params=record["parameters"]["values"],
        covariance=NO_ROWS,
        llf=record["llf"],
        n_params=record["n_params"],
        iterations=record["iterations"],
        solution=NO_ROWS,
        findings=findings,
        null_constants=record["null_parameters"],
        root_without_design=record["model_root"],
    )


def _read_family(model: Record, description: Description) -> Family:
    if model["family"] == "multinomial":
        return Multinomial.shaped(description.shape)
    direction = model.get("direction", "forward")
    make = choose_family(model["family"], model["link"], direction, model["thresholds"])
    return make(description.shape)


def _write_description(description: Description) -> Record:
    specification, options = description.specification, description.options
    survey = options.survey and {key: _listed(getattr(options.survey, key)) for key in _SURVEY}
    return {
        "formula": specification.formula.text,
        "response": {
            **write_expression(specification.response),
            "levels": list(description.levels),
            "declared_levels": list(description.declared_levels),
            "counts": description.counts,
            "ordered": description.ordered,
            "censoring": description.censoring and to_record(description.censoring, _CENSORING),
        },
        "predictors": write_predictors(description.predictors),
        "nonparallel": [
            {"term" if isinstance(part, Term) else "column": part.label}
            for part in specification.nonparallel
        ],
        "random_terms": [
            {"group": list(term.group), "intercept": term.intercept, "correlated": term.correlated}
            for term in specification.formula.random
        ],
        "options": {key: as_given(getattr(options, key)) for key in _OPTIONS} | {"survey": survey},
        "n_rows": description.n_rows,
        "variance": write_variance(description.variance),
        "data_notes": list(description.notes),
        "selection": [to_record(step, _STEP) for step in description.selection],
    }


def read_description(record: Record, functions: Functions) -> Description:
    response, predictors = record["response"], read_predictors(record["predictors"], functions)
    return Description(
        _read_specification(record, predictors, functions),
        predictors,
        tuple(response["levels"]),
        tuple(response["declared_levels"]),
        shaped(response["counts"], len(response["levels"])),
        record["n_rows"],
        read_variance(record["variance"]),
        tuple(record["data_notes"]),
        response["ordered"],
        response["censoring"] and Censoring(**from_record(response["censoring"], _CENSORING)),
        tuple(SelectionStep(**from_record(step, _STEP)) for step in record["selection"]),
    )


def _read_specification(
    record: Record, predictors: Predictors, functions: Functions
) -> Specification:
    """From the stored terms. The formula's own text is only ever printed."""
    random = tuple(
        RandomTerm(tuple(term["group"]), term["intercept"], _terms(slopes), term["correlated"])
        for term, slopes in zip(record["random_terms"], predictors.random_terms, strict=True)
    )
    response, terms = read_expression(record["response"], functions), _terms(predictors.x)
    by_label = {term.label: term for term in terms}
    nonparallel = tuple(
        by_label[part["term"]] if "term" in part else OneColumn(part["column"])
        for part in record["nonparallel"]
    )
    given = record["options"]
    survey = given["survey"] and Survey(**from_record(given["survey"], _SURVEY))
    options = Options(**from_record(given, _OPTIONS), offset=predictors.offset, survey=survey)
    formula = Formula(record["formula"], (response,), terms, random)
    return Specification(formula, nonparallel, _terms(predictors.z), options, predictors.missing)


def _terms(design: Design) -> tuple[Term, ...]:
    return tuple(dict.fromkeys(piece.term for piece in design.pieces))


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
