"""From a formula and a frame with one row a twin to a checked sample of pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordreg.data import screening
from ordreg.data.columns import Column, clean_label, positions_in
from ordreg.data.formulas.formula import Formula, parse_formula, variables_of
from ordreg.data.formulas.predictors import plain_variables, refuse_lost_none
from ordreg.data.frames import Frame
from ordreg.data.missing import Missing
from ordreg.errors import DataError, listing, plural
from ordreg.latent.design_columns import DesignColumns
from ordreg.latent.items import by_name, on_shared_scales
from ordreg.latent.tables import read_thresholds
from ordreg.latent.twins.covariates import read_covariates
from ordreg.latent.twins.pairing import Pairing, read_pairing
from ordreg.latent.twins.pairs import Pairs, affected_regions
from ordreg.latent.twins.sample import ZYGOSITIES, TwinSample, limit_levels, unidentified
from ordreg.latent.twins.survey import design_of_pairs, members, roles_of_pairs
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.regression.sample import check_levels, read_response, suspects_in
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.rows import missing_note


@dataclass(frozen=True, eq=False)
class TwinOptions:
    """The options of `ordreg.twin` that concern the data."""

    pair: str
    zygosity: str
    mz: Any
    dz: Any
    order: str | None
    levels: Any
    freq_weights: str | None
    thresholds: Any
    ascertainment: str | None
    affected: Any
    plan: SamplingPlan


def sample_of_rows(text: str, frame: Frame, options: TwinOptions) -> TwinSample:
    """A twin is left out for a missing covariate or for having no response; the co-twin stays."""
    o = options
    sampling = DesignColumns.of_frame(o.plan, frame)
    reserved = [o.pair, o.zygosity, o.order, o.freq_weights, *o.plan.columns.values()]
    formula = _formula(text, frame, reserved)
    pairing = read_pairing(frame, o.pair, o.zygosity, o.mz, o.dz, o.order, o.freq_weights)
    names = [response.label for response in formula.responses]
    columns = {name: frame.column(name) for name in variables_of(formula.responses + formula.terms)}
    orders = _by_trait("levels", o.levels, names)
    _screen(
        formula, columns, orders, np.append(pairing.weight, 0)[pairing.ids.values], frame.missing
    )
    traits = [read_response(response, columns) for response in formula.responses]
    traits = on_shared_scales(traits, orders)
    columns = {name: columns[name] for name in variables_of(formula.terms)}
    roles = roles_of_pairs(sampling, pairing) if sampling else {}
    inside = members(sampling, len(frame))
    usable, notes = _usable(pairing, traits, list(columns.values()), roles, inside, o)
    affected = _affected(traits[0], o.affected) if o.ascertainment else 0
    unaffected = traits[0].labels[:affected]
    if affected:
        usable = _ascertained(pairing, traits[0], affected, usable, notes)
    rows = np.flatnonzero(usable)
    if not rows.size:
        raise DataError(f"No rows are left to fit. {' '.join(notes)}")
    given = _by_trait("thresholds", o.thresholds, names)
    fixed = [_fixed_cuts(trait, cuts) for trait, cuts in zip(traits, given, strict=True)]
    traits = [_on_rows(t, rows, cuts is None, notes) for t, cuts in zip(traits, fixed, strict=True)]
    affected = sum(level in unaffected for level in traits[0].labels)
    if unaffected and fixed[0] is None and (len(traits[0].labels) == 2 or not affected):
        raise unidentified()
    weights = pairing.weight[pairing.ids.values[rows]]
    columns = {name: column.take(rows) for name, column in columns.items()}
    x, covariates, dropped = read_covariates(
        formula.terms, columns, traits, weights, fixed, frame.missing
    )
    pairs, design = _pairs(pairing, rows, traits, x), None
    if sampling and o.plan.reason:
        used = np.unique(pairing.ids.values[rows])
        design = design_of_pairs(sampling, roles, pairing, used, o.freq_weights is not None)
        pairs = pairs if design.weights is None else replace(pairs, weight=design.weights)
    pairs, of_row = pairs.merged()
    _refuse_unpaired(pairs, names)
    regions, facts = [], pairing.facts
    if affected:
        regions = affected_regions(pairs, affected, o.ascertainment == "complete")
        level = traits[0].labels[affected]
        facts += (("Ascertainment", f"{o.ascertainment}, by {names[0]} of {level} or above"),)
    levels = tuple(trait.labels for trait in traits)
    return TwinSample(
        pairs,
        tuple(names),
        levels,
        tuple(fixed),
        tuple(regions),
        covariates,
        facts,
        (*notes, *dropped),
        design,
        of_row if design else None,
        sampling.subpop if sampling else "",
    )


def _formula(text: str, frame: Frame, roles: list[str | None]) -> Formula:
    formula = parse_formula(text, frame.names, roles)
    if len(formula.responses) > 2:
        raise DataError(f"A twin model takes one or two traits, not {len(formula.responses)}.")
    if formula.random:
        raise DataError("A twin model takes no (1 | group) term: pair= says which rows are alike.")
    if len(frame) == 0:
        raise DataError("The data have no rows.")
    for factor in (*formula.responses, *(f for term in formula.terms for f in term.factors)):
        factor.refuse_outside_rows(len(frame))
    return formula


def _screen(
    formula: Formula,
    columns: Mapping[str, Column],
    orders: list[Any],
    counts: Floats,
    missing: Missing,
) -> None:
    screening.refuse_header_rows(columns)
    suspects = [
        found
        for trait, levels in zip(formula.responses, orders, strict=True)
        for found in suspects_in(trait, columns, counts, levels)
    ]
    suspects += [screening.in_predictor(columns[k], counts) for k in plain_variables(formula.terms)]
    screening.refuse_suspects(suspects, missing, columns)
    for name in variables_of(formula.terms):
        refuse_lost_none(columns[name], missing)


def _by_trait(option: str, value: Any, names: list[str]) -> list[Any]:
    """An option's value for each trait, from one for all or a dict by name."""
    if not isinstance(value, Mapping):
        return [value] * len(names)
    return list(map(by_name(option, value, names, "trait").get, names))


