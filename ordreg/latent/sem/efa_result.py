"""The result of `efa`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Result
from ordreg.core.roles import Role
from ordreg.data.frames import new_frame
from ordreg.errors import check_choice, check_fraction, in_formula
from ordreg.latent.sem import assessment, scores
from ordreg.latent.sem.estimate import SemEstimate
from ordreg.latent.sem.parallel import observed_eigenvalues, random_eigenvalues
from ordreg.latent.sem.result import describe_estimator, error_facts, item_facts
from ordreg.latent.sem.rotation import Rotation, rotated
from ordreg.latent.sem.solution import LOADINGS
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import DenseCovariance
from ordreg.numerics.threads import serial_blas
from ordreg.report.document import Document, Facts, Items, Table
from ordreg.report.plots import factors as factor_plots
from ordreg.report.words import Words

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

_CORRELATIONS = Role("Correlations", bounds=(-1, 1))


class Rotated(NamedTuple):
    name: str
    method: Rotation
    turn: Floats  # the rotation matrix T of rotation.py
    n_agreeing: int
    n_starts: int


def unrotated_loadings(estimate: SemEstimate) -> tuple[Floats, Floats]:
    """The standardised loadings (p, m), in the frame's order, and their Jacobian (pm, k)."""
    specification, variables = estimate.specification, estimate.specification.variables
    p, at = variables.n_observed, estimate.solved[0]
    sd = np.sqrt(at.covariance.diagonal()[:p])
    loadings = at.matrices.paths[:p, p:] / sd[:, None]
    jacobian = np.zeros((*loadings.shape, specification.size))
    of_variance = np.zeros((p, specification.size))  # the slopes of each item's log variance
    for entry, k in zip(specification.entries, specification.parameter, strict=True):
        _, j, column = entry.cell
        if k >= 0 and entry.is_loading:
            jacobian[j, column - p, k] = 1 / sd[j]
            of_variance[j, k] = 2 * loadings[j, column - p] / sd[j]
        elif k >= 0 and entry.cell.is_variance:
            of_variance[j, k] = sd[j] ** -2
    of_variance[: variables.n_ordinal] = 0
    jacobian -= loadings[..., None] * of_variance[:, None] / 2
    order = [variables.place[name] for name in specification.syntax.observed]
    return loadings[order], jacobian[order].reshape(loadings.size, -1)


