"""One fitted twin model, and its tables of estimates."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ordreg.core.compare import Maximum, NestedTest
from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import CORRELATIONS, SLOPES, THRESHOLDS, Role
from ordreg.latent.boundary import boundary_drop, one_sided
from ordreg.latent.design_errors import variance_for
from ordreg.latent.tables import threshold_labels
from ordreg.latent.twins.likelihood_ratios import full_model, nested_test
from ordreg.latent.twins.maximum import TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.profile import profile_limits, share, twin_correlation
from ordreg.latent.twins.sample import ZYGOSITIES
from ordreg.latent.twins.structure import TwinStructure
from ordreg.latent.twins.wald_tests import nested_by_wald
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import DenseCovariance
from ordreg.report.estimates import critical_value, estimate_table
from ordreg.report.progress import progress
from ordreg.sampling.variance import VarianceMethod


@dataclass(frozen=True, eq=False)
class TwinEstimate(Maximum):
    """One fitted model among those of a sample."""

    models: TwinModels
    structure: TwinStructure
    llf: float
    n_params: int
    _profiles: dict[float, Floats] = field(default_factory=dict)  # by alpha
    kind: ClassVar[str] = "twin model"

    @classmethod
    def of(cls, models: TwinModels, structure: TwinStructure) -> "TwinEstimate":
        llf = float(models.require(structure).value)
        return cls(models, structure, llf, models.count_parameters(structure))

    @property
    def nobs(self) -> float:
        return float(self.models.sample.counted.weight.sum())

    @property
    def label(self) -> str:
        covariates = self.models.sample.covariates.names
        return self.structure.letters + (f" ~ {' + '.join(covariates)}" if covariates else "")

    @property
    def variant(self) -> str:
        return "bounded" if self.structure.bounded else ""

    def difference_in_data(self, other: "TwinEstimate") -> str:
        return self.models.sample.difference_from(other.models.sample)

    def test_of(self, smaller: "TwinEstimate") -> NestedTest:
        return (nested_by_wald if self.design_based else nested_test)(self, smaller)

    @property
    def no_aic(self) -> str:
        return "" if self.fit.variance.has_likelihood else self.fit.variance.reason

    @property
    def design_based(self) -> bool:
        return self.fit.variance.is_design_based

    @property
    def fit(self) -> TwinMaximum:
        return self.models.require(self.structure)

    @property
    def traits(self) -> tuple[str, ...]:
        return self.models.sample.traits

    @property
    def profiled(self) -> bool:
        """Whether the default intervals are by profile, since Wald's fail at a boundary."""
        on_boundary = self.fit.singular or self.fit.on_bound
        return len(self.traits) == 1 and on_boundary and not self.design_based

    @cached_property
    def _spread(self) -> TwinMaximum | None:
        """The fit whose covariance describes the components.

        A bound that holds a component at zero does not make it known, so errors ignore bounds.
        """
        fit: TwinMaximum | None = self.fit
        if self.fit.on_bound:
            fit = self.models.find(self.models.structure(self.structure.letters))
        return None if fit is None or fit.singular else fit

    def _component_errors(self) -> Floats:
        if self._spread is None:
            return np.full(self.structure.components.shape[:-1], np.nan)
        return self._spread.errors(self._spread.structure.components)

    def _index(self, parts: list[list[list[str]]]) -> pd.Index:
        """From the labels of each kind of parameter, trait by trait."""
        keys = [
            (trait, label)
            for part in parts
            for trait, labels in zip(self.traits, part, strict=True)
            for label in labels
        ]
        if len(self.traits) == 1:
            return pd.Index([label for _, label in keys], name="term", dtype=object)
        return pd.MultiIndex.from_tuples(keys, names=["trait", "term"])

    @cached_property
    def parameters(self) -> ParameterTable:
        """The shares of each trait, and then the slopes and thresholds on the covariates' scale."""
        letters, n_traits = list(self.structure.letters), len(self.traits)
        slopes, (cuts, cut_labels) = self._slope_rows(), self._threshold_rows()
        rest = np.vstack([slopes, cuts])
        shares = np.diagonal(self.fit.components, axis1=1, axis2=2).T.ravel()
        covariance = self._covariance(rest[:, 1:])
        variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), np.nan)
        covariates = list(self.models.sample.covariates.names)
        parts = [[letters] * n_traits, [covariates] * n_traits, cut_labels]
        index = self._index(parts)
        return ParameterTable(
            [": ".join(label) if n_traits > 1 else label for label in index],
            np.concatenate([shares, affine_at(rest, self.fit.rest)]),
            DenseCovariance(variances.copy, covariance.copy),
            {
                self._share_role(self.profiled): len(shares),
                SLOPES: len(slopes),
                THRESHOLDS: len(cuts),
            },
            variance=variance_for(
                self.fit.variance, block_diag(_share_slopes(self.fit), rest[:, 1:])
            ),
            own_limits=self._share_limits,
            index=index,
        )

    def _share_role(self, profile: bool) -> Role:
        role = Role("Shares of the liability's variance")
        if profile or self.structure.letters == "E":
            role = replace(role, interval="own")
        if self.structure.bounded:
            role = replace(role, bounds=(0, 1), test="greater")
        if self.fit.on_bound:
            why = "A Wald test of the shares is invalid when one is on its bound. Use compare()."
            role = replace(role, test="none", no_wald_test=why)
        return role

    def _covariance(self, of_rest: Floats) -> Floats:
        """Of the shares, and of combinations of the slopes and free thresholds."""
        fit, spread, k = self.fit, self._spread, self.fit.structure.size
        n_shares = len(self.structure.letters) * len(self.traits)
        covariance = np.full((n_shares + len(of_rest),) * 2, np.nan)
        shares, rest = slice(n_shares), slice(n_shares, None)
        covariance[rest, rest] = of_rest @ fit.covariance[k:, k:] @ of_rest.T
        if spread is not None:
            size, slopes = spread.structure.size, _share_slopes(spread)
            covariance[shares, shares] = slopes @ spread.covariance[:size, :size] @ slopes.T
            if spread is fit:
                covariance[shares, rest] = slopes @ fit.covariance[:k, k:] @ of_rest.T
                covariance[rest, shares] = covariance[shares, rest].T
        return covariance

    def rows(self, role: Role, alpha: float, name: str) -> pd.DataFrame:
        """The table of one role's estimates, with `name` for the last level of its index."""
        span = self.parameters.spans.get(
            role, slice(0, len(self.structure.letters) * len(self.traits))
        )
        table = self.parameters.rows(role, alpha, span)
        return table.rename_axis(["trait", name] if len(self.traits) > 1 else name)

    def components(self, alpha: float, profile: bool) -> pd.DataFrame:
        return self.rows(self._share_role(profile), alpha, "component")

    def _share_limits(self, positions: Ints, alpha: float) -> Floats:
        if alpha not in self._profiles:
            self._profiles[alpha] = self._profile(alpha)
        return self._profiles[alpha][:, positions]

    def _profile(self, alpha: float) -> Floats:
        z = math.sqrt(2 * boundary_drop(alpha)) if self.fit.singular else critical_value(alpha)
        likelihood = self.models.likelihood(self.structure)
        components = range(len(self.structure.letters))
        shares = [share(m, t) for t in range(len(self.traits)) for m in components]
        if len(self.traits) > 1 or len(self.models.sample.pairs.dz) > 1000:
            shares = progress(shares, "Profiling")
        return np.array(
            [profile_limits(likelihood, self.fit, quantity, z) for quantity in shares]
        ).T

    def _correlation_rows(self, matrices: Floats) -> tuple[Floats, pd.Index]:
        """The distinct entries of MZ and DZ matrices, or of their affine arrays."""
        if len(self.traits) == 1:
            return matrices[:, 0, 1], pd.Index(ZYGOSITIES, name="zygosity")
        x, y = self.traits
        cross = {x: (0, 2), y: (1, 3), f"{x} with {y}": (0, 3)}
        cells = {
            (name, key): (z, *at) for z, name in enumerate(ZYGOSITIES) for key, at in cross.items()
        }
        cells["same twin", f"{x} with {y}"] = (0, 0, 1)
        index = pd.MultiIndex.from_tuples(list(cells), names=["zygosity", "traits"])
        return np.array([matrices[at] for at in cells.values()]), index

    def implied_correlations(self) -> pd.Series:
        return pd.Series(*self._correlation_rows(self.fit.matrices), name="implied")

    def correlations(self, alpha: float) -> pd.DataFrame:
        """Correlations free of the variance model, which an unbounded full model reproduces."""
        structure = self.models.structure(full_model(self.structure.letters))
        fit = self.models.require(structure)
        estimate, index = self._correlation_rows(fit.matrices)
        rows = self._correlation_rows(fit.structure.matrices)[0]
        error = fit.errors(rows)
        if fit.singular and not (np.abs(estimate) == 1).any():
            error[:] = np.nan

        def boundary_limits(positions: Ints, alpha: float) -> Floats:
            likelihood, z = self.models.likelihood(structure), math.sqrt(2 * boundary_drop(alpha))
            inner = np.full(len(estimate), np.nan)
            for dz in positions[np.abs(estimate[positions]) == 1].tolist():
                low, high = profile_limits(likelihood, fit, twin_correlation(dz), z)
                inner[dz] = low if estimate[dz] > 0 else high
            return one_sided(estimate, inner)[:, positions]

        covariance, roles = (
            DenseCovariance.from_matrix(np.diag(error**2)),
            {CORRELATIONS: len(error)},
        )
        table = ParameterTable(
            index,
            estimate,
            covariance,
            roles,
            variance=_variance_of(fit, rows),
            own_limits=None if self.design_based else boundary_limits,
            index=index,
        )
        return table.tidy(alpha)

    def cross_trait(self, alpha: float) -> pd.DataFrame:
        """Each component's correlation between the traits, and its part in their correlation."""
        letters, matrices = self.structure.letters, self.fit.components
        estimate, error = np.full((2, len(letters)), np.nan)
        notes, rows = [], np.zeros((len(letters), 1 + self.structure.size))
        for m, ((first, both), (_, second)) in enumerate(matrices):
            lacking = [t for t, v in zip(self.traits, (first, second), strict=True) if v <= 1e-8]
            if lacking:
                notes.append(f"undefined: {letters[m]} is not positive for {' and '.join(lacking)}")
                continue
            r = both / math.sqrt(first * second)
            if self._spread is not None:
                slopes = self._spread.structure.components[m]
                row = slopes[0, 1] / math.sqrt(first * second)
                row = row - r / 2 * (slopes[0, 0] / first + slopes[1, 1] / second)
                error[m], rows[m] = self._spread.errors(row), row
            on_edge = abs(abs(r) - 1) < 1e-5
            estimate[m] = round(r) if on_edge else r
            beyond = f"beyond 1 in size: the matrix of {letters[m]} is not positive semidefinite"
            notes.append("on the boundary" if on_edge else beyond if abs(r) > 1 else "")
        covariance = DenseCovariance.from_matrix(np.diag(error**2))
        df = _variance_of(self.fit, rows).t_df(covariance, np.eye(len(letters)))
        index = pd.Index(list(letters), name="component")
        table = estimate_table(estimate, error, index, alpha, df=df)
        for side in ("conf_low", "conf_high"):
            table[side] = np.where(np.abs(estimate) > 1, table[side], table[side].clip(-1, 1))
        parts = matrices[:, 0, 1]
        return table.assign(
            contribution=parts,
            contribution_error=self._component_errors()[:, 0, 1],
            share=parts / parts.sum() if abs(parts.sum()) > 1e-9 else np.nan,
            note=notes,
        )

    def _slope_rows(self) -> Floats:
        """The slopes on the covariates' own scale, as affine rows in the fit's `rest`."""
        slopes = np.kron(np.eye(len(self.traits)), self.models.sample.covariates.natural)
        return np.pad(slopes, ((0, 0), (1, len(self.fit.rest) - len(slopes))))

    def _threshold_rows(self) -> tuple[Floats, list[list[str]]]:
        """The same for the thresholds where all covariates are zero, and each trait's labels."""
        sample, slopes = self.models.sample, self._slope_rows()
        constant, *unit_rows = np.eye(1 + len(self.fit.rest))
        free, rows, labels = iter(unit_rows[len(slopes) :]), [], []
        by_trait = np.split(slopes, len(self.traits))
        for levels, given, own in zip(sample.levels, sample.fixed, by_trait, strict=True):
            names = threshold_labels(levels)
            if given is None:
                rows += [next(free) + sample.covariates.center @ own for _ in names]
            else:
                if (given[0] != given[1]).any():
                    names = [f"{name}, twin {twin}" for twin in (1, 2) for name in names]
                rows += [value * constant for value in given.ravel()[: len(names)]]
            labels.append(names)
        return np.array(rows), labels


def _share_slopes(fit: TwinMaximum) -> Floats:
    """The slopes of each trait's shares in the structure's parameters."""
    slopes = np.einsum("mttk->tmk", fit.structure.components[..., 1:])
    return slopes.reshape(len(slopes) * slopes.shape[1], fit.structure.size)


def _variance_of(fit: TwinMaximum, affine: Floats) -> VarianceMethod:
    """The method for some affine rows of the structure."""
    return variance_for(fit.variance, np.pad(affine[:, 1:], ((0, 0), (0, len(fit.rest)))))
