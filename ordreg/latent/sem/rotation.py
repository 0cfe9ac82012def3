"""Rotation of factors by gradient projection (Jennrich 2001, 2002), from many starts at once.

With unrotated loadings A and a matrix T of unit columns, the rotated factors have the loadings
A inv(T') and the correlations T'T. Every function takes stacks of matrices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.complex_step import slopes_along

GEOMIN_EPSILON = 0.01  # Browne's (2001) value
_MOST_STEPS = 5000
_FLAT = 1e-4  # a projected gradient from which Newton's method finishes


def _quartimin(loadings: Any) -> tuple[Any, Any]:
    squares = loadings**2
    others = squares.sum(axis=-1, keepdims=True) - squares
    return (squares * others).sum(axis=(-2, -1)) / 4, loadings * others


def _geomin(loadings: Any) -> tuple[Any, Any]:
    squares = loadings**2 + GEOMIN_EPSILON
    means = np.exp(np.log(squares).mean(axis=-1, keepdims=True))
    return means.sum(axis=(-2, -1)), 2 / loadings.shape[-1] * loadings / squares * means


def _varimax(loadings: Any) -> tuple[Any, Any]:
    centred = loadings**2 - (loadings**2).mean(axis=-2, keepdims=True)
    return -(centred**2).sum(axis=(-2, -1)) / 4, -loadings * centred


class Criterion(NamedTuple):
    """What a rotation minimises, with its gradient in the loadings."""

    of: Callable[[Any], tuple[Any, Any]]
    is_oblique: bool


CRITERIA = {
    "oblimin": Criterion(_quartimin, True),
    "geomin": Criterion(_geomin, True),
    "varimax": Criterion(_varimax, False),
}


def _transposed(matrices: Any) -> Any:
    return matrices.swapaxes(-1, -2)


@dataclass(frozen=True)
class Rotation:
    """With `normalize`, the criterion sees each item's loadings over its communality's root."""

    criterion: Criterion
    normalize: bool

    def _terms(self, unrotated: Any, turn: Any) -> tuple[Any, Any]:
        """The criterion, and its gradient in T projected on the matrices that are allowed."""
        if self.normalize:
            unrotated = unrotated / np.sqrt((unrotated**2).sum(axis=-1, keepdims=True))
        if self.criterion.is_oblique:
            inverse = _transposed(np.linalg.inv(turn))
            value, slopes = self.criterion.of(loadings := unrotated @ inverse)
            gradient = -inverse @ _transposed(slopes) @ loadings
            return value, gradient - turn * (turn * gradient).sum(axis=-2, keepdims=True)
        value, slopes = self.criterion.of(unrotated @ turn)
        inner = _transposed(turn) @ _transposed(unrotated) @ slopes
        return value, turn @ (inner - _transposed(inner)) / 2

    def _allowed(self, turns: Floats) -> Floats:
        """The nearest matrices that have unit columns, or are orthogonal."""
        if self.criterion.is_oblique:
            return np.asarray(turns / np.linalg.norm(turns, axis=-2, keepdims=True))
        left, _, right = np.linalg.svd(turns)
        return np.asarray(left @ right)

    def best(
        self, unrotated: Floats, n_starts: int, rng: np.random.Generator
    ) -> tuple[Floats, int]:
        """The best T from the identity and random starts, and how many starts found it."""
        size = unrotated.shape[1]
        turns = np.asarray(np.linalg.qr(rng.standard_normal((n_starts, size, size)))[0], float)
        turns[0] = np.eye(size)
        values, gradients = self._terms(unrotated, turns)
        lengths = np.ones(n_starts)
        for _ in range(_MOST_STEPS):
            squares = (gradients**2).sum(axis=(1, 2))
            moving = np.flatnonzero(squares > _FLAT**2)
            if not moving.size:
                break
            trials = self._allowed(turns[moving] - lengths[moving, None, None] * gradients[moving])
            there, slopes = self._terms(unrotated, trials)
            fell = there < values[moving] - lengths[moving] * squares[moving] / 4
            better = moving[fell]
            turns[better] = trials[fell]
            values[better] = there[fell]
            gradients[better] = slopes[fell]
            lengths[moving] *= np.where(fell, 1.5, 0.5)
        turn = turns[values.argmin()]
        if squares[values.argmin()] > (100 * _FLAT) ** 2:
            raise ConvergenceError("The rotation did not converge. Try fewer factors.")
        for _ in range(2):
            step = self._solve(unrotated, turn, self._conditions(unrotated, turn))
            turn = self._allowed(turn - step.reshape(size, size))
        return turn, int((values < values.min() + 1e-5).sum())

    def _conditions(self, unrotated: Any, turn: Any) -> Any:
        """What is zero at a solution: the projected gradient, and T's departure from its form."""
        size = turn.shape[-1]
        form = _transposed(turn) @ turn - np.eye(size)
        form = form * np.eye(size) if self.criterion.is_oblique else form
        both = np.concatenate(np.broadcast_arrays(self._terms(unrotated, turn)[1], form), axis=-1)
        return both.reshape(*both.shape[:-2], -1)

    def _solve(self, unrotated: Floats, turn: Floats, changes: Floats) -> Floats:
        """The changes in T that give these changes in the conditions."""
        in_turn = _derivatives(lambda moved: self._conditions(unrotated, moved), turn)
        return np.asarray(np.linalg.lstsq(in_turn, changes, rcond=1e-10)[0])

    def jacobian(self, unrotated: Floats, turn: Floats) -> Floats:
        """Of `rotated` in A, as T follows A to stay a solution (Jennrich 1973)."""
        pushed = _derivatives(lambda moved: self._conditions(moved, turn), unrotated)
        in_turn = _derivatives(lambda moved: rotated(unrotated, moved), turn)
        direct = _derivatives(lambda moved: rotated(moved, turn), unrotated)
        return direct - in_turn @ self._solve(unrotated, turn, pushed)


def rotated(unrotated: Any, turn: Any) -> Any:
    """The loadings factor by factor, and then the correlations above the diagonal."""
    by_factor = np.linalg.inv(turn) @ _transposed(unrotated)
    first, second = np.triu_indices(turn.shape[-1], 1)
    pairs = (_transposed(turn) @ turn)[..., first, second]
    stack = by_factor.shape[:-2]
    parts = by_factor.reshape(*stack, -1), np.broadcast_to(pairs, (*stack, len(first)))
    return np.concatenate(parts, axis=-1)


def _derivatives(function: Callable[[Any], Any], matrix: Floats) -> Floats:
    """The Jacobian in a matrix's entries."""
    return slopes_along(function, matrix, np.eye(matrix.size).reshape(-1, *matrix.shape))