def _usable(
    pairing: Pairing,
    traits: Sequence[Column],
    covariates: Sequence[Column],
    design: Mapping[str, Column],
    inside: Bools,
    options: TwinOptions,
) -> tuple[Bools, list[str]]:
    """`design` has its columns by pair, and `inside` marks the subpopulation's twins."""
    pair = pairing.ids.values
    dz, weight = (np.append(values, 1.0)[pair] for values in (pairing.dz, pairing.weight))
    missing = {
        " and ".join(t.name for t in traits): np.all([t.missing() for t in traits], axis=0),
        **{column.name: column.missing() for column in covariates},
    }
    roles = options.pair, options.zygosity, str(options.freq_weights)
    for name, mask in zip(roles, (pair < 0, np.isnan(dz), np.isnan(weight)), strict=True):
        missing[name] = missing.get(name, False) | mask
    for role, column in design.items():
        if not role.startswith("replicate"):
            gaps = np.append(column.missing(), False)[pair]
            missing[column.name] = missing.get(column.name, False) | gaps
    if "sampling_weights" in design:
        weight = weight * np.append(design["sampling_weights"].values, 1.0)[pair]
    missing = {name: mask & inside for name, mask in missing.items()}
    lost = np.logical_or.reduce(list(missing.values()))
    notes = [] if inside.any() else ["The subpopulation has no rows."]
    if lost.any():
        notes.append(missing_note(lost.sum(), {name: m.sum() for name, m in missing.items()}))
    if (zero := inside & ~lost & (weight == 0)).any():
        notes.append(f"Dropped {plural(zero.sum(), 'row')} with zero weight.")
    return inside & ~(lost | zero), notes


