"""The summary of a fit."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordreg.core.parameters import PLAIN, ParameterTable, View
from ordreg.core.roles import Role
from ordreg.data.labels import number_in
from ordreg.errors import check_flag, check_fraction, in_formula, in_words, plural
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.null_test import MOST_IN_SUMMARY, null_test
from ordreg.regression.parameter_words import count_of_ratios, level_words, named_parameters
from ordreg.regression.sample import Description
from ordreg.report.document import Document, Facts, Items
from ordreg.report.printable import Printable
from ordreg.report.words import Words
from ordreg.sampling.few_clusters import BiasReduced, EstimatedCovariance, bias_reduced_text

_MOST_LEVELS = 12
INTEGRATION = "Integration"  # the fact that names the rule for random effects


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """A fit's report. It prints as text or HTML, and has `as_latex` and `to_docx`."""

    document: Document

    def _document(self) -> Document:
        return self.document


def summarize(
    estimate: Estimate,
    alpha: float,
    more_rows: Mapping[Role, pd.DataFrame] | None = None,
    remark: str = "",
    *,
    odds_ratios: bool = False,
    labels: Any = None,
) -> Summary:
    """`more_rows` are printed below those of a role, and `remark` below the table."""
    check_fraction("alpha", alpha)
    view = view_of(estimate, estimate.parameters, odds_ratios, labels)
    facts = (*model_facts(estimate, view.words), *_fit_statistics(estimate), *_null_test(estimate))
    table, shortened = estimate.parameters.printed(alpha, more_rows, view)
    notes = [*estimate.notes, *shortened, *design_notes(estimate)]
    blocks = (Facts(facts), table, remark, reading_of(estimate, view), Items("Notes", tuple(notes)))
    return Summary(Document(estimate.wording.title, blocks))


def model_facts(estimate: Estimate, words: Words, pooled: bool = False) -> list[tuple[str, str]]:
    """The model, data and design. If `pooled`, without what differs between imputations."""
    description = estimate.description
    facts = [
        ("Formula", description.specification.formula.text),
        ("Levels", _levels(description, estimate.family.is_ordered, words, counted=not pooled)),
        *_censoring(description),
        *_scores(description),
        ("Observations", _observations(description)),
        *_references(description, words),
    ]
    if not pooled:
        facts += _scale_anchors(description)
    if offset := description.options.offset:
        facts.append(("Offset", offset))
    own = [fact for fact in estimate.wording.facts if not (pooled and fact[0] == INTEGRATION)]
    return [*facts, *own, *_errors(estimate)]


def design_notes(estimate: Estimate) -> list[str]:
    """What a reader could misunderstand about the options of a fit."""
    return [*_option_notes(estimate.description), *_cluster_notes(estimate)]


def view_of(estimate: Estimate, parameters: ParameterTable, odds_ratios: bool, labels: Any) -> View:
    """The plain summary keeps the labels that `contrast` takes. One for readers is in words."""
    check_flag("odds_ratios", odds_ratios)
    if labels is None and not odds_ratios:
        return PLAIN
    words = Words.of(labels)
    named = named_parameters(estimate, parameters, words)
    names = {one.position: one.in_a_line for one in named if not one.is_reference}
    n_ratios = count_of_ratios(estimate) if odds_ratios else 0
    return View(tuple(names[i] for i in range(len(parameters))), n_ratios, words)


def reading_of(estimate: Estimate, view: View) -> str:
    """What the signs of the estimates mean."""
    if view.names is None:
        return estimate.wording.reading
    description, words = estimate.description, view.words
    labels = description.labels._replace(
        response=words.expression(description.response),
        levels=tuple(level_words(description, words)),
    )
    reading = estimate.independent.family.wording(labels).reading
    if reading and (terms := description.specification.formula.random):
        groupings = dict.fromkeys(words.label(":".join(term.group)) for term in terms)
        reading += f" {given_groups(groupings)}"
    if not view.n_ratios:
        return reading
    return f"Odds ratios are exponentials of coefficients, and are tested against 1. {reading}"


def given_groups(groupings: Iterable[str]) -> str:
    """How to read the coefficients of a model with random effects for these groupings."""
    return f"Effects are for a given {in_words(groupings)}; predictions average over groups."


def _levels(description: Description, ordered: bool, words: Words, counted: bool) -> str:
    names, counts = level_words(description, words), description.counts
    if len(names) > _MOST_LEVELS:
        span = f", from {names[0]} to {names[-1]}" if ordered else ""
        return f"{len(names):,} levels{span}"
    joint = " < " if ordered else ", "
    if description.censoring is not None:
        joint = ", "  # a level's own name may begin with <
    if description.has_ranges or not counted:
        return joint.join(names)
    return joint.join(f"{name} ({count:,.0f})" for name, count in zip(names, counts, strict=True))


def _censoring(description: Description) -> list[tuple[str, str]]:
    return [] if description.censoring is None else [("Censored", description.censoring.text)]


