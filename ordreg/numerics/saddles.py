"""Newton's steps for objectives with many saddles, as where parameters enter as squares.

Damping shortens the step in every direction. Dropping the signs of the information's eigenvalues
keeps the full step in the others, and leaves a saddle as fast as Newton's method would approach it
(Nocedal and Wright 2006, Numerical Optimization, section 3.4).
"""

from dataclasses import replace

import numpy as np

from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.information import Cholesky, Information
from ordreg.numerics.newton import Evaluation

_FLOOR = 1e-10  # of an eigenvalue, beside the largest


def without_signs(matrix: Floats) -> Floats:
    """The positive definite matrix with the same axes and the same sizes along them."""
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.abs(sizes).clip(_FLOOR * np.abs(sizes).max()) @ axes.T)


class SaddleInformation(Information):
    """A dense information that gives such steps where it is not positive definite."""

    def damped_cholesky(self, tied: Bools | None = None) -> tuple[Cholesky | None, bool]:
        if exact := self.cholesky():
            return exact, True
        return Information.dense(without_signs(self.corner)).cholesky(), False


def among_saddles(here: Evaluation) -> Evaluation:
    """The same evaluation, with a dense information that gives such steps."""
    return replace(here, information=SaddleInformation.dense(here.information.corner))
