"""Where each kind of coefficient lies in a family's vector of parameters."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints


class Layout(NamedTuple):
    """The coefficients of the rows' matrices x, w and z, and then the K - 1 constants.

    A column of w has a coefficient for each constant, and those lie together. So has a column of
    x if `x_by_level`; otherwise it has one. The constants are thresholds or intercepts.

    Before the constants may lie scores `phi`, which multiply x'beta at all of them but the `unit`.
    They belong to no column, so `split` leaves them out.
    """

    beta: slice  # of x
    gamma: slice  # of w
    zeta: slice  # of z
    tau: slice  # the constants
    x_by_level: bool = False
    phi: slice = slice(0, 0)
    unit: int = -1

    @classmethod
    def of(
        cls, x: int, w: int, z: int, n_constants: int, x_by_level: bool = False, n_scores: int = 0
    ) -> "Layout":
        """From the numbers of columns."""
        sizes = x * n_constants if x_by_level else x, w * n_constants, z, n_scores, n_constants
        edges = pairwise(accumulate(sizes, initial=0))
        beta, gamma, zeta, phi, tau = (slice(*ends) for ends in edges)
        return cls(beta, gamma, zeta, tau, x_by_level, phi)

    @property
    def n_coefficients(self) -> int:
        """The parameters before the constants."""
        return self.tau.start

    @property
    def size(self) -> int:
        return self.tau.stop

    @property
    def n_scores(self) -> int:
        return self.phi.stop - self.phi.start

    @property
    def scored(self) -> Ints:
        """Which of the constants has each score."""
        return np.delete(np.arange(self.n_scores + 1), self.unit)

    def loadings(self, params: Floats) -> Floats:
        """What multiplies x'beta at each constant."""
        loadings = np.ones(self.tau.stop - self.tau.start)
        if self.n_scores:
            loadings[self.scored] = params[self.phi]
        return loadings

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The four parts along the first axis. Those by level are (columns, K - 1, ...)."""
        beta, gamma, tau = values[self.beta], values[self.gamma], values[self.tau]
        gamma = gamma.reshape(len(gamma) // len(tau), *tau.shape)
        if self.x_by_level:
            beta = beta.reshape(len(beta) // len(tau), *tau.shape)
        return beta, gamma, values[self.zeta], tau

    @staticmethod
    def join(beta: Floats, gamma: Floats, zeta: Floats, tau: Floats) -> Floats:
        """The inverse of `split`. Any scores are passed at the end of `zeta`."""
        if beta.ndim > tau.ndim:
            beta = beta.reshape(len(beta) * len(tau), *tau.shape[1:])
        gamma = gamma.reshape(len(gamma) * len(tau), *tau.shape[1:])
        return np.concatenate([beta, gamma, zeta, tau])

    def by_column(self) -> tuple[Ints, Ints, Ints]:
        """For x, w and z, the positions of each column's coefficients: (columns, each)."""
        beta, gamma, zeta, _ = self.split(np.arange(self.size))
        return beta if self.x_by_level else beta[:, None], gamma, zeta[:, None]