def _scores(description: Description) -> list[tuple[str, str]]:
    """What the levels count as in a mean, where that is neither their own value nor their rank."""
    scores = description.scores
    if scores.are_ranks or list(scores.values) == list(map(number_in, description.levels)):
        return []
    shown = [f"{score:g}" for score in scores.values]
    return [
        (
            "Scores",
            ", ".join(shown if len(shown) <= _MOST_LEVELS else [*shown[:3], "...", shown[-1]]),
        )
    ]


def _references(description: Description, words: Words) -> list[tuple[str, str]]:
    """The fact that names the reference levels, if there are any."""
    predictors = description.predictors
    levels = predictors.x.reference_levels() | predictors.z.reference_levels()
    text = ", ".join(
        f"{words.variable(x)} = {words.level(x, level)}" for x, level in levels.items()
    )
    return [("Reference", text)] if levels else []


def _scale_anchors(description: Description) -> list[tuple[str, str]]:
    """Where the latent scale is 1, if that is not at zero."""
    places = [
        f"{factor.label} = {factor.anchors[0]:.6g}"
        if len(factor.anchors) == 1
        else f"the means of {factor.label}"
        for factor in description.predictors.z.factors.values()
        if any(factor.anchors)
    ]
    return [("Scale anchored at", ", ".join(places))] if places else []


def _option_notes(description: Description) -> list[str]:
    notes, options, predictors = [], description.options, description.predictors
    if moved := [factor for factor in predictors.z.factors.values() if any(factor.anchors)]:
        notes.append(
            "Slopes and thresholds are in units of the latent scale at its anchor: the mean of a "
            "number, and the reference of a factor or a two-valued column. R's clm and Stata "
            f"anchor at zero; for their numbers, write anchor({moved[0].expression.text}, 0) in "
            "scale=."
        )
    strata = options.plan.survey.strata
    survey = options.plan.reason != "strata" or options.survey is not None
    if strata is not None and not survey and strata not in predictors.variables:
        notes.append(
            f"strata= changes only the standard errors. The model does not adjust for {strata}; "
            f"for a stratified analysis, add C({in_formula(strata)}) to the formula."
        )
    return notes


def _observations(description: Description) -> str:
    text, options = f"{description.nobs:,}", description.options
    if options.freq_weights is not None:
        text += f" in {plural(description.n_rows, 'row')}, counted by {options.freq_weights}"
    if (weights := options.plan.survey.weights) is not None:
        text += f", with sampling weights {weights}"
    return text


def _errors(estimate: Estimate) -> list[tuple[str, str]]:
    description, facts = estimate.description, []
    if (subpop := description.options.subpop) is not None:
        facts.append(("Subpopulation", subpop))
    if text := variance_text(estimate):
        facts.append(("Standard errors", text))
    return facts


def variance_text(estimate: Estimate) -> str:
    """How a design-based covariance was found, in a line; or nothing."""
    text = estimate.description.variance.text
    return bias_reduced_text(text) if isinstance(estimate.covariance, BiasReduced) else text


def _cluster_notes(estimate: Estimate) -> list[str]:
    variance = estimate.description.variance
    plain_clusters = not estimate.description.options.plan.is_survey and variance.n_clusters
    if (
        plain_clusters
        and variance.df < 20
        and not isinstance(estimate.covariance, EstimatedCovariance)
    ):
        return ["With 20 clusters or fewer, these cluster-robust errors tend to be too small."]
    return []


def _fit_statistics(estimate: Estimate) -> list[tuple[str, str]]:
    explained = 1 - estimate.llf / estimate.llnull
    likelihood = (
        f"{estimate.llf:.2f} (null {estimate.llnull:.2f}, McFadden R2 {explained + 0.0:.3f})"
    )
    if not estimate.df_model:
        likelihood = f"{estimate.llf:.2f}"
    elif math.isnan(estimate.llnull):
        likelihood = f"{estimate.llf:.2f} (the null model has no maximum)"
    criteria = f"{estimate.aic:.2f}, {estimate.bic:.2f} ({plural(estimate.n_params, 'parameter')})"
    return [
        ("Log pseudo-likelihood" if estimate.no_aic else "Log-likelihood", likelihood),
        ("AIC, BIC", f"not defined with {estimate.no_aic}" if estimate.no_aic else criteria),
    ]


def _null_test(estimate: Estimate) -> list[tuple[str, str]]:
    if not estimate.df_model or (
        estimate.no_likelihood_ratio and estimate.df_model > MOST_IN_SUMMARY
    ):
        return []
    name = "Wald test of all terms" if estimate.no_likelihood_ratio else "Likelihood ratio"
    test = null_test(estimate)
    remark = "" if estimate.no_likelihood_ratio else test.name.partition(", ")[2]
    return [(name, f"{test.outcome} ({remark})" if remark else test.outcome)]