def _affected(trait: Column, level: Any) -> int:
    """The position of the lowest affected level."""
    if level is None:
        return 1
    found = -1 if np.ndim(level) else positions_in(trait.labels, [clean_label(level)])[0]
    if found < 1:
        raise DataError(
            f"affected= must be a level of {trait.name!r} above the lowest, one of "
            f"{listing(trait.labels[1:])}; not {level!r}."
        )
    return found


def _ascertained(
    pairing: Pairing, trait: Column, affected: int, usable: Bools, notes: list[str]
) -> Bools:
    """Keep the pairs that have a usable affected twin. Refuse any that could not be sampled."""
    if len(trait.labels) == 1:
        raise DataError(
            f"{trait.name!r} has only the level {listing(trait.labels)}. If every twin is "
            "affected, name the other level too, as in levels=[0, 1]."
        )
    pair, size = pairing.ids.values, len(pairing.dz)
    seen, cases = (
        np.bincount(pair[usable & (trait.values >= least)], minlength=size)
        for least in (0, affected)
    )
    if (impossible := (seen == 2) & (cases == 0)).any():
        raise DataError(
            f"No twin has {trait.name!r} of {listing([trait.labels[affected]])} or above in "
            f"{pairing.names(impossible)}, so ascertainment could not have sampled them. Leave "
            "them out, or check affected=."
        )
    kept = usable & (cases[pair] > 0)
    if lost := np.count_nonzero(usable & ~kept):
        notes.append(f"Dropped {plural(lost, 'row')} from pairs whose affected twin is missing.")
    return kept


def _fixed_cuts(trait: Column, given: Any) -> Floats | None:
    size = len(trait.labels)
    try:
        return None if given is None else np.array(read_thresholds(given, (size, size)))
    except DataError:
        raise DataError(
            f"{trait.name!r} has the levels {listing(trait.labels)}, so thresholds= needs "
            f"{plural(size - 1, 'standard normal score')} for it, in increasing order, not "
            f"{given!r}. Name a level that has no rows in levels=. Two traits take a dict by name."
        ) from None


def _on_rows(trait: Column, rows: Ints, estimated: bool, notes: list[str]) -> Column:
    """Fixed thresholds keep levels that have no rows; estimated ones cannot."""
    trait = trait.take(rows)
    if trait.missing().all():
        raise DataError(f"{trait.name!r} has no values in the rows that can be used.")
    if estimated:
        notes += check_levels(trait.name, trait.labels, trait.counts())
        trait = trait.without_unused()
    limit_levels(repr(trait.name), trait.labels)
    return trait


def _pairs(pairing: Pairing, rows: Ints, traits: Sequence[Column], x: Floats) -> Pairs:
    kept, pair = np.unique(pairing.ids.values[rows], return_inverse=True)
    codes, wide = np.full((len(kept), 2, len(traits)), -1), np.zeros((len(kept), 2, x.shape[1]))
    codes[pair, pairing.twin[rows]] = np.column_stack([trait.values for trait in traits])
    wide[pair, pairing.twin[rows]] = x
    dz, sizes = pairing.dz[kept].astype(np.intp), tuple(len(trait.labels) for trait in traits)
    return Pairs(dz, codes.reshape(len(kept), -1), wide, pairing.weight[kept], sizes)


def _refuse_unpaired(pairs: Pairs, names: list[str]) -> None:
    """Each correlation needs pairs in which its two liabilities were both observed."""
    traits = len(names)
    seen = (pairs.codes >= 0).reshape(-1, 2, traits)
    for dz, zygosity in enumerate(ZYGOSITIES):
        first, second = seen[pairs.dz == dz].swapaxes(0, 1)
        together = first.T @ second | second.T @ first
        for s, t in np.argwhere(~together):
            what = "in both twins" if s == t else f"in one twin and {names[t]!r} in the other"
            raise DataError(
                f"No {zygosity} pair has {names[s]!r} observed {what}, and the model needs such "
                "pairs of both zygosities. The data must have one row a twin, with the same "
                "identifier in pair= for the two."
            )
    if not seen.all(axis=2).any():
        raise DataError(f"{names[0]!r} and {names[1]!r} are never observed in the same twin.")
