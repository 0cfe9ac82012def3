"""Fitted results as the columns of a table, with the notes that say what they are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable, TermParameters, ratio_heading
from ordreg.core.pooled.result import Pooled
from ordreg.core.result import Result
from ordreg.core.roles import SLOPES, Role
from ordreg.errors import OrdregError, check_choice
from ordreg.paper.latent_words import latent_sentences, parameter_name
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.summary import variance_text
from ordreg.regression.parameter_words import (
    NamedParameter,
    count_of_ratios,
    level_words,
    named_parameters,
)
from ordreg.regression.results.base import Fit
from ordreg.report.estimates import exponentiated
from ordreg.report.side_by_side import EstimateColumn, Figures
from ordreg.report.words import Words

# Each statistic's name in the table, and its format.
STATISTICS = {
    "nobs": ("Observations", ",.0f"),
    "groups": ("Groups", ",.0f"),
    "n_imputations": ("Imputations", ",.0f"),
    "llf": ("Log-likelihood", ".1f"),
    "aic": ("AIC", ".1f"),
    "bic": ("BIC", ".1f"),
    "prsquared": ("McFadden R\N{SUPERSCRIPT TWO}", "z.3f"),
    "chisq": ("Chi-square", ".2f"),
    "df": ("Degrees of freedom", ",.0f"),
    "cfi": ("CFI", ".3f"),
    "tli": ("TLI", ".3f"),
    "rmsea": ("RMSEA", ".3f"),
    "srmr": ("SRMR", ".3f"),
}
_FIT_INDICES = {"chisq", "df", "cfi", "tli", "rmsea", "srmr"}
# For the roles that random terms add to a model, so that fits with different terms share rows.
_RANDOM = Role("Random effects")
_MOST_THRESHOLDS = 11  # that a table shows unless it is asked to
_MOST_LEVELS = 12  # that a note lists


@dataclass(frozen=True)
class TableOptions:
    """What to take from each fit. The attributes are those of `ordreg.table`."""

    words: Words
    odds_ratios: bool
    alpha: float
    method: str
    terms: Sequence[str] | None
    thresholds: bool | None
    statistics: Sequence[str] | None
    needs_limits: bool


def fit_columns(
    fits: Mapping[str, Result], options: TableOptions
) -> tuple[list[list[EstimateColumn]], list[str]]:
    """Each fit's columns, of which a multinomial has one for each level; and the table's notes."""
    estimates = {heading: _estimate_of(fit) for heading, fit in fits.items()}
    regressions = [one for one in estimates.values() if one is not None]
    if options.odds_ratios and len(regressions) < len(fits):
        raise OrdregError("Only regressions have odds ratios.")
    known = {name: None for fit in fits.values() for name in _term_names(fit._parameters)}
    for term in options.terms or ():
        check_choice("term", term, known)
    order = [name for one in regressions for name in one.description.predictors.variables]
    several_responses = len({one.description.response for one in regressions}) > 1
    columns, sentences = [], {}
    for heading, fit in fits.items():
        estimate, response = estimates[heading], ""
        if estimate is not None and several_responses:
            response = options.words.expression(estimate.description.response)
        columns.append(_columns(fit, (heading, response), options, order))
        sentences[heading] = _sentences(fit, options)
    _order_statistics([first for first, *_ in columns], options)
    return columns, [*shared_notes(sentences), *_comparison_note(fits, options)]


def _unpooled(fit: Result) -> Result:
    """The fit itself, or the first imputation's."""
    return fit.fits[0] if isinstance(fit, Pooled) else fit


def _estimate_of(fit: Result) -> Estimate | None:
    """That of a regression, or of the first imputation's; None for other kinds of result."""
    one = _unpooled(fit)
    return one._estimate if isinstance(one, Fit) else None


