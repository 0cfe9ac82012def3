"""A twin model as a printed page."""

import numpy as np
import pandas as pd

from ordreg.latent.twins.components import COMPONENT_NAMES
from ordreg.latent.twins.correlations import TwinCorrelations
from ordreg.latent.twins.cross_trait import cross_trait_table
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.families import N_TWINS
from ordreg.latent.twins.parameters import SPECIFIC
from ordreg.latent.twins.sample import TwinSample
from ordreg.latent.twins.unlike import sex_in_covariates, unlike_groups
from ordreg.latent.wording import NO_INTERVAL, design_facts, invalid, level_order, likelihood_fact
from ordreg.report.document import Document, Facts, Items, frame_table
from ordreg.report.estimates import estimate_rows
from ordreg.report.hypothesis import HypothesisTest

_NEGATIVE = {
    "A": "DZ twins are more alike, beside MZ twins, than this model's genes allow",
    "C": "the DZ correlation is under half the MZ one, as dominance would make it. Try model='ADE'",
    "T": "twins are less alike than other siblings",
    "D": "the DZ correlation is over half the MZ one, as shared environment would make it. Try "
    "model='ACE'",
}
_MOST_CROSSED = 6  # traits whose components' correlations are printed


def pair_counts(sample: TwinSample) -> pd.DataFrame:
    """By group: pairs with both twins observed, those with one, and their siblings."""
    families, names = sample.counted, [group.name for group in sample.groups]
    twins = families.present[:, :N_TWINS].sum(axis=1)
    columns = {"complete": twins == 2, "incomplete": twins == 1}
    if sample.has_siblings:
        columns["siblings"] = families.present[:, N_TWINS:].sum(axis=1)
    counts = {
        k: np.bincount(families.group, families.weight * v, len(names)) for k, v in columns.items()
    }
    table = pd.DataFrame(counts, pd.Index(names, name="zygosity"))
    return table.astype(np.int64) if (table % 1 == 0).all(axis=None) else table


def twin_document(estimate: TwinEstimate, alpha: float) -> Document:
    sample, spec, n_traits = estimate.sample, estimate.spec, len(estimate.sample.traits)
    warnings = unlike_groups(estimate.models, spec)
    components = estimate.components(alpha, estimate.profiled)
    shares, *others = estimate.parameters.roles
    heading = shares.heading
    if sample.moderator is not None:
        heading += f", at {sample.moderator.name} = {sample.moderator.reference:.4g}"
    sections = {heading: _named(components, -1)}
    cross = cross_trait_table(estimate, alpha) if n_traits > 1 else None
    if cross is not None and n_traits <= _MOST_CROSSED and not spec.has_paths:
        sections["Correlations between the traits"] = (
            _named(cross, 0) if n_traits == 2 else _paired(cross)
        )
    correlations = TwinCorrelations(estimate.models, spec)
    if n_traits <= 2 and estimate.models.find(correlations.free):
        sections["Twin correlations, free of the model"] = correlations.table(alpha)
    for role in others:
        sections[role.heading] = rows = estimate.rows(role, alpha)
        if role.is_threshold:
            rows["statistic"] = np.nan
    table = estimate_rows({name: _flat(frame) for name, frame in sections.items()}, alpha)
    blocks: list = [*warnings, _facts(estimate), table]
    if cross is not None and n_traits == 2:
        parts = cross[["contribution", "contribution_error", "share"]].rename_axis(None)
        parts.columns = ["contribution", "std. error", "share"]
        whose = "liabilities" if all(sample.families.sizes) else "traits"
        blocks.append(
            frame_table(
                parts, f"Parts of the {whose}' correlation, {parts['contribution'].sum():.3f}"
            )
        )
    notes = [
        *_component_notes(estimate, components, bool(warnings)),
        *_cross_trait_notes(cross),
        *_method_notes(estimate),
        *sample.notes,
    ]
    return Document(spec.title, (*blocks, Items("Notes", tuple(notes))))


def _named(frame: pd.DataFrame, level: int) -> pd.DataFrame:
    names = {letter: f"{letter}, {name}" for letter, name in COMPONENT_NAMES.items()}
    return frame.rename(index=names, level=level % frame.index.nlevels)


def _paired(cross: pd.DataFrame) -> pd.DataFrame:
    return cross.set_axis([f"{letter}: {x} with {y}" for letter, x, y in cross.index])


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    keys = frame.index if frame.index.nlevels > 1 else zip(frame.index, strict=True)
    return frame.set_axis([": ".join(map(str, key)) for key in keys])


def _facts(estimate: TwinEstimate) -> Facts:
    sample, fit, facts = estimate.sample, estimate.fit, []
    for t, trait in enumerate(sample.traits):
        if trait.levels:
            counts = zip(trait.levels, sample.counted.totals(t)[0], strict=True)
            shown = level_order(tuple(f"{level} ({count:,.0f})" for level, count in counts))
            facts.append((f"Levels of {trait.name}" if trait.name else "Levels", shown))
        else:
            facts.append((trait.name, f"continuous, mean {trait.center:.4g}, SD {trait.scale:.4g}"))
    counts = pair_counts(sample)
    for name, complete, lone in counts[["complete", "incomplete"]].itertuples():
        rest = f", and {lone:,.0f} with one twin" if lone else ""
        label = f"{name} pairs" if isinstance(name, str) else f"Pairs of zygosity {name}"
        facts.append((label, f"{complete:,.0f}{rest}"))
    if sample.has_siblings:
        facts.append(("Siblings", f"{counts['siblings'].sum():,.0f}"))
    facts += [*sample.facts, *design_facts(fit.variance, sample.subpop)]
    if fit.least_squares is None:
        facts.append(likelihood_fact(fit.variance, estimate.llf))
    else:
        test = HypothesisTest("", "", *fit.least_squares.test[:3])
        facts += [("Estimator", "DWLS, with robust errors"), ("Scaled test of fit", test.outcome)]
    return Facts((*facts, ("Parameters", str(estimate.n_params))))


