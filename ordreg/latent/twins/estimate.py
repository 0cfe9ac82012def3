"""One fitted twin model, and its tables of estimates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pandas as pd

from ordreg.core.compare import Maximum, NestedTest
from ordreg.core.parameters import ParameterTable, TermParameters
from ordreg.core.roles import SLOPES, Role
from ordreg.errors import OrdregError
from ordreg.latent.boundary import boundary_drop
from ordreg.latent.design_errors import variance_for
from ordreg.latent.twins.comparisons import nested_test
from ordreg.latent.twins.components import shares, variances
from ordreg.latent.twins.maximum import Derived, OfComponents, TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.moderated_limits import moderated_limits
from ordreg.latent.twins.parameters import (
    Label,
    RoleParameters,
    location_blocks,
    share_owners,
    stacked,
    structure_blocks,
)
from ordreg.latent.twins.profile import Profiles, warn_of_gaps
from ordreg.latent.twins.sample import TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.latent.wording import invalid
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import DenseCovariance
from ordreg.report.estimates import critical_value
from ordreg.report.progress import progress


@dataclass(frozen=True, eq=False)
class TwinEstimate(Maximum):
    """One fitted model among those of a sample."""

    models: TwinModels
    spec: TwinSpecification
    llf: float
    n_params: int
    _profiles: dict[float, Floats] = field(default_factory=dict)  # of the shares, by alpha
    kind: ClassVar[str] = "twin model"

    @classmethod
    def of(cls, models: TwinModels, spec: TwinSpecification) -> "TwinEstimate":
        llf = float(models.require(spec).value) - models.sample.log_jacobian
        return cls(models, spec, llf, models.count_parameters(spec))

    @property
    def sample(self) -> TwinSample:
        return self.models.sample

    @property
    def fit(self) -> TwinMaximum:
        return self.models.require(self.spec)

    @property
    def nobs(self) -> float:
        return float(self.sample.counted.weight.sum())

    @property
    def label(self) -> str:
        covariates = self.sample.covariates.names
        return self.spec.letters + (f" ~ {' + '.join(covariates)}" if covariates else "")

    @property
    def variant(self) -> str:
        return self.spec.variant

    def difference_in_data(self, other: "TwinEstimate") -> str:
        if type(self.models) is not type(other.models):
            return "have different estimators"
        return self.sample.difference_from(other.sample)

    def test_of(self, smaller: "TwinEstimate") -> NestedTest:
        return nested_test(self.models, self.spec, smaller.models, smaller.spec)

    @property
    def no_aic(self) -> str:
        if self.fit.least_squares is not None:
            return self.models.why_wald
        return "" if self.fit.variance.has_likelihood else self.fit.variance.reason

    @property
    def boundary(self) -> bool:
        return self.fit.singular or self.fit.on_bound

    @property
    def profiled(self) -> bool:
        """Whether the default intervals are by profile, since Wald's fail at a boundary."""
        return len(self.sample.traits) == 1 and self.boundary and not self.models.why_wald

    @property
    def limits_by_paths(self) -> bool:
        """Whether the components' Wald intervals are formed on the scale of their paths."""
        return bool(self.spec.moderated)

    @cached_property
    def errors_from(self) -> TwinMaximum | None:
        """The fit whose covariance describes the components.

        A bound that holds a component at zero does not make it known, so errors ignore bounds
        where the model has a form without them.
        """
        fit: TwinMaximum | None = self.fit
        if self.fit.on_bound and not self.spec.has_paths:
            fit = self.models.find(replace(self.spec, bounded=False))
        return None if fit is None or fit.singular else fit

    def table(
        self, function: OfComponents, role: Role, index: pd.Index, alpha: float
    ) -> pd.DataFrame:
        """A table of estimates for a function of the components."""
        values, fit = self.fit.derived(function).values, self.errors_from or self.fit
        jacobian = fit.derived(function, self.fit.components).jacobian
        if self.errors_from is None:
            jacobian[:] = np.nan
        return estimates_of(fit, Derived(values, jacobian), role, index).tidy(alpha)

    def shares(self, matrices: Floats) -> Floats:
        return shares(matrices, self._basis)

    @cached_property
    def _basis(self) -> Floats:
        return share_owners(self.sample, self.fit)[1]

    @cached_property
    def share_index(self) -> pd.Index:
        keys, letters = share_owners(self.sample, self.fit)[0], list(self.spec.letters)
        if len(keys) == 1:
            return pd.Index(letters, name="component", dtype=object)
        names = ["sex" if self.spec.sex_limitation else "trait", "component"]
        return _index_of([(k, m) for k in keys for m in letters], names)

    @cached_property
    def _derived_shares(self) -> Derived:
        return self.fit.derived(self.shares)

    @cached_property
    def _share_covariance(self) -> Floats:
        if (source := self.errors_from) is None:
            return np.full((len(self._derived_shares.values),) * 2, np.nan)
        own = self._derived_shares if source is self.fit else source.derived(self.shares)
        return np.asarray(own.jacobian @ source.covariance @ own.jacobian.T)

    @cached_property
    def parameters(self) -> ParameterTable:
        """The shares, what else describes the covariances, and the slopes, means and thresholds."""
        sample, fit = self.sample, self.fit
        keys = share_owners(sample, fit)[0]
        labels = [(key, letter) for key in keys for letter in self.spec.letters]
        own = [RoleParameters(self._share_role(self.profiled), labels, self._derived_shares)]
        own += structure_blocks(sample, fit)
        blocks = [*own, *location_blocks(sample, fit, self.models.locations(self.spec))]
        values, jacobian = stacked([block.derived for block in blocks], len(fit.point))
        covariance = jacobian @ fit.covariance @ jacobian.T
        if self.errors_from is not fit:
            n_own = sum(len(block.labels) for block in own) if fit.singular else len(labels)
            covariance[:n_own] = covariance[:, :n_own] = np.nan
        covariance[: len(labels), : len(labels)] = self._share_covariance
        every = [label for block in blocks for label in block.labels]
        if len(sample.traits) > 1:
            index = _index_of(every, ["trait", "term"])
            names = [f"{key}: {label}" for key, label in every]
        else:
            by_sex = sum(len(block.labels) for block in own) if len(keys) > 1 else 0
            names = [f"{k}: {x}" if i < by_sex and k != "" else x for i, (k, x) in enumerate(every)]
            index = pd.Index(names, name="term", dtype=object)
        roles = {block.role: len(block.labels) for block in blocks}
        table = ParameterTable(
            names,
            values,
            dense_covariance(covariance),
            roles,
            variance=variance_for(fit.variance, jacobian),
            own_limits=self._share_limits,
            index=index,
        )
        return replace(table, terms=self.terms(table, range(len(sample.traits))))

    def terms(self, table: ParameterTable, traits: Sequence[int]) -> list[TermParameters]:
        """Each term of the formula, with its slopes in some traits."""
        covariates, terms = self.sample.covariates, []
        starts = table.spans[SLOPES].start + len(covariates.names) * np.array(traits)
        for term, columns in covariates.terms.items():
            indices = np.add.outer(starts, columns).ravel()
            terms.append(TermParameters(term.label, term, False, indices, len(indices)))
        return terms

    def _share_role(self, profile: bool) -> Role:
        whose = "the liability's" if all(self.sample.families.sizes) else "the"
        role = Role(f"Shares of {whose} variance")
        if profile or self.limits_by_paths or self.spec.letters == "E":
            role = replace(role, interval="own")
        if self.spec.bounded or self.spec.has_paths:
            role = replace(role, bounds=(0, 1), test="greater")
        if self.fit.on_bound:
            why = "A Wald test of the shares is invalid when one is on its bound. Use compare()."
            role = replace(role, test="none", no_wald_test=why)
        return role

    def rows(self, role: Role, alpha: float, name: str = "term") -> pd.DataFrame:
        """The table of one role's estimates, with `name` for the last level of its index."""
        table = self.parameters.rows(role, alpha)
        return table.rename_axis([*table.index.names[:-1], name])

    def components(self, alpha: float, profile: bool) -> pd.DataFrame:
        (values, jacobian), role = self._derived_shares, self._share_role(profile)
        table = ParameterTable(
            self.share_index,
            values,
            dense_covariance(self._share_covariance),
            {role: len(values)},
            variance=variance_for(self.fit.variance, jacobian),
            own_limits=partial(self._share_limits, profile=profile),
            index=self.share_index,
        )
        return table.rows(role, alpha)

    def variances(self, alpha: float) -> pd.DataFrame:
        _, basis, units = share_owners(self.sample, self.fit)
        role = Role("")
        if self.spec.bounded or self.spec.has_paths:
            role = Role("", bounds=(0, math.inf), test="none")
        return self.table(
            lambda m: variances(m, basis) * units[:, None], role, self.share_index, alpha
        )

    def refuse_profiles(self) -> None:
        if reason := self.models.why_wald:
            raise OrdregError(f'{invalid("a profile interval", reason)} Use method="wald".')

    def profiles(self, alpha: float) -> Profiles:
        self.refuse_profiles()
        z = math.sqrt(2 * boundary_drop(alpha)) if self.fit.singular else critical_value(alpha)
        return Profiles(self.models.likelihood(self.spec), self.fit, z)

    def _share_limits(self, positions: Ints, alpha: float, profile: bool | None = None) -> Floats:
        """`profile` is by default as `profiled` has it."""
        if self.spec.letters == "E":
            return np.ones((2, len(positions)))
        if self.limits_by_paths and not (self.profiled if profile is None else profile):
            return moderated_limits(self.parameters, np.zeros(1), alpha)[:, positions]
        if alpha not in self._profiles:
            self._profiles[alpha] = warn_of_gaps(self._profile_shares(alpha))
        return self._profiles[alpha][:, positions]

    def _profile_shares(self, alpha: float) -> Floats:
        profiles, n_letters = self.profiles(alpha), len(self.spec.letters)
        errors, bounds = self.parameters.std_errors, self._share_role(True).bounds
        positions, limits = range(len(self.share_index)), list[list[float]]()
        slow = len(self.sample.traits) > 1 or len(self.sample.families.dz) > 1000
        for i in progress(positions, "Profiling") if slow else positions:
            key, m = divmod(i, n_letters)
            if n_letters == 2 and m == 1:  # E is the rest of the one before
                limits.append([1 - limit for limit in limits[-1][::-1]])
                continue
            own = profiles.limits(self.shares, (key, m), errors[i], bounds)
            limits.append(profiles.share_limits(m, key, own))
        return np.array(limits).T


def _index_of(labels: Sequence[Label], names: list[str]) -> pd.MultiIndex:
    """As `MultiIndex.from_tuples`, which alone would take a tenth of the time of a quick fit."""
    columns = list(zip(*labels, strict=True))
    levels = [sorted(set(column), key=str) for column in columns]
    codes = [list(map(level.index, column)) for level, column in zip(levels, columns, strict=True)]
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)


def dense_covariance(covariance: Floats) -> DenseCovariance:
    """What cannot move has no standard error."""
    variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), np.nan)
    return DenseCovariance(variances.copy, covariance.copy)


def estimates_of(fit: TwinMaximum, derived: Derived, role: Role, index: pd.Index) -> ParameterTable:
    """Functions of a fit as a table. They have no standard errors where their Jacobian is NaN."""
    values, jacobian = derived
    variances = np.where(np.isnan(values), np.nan, fit.errors(jacobian) ** 2)
    covariance = DenseCovariance(variances.copy, lambda: jacobian @ fit.covariance @ jacobian.T)
    variance = variance_for(fit.variance, np.nan_to_num(jacobian))
    return ParameterTable(index, values, covariance, {role: len(values)}, (), variance, None, index)
