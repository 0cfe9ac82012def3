"""From a sample to its groupings, checked for what the data can identify."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.groups import combined
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Floats, Ints, is_nested, same_partition, sum_at
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.extensions import new_columns
from ordreg.regression.mixed.coordinates import orthonormal_basis
from ordreg.regression.mixed.random_terms import INTERCEPT, Effect, Grouping, RandomTerms
from ordreg.regression.sample import Description, Sample

MAX_EFFECTS = 12  # of one grouping
_DEPENDENT = 1e-11  # the share of a squared length that is rounding error


def read_groupings(description: Description) -> tuple[Grouping, ...]:
    """One grouping for each set of columns, with the effects of all the terms that name it."""
    formula, designs = description.specification.formula, description.predictors.random_terms
    found, first = dict[frozenset[str], Grouping](), 0
    for term, design in zip(formula.random, designs, strict=True):
        effects = [Effect(name, first + k) for k, name in enumerate(design.names)]
        first += len(effects)
        if term.intercept:
            effects.insert(0, INTERCEPT)
        known = found.get(frozenset(term.group), Grouping(term.group, ()))
        names = [effect.name for effect in (*known.effects, *effects)]
        if len(set(names)) < len(names):
            raise DataError(
                f"The formula gives {known.name!r} the random effect "
                f"{max(names, key=names.count)!r} twice. A term has an intercept unless it begins "
                "with 0, as in (0 + x | group)."
            )
        if not effects or len(names) > MAX_EFFECTS:
            raise DataError(
                f"{known.name!r} has {len(names):,} random effects, and takes from 1 to "
                f"{MAX_EFFECTS}. For a factor with many levels, write (1 | group:factor)."
            )
        sets = [tuple(effects)] if term.correlated else [(effect,) for effect in effects]
        found[frozenset(term.group)] = Grouping(known.columns, (*known.sets, *sets))
    return tuple(found.values())


def groups_of(sample: Sample, grouping: Grouping) -> Column:
    return combined([sample.groups[name] for name in grouping.columns])


def varies_within(groups: Ints, values: Floats) -> bool:
    example = np.empty(groups.max() + 1)
    example[groups] = values
    return not np.array_equal(example[groups], values)


def check_identified(
    groupings: tuple[Grouping, ...], rows: Rows, groups: Ints, frequency: Floats | None
) -> None:
    """Refuse random effects whose variances no responses could determine."""
    random = RandomTerms(groupings, 0)
    weights = np.ones(len(rows)) if frequency is None else frequency
    columns = random.columns(rows)
    for k, grouping in enumerate(groupings):
        _check_groups(grouping, groups[k], weights.sum())
        _check_beside_fixed(grouping, groups[k], columns[random.grouping_of == k], rows)
    if not random.is_one_intercept:
        _check_columns(random, columns)
        conditioned = orthonormal_basis(random, rows).T @ columns
        _check_patterns(random, conditioned, groups, weights, columns)


def _check_groups(grouping: Grouping, groups: Ints, nobs: float) -> None:
    if not groups.any():
        raise DataError(
            f"{grouping.name!r} has only one group, whose effects the thresholds and slopes "
            "already are. Remove its random term."
        )
    if groups.max() + 1 == nobs and INTERCEPT in grouping.effects:
        raise DataError(
            f"Every group of {grouping.name!r} has one observation, so a random intercept cannot "
            "be told from the latent error. Remove it, or check that the column identifies groups."
        )


def _check_beside_fixed(grouping: Grouping, groups: Ints, columns: Floats, rows: Rows) -> None:
    """If the fixed terms span one arbitrary draw of the groups' effects, they span all."""
    count = groups.max() + 1
    if count > rows.x.width + rows.w.width + 1:
        return
    arbitrary = np.random.default_rng(0).standard_normal(count)[groups]
    for effect, column in zip(grouping.effects, columns, strict=True):
        drawn = Matrix.from_array((arbitrary * column)[:, None])
        if column.any() and not new_columns([rows.x, rows.w], drawn).width:
            raise DataError(
                f"The fixed terms already give each of the {count:,} groups of {grouping.name!r} "
                f"its own {'intercept' if effect == INTERCEPT else f'slope of {effect.name}'}, "
                f"so 'sd: {grouping.label(effect)}' is not identified. Keep either the fixed "
                "terms that tell the groups apart or the random effect."
            )


