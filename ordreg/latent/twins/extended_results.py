"""The results of twin models with several traits, and with a moderator."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.core.roles import Role
from ordreg.errors import OrdregError, check_choice, check_flag
from ordreg.latent.twins import components, pictures
from ordreg.latent.twins.cross_trait import (
    LEAST_VARIANCE,
    LIMITS,
    cross_trait_table,
    profile_cross_trait,
)
from ordreg.latent.twins.moderated_limits import moderated_limits
from ordreg.latent.twins.result import TwinResult
from ordreg.numerics.arrays import Floats
from ordreg.numerics.correlation import correlations_of

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes


@dataclass(frozen=True, repr=False, eq=False)
class MultivariateTwinResult(TwinResult):
    """A twin model of two or more traits.

    With pathways, `params` also has the standardised loadings and each trait's specific shares.
    """

    @property
    def cross_trait(self) -> pd.DataFrame:
        """Each component's correlations between the traits, as a table of estimates.

        `contribution` is the component's part of the traits' correlation, with its standard error
        in `contribution_error`, and `share` is that part as a proportion. `note` says why a
        correlation is NaN, or is not inside (-1, 1). With more than two traits, the index also
        names the two.
        """
        return cross_trait_table(self._estimate, self._alpha)

    def correlation_matrix(self, component: str = "A") -> pd.DataFrame:
        """One component's correlations as a square table. For A, the genetic correlations."""
        check_choice("component", component, list(self.model))
        matrix = self._estimate.fit.components[self.model.index(component)]
        names = self._estimate.sample.names
        positive = np.where(matrix.diagonal() > LEAST_VARIANCE, 1, np.nan)
        return pd.DataFrame(correlations_of(matrix * positive), names, names)

    def conf_int(
        self, alpha: float = 0.05, method: str | None = None, *, cross_trait: str | None = None
    ) -> pd.DataFrame:
        """Intervals for the variance shares, or for the components' correlations.

        Args:
            alpha: One minus the coverage.
            method: `"wald"` or `"profile"`.
            cross_trait: The components whose correlations are wanted: `"A"` for the genetic
                correlations, or several, as in `"AE"`.
        """
        if cross_trait is None:
            return super().conf_int(alpha, method)
        check_choice("method", method or "wald", ("wald", "profile"))
        is_letters = isinstance(cross_trait, str) and cross_trait
        for letter in cross_trait if is_letters else [cross_trait]:
            check_choice("cross_trait", letter, list(self.model))
        if method == "profile":
            return profile_cross_trait(self._estimate, cross_trait, alpha)
        table = cross_trait_table(self._estimate, alpha)
        return table.loc[table.index.get_level_values(0).isin(list(cross_trait)), LIMITS]


@dataclass(frozen=True, repr=False, eq=False)
class ModeratedTwinResult(TwinResult):
    """A twin model whose paths are linear in a moderator.

    `components` and the paths, such as `path: A`, are those at the moderator's mean. A path's slope
    has a label such as `ses: A`.
    """

    def components_at(self, values: Any, standardized: bool = True) -> pd.DataFrame:
        """The shares at some values of the moderator, as a table of estimates.

        The intervals come from those of the paths, so they are not symmetric.

        Args:
            values: A number or a list, on the moderator's own scale.
            standardized: False gives variances instead. Those of a liability sum to one at the
                moderator's mean.
        """
        check_flag("standardized", standardized)
        estimate, moderator = self._estimate, self._estimate.sample.moderator
        assert moderator is not None
        at = np.atleast_1d(values)
        if at.ndim > 1 or not at.size or at.dtype.kind not in "biuf" or not np.isfinite(at).all():
            raise OrdregError(f"components_at takes values of {moderator.name!r}, not {values!r}.")
        basis = np.column_stack([np.ones(len(at)), (at - moderator.reference) / moderator.scale])
        index = pd.MultiIndex.from_product(
            [at, list(self.model)], names=[moderator.name, "component"]
        )
        unit = estimate.sample.traits[0].scale ** 2

        def wanted(matrices: Floats) -> Floats:
            if standardized:
                return components.shares(matrices, basis)
            return unit * components.variances(matrices, basis)

        role = Role("", bounds=(0, 1 if standardized else np.inf), test="none")
        table = estimate.table(wanted, role, index, self._alpha)
        if estimate.limits_by_paths:
            parameters, offsets = estimate.parameters, at - moderator.reference
            table[LIMITS] = moderated_limits(parameters, offsets, self._alpha, standardized).T
        return table

    def plot(  # type: ignore[override]
        self, ax: "Axes | None" = None, standardized: bool = True, *, labels: Any = None
    ) -> "Axes":
        """Draw the components against the moderator, with pointwise intervals."""
        sample = self._estimate.sample
        assert sample.moderator is not None
        table = self.components_at(np.linspace(*sample.moderator.range, 81), standardized)
        return pictures.curves(table, sample.names[0], standardized, self._alpha, ax, labels)
