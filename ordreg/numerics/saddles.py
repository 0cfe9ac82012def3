"""Newton's steps for objectives with many saddles, as where parameters enter as squares.

Damping shortens the step in every direction. Dropping the signs of the information's eigenvalues
keeps the full step in the others, and leaves a saddle as fast as Newton's method would approach it
(Nocedal and Wright 2006, Numerical Optimization, section 3.4).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.information import Cholesky, Information
from ordreg.numerics.newton import Evaluation

_FLOOR = 1e-10  # of an eigenvalue, beside the largest
_LENGTHS = 0.5 ** np.arange(60).reshape(-1, 6)  # of a step: a row of them is tried at once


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


def climb_together(
    values: Callable[[Floats], Floats],
    derivatives: Callable[[Floats], tuple[Floats, Floats]],
    starts: Floats,
    tolerance: float,
    max_iterations: int,
) -> Floats:
    """Where each of several starts (s, k) leads, on a function so cheap that calls are its cost.

    `values` takes points (..., k), and `derivatives` gives the gradients and informations of a
    stack. Each start takes its own steps, and ends once its squared Newton decrement is below
    `tolerance`.
    """
    points, climbing = starts.copy(), np.arange(len(starts))
    for _ in range(max_iterations):
        if not len(climbing):
            break
        gradients, informations = derivatives(points[climbing])
        steps, exact = map(np.array, zip(*map(_step, gradients, informations), strict=True))
        decrements = (gradients * steps).sum(axis=1)
        lengths, far = exact.astype(float), decrements > tolerance
        if far.any():
            lengths[far] = _lengths(values, points[climbing[far]], steps[far], decrements[far])
        points[climbing] += lengths[:, None] * steps
        climbing = climbing[far & (lengths > 0)]
    return points


def _step(gradient: Floats, information: Floats) -> tuple[Floats, bool]:
    """A step, and whether it is Newton's own."""
    _, step, indefinite = lapack.dposv(information, gradient)
    if indefinite:
        step = lapack.dposv(without_signs(information), gradient)[1]
    return step, not indefinite


def _lengths(
    values: Callable[[Floats], Floats], points: Floats, steps: Floats, decrements: Floats
) -> Floats:
    """For each step, the longest of its halvings that rises enough; or zero."""
    found = np.zeros(len(points))
    for lengths in _LENGTHS:
        heights = values(points + np.append(0, lengths)[:, None, None] * steps)
        rises = heights[1:] >= heights[0] + 1e-4 * lengths[:, None] * decrements
        found = np.maximum(found, (lengths[:, None] * rises).max(axis=0))
        if found.all():
            break
    return found