def _check_columns(random: RandomTerms, columns: Floats) -> None:
    for one in random.sets:
        left = np.zeros(one.stop - one.start)
        upper = np.abs(np.diagonal(np.linalg.qr(columns[one].T, mode="r")))
        left[: len(upper)] = upper
        for k in one.start + np.flatnonzero(~(left > 1e-12 * np.linalg.norm(columns[one], axis=1))):
            raise DataError(
                f"{random.names[k]!r} is not identified: the column {random.effects[k].name!r} is "
                "constant, or collinear with the others of its random term. Remove that slope."
            )


def _check_patterns(
    random: RandomTerms, conditioned: Floats, groups: Ints, weights: Floats, columns: Floats
) -> None:
    """Each parameter adds a pattern to the covariance of the rows' latent values.

    Those patterns must be linearly independent, of each other and of the latent error's.
    """
    products = _pattern_products(random, conditioned, groups, weights)
    sizes = np.sqrt(products.diagonal()).clip(1e-300)
    products /= np.outer(sizes, sizes)
    for k in range(1, len(products)):
        shares = np.linalg.solve(products[:k, :k], products[:k, k])
        if products[k, k] - shares @ products[:k, k] < _DEPENDENT * (1 + shares @ shares):
            raise _unidentified(random, k - 1, np.abs(shares) > 1e-6, groups, columns)


def _pattern_products(
    random: RandomTerms, columns: Floats, groups: Ints, weights: Floats
) -> Floats:
    """trace(V_a V_b), for the identity and then each parameter's pattern V."""
    count, (rows, others) = len(columns), random.entries
    fourth = np.zeros((count,) * 4)
    for k, m in combinations_with_replacement(range(len(groups)), 2):
        # Two groupings' patterns meet only in pairs of rows that share a group of each.
        cell = pd.factorize(groups[k] * (groups[m].max() + 1) + groups[m])[0]
        left, right = (np.flatnonzero(random.grouping_of == n) for n in (k, m))
        sums = np.array(
            [[sum_at(cell, weights * columns[a] * columns[b]) for b in right] for a in left]
        )
        both = np.tensordot(sums, sums, (2, 2))
        fourth[np.ix_(left, right, left, right)] = both
        fourth[np.ix_(right, left, right, left)] = both.transpose(1, 0, 3, 2)
    a, b = rows[:, None], others[:, None]
    products = np.empty((random.size + 1,) * 2)
    products[1:, 1:] = 2 * (fourth[a, rows, b, others] + fourth[a, others, b, rows])
    products[0, 1:] = products[1:, 0] = 2 * (columns[rows] * columns[others]) @ weights
    products[0, 0] = weights.sum()
    return products


def _unidentified(
    random: RandomTerms, parameter: int, involved: np.ndarray, groups: Ints, columns: Floats
) -> DataError:
    """`involved` marks the latent error and the earlier parameters that this one depends on."""
    every = [*np.flatnonzero(involved[1:]), parameter]
    owners = list(dict.fromkeys(random.grouping_of[random.entries[0][every]]))
    first, last = (random.groupings[k].name for k in (owners[0], owners[-1]))
    constant = [
        effect.name
        for effect, k, column in zip(random.effects, random.grouping_of, columns, strict=True)
        if k in owners and effect != INTERCEPT and not varies_within(groups[k], column)
    ]
    cause = "Drop one of those effects, or its correlations by writing || for |."
    if len(owners) > 1 and same_partition(groups[owners[0]], groups[owners[-1]]):
        cause = f"{first!r} and {last!r} make the same groups. Keep one of them."
    elif constant and (len(owners) == 1 or not is_nested(groups[owners[0]], groups[owners[-1]])):
        cause = (
            f"{listing(constant)} does not vary within the groups of {last!r}. Remove that slope; "
            "for a variance at each level of a factor x, write (0 + C(x) || group)."
        )
    elif involved[0]:
        cause = f"The groups of {last!r} have too few observations for so many effects. {cause}"
    others = [listing((random.names[k] for k in every[:-1]), 6)] if every[:-1] else []
    if involved[0]:
        others.append("the latent error")
    return DataError(
        f"{random.names[parameter]!r} is not identified: the data cannot tell it from "
        f"{' and '.join(others) or 'zero'}. {cause}"
    )
