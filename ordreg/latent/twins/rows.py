"""From a formula and a frame with one row a person to a checked sample of families."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.formulas.formula import Formula, parse_formula, variables_of
from ordreg.data.formulas.predictors import plain_variables, refuse_lost_none
from ordreg.data.frames import Frame
from ordreg.errors import DataError, listing, plural
from ordreg.latent.design_columns import DesignColumns
from ordreg.latent.items import continuous
from ordreg.latent.twins.ascertainment import AffectedTwin, unidentified
from ordreg.latent.twins.covariates import read_covariates, tells_sexes_apart
from ordreg.latent.twins.families import N_TWINS, Families
from ordreg.latent.twins.moderator import read_moderator
from ordreg.latent.twins.options import TwinOptions
from ordreg.latent.twins.relatives import Relatives, read_relatives
from ordreg.latent.twins.sample import ZYGOSITIES, Group, Trait, TwinSample
from ordreg.latent.twins.survey import design_of_families, members, roles_of_families
from ordreg.latent.twins.traits import TraitOptions, describe_trait, lowest_affected
from ordreg.latent.twins.wide import StackedFrame
from ordreg.latent.twins.zygosity import twin_groups
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.sampling.rows import missing_note

MAX_TRAITS = 20


def sample_of_rows(text: str, frame: Frame, options: TwinOptions) -> TwinSample:
    """A person is left out for a missing covariate or for having no trait; the relatives stay."""
    sampling = DesignColumns.of_frame(options.plan, frame)
    formula = _formula(text, frame, options.roles)
    relatives, of_traits = read_relatives(frame, options), TraitOptions(formula.responses, options)
    columns = _screened_columns(frame, formula, of_traits, relatives, options)
    traits = of_traits.read(columns)
    given = [*variables_of(formula.terms), *filter(None, (options.moderator, options.information))]
    needed = [columns[name] for name in given]
    if relatives.sex is not None:
        needed.append(relatives.sex)
    roles = roles_of_families(sampling, relatives) if sampling else {}
    inside = members(sampling, len(frame))
    if isinstance(frame, StackedFrame):  # empty columns of siblings are nobody
        inside &= relatives.is_twin | ~np.all([trait.missing() for trait in traits], axis=0)
    usable, notes = _usable(relatives, traits, needed, roles, inside, options)
    unaffected: tuple[object, ...] = ()
    if options.ascertainment:
        unaffected = traits[0].labels[: lowest_affected(traits[0], options.affected)]
        usable = _ascertained(relatives, traits[0], len(unaffected), usable, notes)
    elif isinstance(frame, StackedFrame):
        notes += [note for trait in traits for note in frame.check_coding(trait)]
    rows = np.flatnonzero(usable)
    if not rows.size:
        raise DataError(f"No rows are left to fit. {' '.join(notes)}")

    weights = relatives.weight[relatives.ids.values[rows]]
    each = zip(traits, of_traits.thresholds, strict=True)
    found, values = zip(
        *(describe_trait(t.take(rows), cuts, weights, notes) for t, cuts in each), strict=True
    )
    y, fixed = np.column_stack(values), any(trait.fixed is not None for trait in found)
    ascertainment, facts = None, relatives.zygosities.facts
    if options.ascertainment:
        ascertainment, fact = _ascertainment(found[0], unaffected, options.ascertainment)
        facts += (fact,)
    terms, used = formula.terms, {k: columns[k].take(rows) for k in variables_of(formula.terms)}
    moderator, standard, error = None, np.zeros(len(rows)), np.zeros(len(rows))
    if options.moderator is not None:
        column = continuous(
            columns[options.moderator], "Code a moderator of two groups as 0 and 1."
        )
        moderator, standard, terms, more = read_moderator(column, relatives, rows, terms, fixed)
        used |= more
    if options.information is not None:
        error = _error_variances(columns[options.information].take(rows), found)
    x, covariates, dropped = read_covariates(terms, used, found, y, weights, frame.missing)
    families, groups, (family, person) = _families(relatives, rows, found, y, x, standard, error)
    design = None
    if sampling and options.plan.reason:
        kept, counted = np.unique(relatives.ids.values[rows]), options.freq_weights is not None
        design = design_of_families(sampling, roles, relatives, kept, counted)
        families = families if design.weights is None else replace(families, weight=design.weights)
    families, of_row = families.merged()
    _refuse_unpaired(families, [trait.name for trait in found])
    by_sex = relatives.sex is not None and not fixed
    return TwinSample(
        families,
        found,
        groups,
        relatives.sexes,
        by_sex and not tells_sexes_apart(x, relatives.sex, rows),
        moderator,
        ascertainment,
        covariates,
        facts,
        (*notes, *dropped),
        design,
        of_row,
        sampling.subpop if sampling else "",
        (of_row[family], person),
    )


def _formula(text: str, frame: Frame, roles: list[str | None]) -> Formula:
    formula = parse_formula(text, frame.names, roles)
    if len(formula.responses) > MAX_TRAITS:
        raise DataError(
            f"A twin model takes at most {MAX_TRAITS} traits, not {len(formula.responses)}."
        )
    if formula.random:
        raise DataError("A twin model takes no (1 | group) term: pair= says which rows are alike.")
    if len(frame) == 0:
        raise DataError("The data have no rows.")
    for factor in (*formula.responses, *(f for term in formula.terms for f in term.factors)):
        factor.refuse_outside_rows(len(frame))
    return formula


def _screened_columns(
    frame: Frame, formula: Formula, traits: TraitOptions, relatives: Relatives, options: TwinOptions
) -> dict[str, Column]:
    """The columns that the model uses, once they hold no stray header or code for missing."""
    others = list(filter(None, (options.moderator, options.information)))
    for name in others:
        frame.require(name)
        if name in variables_of(formula.responses):
            raise DataError(f"{name!r} is a trait, so it cannot also moderate that trait.")
    columns = {
        k: frame.column(k) for k in (*variables_of(formula.responses + formula.terms), *others)
    }
    counts = np.append(relatives.weight, 0)[relatives.ids.values]
    screening.refuse_header_rows(columns)
    plain = dict.fromkeys([*plain_variables(formula.terms), *others])
    suspects = [screening.in_predictor(columns[name], counts) for name in plain]
    screening.refuse_suspects(
        [*traits.suspects(columns, counts), *suspects], frame.missing, columns
    )
    for name in variables_of(formula.terms):
        refuse_lost_none(columns[name], frame.missing)
    return columns


def _usable(
    relatives: Relatives,
    traits: Sequence[Column],
    needed: Sequence[Column],
    design: Mapping[str, Column],
    inside: Bools,
    options: TwinOptions,
) -> tuple[Bools, list[str]]:
    """`design` has its columns by family, and `inside` marks the subpopulation's people."""
    family = relatives.ids.values
    dz, weight = np.append(relatives.dz, 0)[family], np.append(relatives.weight, 1.0)[family]
    missing = {
        " and ".join(t.name for t in traits): np.all([t.missing() for t in traits], axis=0),
        **{column.name: column.missing() for column in needed},
    }
    roles = relatives.ids.name, options.zygosity, str(options.freq_weights)
    for name, mask in zip(roles, (family < 0, dz < 0, np.isnan(weight)), strict=True):
        missing[name] = missing.get(name, False) | mask
    for role, column in design.items():
        if not role.startswith("replicate"):
            gaps = np.append(column.missing(), False)[family]
            missing[column.name] = missing.get(column.name, False) | gaps
    if "sampling_weights" in design:
        weight = weight * np.append(design["sampling_weights"].values, 1.0)[family]
    missing = {name: mask & inside for name, mask in missing.items()}
    lost = np.logical_or.reduce(list(missing.values()))
    notes = [] if inside.any() else ["The subpopulation has no rows."]
    if lost.any():
        notes.append(missing_note(lost.sum(), {name: m.sum() for name, m in missing.items()}))
    if (zero := inside & ~lost & (weight == 0)).any():
        notes.append(f"Dropped {plural(zero.sum(), 'row')} with zero weight.")
    return inside & ~(lost | zero), notes


