"""A twin fit with another origin and unit for the liability."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Result
from ordreg.core.roles import SLOPES, THRESHOLDS, Role
from ordreg.errors import OrdregError, check_choice
from ordreg.latent.design_errors import variance_for
from ordreg.latent.tables import threshold_labels
from ordreg.latent.twins.estimate import TwinEstimate, dense_covariance
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.complex_step import slopes_along
from ordreg.report.document import Document, Facts, Items

_VARIANCES = Role("Components of the liability's variance")
_INTERCEPT = Role("Latent variable")
_SIGMA = Role("", interval="log", test="none")
_ROLES = (_VARIANCES, SLOPES, _INTERCEPT, _SIGMA, THRESHOLDS)


@dataclass(frozen=True, eq=False, repr=False)
class IdentifiedTwin(Result):
    """A twin fit whose first two thresholds are 0 and 1, with a free mean and variance.

    It is the same fit, so the shares and the likelihood do not change. `params` has the components
    as variances, the slopes, `Intercept`, the standard deviation `sigma` and the thresholds. Each
    trait of three or more levels has its own, and so has each sex that has its own thresholds.
    """

    _estimate: TwinEstimate

    @property
    def components(self) -> pd.DataFrame:
        """The shares of the variance, as in the fit."""
        return self._estimate.components(0.05, self._estimate.profiled)

    @property
    def variances(self) -> pd.DataFrame:
        """The components in the new unit, as a table of estimates. They sum to `sigma` squared."""
        return self._parameters.rows(_VARIANCES, 0.05)

    @property
    def slopes(self) -> pd.Series:
        """The covariates' effects in the new unit."""
        return self.params.iloc[self._parameters.spans[SLOPES]]

    @property
    def thresholds(self) -> pd.Series:
        """The cutpoints, fixed ones included."""
        return self.params.iloc[self._parameters.spans[THRESHOLDS]]

    @property
    def intercept(self) -> float | pd.Series:
        """The liability's mean where all covariates are zero."""
        return self._one_each(_INTERCEPT)

    @property
    def sigma(self) -> float | pd.Series:
        """The liability's standard deviation, given the covariates."""
        return self._one_each(_SIGMA)

    @property
    def llf(self) -> float:
        """The log-likelihood, which no identification changes."""
        return self._estimate.llf

    def _one_each(self, role: Role) -> float | pd.Series:
        values = self.params.iloc[self._parameters.spans[role]]
        return float(values.iloc[0]) if len(values) == 1 else values.droplevel(-1)

    def _liabilities(self) -> Iterator[tuple[Hashable, list[str], Ints, Ints, Ints]]:
        """Each one's name, its thresholds' labels, and its shares, slopes and thresholds."""
        estimate = self._estimate
        sample = self._estimate.sample
        spans = self._estimate.parameters.spans
        n_letters = len(estimate.spec.letters)
        q = len(sample.covariates.names)
        at = spans[THRESHOLDS].start
        by_sex = sample.by_sex or estimate.spec.sex_limitation is not None
        for t, trait in enumerate(sample.traits):
            n_cuts = max(len(trait.levels) - 1, 0)
            sexes = sample.sexes if by_sex else [None]
            # A trait with fewer than two thresholds cannot be rescaled, and is left out.
            for s, sex in enumerate(sexes if n_cuts > 1 else ()):
                name = trait.name if sex is None else sex
                if sex is not None and len(sample.traits) > 1:
                    name = f"{trait.name}, {sex}"
                owner = s if estimate.spec.sex_limitation else t
                shares = n_letters * owner + np.arange(n_letters)
                cuts = at + (s * n_cuts if sample.by_sex else 0) + np.arange(n_cuts)
                slopes = spans[SLOPES].start + t * q + np.arange(q)
                yield name, threshold_labels(trait.levels), shares, slopes, cuts
            at += n_cuts * (2 if sample.by_sex else 1)

    @cached_property
    def _parameters(self) -> ParameterTable:
        fitted, liabilities = self._estimate.parameters, list(self._liabilities())

        def rescaled(values: Floats) -> Floats:
            parts = []
            for _, _, shares, slopes, cuts in liabilities:
                origin = values[..., cuts[:1]]
                sigma = 1 / (values[..., cuts[1:2]] - origin)
                scaled = values[..., shares] * sigma**2, values[..., slopes] * sigma
                parts.append(
                    (*scaled, -origin * sigma, sigma, (values[..., cuts] - origin) * sigma)
                )
            return np.concatenate(
                [one for role in zip(*parts, strict=True) for one in role], axis=-1
            )

        estimate = self._estimate
        common = (
            list(estimate.spec.letters),
            estimate.sample.covariates.names,
            ["Intercept"],
            ["sigma"],
        )
        by_role = [
            [(name, label) for name, cuts, *_ in liabilities for label in (*common, cuts)[k]]
            for k in range(len(_ROLES))
        ]
        labels = [label for own in by_role for label in own]
        index: pd.Index = pd.MultiIndex.from_tuples(labels, names=["liability", "term"])
        names = [f"{name}: {label}" for name, label in labels]
        if len(liabilities) == 1:
            index = index.droplevel(0)
            names = list(index)
        jacobian = slopes_along(rescaled, fitted.values, np.eye(len(fitted)))
        jacobian[np.abs(jacobian) < 1e-12] = 0
        covariance = fitted.covariance.toarray()
        unknown = jacobian[:, np.isnan(covariance.diagonal())].any(axis=1)
        covariance = jacobian @ np.nan_to_num(covariance) @ jacobian.T
        covariance[unknown] = covariance[:, unknown] = np.nan
        roles = dict(zip(_ROLES, map(len, by_role), strict=True))
        variance = variance_for(fitted.variance, jacobian)
        values = rescaled(fitted.values).round(14) + 0.0
        return ParameterTable(
            names, values, dense_covariance(covariance), roles, (), variance, None, index
        )

    def _document(self) -> Document:
        table, notes = self._parameters.printed()
        facts = (
            ("Fixed", "the first two thresholds at 0 and 1"),
            ("Log-likelihood", f"{self.llf:.3f}"),
        )
        title = self._estimate.spec.title
        return Document(title, (Facts(facts), table, Items("Notes", tuple(notes))))


def identify(estimate: TwinEstimate, kind: str) -> IdentifiedTwin:
    check_choice("identification", kind, ("unit",))
    if max(estimate.sample.families.sizes) < 3:
        raise OrdregError(
            "identify('unit') fixes two thresholds, so it needs a trait of three levels."
        )
    if estimate.sample.has_fixed_thresholds:
        raise OrdregError("identify('unit') is for estimated thresholds. Fit without thresholds=.")
    return IdentifiedTwin(estimate)
