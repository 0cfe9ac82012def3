"""The covariates of a twin model: conditioned columns, and a start that ignores the pairing."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.formula import Term
from ordreg.data.formulas.predictors import learn_predictors
from ordreg.data.missing import Missing
from ordreg.errors import DataError, OrdregError, SeparationError, listing
from ordreg.latent.twins.sample import MAX_COLUMNS, Covariates
from ordreg.numerics.arrays import Floats
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.links import LINKS
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.solve import fit_rows


def read_covariates(
    terms: Sequence[Term],
    columns: Mapping[str, Column],
    traits: Sequence[Column],
    weights: Floats,
    fixed: Sequence[Floats | None],
    missing: Missing,
) -> tuple[Floats, Covariates, tuple[str, ...]]:
    """From the usable rows: conditioned columns (rows, p), their description, and notes."""
    none = np.empty((len(weights), 0)), Covariates()
    if not terms:
        return *none, ()
    learned = learn_predictors(columns, len(weights), terms, missing, frequency=weights)
    names = learned.predictors.x.names
    if not names:
        return *none, learned.notes
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"The covariates make {len(names):,} columns, and the limit of a twin model is "
            f"{MAX_COLUMNS}. Is an identifier among them?"
        )
    x, free = learned.rows.x.toarray(), all(given is None for given in fixed)
    if not free:
        _refuse_far_from_zero(x, names)
    # Centring would move the point at which fixed thresholds hold.
    conditioner = learned.moments[0].conditioner(center=free)
    natural, center = conditioner.natural(np.eye(len(names))), conditioner.center
    slopes, cuts, obstacle = [], [], None
    for trait, given in zip(traits, fixed, strict=True):
        slopes.append(np.zeros(len(names)))
        if given is None:
            beta, tau = np.split(_probit(learned.rows, trait, weights, names), [len(names)])
            slopes[-1] = conditioner.conditioned(beta)
            cuts.append(tau - center @ beta)
        else:
            obstacle = obstacle or _obstacle(learned.rows, trait, weights, names)
    covariates = Covariates(names, natural, center, np.concatenate(slopes + cuts), obstacle)
    return (x - center) @ natural, covariates, learned.notes


def _refuse_far_from_zero(x: Floats, names: Sequence[str]) -> None:
    for name, low, high in zip(names, x.min(axis=0), x.max(axis=0), strict=True):
        if not low <= 0 <= high:
            raise DataError(
                f"Fixed thresholds hold where the covariates are zero, but {name!r} runs from "
                f"{low:g} to {high:g}. Subtract the value that the prevalence refers to, as in "
                "I(age - 40)."
            )


def _obstacle(
    rows: Rows, trait: Column, weights: Floats, names: Sequence[str]
) -> OrdregError | None:
    """Return the error of a fit instead of raising it: fixed thresholds may still give one."""
    trait = trait.without_unused()
    try:
        if len(trait.labels) > 1:
            _probit(rows, trait, weights, names)
    except OrdregError as error:
        return error
    return None


def _probit(rows: Rows, trait: Column, weights: Floats, names: Sequence[str]) -> Floats:
    """Slopes and thresholds as if twins were unrelated, which also finds separation."""
    seen = np.flatnonzero(~trait.missing())
    if len(seen) < len(rows):
        rows = rows.take(seen)
        if lost := list(compress(names, ~Moments.of(rows.x).independent())):
            raise DataError(
                f"Where {trait.name!r} is observed, {listing(lost)} is constant or collinear with "
                "earlier columns. Remove it from the formula."
            )
    coordinates = Coordinates.of(Cumulative.of(LINKS["probit"], len(trait.labels), rows), rows)
    try:
        y = trait.values[seen].astype(np.intp)
        return fit_rows(coordinates, rows, y, weights[seen], names=names).params
    except SeparationError as error:
        raise SeparationError(f"Trait {trait.name!r}: {error}") from None
