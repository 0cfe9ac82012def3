"""The tables of estimates of a twin model."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ordreg.latent.rho_intervals import boundary_drop, rho_table
from ordreg.latent.tables import threshold_labels
from ordreg.latent.twins.likelihood_ratios import full_model
from ordreg.latent.twins.maximum import TwinFit
from ordreg.latent.twins.models import TwinFits
from ordreg.latent.twins.profile import profile_limits, share, twin_correlation
from ordreg.latent.twins.sample import ZYGOSITIES
from ordreg.latent.twins.structure import Structure
from ordreg.numerics.arrays import Floats
from ordreg.report.estimates import critical_value, estimate_table
from ordreg.report.progress import progress


@dataclass(frozen=True, eq=False)
class TwinEstimates:
    """One fitted model among those of a sample."""

    fits: TwinFits
    structure: Structure
    _profiles: dict[float, Floats] = field(default_factory=dict)  # by alpha

    @property
    def fit(self) -> TwinFit:
        return self.fits.require(self.structure)

    @property
    def traits(self) -> tuple[str, ...]:
        return self.fits.sample.traits

    @property
    def profiled(self) -> bool:
        """Whether the default intervals are by profile, since Wald's fail at a boundary."""
        return len(self.traits) == 1 and (self.fit.singular or self.fit.on_bound)

    @cached_property
    def _spread(self) -> TwinFit | None:
        """The fit whose covariance describes the components.

        A bound that holds a component at zero does not make it known, so errors ignore bounds.
        """
        fit: TwinFit | None = self.fit
        if self.fit.on_bound:
            fit = self.fits.find(self.fits.structure(self.structure.letters))
        return None if fit is None or fit.singular else fit

    def _component_errors(self) -> Floats:
        if self._spread is None:
            return np.full(self.structure.components.shape[:-1], np.nan)
        return self._spread.errors(self._spread.model.structure.components)

    def _index(self, labels: list[list[str]], name: str) -> pd.Index:
        if len(self.traits) == 1:
            return pd.Index(labels[0], name=name, dtype=object)
        keys = [(t, label) for t, own in zip(self.traits, labels, strict=True) for label in own]
        return pd.MultiIndex.from_tuples(keys, names=["trait", name])

    def components(self, alpha: float, profile: bool) -> pd.DataFrame:
        letters = list(self.structure.letters)
        estimate, error = (
            np.diagonal(matrices, axis1=1, axis2=2).T.ravel()
            for matrices in (self.fit.components, self._component_errors())
        )
        margin = critical_value(alpha) * error
        limits = np.array([estimate - margin, estimate + margin])
        if profile or letters == ["E"]:
            if alpha not in self._profiles:
                self._profiles[alpha] = self._profile(alpha)
            limits = self._profiles[alpha]
        if self.structure.bounded:
            limits = limits.clip(0, 1)
        index = self._index([letters] * len(self.traits), "component")
        table = estimate_table(estimate, error, index, limits=(limits[0], limits[1]))
        if self.fit.on_bound:
            table["statistic"] = np.nan
        if self.structure.bounded:
            table["p_value"] = special.ndtr(-table["statistic"])
        return table

    def _profile(self, alpha: float) -> Floats:
        z = math.sqrt(2 * boundary_drop(alpha)) if self.fit.singular else critical_value(alpha)
        model = self.fits.model(self.structure)
        components = range(len(self.structure.letters))
        shares = [share(m, t) for t in range(len(self.traits)) for m in components]
        if len(self.traits) > 1 or len(model.terms[0].dz) > 1000:
            shares = progress(shares, "Profiling")
        return np.array([profile_limits(model, self.fit, quantity, z) for quantity in shares]).T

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
        structure = self.fits.structure(full_model(self.structure.letters))
        fit = self.fits.require(structure)
        estimate, index = self._correlation_rows(fit.matrices)
        error = fit.errors(self._correlation_rows(fit.model.structure.matrices)[0])
        if fit.singular and not (np.abs(estimate) == 1).any():
            error[:] = np.nan

        def inner_limits(drop: float) -> Floats:
            model, limits = self.fits.model(structure), np.full(2, np.nan)
            for dz in np.flatnonzero(np.abs(estimate) == 1).tolist():
                low, high = profile_limits(model, fit, twin_correlation(dz), math.sqrt(2 * drop))
                limits[dz] = low if estimate[dz] > 0 else high
            return limits

        return rho_table(estimate, error, index, alpha, inner_limits)

    def cross_trait(self, alpha: float) -> pd.DataFrame:
        """Each component's correlation between the traits, and its part in their correlation."""
        letters, matrices = self.structure.letters, self.fit.components
        estimate, error = np.full((2, len(letters)), np.nan)
        notes = []
        for m, ((first, both), (_, second)) in enumerate(matrices):
            lacking = [t for t, v in zip(self.traits, (first, second), strict=True) if v <= 1e-8]
            if lacking:
                notes.append(f"undefined: {letters[m]} is not positive for {' and '.join(lacking)}")
                continue
            r = both / math.sqrt(first * second)
            if self._spread is not None:
                slopes = self._spread.model.structure.components[m]
                row = slopes[0, 1] / math.sqrt(first * second)
                row = row - r / 2 * (slopes[0, 0] / first + slopes[1, 1] / second)
                error[m] = self._spread.errors(row)
            on_edge = abs(abs(r) - 1) < 1e-5
            estimate[m] = round(r) if on_edge else r
            beyond = f"beyond 1 in size: the matrix of {letters[m]} is not positive semidefinite"
            notes.append("on the boundary" if on_edge else beyond if abs(r) > 1 else "")
        table = estimate_table(estimate, error, pd.Index(list(letters), name="component"), alpha)
        for side in ("conf_low", "conf_high"):
            table[side] = np.where(np.abs(estimate) > 1, table[side], table[side].clip(-1, 1))
        parts = matrices[:, 0, 1]
        return table.assign(
            contribution=parts,
            contribution_error=self._component_errors()[:, 0, 1],
            share=parts / parts.sum() if abs(parts.sum()) > 1e-9 else np.nan,
            note=notes,
        )

    def regression(self, alpha: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The slopes and the thresholds, on the covariates' own scale."""
        sample, fit = self.fits.sample, self.fit
        covariates, k = sample.covariates, fit.model.structure.size
        traits, p, size = len(self.traits), len(covariates.names), len(fit.rest)
        slopes = np.zeros((traits * p, size))
        slopes[:, : traits * p] = np.kron(np.eye(traits), covariates.natural)
        cuts, constants, labels = [], [], []
        free = iter(np.eye(size)[traits * p :])
        for t, (levels, given) in enumerate(zip(sample.levels, sample.fixed, strict=True)):
            names = threshold_labels(levels)
            if given is None:
                shift = covariates.center @ slopes[t * p : (t + 1) * p]
                cuts += [next(free) + shift for _ in names]
                constants += [0.0] * len(names)
            else:
                if (given[0] != given[1]).any():
                    names = [f"{name}, twin {twin}" for twin in (1, 2) for name in names]
                cuts += [np.zeros(size)] * len(names)
                constants += given.ravel()[: len(names)].tolist()
            labels.append(names)

        def table(rows: Floats, constant: Floats | float, index: pd.Index) -> pd.DataFrame:
            variance = ((rows @ fit.covariance[k:, k:]) * rows).sum(axis=1)
            error = np.sqrt(np.where(variance > 0, variance, np.nan))
            return estimate_table(rows @ fit.rest + constant, error, index, alpha)

        return (
            table(slopes, 0.0, self._index([list(covariates.names)] * traits, "term")),
            table(np.array(cuts), np.array(constants), self._index(labels, "threshold")),
        )