def _ascertained(
    relatives: Relatives, trait: Column, affected: int, usable: Bools, notes: list[str]
) -> Bools:
    """Keep the pairs that have a usable affected twin. Refuse any that could not be sampled."""
    if len(trait.labels) == 1:
        raise DataError(
            f"{trait.name!r} has only the level {listing(trait.labels)}. If every twin is "
            "affected, name the other level too, as in levels=[0, 1]."
        )
    pair, size = relatives.ids.values, len(relatives.dz)
    seen, cases = (
        np.bincount(pair[usable & relatives.is_twin & (trait.values >= least)], minlength=size)
        for least in (0, affected)
    )
    if (impossible := (seen == 2) & (cases == 0)).any():
        raise DataError(
            f"No twin has {trait.name!r} of {listing([trait.labels[affected]])} or above in "
            f"{relatives.names(impossible)}, so ascertainment could not have sampled them. Leave "
            "them out, or check affected=."
        )
    kept = usable & (cases[pair] > 0)
    if lost := np.count_nonzero(usable & ~kept):
        notes.append(f"Dropped {plural(lost, 'row')} from pairs whose affected twin is missing.")
    return kept


def _ascertainment(
    trait: Trait, unaffected: Sequence[object], kind: str
) -> tuple[AffectedTwin, tuple[str, str]]:
    """The sampling, given the levels that are left, and its line in the summary."""
    affected = sum(level in unaffected for level in trait.levels)
    if trait.fixed is None and (len(trait.levels) == 2 or not affected):
        raise unidentified()
    fact = "Ascertainment", f"{kind}, by {trait.name} of {trait.levels[affected]} or above"
    return AffectedTwin(affected, kind == "complete"), fact


