"""What can go wrong with a factor model, each named with its remedy."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ordreg.errors import ConvergenceError, DataError, listing
from ordreg.latent.least_squares import Discrepancy
from ordreg.latent.sem.paths import Solved
from ordreg.latent.sem.sample import SemSample
from ordreg.latent.sem.specification import SemSpecification
from ordreg.latent.wording import first_few
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.correlation import correlations_of
from ordreg.numerics.rank import scaled_inverse, undetermined

VANISHING = 5e-3  # a residual variance's share, below which a search is running off to infinity
FAINT = 0.02  # the same, where a search has failed or come to a plateau
_USE_ML = 'sem() with estimator="ml" allows for answers that decide which others are missing.'
_UNLIKELY = 1e-10  # the chance that a level's rows would all lack an answer, if gaps were random


def _pairs(sample: SemSample, sort: str) -> list[str]:
    names = sample.names
    return [
        f"{names[a]!r} with {names[b]!r}{sample.where(g)}"
        for g, group in enumerate(sample.statistics.groups)
        for a, b in getattr(group, sort)
    ]


def pair_findings(sample: SemSample) -> tuple[list[str], list[str]]:
    """The warnings and the notes on pairs whose correlation is unknown or was adjusted."""
    if constant := _pairs(sample, "constant"):
        raise DataError(
            f"One item is constant wherever the other is observed, as under a skip pattern: "
            f"{first_few(constant)}. Least squares needs their correlation. {_USE_ML}"
        )
    warnings, notes = [], []
    if skips := skip_patterns(sample):
        warnings.append(f"{skips} {_USE_ML}")
    if perfect := _pairs(sample, "perfect"):
        warnings.append(
            f"These correlations would be +1 or -1, and are left out of the fit: "
            f"{first_few(perfect)}. If one item repeats the other, drop it."
        )
    if unseen := _pairs(sample, "unseen"):
        notes.append(f"Never observed together, and so not fitted: {first_few(unseen)}.")
    if filled := _pairs(sample, "filled"):
        notes.append(f"Half a row was moved into the empty cell of: {first_few(filled)}.")
    return warnings, notes


def skip_patterns(sample: SemSample) -> str:
    """A sentence on the skip patterns that the data show, or an empty string."""
    found = first_few(list(_skipped(sample)))
    if not found:
        return ""
    return f"There is a skip pattern, under which least squares is biased: {found}."


def _skipped(sample: SemSample) -> Iterator[str]:
    """Items that are missing for every row with some level of another."""
    columns, repeats = sample.items.columns, sample.items.repeats
    gaps = np.array([column.missing() for column in columns], dtype=np.float32)
    if not gaps.any():
        return
    for gate in columns[: len(sample.levels)]:
        counts = (gate.values[:, None] == np.arange(len(gate.labels))) * repeats[:, None]
        totals, lacking = counts.sum(axis=0), gaps @ counts.astype(np.float32)
        chance = (lacking.sum(axis=1, keepdims=True) / totals.sum()) ** totals
        for j, level in np.argwhere((lacking > 0.999 * totals) & (chance < _UNLIKELY)):
            yield f"{columns[j].name!r} is missing where {gate.name} is {gate.labels[level]}"


def refuse_unidentified(
    specification: SemSpecification, discrepancy: Discrepancy, start: Floats, information: Floats
) -> None:
    """Refuse a model whose Jacobian lacks full rank at the start, and at a random point near it."""
    if scaled_inverse(information)[1] == len(start):
        return
    rng, units = np.random.default_rng(0), natural_units(information, specification.sample.nobs)
    point = start * rng.uniform(0.8, 1.1, len(start)) + units * rng.uniform(0.02, 0.1, len(start))
    found = discrepancy.evaluate(point)
    if np.isfinite(found.value) and (unknown := undetermined(found.information.corner)).size:
        n_known = int(discrepancy.statistics.known.sum())
        count = ""
        if len(start) > n_known:
            count = f" It has {len(start)} parameters for {n_known} statistics."
        raise DataError(
            "The model is not identified: many values of "
            f"{listing(specification.names_of(unknown))} fit equally well.{count} "
            f"{_remedy(specification, unknown)}"
        )


def natural_units(information: Floats, nobs: float) -> Floats:
    """Roughly the change in each parameter that one row could detect."""
    diagonal = information.diagonal()
    return np.sqrt(nobs / np.where(diagonal > 1e-12 * diagonal.max(), diagonal, nobs))


def _remedy(specification: SemSpecification, unknown: Ints) -> str:
    variables = specification.variables
    names, p = variables.names, variables.n_observed
    entries = [
        specification.entries[e] for e in np.flatnonzero(np.isin(specification.parameter, unknown))
    ]
    own = {e.cell.column: specification.indicators(e.cell.column) for e in entries if e.is_loading}
    for entry in entries:
        kind, row, column = entry.cell
        if entry.cell.is_variance and row >= p:
            return f"Give the factor a unit, by {names[row]} ~~ 1*{names[row]}."
        if kind == "intercept" and row >= p:
            return f"Give the factor an origin, by {names[row]} ~ 0*1."
        if kind == "covariance" and row >= p:
            sets = [set(specification.indicators(factor)) for factor in (row, column)]
            if sets[0] <= sets[1] or sets[1] <= sets[0]:
                return "The factors of a bifactor model are uncorrelated: pass orthogonal=True."
    for factor, rows in own.items():
        name, first = names[factor], names[rows[0]]
        if len(rows) == 1:
            return f"{name} has one indicator. Add more, or use {first} itself in its place."
        if len(rows) == 2:
            return (
                f"{name} has only two indicators. Add a third; or, once they point the same way "
                "(levels= reverses an item), make their loadings equal: "
                f"{name} =~ same*{first} + same*{names[rows[1]]}."
            )
    return "Remove or fix the first of these, or add a variable that predicts only one outcome."


def refuse_undetermined(specification: SemSpecification, information: Floats) -> None:
    """Refuse a solution at which the data leave some parameters open."""
    if (unknown := undetermined(information)).size:
        raise DataError(
            f"These data do not identify {listing(specification.names_of(unknown))}, as when a "
            f"loading or a correlation that they rest on is zero. {_remedy(specification, unknown)}"
        )


def heywood_cases(
    specification: SemSpecification, solved: Sequence[Solved], least: float = -1e-9
) -> list[str]:
    """Residual variances whose share is below `least`, and correlations that are impossible."""
    names, p = specification.variables.names, specification.variables.n_observed
    exact = {
        (e.group, e.cell.row) for e in specification.entries if e.cell.is_variance and e.fixed == 0
    }
    found = []
    for g, at in enumerate(solved):
        where, residual = specification.sample.where(g), at.matrices.residual
        with np.errstate(all="ignore"):
            shares = residual.diagonal() / np.abs(at.covariance.diagonal())
        low = [j for j in np.flatnonzero(shares < least).tolist() if (g, j) not in exact]
        for j in low:
            size = f"is {shares[j]:.1%} of its variance" if shares[j] < 0 else "tends to zero"
            size = "falls without bound" if shares[j] < -5 else size
            found.append(_heywood_case(specification, g, j, size))
        for block, what in ((slice(p, None), "factors"), (slice(p), "residuals")):
            varying = np.arange(len(names))[block][residual.diagonal()[block] > 0]
            correlations = correlations_of(residual[np.ix_(varying, varying)])
            if not low and np.linalg.eigvalsh(correlations).min(initial=1) < least:
                off = np.abs(np.triu(correlations, 1))
                a, b = np.unravel_index(off.argmax(), off.shape)
                remedy = "Merge those two" if what == "factors" else "Drop one of those items"
                found.append(
                    f"A Heywood case: the correlations of the {what}{where} are not positive "
                    f"definite. The strongest, {correlations[a, b]:.3f}, joins "
                    f"{names[varying[a]]!r} and {names[varying[b]]!r}. {remedy}."
                )
    return found


def _heywood_case(specification: SemSpecification, group: int, j: int, size: str) -> str:
    name, where = specification.variables.names[j], specification.sample.where(group)
    return (
        f"A Heywood case: the residual variance of {name!r}{where} {size}. "
        f"{_heywood_remedy(specification, j)}"
    )


def _unlinked(specification: SemSpecification, factor: int) -> list[str]:
    """The other factors that no path or covariance joins to one, but for those that indicate."""
    variables, linked = specification.variables, {factor}
    for entry in specification.entries:
        kind, row, column = entry.cell
        if kind in ("path", "covariance") and factor in (row, column):
            linked |= {row, column}
        elif entry.is_loading:
            linked.add(row)
    return [name for name in variables.factors if variables.place[name] not in linked]


def _heywood_remedy(specification: SemSpecification, j: int) -> str:
    variables = specification.variables
    name = variables.names[j]
    if j >= variables.n_observed:
        for parent in variables.factors:
            if j in specification.indicators(variables.place[parent]):
                return (
                    f"It cannot be told from {parent}. Make the two one, by adding: "
                    f"{name} ~~ 0*{name}; {parent} =~ 1*{name}; {parent} ~~ 1*{parent}."
                )
        remedy = (
            "its predictors leave nothing of it, so let its items load on one of those instead."
        )
        if others := _unlinked(specification, j):
            added = "; ".join(f"{name} ~~ {other}" for other in others)
            return (
                f"The model has no direct link between it and {listing(others)}, so its predictors "
                f"must carry all that they share. Allow for one, by adding: {added}. If that "
                f"fails too, {remedy}"
            )
        return remedy.capitalize()
    if j >= variables.n_ordinal:
        return f"Look for a missing path, or fix the variance at zero by {name} ~~ 0*{name}."
    own = [f for f in variables.factors if j in specification.indicators(variables.place[f])]
    if len(own) == 2:
        specific = min(
            own, key=lambda factor: len(specification.indicators(variables.place[factor]))
        )
        return (
            f"Its factor {specific!r} may hold little besides this item. Remove that factor, or "
            "give its loadings one label."
        )
    return (
        "Its factor may have too few indicators, or the item may nearly repeat another. Add an "
        "indicator, drop the item, or give its loading the same label as another's."
    )


def not_converged(
    specification: SemSpecification, solved: Sequence[Solved], vanishing: Collection[int] = ()
) -> ConvergenceError:
    """`vanishing` has the entries of residual variances that the search drove toward zero."""
    entries = [specification.entries[e] for e in sorted(vanishing)]
    causes = [_heywood_case(specification, e.group, e.cell.row, "tends to zero") for e in entries]
    causes = causes or heywood_cases(specification, solved, FAINT)
    general = (
        "The model may be far from these data, or have a factor that they do not support. efa() "
        "shows which factors they do."
    )
    return ConvergenceError(f"The fit did not converge. {' '.join(causes[:3]) or general}")
