"""The summary of a fit."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ordreg.data.columns import number_in
from ordreg.errors import check_fraction, in_formula, plural
from ordreg.regression.estimate import Estimate, TermParameters
from ordreg.regression.sample import Description
from ordreg.report.document import Document, Facts, Items, Table
from ordreg.report.estimates import estimate_rows, estimate_table
from ordreg.report.printable import Printable

_MOST_LEVELS = 12
_MOST_COLUMNS = 40  # of one term
_ENDS = 3


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """A fit's report. It prints as text or HTML; see `as_latex` and `as_markdown` too."""

    document: Document

    def _document(self) -> Document:
        return self.document


def summarize(estimate: Estimate, alpha: float) -> Summary:
    check_fraction("alpha", alpha)
    description = estimate.description
    facts = (
        ("Formula", description.specification.formula.text),
        ("Levels", _levels(description, estimate.is_ordered)),
        *_scores(description),
        ("Observations", _observations(description)),
        *_references(description),
        *_scale_anchors(description),
        *((("Offset", offset),) if (offset := description.options.offset) else ()),
        *estimate.facts,
        *_errors(description),
        *_fit_statistics(estimate),
    )
    shown = partial(_estimates, estimate, alpha)
    table, shortened = parameter_table(estimate.sections, estimate.terms, shown, alpha)
    notes = [*estimate.notes, *["tidy() lists every parameter."] * shortened]
    notes += _design_notes(description)
    if (description.n_clusters or math.inf) < 20:
        notes.append("With under 20 clusters, cluster-robust errors tend to be too small.")
    return Summary(
        Document(
            estimate.title, (Facts(facts), table, estimate.reading, Items("Notes", tuple(notes)))
        )
    )


def _levels(description: Description, ordered: bool) -> str:
    names, counts = description.level_names, description.counts
    if len(names) > _MOST_LEVELS:
        return f"{len(names):,} levels" + f", from {names[0]} to {names[-1]}" * ordered
    joint = " < " if ordered else ", "
    return joint.join(f"{name} ({count:,.0f})" for name, count in zip(names, counts, strict=True))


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


def _references(description: Description) -> list[tuple[str, str]]:
    predictors = description.predictors
    levels = predictors.x.reference_levels() | predictors.z.reference_levels()
    text = ", ".join(f"{name} = {level}" for name, level in levels.items())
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


def _design_notes(description: Description) -> list[str]:
    notes, options, predictors = [], description.options, description.predictors
    if moved := [factor for factor in predictors.z.factors.values() if any(factor.anchors)]:
        notes.append(
            "Slopes and thresholds are in units of the latent scale at its anchor: the mean of a "
            "number, and the reference of a factor or a two-valued column. R's clm and Stata "
            f"anchor at zero; for their numbers, write anchor({moved[0].expression.text}, 0) in "
            "scale=."
        )
    strata = options.strata
    survey = options.sampling_weights is not None or options.cluster is not None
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
    if options.sampling_weights is not None:
        text += f", with sampling weights {options.sampling_weights}"
    return text


def _errors(description: Description) -> list[tuple[str, str]]:
    options = description.options
    if not options.sandwich_reason:
        return []
    text = "design-based" if options.sampling_weights or options.strata else "robust (sandwich)"
    if description.n_clusters:
        column = options.cluster or description.specification.formula.group
        text += f", {description.n_clusters:,} clusters in {column}"
    if description.n_strata:
        text += f", {description.n_strata:,} strata in {options.strata}"
    return [("Standard errors", text)]


def _fit_statistics(estimate: Estimate) -> list[tuple[str, str]]:
    explained = 1 - estimate.llf / estimate.llnull
    likelihood = (
        f"{estimate.llf:.2f} (null {estimate.llnull:.2f}, McFadden R2 {explained + 0.0:.3f})"
    )
    if not estimate.df_model:
        likelihood = f"{estimate.llf:.2f}"
    criteria = f"{estimate.aic:.2f}, {estimate.bic:.2f} ({plural(estimate.n_params, 'parameter')})"
    pseudo = estimate.description.options.not_a_likelihood
    return [
        ("Log pseudo-likelihood" if pseudo else "Log-likelihood", likelihood),
        ("AIC, BIC", f"not defined with {estimate.no_aic}" if estimate.no_aic else criteria),
    ]


def parameter_table(
    sections: Mapping[str, slice],
    terms: Sequence[TermParameters],
    estimates: Callable[[slice], pd.DataFrame],
    alpha: float = 0.05,
) -> tuple[Table, bool]:
    """The estimates under their headings, and whether any were left out."""
    hidden = np.zeros(max(part.stop for part in sections.values()), dtype=bool)
    for term in terms:
        if len(term.indices) > _MOST_COLUMNS:
            hidden[term.indices[_ENDS:-_ENDS]] = True
    table, rows = estimate_rows({}, alpha), []
    for heading, part in sections.items():
        start, stop, _ = part.indices(len(hidden))
        thresholds = heading.startswith("Thresholds")
        if thresholds and stop - start >= _MOST_LEVELS:
            hidden[start + _ENDS : stop - _ENDS] = True
        edges = [start, *(start + 1 + np.flatnonzero(np.diff(hidden[part]))), stop]
        for a, b in itertools.pairwise(edges):
            if a < b and hidden[a]:
                rows.append((f"... {b - a:,} more", *[""] * (len(table.header) - 1)))
            elif a < b:
                shown = estimates(slice(a, b))
                # Whether a threshold is zero depends on where the predictors' zeros lie.
                shown = shown.assign(statistic=math.nan) if thresholds else shown
                rows.extend(estimate_rows({heading * int(a == start): shown}, alpha).rows)
    return replace(table, rows=tuple(rows)), bool(hidden.any())


def _estimates(estimate: Estimate, alpha: float, part: slice) -> pd.DataFrame:
    errors = np.sqrt(estimate.covariance.diagonal(part))
    return estimate_table(estimate.params[part], errors, estimate.names[part], alpha)