def _error_variances(information: Column, traits: Sequence[Trait]) -> Floats:
    """One over each score's test information, on the scale of the standardised trait."""
    if len(traits) > 1 or traits[0].levels:
        raise DataError(
            "information= is for one continuous trait that is an estimated score. Name the score "
            "in continuous=."
        )
    values = continuous(information, "").values
    if values.min() <= 0:
        raise DataError(
            f"Test information is positive, but {information.name!r} goes down to {values.min():g}."
        )
    error = 1 / (values * traits[0].scale ** 2)
    if np.median(error) >= 1:
        raise DataError(
            f"{information.name!r} gives most scores an error variance above the whole variance of "
            f"{traits[0].name!r}. It must be 1 / (standard error)**2, on the scores' own scale."
        )
    return np.asarray(error)


def _families(
    relatives: Relatives,
    rows: Ints,
    traits: Sequence[Trait],
    y: Floats,
    x: Floats,
    moderator: Floats,
    error: Floats,
) -> tuple[Families, tuple[Group, ...], tuple[Ints, Ints]]:
    """Put the usable rows' values side by side, with each family's siblings in order of sex.

    Also returns the groups, and each row's family and place in it.
    """
    kept, family = np.unique(relatives.ids.values[rows], return_inverse=True)
    person = relatives.place[rows]
    sex = np.zeros_like(rows) if relatives.sex is None else relatives.sex.values[rows]
    siblings = np.flatnonzero(person == N_TWINS)
    siblings = siblings[np.lexsort((sex[siblings], family[siblings]))]
    person[siblings] += np.arange(len(siblings)) - family[siblings].searchsorted(family[siblings])

    def wide(values: np.ndarray, absent: float = 0) -> np.ndarray:
        shape = len(kept), max(person.max() + 1, N_TWINS), *values.shape[1:]
        spread = np.full(shape, absent, dtype=values.dtype)
        spread[family, person] = values
        return spread

    sexes = wide(sex)
    if relatives.twin_sexes is not None:
        sexes[:, :N_TWINS] = relatives.twin_sexes[kept]
    groups, group = twin_groups(relatives.zygosities, relatives.label[kept], sexes, relatives.sexes)
    people = wide(y, np.nan), wide(x), sexes, wide(moderator), wide(error)
    sizes = tuple(len(trait.levels) for trait in traits)
    families = Families(group, relatives.dz[kept], *people, relatives.weight[kept], sizes)
    return families, groups, (family, person)


def _refuse_unpaired(families: Families, names: list[str]) -> None:
    """Each correlation needs pairs in which its two traits were both observed."""
    seen = families.seen.astype(float)
    for dz, zygosity in enumerate(ZYGOSITIES):
        first, second = seen[families.dz == dz, :N_TWINS].swapaxes(0, 1)
        for s, t in np.argwhere(first.T @ second + second.T @ first == 0):
            what = "in both twins" if s == t else f"in one twin and {names[t]!r} in the other"
            raise DataError(
                f"No {zygosity} pair has {names[s]!r} observed {what}, and the model needs such "
                "pairs of both zygosities. The data must have one row a twin, with the same "
                "identifier in pair= for the two; or one row a pair, with suffixes=."
            )
    people = seen.reshape(-1, len(names))
    for s, t in np.argwhere(people.T @ people == 0):
        raise DataError(f"{names[s]!r} and {names[t]!r} are never observed in the same twin.")
