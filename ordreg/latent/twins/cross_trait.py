"""Each component's correlations between the traits, such as the genetic correlations."""

from itertools import combinations

import numpy as np
import pandas as pd

from ordreg.core.roles import Role
from ordreg.latent.twins.components import ZERO
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.profile import warn_of_gaps
from ordreg.numerics.arrays import Floats
from ordreg.numerics.correlation import correlations_of
from ordreg.report.progress import progress

LIMITS = ["conf_low", "conf_high"]
LEAST_VARIANCE = 1e-8  # of a component in a trait, below which its correlations are undefined


def _cells(estimate: TwinEstimate) -> tuple[np.ndarray, pd.Index]:
    """The component and the two traits (3, n) of each correlation, and their labels."""
    letters, names = estimate.spec.letters, estimate.sample.names
    cells = [(m, *pair) for m in range(len(letters)) for pair in combinations(range(len(names)), 2)]
    if len(names) == 2:
        return np.array(cells).T, pd.Index(list(letters), name="component")
    labels = [(letters[m], names[s], names[t]) for m, s, t in cells]
    return np.array(cells).T, pd.MultiIndex.from_tuples(
        labels, names=["component", "trait", "with"]
    )


def cross_trait_table(estimate: TwinEstimate, alpha: float) -> pd.DataFrame:
    """The correlations, and each component's part in the traits' own correlation."""
    ((m, s, t), index), matrices = _cells(estimate), estimate.fit.components
    positive = np.einsum("mtt->mt", matrices) > LEAST_VARIANCE
    defined = np.where(positive[m, s] & positive[m, t], 1, np.nan)

    def parts(components: Floats) -> Floats:
        sd = np.sqrt(np.einsum("...mtt->...t", components))
        return np.asarray(components[..., m, s, t] / (sd[..., s] * sd[..., t]))

    table = estimate.table(
        lambda x: correlations_of(x)[..., m, s, t] * defined, Role(""), index, alpha
    )
    r = table["estimate"].to_numpy()
    on_edge = np.abs(np.abs(r) - 1) < ZERO
    table["estimate"] = r = np.where(on_edge, r.round(), r)
    table[LIMITS] = np.where(np.abs(r[:, None]) > 1, table[LIMITS], table[LIMITS].clip(-1, 1))
    notes, letters, names = [], estimate.spec.letters, estimate.sample.names
    for i, own in enumerate(m):
        lacking = " and ".join(names[k] for k in (s[i], t[i]) if not positive[own, k])
        if lacking:
            notes.append(f"undefined: {letters[own]} is not positive for {lacking}")
        elif abs(r[i]) > 1:
            notes.append(
                f"beyond 1 in size: the matrix of {letters[own]} is not positive semidefinite"
            )
        else:
            notes.append("on the boundary" if on_edge[i] else "")
    contributions = estimate.table(parts, Role(""), index, alpha)
    by_component = contributions["estimate"].to_numpy().reshape(len(letters), -1)
    total = by_component.sum(axis=0)
    return table.assign(
        contribution=contributions["estimate"],
        contribution_error=contributions["std_error"],
        share=(by_component / np.where(np.abs(total) > 1e-9, total, np.nan)).ravel(),
        note=notes,
    )


def profile_cross_trait(estimate: TwinEstimate, letters: str, alpha: float) -> pd.DataFrame:
    """Profile intervals of some components' correlations."""
    (cells, index), profiles = _cells(estimate), estimate.profiles(alpha)
    table = cross_trait_table(estimate, alpha)
    chosen = np.isin(index.get_level_values(0), list(letters))
    limits = np.full((len(index), 2), np.nan)
    searched = chosen & table["estimate"].notna().to_numpy()
    for i in progress(np.flatnonzero(searched), "Profiling"):
        (m, s, t), (r, error) = cells[:, i], table.iloc[i][["estimate", "std_error"]]
        ends = (-1.0, 1.0) if abs(r) <= 1 else (-np.inf, np.inf)
        if _may_vanish(estimate, m, s, t, profiles.z):
            limits[i] = ends
        else:
            limits[i] = profiles.limits(correlations_of, (m, s, t), error, ends)
    warn_of_gaps(limits[searched])
    return pd.DataFrame(limits, index, LIMITS)[chosen]


def _may_vanish(estimate: TwinEstimate, m: int, s: int, t: int, z: float) -> bool:
    """Whether one trait may lack the component altogether, which allows any correlation."""
    if (fit := estimate.errors_from) is None:
        return False
    values, jacobian = fit.derived(lambda x: x[..., m, [s, s, t], [s, t, t]])
    covariance = jacobian @ fit.covariance @ jacobian.T
    # Without it in one trait, that trait's variance and the covariance are both zero.
    return any(
        values[both] @ np.linalg.pinv(covariance[both, both]) @ values[both] < z * z
        for both in (slice(0, 2), slice(1, 3))
    )