def _component_notes(
    estimate: TwinEstimate, components: pd.DataFrame, groups_differ: bool
) -> list[str]:
    fit, notes = estimate.fit, []
    for key, value, high in components[["estimate", "conf_high"]].itertuples():
        letter, of = (key[1], f" of {key[0]}") if components.index.nlevels > 1 else (key, "")
        if value < -1e-9 and letter in _NEGATIVE:
            chance = " It may be chance; bounded=True keeps components at zero or above."
            if estimate.models.why_wald:
                chance = " It may be chance."
            if high < 0:
                chance = " Its interval lies below zero, so this model does not suit the data."
            why = _NEGATIVE[letter]
            if fit.singular and (_implied(estimate) == -1).any():
                why = "an empty cell has put a correlation at -1"
            elif groups_differ:
                why, chance = "pooling groups that differ can do that", ""
            notes.append(f"{letter}{of} is negative: {why}.{chance}")
        elif fit.on_bound and value < 1e-9 and letter != "E":
            notes.append(f"{letter}{of} is on its bound of zero.")
    table = estimate.parameters
    if SPECIFIC in table.spans and (table.values[table.spans[SPECIFIC]] <= 0).any():
        notes.append("A specific share of zero is on its bound, and has no standard error.")
    return notes


def _cross_trait_notes(cross: pd.DataFrame | None) -> list[str]:
    if cross is None:
        return []
    if cross.index.nlevels == 1:
        return [f"The {k} correlation is {note}." for k, note in cross["note"].items() if note]
    notes = ["cross_trait and correlation_matrix() have the components' correlations."]
    if n_noted := (cross["note"] != "").sum():
        notes[0] += f" Of those, {n_noted} are undefined or not inside (-1, 1); its notes say why."
    return notes


def _method_notes(estimate: TwinEstimate) -> list[str]:
    sample, spec, fit, notes = estimate.sample, estimate.spec, estimate.fit, []
    if fit.singular:
        notes.append(_boundary(estimate))
    elif fit.on_bound and spec.has_paths:
        notes.append("The standard errors take what is on a bound as known. Test by compare().")
    elif fit.on_bound:
        notes.append(
            "The shares' standard errors are those of the unbounded fit. Test by compare()."
        )
    if fit.on_bound and not (fit.singular or estimate.profiled or estimate.models.why_wald):
        notes.append("Wald intervals are too wide here; conf_int(method='profile') is sharper.")
    if estimate.profiled:
        notes.append("At a boundary, the shares' intervals are by profile likelihood.")
    if (spec.bounded or spec.has_paths) and not estimate.boundary:
        notes.append("The shares cannot be negative, and their p-values are one-sided.")
    if spec.sex_limitation == "qualitative" and not fit.components[0].diagonal().all():
        notes.append("The genetic correlation is undefined, because A is zero in one sex or both.")
    elif spec.sex_limitation == "qualitative":
        notes.append(
            "A genetic correlation of 1 means that the same genes act in both sexes. Opposite-sex "
            "twins share half of it. compare() tests it."
        )
    if spec.moderated and sample.families.sizes[0] == 2:
        notes.append(
            "A binary trait cannot show a change in its total variance, so only changes in the "
            "shares are estimated, and the slope of E's path follows from the others."
        )
    if sample.families.error.any():
        notes.append("Shares and correlations are those of the true scores, without their errors.")
    if fit.least_squares is None and estimate.no_aic:
        notes.append(invalid("AIC and BIC", fit.variance.reason))
    if sample.covariates.names:
        notes.append(
            "Shares are of the variance that the covariates leave. A positive slope moves the "
            "trait up, and thresholds and means are for covariates of zero."
        )
    if len(sample.groups) == 2 and (found := sex_in_covariates(sample)):
        notes.append(
            f"DZ twins can differ in {found[0]}, unlike MZ twins. If it is sex, pass sex= too, "
            "which gives opposite-sex pairs their own place in correlations and compare()."
        )
    if sample.has_fixed_thresholds:
        notes.append("Thresholds without a standard error were fixed.")
    if sample.ascertainment and sample.traits[0].fixed is None:
        notes.append(
            "Thresholds estimated from ascertained pairs lean on the normal's shape. Fix them "
            "with thresholds= if the population's proportions are known."
        )
    return notes


def _implied(estimate: TwinEstimate) -> pd.Series:
    return TwinCorrelations(estimate.models, estimate.spec).implied()


def _boundary(estimate: TwinEstimate) -> str:
    if estimate.models.why_wald:
        return (
            "The estimate is on the boundary, as empty cells can make it, and has no standard "
            f"errors. {NO_INTERVAL}"
        )
    ends = _implied(estimate)
    if not (ends.abs() == 1).any():
        return (
            "The estimate is on the boundary: a correlation matrix of the liabilities is singular, "
            "as empty cells can make it. The components have no standard errors; use "
            "conf_int(method='profile'), or a smaller model."
        )
    which = " and ".join(
        f"the {name} correlation is {r:+.0f}" for name, r in ends.items() if abs(r) == 1
    )
    return (
        f"The estimate is on the boundary: {which}, as an empty cell can make it. Its interval is "
        "one-sided, and the shares have no standard errors."
    )
