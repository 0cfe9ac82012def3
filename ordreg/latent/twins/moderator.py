"""A moderator of the variance components, and the terms that it needs in the means.

A moderator that differs within pairs, and is itself alike in twins, gives false interactions unless
each twin's mean depends on both twins' values, with separate slopes for MZ and DZ pairs (van der
Sluis, Posthuma and Dolan 2012).
"""

from collections.abc import Sequence

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.formula import Term, parse_terms
from ordreg.errors import DataError
from ordreg.latent.correlations.product_moments import standardized
from ordreg.latent.twins.families import N_TWINS
from ordreg.latent.twins.relatives import Relatives
from ordreg.latent.twins.sample import Moderator
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix

# With less of its variance within families, a moderator counts as shared. The co-twin's value would
# then rest on a few pairs, as on twins who were asked their age on different days.
_SHARED = 0.002


def read_moderator(
    column: Column, relatives: Relatives, rows: Ints, terms: Sequence[Term], fixed_thresholds: bool
) -> tuple[Moderator, Floats, tuple[Term, ...], dict[str, Column]]:
    """Its description, its standardised values, all terms of the means, and their new columns."""
    name, values = column.name, column.values[rows]
    weights = relatives.weight[relatives.ids.values[rows]]
    if values.min() == values.max():
        raise DataError(f"The moderator {name!r} is constant: every twin has {values[0]:g}.")
    _, mean, scale = standardized(values, weights)
    # Fixed thresholds are standard normal scores where the covariates are zero.
    reference = 0.0 if fixed_thresholds else mean
    low, high = np.quantile(values, [0.01, 0.99])
    shown = (low, high) if low < high else (values.min(), values.max())
    added = _with_co_twin(column, relatives, rows, mean)
    if not any(term.variables == (name,) and term.plain_name == name for term in terms):
        in_formula = {f"center({name})", f"scale({name})"} & {term.label for term in terms}
        added = added if in_formula else {name: values} | added
    more = tuple(t for key in added for t in parse_terms(f"`{key}`", list(added)))
    columns = {key: Column(key, "number", numbers) for key, numbers in added.items()}
    moderator = Moderator(name, reference, scale, shown)
    return moderator, (values - reference) / scale, (*terms, *more), columns


def _with_co_twin(
    column: Column, relatives: Relatives, rows: Ints, mean: float
) -> dict[str, Floats]:
    """The further columns of the means, if the moderator differs within families."""
    family, place, name = relatives.ids.values, relatives.place, column.name
    known = (family >= 0) & ~column.missing()
    values, own_family = column.values[known], family[known]
    means = np.bincount(own_family, values) / np.bincount(own_family).clip(1)
    if np.var(values - means[own_family]) < _SHARED * np.var(values):
        return {}
    if not relatives.is_twin[rows].all():
        raise DataError(
            f"The moderator {name!r} differs within families, and the model allows for that only "
            "in pairs of twins. Leave the siblings out, or use a moderator that a family shares."
        )
    pairs, twins = np.full((len(relatives.dz), N_TWINS), np.nan), known & relatives.is_twin
    pairs[family[twins], place[twins]] = column.values[twins] - mean
    own, other = pairs[family[rows], place[rows]], pairs[family[rows], 1 - place[rows]]
    dz, gaps = relatives.dz[family[rows]], np.isnan(other)
    # A co-twin's missing value is replaced by its regression on the twin's own.
    for alike in (dz == 0, dz == 1):
        both = alike & ~gaps
        slope = own[both] @ other[both] / max(own[both] @ own[both], 1e-300)
        other[alike & gaps] = slope * own[alike & gaps]
    added = {f"{name} of co-twin": other, f"{name} in DZ": own * dz}
    added[f"{name} of co-twin in DZ"] = other * dz
    # If MZ twins always share the moderator, as they do sex, some of these columns are redundant.
    new = Moments.of(Matrix.from_array(np.column_stack([own, *added.values()]))).independent()[1:]
    return {key: values for (key, values), kept in zip(added.items(), new, strict=True) if kept}
