"""A twin model as a printed page."""

import numpy as np
import pandas as pd

from ordreg.core.roles import SLOPES, THRESHOLDS
from ordreg.latent.correlations.matrix_result import level_order
from ordreg.latent.design_errors import NO_INTERVAL, design_facts, invalid, likelihood_fact
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.likelihood_ratios import full_model
from ordreg.latent.twins.sample import ZYGOSITIES, TwinSample
from ordreg.report.document import Document, Facts, Items, frame_table
from ordreg.report.estimates import estimate_rows

COMPONENT_NAMES = {
    "A": "additive genetic",
    "C": "shared environment",
    "D": "dominance",
    "E": "unique environment",
}
_NEGATIVE = {
    "A": "DZ twins are more alike, beside MZ twins, than this model's genes allow",
    "C": "the DZ correlation is under half the MZ one, as dominance would make it. Try model='ADE'",
    "D": "the DZ correlation is over half the MZ one, as shared environment would make it. Try "
    "model='ACE'",
}


def pair_counts(sample: TwinSample) -> pd.DataFrame:
    """Pairs by zygosity: those with both twins observed, and those with one."""
    pairs = sample.counted
    both = pairs.present.all(axis=1)
    counts = np.bincount(2 * pairs.dz + ~both, pairs.weight, 4).reshape(2, 2)
    whole = counts.astype(np.int64) if (counts % 1 == 0).all() else counts
    return pd.DataFrame(whole, pd.Index(ZYGOSITIES, name="zygosity"), ["complete", "incomplete"])


def twin_document(estimate: TwinEstimate, alpha: float) -> Document:
    sample, structure = estimate.models.sample, estimate.structure
    two = len(sample.traits) > 1
    components = estimate.components(alpha, estimate.profiled)
    slopes, thresholds = (estimate.rows(role, alpha, "term") for role in (SLOPES, THRESHOLDS))
    thresholds["statistic"] = np.nan
    free = estimate.models.find(estimate.models.structure(full_model(structure.letters)))
    sections = {"Shares of the liability's variance": _named(components)}
    cross = estimate.cross_trait(alpha) if two else None
    if cross is not None:
        sections["Correlations between the traits"] = _named(cross)
    if free:
        sections["Twin correlations, free of the model"] = estimate.correlations(alpha)
    sections |= {"Slopes": slopes, "Thresholds": thresholds}
    table = estimate_rows({name: _flat(frame) for name, frame in sections.items()}, alpha)
    blocks: list = [_facts(estimate), table]
    if cross is not None:
        parts = cross[["contribution", "contribution_error", "share"]].rename_axis(None)
        parts.columns = ["contribution", "std. error", "share"]
        title = f"Parts of the liabilities' correlation, {parts['contribution'].sum():.3f}"
        blocks.append(frame_table(parts, title))
    notes = [*_notes(estimate, components, cross), *sample.notes]
    title = f"{structure.letters} twin model" + (", bounded" if structure.bounded else "")
    return Document(title, (*blocks, Items("Notes", tuple(notes))))


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    names = {letter: f"{letter}, {name}" for letter, name in COMPONENT_NAMES.items()}
    return frame.rename(index=names, level=frame.index.nlevels - 1)


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.index.nlevels == 1:
        return frame
    return frame.set_axis([": ".join(key) for key in frame.index])


def _facts(estimate: TwinEstimate) -> Facts:
    sample = estimate.models.sample
    facts = []
    for t, (name, levels) in enumerate(zip(sample.traits, sample.levels, strict=True)):
        counts = sample.counted.counts(t).sum(axis=(0, 1))
        shown = [f"{level} ({count:,.0f})" for level, count in zip(levels, counts, strict=True)]
        facts.append((f"Levels of {name}" if name else "Levels", level_order(tuple(shown))))
    for name, complete, lone in pair_counts(sample).itertuples():
        rest = f", and {lone:,.0f} with one twin" if lone else ""
        facts.append((f"{name} pairs", f"{complete:,.0f}{rest}"))
    return Facts(
        (
            *facts,
            *sample.facts,
            *design_facts(estimate.fit.variance, sample.subpop),
            likelihood_fact(estimate.fit.variance, estimate.fit.value),
            ("Parameters", str(estimate.n_params)),
        )
    )


def _notes(
    estimate: TwinEstimate, components: pd.DataFrame, cross: pd.DataFrame | None
) -> list[str]:
    sample, fit, notes = estimate.models.sample, estimate.fit, []
    for key, value, high in components[["estimate", "conf_high"]].itertuples():
        letter, of = (key[1], f" of {key[0]}") if cross is not None else (key, "")
        if value < -1e-9 and letter in _NEGATIVE:
            chance = " It may be chance; bounded=True keeps components at zero or above."
            if estimate.design_based:
                chance = " It may be chance."
            if high < 0:
                chance = " Its interval lies below zero, so this model does not suit the data."
            at_floor = (estimate.implied_correlations() == -1).any()
            why = "an empty cell has put a correlation at -1" if at_floor else _NEGATIVE[letter]
            notes.append(f"{letter}{of} is negative: {why}.{chance}")
        elif fit.on_bound and value < 1e-9 and letter != "E":
            notes.append(f"{letter}{of} is on its bound of zero.")
    if cross is not None:
        notes += [f"The {k} correlation is {note}." for k, note in cross["note"].items() if note]
    if fit.singular:
        notes.append(_boundary(estimate))
    elif fit.on_bound:
        notes.append(
            "The shares' standard errors are those of the unbounded fit. Test by compare()."
        )
    if fit.on_bound and not (fit.singular or estimate.profiled):
        notes.append("Wald intervals are too wide here; conf_int(method='profile') is sharper.")
    if estimate.profiled:
        notes.append("At a boundary, the shares' intervals are by profile likelihood.")
    if estimate.structure.bounded and not (fit.on_bound or fit.singular):
        notes.append("The shares' p-values are one-sided.")
    if estimate.no_aic:
        notes.append(invalid("AIC and BIC", fit.variance))
    if sample.covariates.names:
        notes.append(
            "Shares are of the variance that the covariates leave. A positive slope moves the "
            "trait toward its higher levels, and thresholds are for covariates of zero."
        )
    if any(given is not None for given in sample.fixed):
        notes.append("Thresholds without a standard error were fixed.")
    if sample.regions and sample.fixed[0] is None:
        notes.append(
            "Thresholds estimated from ascertained pairs lean on the normal's shape. Fix them "
            "with thresholds= if the population's proportions are known."
        )
    return notes


def _boundary(estimate: TwinEstimate) -> str:
    if estimate.design_based:
        return (
            "The estimate is on the boundary, as empty cells can make it, and has no standard "
            f"errors. {NO_INTERVAL}"
        )
    ends = estimate.implied_correlations()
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
