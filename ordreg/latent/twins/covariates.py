"""The covariates of a twin model: conditioned columns, and a start that ignores kinship."""

from collections.abc import Mapping, Sequence

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.formula import Term
from ordreg.data.formulas.predictors import learn_predictors
from ordreg.data.missing import Missing
from ordreg.errors import DataError, OrdregError
from ordreg.latent.probit import probit_regression, refuse_collinear
from ordreg.latent.twins.sample import Trait, TwinCovariates
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows

MAX_COLUMNS = 200


def read_covariates(
    terms: Sequence[Term],
    columns: Mapping[str, Column],
    traits: Sequence[Trait],
    y: Floats,
    weights: Floats,
    missing: Missing,
) -> tuple[Floats, TwinCovariates, tuple[str, ...]]:
    """From the usable rows: conditioned columns (rows, p), their description, and notes."""
    none = np.empty((len(weights), 0)), TwinCovariates()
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
    x, free = learned.rows.x.toarray(), all(trait.fixed is None for trait in traits)
    if not free:
        _refuse_far_from_zero(x, names)
    # Centring would move the point at which fixed thresholds hold.
    conditioner = learned.moments[0].conditioner(center=free)
    natural, center = conditioner.natural(np.eye(len(names))), conditioner.center
    conditioned, starts, obstacle = (x - center) @ natural, [], None
    for trait, values in zip(traits, y.T, strict=True):
        if trait.fixed is not None:
            obstacle = obstacle or _obstacle(learned.rows, trait.name, values, weights, names)
            starts.append(np.zeros(len(names)))
        elif trait.levels:
            fitted = _probit(learned.rows, trait.name, values, weights, names)
            beta, tau = np.split(fitted, [len(names)])
            starts.append(np.concatenate([conditioner.conditioned(beta), tau - center @ beta]))
        else:
            seen = _observed(learned.rows, trait.name, values, names)[0]
            starts.append(np.linalg.lstsq(conditioned[seen], values[seen])[0])
    terms_of = {t: np.arange(len(names))[at] for t, at in learned.predictors.x.term_columns.items()}
    covariates = TwinCovariates(names, natural, center, terms_of, tuple(starts), obstacle)
    return conditioned, covariates, learned.notes


def tells_sexes_apart(x: Floats, sex: Column | None, rows: Ints) -> bool:
    """Whether the covariates already hold a difference between the sexes."""
    if sex is None or not x.size:
        return False
    with_sex = Matrix.from_array(np.column_stack([x, sex.values[rows]]))
    return not Moments.of(with_sex).independent()[-1]


def _refuse_far_from_zero(x: Floats, names: Sequence[str]) -> None:
    for name, low, high in zip(names, x.min(axis=0), x.max(axis=0), strict=True):
        if not low <= 0 <= high:
            raise DataError(
                f"Fixed thresholds hold where the covariates are zero, but {name!r} runs from "
                f"{low:g} to {high:g}. Subtract the value that the prevalence refers to, as in "
                "I(age - 40)."
            )


def _obstacle(
    rows: Rows, trait: str, values: Floats, weights: Floats, names: Sequence[str]
) -> OrdregError | None:
    """Return the error of a fit instead of raising it: fixed thresholds may still give one."""
    try:
        if np.nanmin(values) < np.nanmax(values):
            _probit(rows, trait, values, weights, names)
    except OrdregError as error:
        return error
    return None


def _observed(rows: Rows, trait: str, values: Floats, names: Sequence[str]) -> tuple[Ints, Rows]:
    """The positions and the rows of people who have a trait, which must determine its slopes."""
    seen = np.flatnonzero(~np.isnan(values))
    if len(seen) < len(rows):
        rows = rows.take(seen)
        refuse_collinear(rows.x, names, trait)
    return seen, rows


def _probit(
    rows: Rows, trait: str, values: Floats, weights: Floats, names: Sequence[str]
) -> Floats:
    """Slopes and thresholds as if twins were unrelated, which also finds separation."""
    seen, rows = _observed(rows, trait, values, names)
    codes = values[seen].astype(np.intp)
    in_use = np.cumsum(np.bincount(codes) > 0) - 1  # numbers the levels that occur
    return probit_regression(rows, in_use[codes], weights[seen], names, f"Trait {trait!r}")