def _is_mixed(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.independent is not estimate


def _term_names(parameters: ParameterTable) -> list[str]:
    variables = [name for term in parameters.terms for name in term.term.variables]
    return [*parameters.terms_by_name, *variables] or list(parameters.names)


def _columns(
    fit: Result, headings: tuple[str, str], options: TableOptions, order: Sequence[str]
) -> list[EstimateColumn]:
    estimate, parameters = _estimate_of(fit), fit._parameters
    if estimate is None:
        names = (parameter_name(_unpooled(fit), x, options.words) for x in parameters.names)
        named = [NamedParameter(name, i) for i, name in enumerate(names)]
    else:
        named = named_parameters(estimate, parameters, options.words, order)
    is_shown = _shown(parameters, options, estimate is not None)
    n_ratios = count_of_ratios(estimate) if estimate is not None and options.odds_ratios else 0
    figures = _figures(fit, np.flatnonzero(is_shown), n_ratios, options)
    by_level = estimate is not None and estimate.independent.family.layout.x_by_level
    levels = {one.at_number: one.at for one in named if one.at} if by_level else {-1: ""}
    quantity = "Odds ratio" if options.odds_ratios else "Estimate"
    columns = {j: EstimateColumn((*headings, level), quantity) for j, level in levels.items()}
    # Slopes that come first stand right under the header, and need no heading.
    before_slopes = takewhile(lambda role: role != SLOPES, parameters.roles)
    slopes_lead = not any(role.heading and parameters.roles[role] for role in before_slopes)
    for one in named:
        if not is_shown[one.position]:
            continue
        role = parameters.role_of(one.position)
        if estimate is not None and _is_random(role, estimate):
            role = _RANDOM
        section = _section(role, one.position < n_ratios, options)
        if role == SLOPES and slopes_lead:
            section = ""
        if one.is_reference:
            for column in columns.values():
                column.add(section, one.name, None)
        elif by_level:
            columns[one.at_number].add(section, one.name, figures[one.position])
        else:
            columns[-1].add(section, one.in_rows, figures[one.position])
    found = list(columns.values())
    found[0].statistics = _statistics(fit, options)
    return found


def _is_random(role: Role, estimate: Estimate) -> bool:
    return _is_mixed(estimate) and role not in estimate.independent.parameters.roles


def _section(role: Role, is_ratio: bool, options: TableOptions) -> str:
    """Under a header that says `Odds ratio`, a section that holds none must say so."""
    if options.odds_ratios:
        return ratio_heading(role) if is_ratio else f"{role.heading} (not exponentiated)"
    return role.heading


def _shown(parameters: ParameterTable, options: TableOptions, is_regression: bool) -> np.ndarray:
    """Which parameters the table has."""
    shown = np.ones(len(parameters), dtype=bool)
    if options.terms is not None and is_regression:
        for term in _omitted_terms(parameters, options.terms):
            shown[term.indices] = False
    elif options.terms is not None:
        shown = np.isin(parameters.names, options.terms)
    last = list(parameters.spans)[-1]  # a regression's thresholds or intercepts
    for role, span in parameters.spans.items():
        if role.is_threshold or (is_regression and role is last):
            few = parameters.roles[role] <= _MOST_THRESHOLDS
            shown[span] &= few if options.thresholds is None else options.thresholds
    return shown


def _omitted_terms(parameters: ParameterTable, wanted: Sequence[str]) -> list[TermParameters]:
    """A term is shown if it is named, or if all its variables are."""
    named = {term.label for name, term in parameters.terms_by_name.items() if name in wanted}
    return [
        term
        for term in parameters.terms
        if term.label not in named and not set(term.term.variables) <= set(wanted)
    ]


def _figures(
    fit: Result, positions: np.ndarray, n_ratios: int, options: TableOptions
) -> dict[int, Figures]:
    """The figures of the parameters at `positions`. Limits are costly, and found only if shown."""
    parameters, found = fit._parameters, dict[int, Figures]()
    if not options.needs_limits:
        parameters = replace(parameters, own_limits=None)
    for role, span in parameters.spans.items():
        own = positions[(span.start <= positions) & (positions < span.stop)]
        if not len(own):
            continue
        table = parameters.rows(role, options.alpha).iloc[own - span.start].copy()
        if role.is_threshold:
            table["p_value"] = math.nan
        elif options.method != "wald" and options.needs_limits and role.interval == "linear":
            table[["conf_low", "conf_high"]] = _profiles(fit, table.index, options)
        if span.stop <= n_ratios:
            table = exponentiated(table)
        found |= dict(zip(own.tolist(), Figures.of_rows(table), strict=True))
    return found


def _profiles(fit: Any, labels: pd.Index, options: TableOptions) -> np.ndarray:
    if _estimate_of(fit) is None:
        raise OrdregError("method='profile' is for regressions.")
    return fit.conf_int(options.alpha, options.method, list(labels)).loc[labels].to_numpy()


def _statistics(fit: Result, options: TableOptions) -> dict[str, str]:
    """The fit's statistics for the foot of the table.

    Unless they are asked for by name, it leaves out a pseudo-likelihood, and the pseudo-R-squared
    of a mixed model, which needs a slow fit without predictors.
    """
    estimate, keys = _estimate_of(fit), options.statistics
    if keys is None:
        unwanted = set()
        if not fit._parameters.variance.has_likelihood:
            unwanted = {"llf", "prsquared"}
        elif _is_mixed(estimate):
            unwanted = {"prsquared"}
        if getattr(_unpooled(fit), "estimator", None) == "ml":
            unwanted |= _FIT_INDICES  # which are those of another fit, by least squares
        keys = [key for key in STATISTICS if key not in unwanted]
    found = {}
    for key in keys:
        name, spec = STATISTICS[key]
        if key == "groups":
            values = _group_counts(fit, options.words)
        elif key in _FIT_INDICES:
            values = {name: getattr(fit, "fit_indices", {}).get(key)}
        else:
            values = {name: getattr(fit, key, None)}
        for label, value in values.items():
            if isinstance(value, Real) and math.isfinite(value):
                found[label] = format(value, spec)
    return found


def _order_statistics(columns: Sequence[EstimateColumn], options: TableOptions) -> None:
    """Give every column all the statistics, so that fits with different ones keep their order."""
    keys = list(STATISTICS if options.statistics is None else options.statistics)
    key_of = {name: key for key, (name, _) in STATISTICS.items()}
    names = list(dict.fromkeys(name for column in columns for name in column.statistics))
    names.sort(key=lambda name: keys.index(key_of.get(name, "groups")))
    for column in columns:
        column.statistics = {name: column.statistics.get(name, "") for name in names}


def _group_counts(fit: Result, words: Words) -> dict[str, Any]:
    counts: dict[str, Any] = {}
    estimate: Any = _estimate_of(fit)
    if _is_mixed(estimate):
        for grouping, count in zip(estimate.random.groupings, estimate.n_groups, strict=True):
            counts[f"Groups: {words.label(grouping.name)}"] = int(count)
    return counts | {"Clusters": _unpooled(fit)._parameters.variance.n_clusters}


def _sentences(fit: Result, options: TableOptions) -> list[str]:
    """What a reader must know of one fit."""
    estimate, sentences = _estimate_of(fit), latent_sentences(_unpooled(fit))
    if estimate is not None:
        sentences += [*_model_sentences(estimate, options), *_table_sentences(estimate, options)]
    if errors := fit._parameters.variance.text if estimate is None else variance_text(estimate):
        sentences.append(f"Standard errors: {options.words.design(errors)}.")
    if isinstance(fit, Pooled):
        sentences += ["Pooled by Rubin's rules.", *fit._cautions]
    return sentences + fit._parameters.untested_notes()


def _model_sentences(estimate: Estimate, options: TableOptions) -> list[str]:
    description, words = estimate.description, options.words
    levels, is_ordered = level_words(description, words), estimate.family.is_ordered
    scale = (" < " if is_ordered and description.censoring is None else ", ").join(levels)
    if len(levels) > _MOST_LEVELS:
        scale = f"{len(levels):,} levels"
    response = words.expression(description.response)
    sentences = [f"{estimate.wording.title}.", f"{response}: {scale}."]
    if is_ordered:
        upward = "Odds ratios above 1" if options.odds_ratios else "Positive coefficients"
        sentences.append(f"{upward} mean higher levels.")
    if options.odds_ratios and estimate.wording.odds:
        sentences.append(f"The odds are of {estimate.wording.odds}.")
    if _is_mixed(estimate):
        sentences.append("Estimates are conditional on the random effects.")
    if description.selection:
        sentences.append("Stepwise tests chose the non-parallel terms; errors ignore that choice.")
    if (weights := description.options.plan.survey.weights) is not None:
        sentences.append(f"Weighted by {words.variable(weights)}.")
    if (subpop := description.options.subpop) is not None:
        sentences.append(f"Subpopulation: {words.variable(subpop)}.")
    return [*sentences, *estimate.cautions]


def _table_sentences(estimate: Estimate, options: TableOptions) -> list[str]:
    """How the intervals were found, and what was left out."""
    parameters, sentences = estimate.parameters, []
    if options.method == "profile" and options.needs_limits and not estimate.no_likelihood_ratio:
        sentences.append("The slopes' intervals are from the profile likelihood.")
    if options.terms is not None and (omitted := _omitted_terms(parameters, options.terms)):
        names = dict.fromkeys(options.words.label(term.term.label) for term in omitted)
        sentences.append(f"Also in the model: {', '.join(names)}.")
    *_, (constants, count) = parameters.roles.items()
    if options.thresholds is None and count > _MOST_THRESHOLDS:
        sentences.append(f"{constants.heading} are not shown.")
    return sentences


def shared_notes(sentences: Mapping[str, list[str]]) -> list[str]:
    """What holds for every part of a table, once; then the rest after the headings concerned."""
    holders: dict[str, list[str]] = {}
    for heading, own in sentences.items():
        for sentence in dict.fromkeys(own):
            holders.setdefault(sentence, []).append(heading)
    by_holders: dict[tuple[str, ...], list[str]] = {tuple(sentences): []}
    for sentence, headings in holders.items():
        by_holders.setdefault(tuple(headings), []).append(sentence)
    common, *others = by_holders.items()
    return [*common[1], *(f"{', '.join(headings)}: {' '.join(own)}" for headings, own in others)]


def _comparison_note(fits: Mapping[str, Result], options: TableOptions) -> list[str]:
    """Readers compare the likelihoods in a row, which is wrong if the fits have other rows."""
    asked = STATISTICS if options.statistics is None else options.statistics
    sizes = {
        fit.nobs
        for fit in fits.values()
        if isinstance(fit, Fit) and not fit._estimate.no_aic and {"llf", "aic", "bic"} & {*asked}
    }
    if len(sizes) < 2:
        return []
    return ["Likelihoods, AIC and BIC compare only fits to the same observations."]
