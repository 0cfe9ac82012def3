"""Many rows' predicted means, and their errors, at a cost that does not grow with the levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.rows import Rows
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.response_model import Coarse

_LEAST_ROWS = 200  # fewer are as quickly done at every threshold


@dataclass(frozen=True, eq=False)
class CoarseMean:
    """The mean is a weighted sum over thresholds, and so one over the `Coarse` model's nodes."""

    model: FittedModel
    coarse: Coarse
    center: Floats  # of the columns, from which far ones keep their digits

    @classmethod
    def of(cls, model: FittedModel, rows: Rows) -> "CoarseMean | None":
        """None where it would gain nothing, or each row needs its own degrees of freedom."""
        if len(rows) < _LEAST_ROWS or model.description.variance.few_clusters:
            return None
        coarse = model.family.coarse(model.params)
        if coarse.basis is None or 2 * coarse.family.n_levels > model.family.n_levels:
            return None
        return cls(model, coarse, rows.x.transpose_dot(np.full(len(rows), 1 / len(rows))))

    def values(self, rows: Rows) -> Floats:
        above = self.coarse.family.exceedance(self.coarse.params, rows)
        return self.model.description.require_scores()[0] + above @ self._weights

    def errors(self, rows: Rows) -> Floats:
        """A row's gradient is a combination of `_covariance`'s directions."""
        family, params, n_nodes = self.coarse.family, self.coarse.params, len(self._weights)
        every = np.broadcast_to(np.arange(n_nodes), (len(rows), n_nodes))
        gradients = family.gradient(params, rows, every, np.ones(every.shape)).toarray()
        densities = gradients[:, len(self.center) :]
        slopes = (rows.x.toarray() - self.center) * (densities @ self._weights)[:, None]
        factors = np.hstack([slopes, densities])
        return np.sqrt(np.einsum("ij,ij->i", factors @ self._covariance, factors).clip(0))

    @cached_property
    def _steps(self) -> Floats:
        return np.diff(self.model.description.require_scores())

    @cached_property
    def _weights(self) -> Floats:
        assert self.coarse.basis is not None
        return self._steps @ self.coarse.basis

    @cached_property
    def _covariance(self) -> Floats:
        """Of the slopes, and of what a density of 1 at each node adds to the central row's mean."""
        assert self.coarse.basis is not None
        by_node = [
            np.outer(self._weights, self.center),
            -self.coarse.basis.toarray().T * self._steps,
        ]
        slopes = np.eye(len(self.center), len(self.model.params))
        return self.model.covariance.of(np.vstack([slopes, np.hstack(by_node)]))