@dataclass(frozen=True, repr=False, eq=False)
class EfaResult(Result):
    """Rotated factors, called `F1`, `F2`, ... in order of the variance that they explain.

    `params` has the standardised loadings and the correlations, as `F1 =~ q1` and `F1 ~~ F2`.
    Their errors allow for the rotation.
    """

    _estimate: SemEstimate
    _rotated: Rotated
    _by_chance: Floats | None
    _seed: int
    _lacks = dict.fromkeys(("llf", "aic", "bic"), "least squares has no likelihood.")

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return len(self._rotated.turn)

    @property
    def rotation(self) -> str:
        """The rotation's name."""
        return self._rotated.name

    @property
    def nobs(self) -> int:
        """The number of rows used, each counted by its frequency weight."""
        return round(self._estimate.nobs)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and what limits the result."""
        return self._estimate.notes

    @property
    def loadings(self) -> pd.DataFrame:
        """The standardised loadings, as items by factors: the pattern matrix."""
        values = self._unrotated @ np.linalg.inv(self._rotated.turn).T
        return pd.DataFrame(values, pd.Index(self._items, name="item"), self._factors)

    @property
    def factor_correlations(self) -> pd.DataFrame:
        """The factors' correlations."""
        turn, identity = self._rotated.turn, np.eye(self.n_factors)
        values = turn.T @ turn if self._rotated.method.criterion.is_oblique else identity
        return pd.DataFrame(np.where(identity, 1.0, values), self._factors, self._factors)

    @property
    def communalities(self) -> pd.Series:
        """The share of each item's latent variance that the factors explain."""
        return pd.Series((self._unrotated**2).sum(axis=1), pd.Index(self._items, name="item"))

    @property
    def explained(self) -> pd.Series:
        """Each factor's share of all the items' latent variance."""
        return (self.loadings * (self._unrotated @ self._rotated.turn)).mean()

    @property
    def eigenvalues(self) -> pd.DataFrame:
        """Those of the matrix, `observed`, and the 95th percentile for independent items."""
        observed = observed_eigenvalues(self._estimate.sample)
        index = pd.RangeIndex(1, len(observed) + 1, name="number")
        return pd.DataFrame({"observed": observed, "by_chance": self._chance}, index, copy=True)

    @property
    @serial_blas
    def fit_indices(self) -> pd.Series:
        """As for `sem`. They are the same for every rotation."""
        return assessment.fit_indices(self._estimate.least_squares)

    def residuals(self, kind: str = "correlation") -> pd.DataFrame:
        """Each pair's `"correlation"` less the model's, or that over its standard error: `"z"`."""
        check_choice("kind", kind, ("correlation", "z"))
        return assessment.residual_matrix(self._estimate, as_z=kind == "z")

    @serial_blas
    def scores(self, newdata: Any = None, *, missing: Any = None) -> pd.DataFrame:
        """Each row's posterior mode of the factors, with errors in columns such as `F1_se`."""
        frame, combinations = new_frame(newdata, missing), self._rotated.turn.T
        return scores.factor_scores(self._estimate, frame, "map", self._factors, combinations)

    def syntax(self, cutoff: float = 0.3) -> str:
        """A model for `sem` with the loadings that reach `cutoff`. Confirm it on other rows."""
        check_fraction("cutoff", cutoff)
        lines = []
        for factor, own in self.loadings.items():
            if names := list(own[own.abs() >= cutoff].sort_values(ascending=False).index):
                lines.append(f"{factor} =~ {' + '.join(map(in_formula, names))}")
        return "\n".join(lines)

    def plot(
        self, kind: str = "loadings", ax: "Axes | None" = None, *, labels: Any = None
    ) -> "Axes":
        """Draw the `"loadings"`, or the `"scree"` plot with the eigenvalues of chance."""
        check_choice("plot", kind, ("loadings", "scree"))
        if kind == "scree":
            return factor_plots.scree(self.eigenvalues, ax)
        name = Words.of(labels).variable
        return factor_plots.loadings(self.loadings.rename(index=name, columns=name), "", ax)

    def summary(self) -> "EfaResult":
        """The result itself, which prints as its summary."""
        return self

    @property
    def _items(self) -> list[str]:
        return list(self._estimate.specification.syntax.observed)

    @property
    def _factors(self) -> list[str]:
        """With a letter that no item's name has, if any is called F1 or the like."""
        prefix = "F"
        while any(f"{prefix}{k + 1}" in self._items for k in range(self.n_factors)):
            prefix += "F"
        return [f"{prefix}{k + 1}" for k in range(self.n_factors)]

    @cached_property
    def _unrotated(self) -> Floats:
        return unrotated_loadings(self._estimate)[0]

    @cached_property
    @serial_blas
    def _chance(self) -> Floats:
        if self._by_chance is not None:
            return self._by_chance
        return random_eigenvalues(self._estimate.sample, np.random.default_rng(self._seed))

    @cached_property
    @serial_blas
    def _parameters(self) -> ParameterTable:
        unrotated, in_parameters = unrotated_loadings(self._estimate)
        method, turn = self._rotated.method, self._rotated.turn
        items, factors = self._items, self._factors
        names = [f"{factor} =~ {item}" for factor in factors for item in items]
        if method.criterion.is_oblique:
            names += [f"{a} ~~ {b}" for a, b in combinations(factors, 2)]
        errors = self._estimate.errors.mapped(
            method.jacobian(unrotated, turn)[: len(names)] @ in_parameters
        )
        roles = {LOADINGS: unrotated.size, _CORRELATIONS: len(names) - unrotated.size}
        values = rotated(unrotated, turn)
        covariance = DenseCovariance.from_matrix(errors.covariance)
        return ParameterTable(names, values[: len(names)], covariance, roles, (), errors.variance)

    def _document(self) -> Document:
        estimate, found = self._estimate, self._rotated
        how = "" if self._by_chance is None else ", by parallel analysis"
        facts = [("Estimator", describe_estimator(estimate)), ("Rows", f"{self.nobs:,}")]
        facts += [*item_facts(estimate), ("Factors", f"{self.n_factors}{how}")]
        if self.n_factors > 1:
            weighted = " with Kaiser's normalisation" if found.method.normalize else ""
            starts = f"found from {found.n_agreeing} of {found.n_starts} starts"
            facts.append(("Rotation", f"{found.name}{weighted}, {starts}"))
        facts += [*error_facts(estimate), *assessment.index_facts(self.fit_indices)]
        loadings = self.loadings.assign(communality=self.communalities)
        loadings.loc["(explained)"] = [*self.explained, self.communalities.mean()]
        tables = [_table(loadings, "Standardised loadings")]
        if self.n_factors > 1 and found.method.criterion.is_oblique:
            tables.append(_table(self.factor_correlations, "Correlations of the factors"))
        ending = "tidy() has the standard errors.", Items("Notes", self.notes)
        return Document("Exploratory factor analysis", (Facts(tuple(facts)), *tables, *ending))


def _table(frame: pd.DataFrame, title: str) -> Table:
    rows = (
        (str(label), *(f"{value:z.2f}" for value in values))
        for label, *values in frame.itertuples(name=None)
    )
    return Table(("", *frame.columns), tuple(rows), title=title)
