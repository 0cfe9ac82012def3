"""How answers depend on independent standard normal variables z. Given z, they are independent.

An ordinal item is at or below level k with the probability F(cut_k - slopes @ x - loadings @ z).
A continuous one is normal with the mean intercept + slopes @ x + loadings @ z.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.latent.sem.sample import Answers
from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.interval import interval
from ordreg.numerics.links import Link

_MOST_STEPS = 100


class AnswerTerms(NamedTuple):
    """Answers' log-likelihoods, with derivatives in two coordinates.

    Those are the ends of an ordinal answer's interval; or a continuous one's mean less its value,
    and the log of its deviation.
    """

    log_p: Floats
    first: tuple[Floats, Floats]
    ratios: tuple[Floats, Floats, Floats]  # p's second derivatives (11, 12, 22), over p

    @property
    def second(self) -> tuple[Floats, Floats, Floats]:
        (a, b), (aa, ab, bb) = self.first, self.ratios
        return aa - a * a, ab - a * b, bb - b * b


def answer_terms(link: Link, is_ordinal: bool, one: Floats, other: Floats) -> AnswerTerms:
    if is_ordinal:
        p = interval(link, one, other)
        return AnswerTerms(
            p.log_p, (-p.lower, p.upper), (-p.lower_slope, np.zeros(1), p.upper_slope)
        )
    inverse = np.exp(-other)
    residual = -one * inverse
    square = residual**2
    log_p = -(square + math.log(2 * math.pi)) / 2 - other
    ratios = (square - 1) * inverse**2, (square - 3) * residual * inverse, square * (square - 4) + 1
    return AnswerTerms(log_p, (residual * inverse, square - 1), ratios)


class FactorPosterior(NamedTuple):
    """Each row's mode of z, and its precision there."""

    mode: Floats  # (n, d)
    precision: Floats  # (n, d, d)


@dataclass(frozen=True, eq=False)
class Measurement:
    """One group's items, each a row of `table`.

    A row holds the cuts, or the intercept and log deviation, padded with zeros to `n_own`; then
    the slopes; then the loadings.
    """

    link: Link
    levels: tuple[int, ...]
    n_covariates: int
    table: Floats
    scales: Floats  # what each variable was multiplied by, to give its residual the link's scale

    @classmethod
    def of(
        cls,
        link: Link,
        levels: tuple[int, ...],
        thresholds: Floats,
        mean: Floats,
        slopes: Floats,
        loadings: Floats,
        residual_variances: Floats,
    ) -> "Measurement":
        """From the moments of the latent responses. A stack of those gives a stack of tables."""
        n_ordinal, counts = len(levels), np.array(levels, dtype=int) - 1
        deviation = np.sqrt(residual_variances)
        own = np.zeros((*mean.shape, max([2, *counts])))
        item, cut = np.nonzero(np.arange(own.shape[-1]) < counts[:, None])
        own[..., item, cut] = thresholds - mean[..., item]
        own[..., n_ordinal:, 0] = mean[..., n_ordinal:]
        own[..., n_ordinal:, 1] = np.log(deviation[..., n_ordinal:])
        table = np.concatenate([own, slopes, loadings], axis=-1)
        scales = np.ones_like(deviation)
        scales[..., :n_ordinal] = math.sqrt(link.variance) / deviation[..., :n_ordinal]
        return cls(link, levels, slopes.shape[-1], table * scales[..., None], scales)

    @property
    def n_own(self) -> int:
        return max([2, *(count - 1 for count in self.levels)])

    @property
    def loadings(self) -> Floats:
        return self.table[..., self.n_own + self.n_covariates :]

    def cuts(self, item: int) -> Floats:
        return self.table[item, : self.levels[item] - 1]

    @property
    def is_valid(self) -> bool:
        """Whether all is finite, and each item's cuts increase."""
        in_order = ((np.diff(self.cuts(j)) > 0).all() for j in range(len(self.levels)))
        return bool(np.isfinite(self.table).all()) and all(in_order)

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        """Each item's lower and upper cuts by level. The last, for no answer, are infinite."""
        lower, upper = np.full((2, len(self.levels), self.n_own + 2), np.inf)
        lower *= -1
        for j, count in enumerate(self.levels):
            lower[j, 1:count] = upper[j, : count - 1] = self.cuts(j)
        return lower, upper

    def in_means(self, answers: Answers, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Rows' log-likelihoods (n,); their slopes and curvatures (n, p) in each item's mean."""
        split = len(self.levels)
        shift = np.hstack([answers.x, z]) @ self.table[:, self.n_own :].T
        lower, upper = (
            end[np.arange(split), answers.codes] - shift[:, :split] for end in self._ends
        )
        p = interval(self.link, lower, upper)
        slope = p.lower - p.upper
        curvature = slope**2 - p.upper_slope + p.lower_slope
        if split == len(self.table):
            return p.log_p.sum(axis=1), slope, curvature
        intercept, log_sd = self.table[split:, :2].T
        precision = ~np.isnan(answers.values) * np.exp(-2 * log_sd)
        gap = np.nan_to_num(answers.values - intercept - shift[:, split:])
        value = p.log_p.sum(axis=1) - (precision * gap**2).sum(axis=1) / 2
        return value, np.hstack([slope, precision * gap]), np.hstack([curvature, precision])

    def posterior(
        self, answers: Answers, start: Floats | None, tolerance: float
    ) -> FactorPosterior:
        """By Newton's method, until steps are below `tolerance` in posterior deviations."""
        n_rows, size = len(answers.x), self.loadings.shape[1]
        mode = np.zeros((n_rows, size)) if start is None else start.copy()
        precision = np.empty((n_rows, size, size))
        for rows in chunks(n_rows, max(len(self.table), size**2), 2**15):
            precision[rows] = self._climb(answers.take(rows), mode[rows], tolerance)
        return FactorPosterior(mode, precision)

    def _climb(self, answers: Answers, z: Floats, tolerance: float) -> Floats:
        """Move z to the modes, in place. A row's step is halved until its density rises."""
        loadings, (n_rows, size) = self.loadings, z.shape
        products = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
        best, step = np.full(n_rows, -np.inf), np.zeros(z.shape)
        precision, moving = np.empty((n_rows, size, size)), np.arange(n_rows)
        for _ in range(_MOST_STEPS):
            value, slope, curvature = self.in_means(answers.take(moving), z[moving])
            value -= (z[moving] ** 2).sum(axis=1) / 2
            rose = value >= best[moving] - 1e-10
            up, down = moving[rose], moving[~rose]
            best[up], gradient = value[rose], slope[rose] @ loadings - z[up]
            precision[up] = (curvature[rose] @ products).reshape(-1, size, size) + np.eye(size)
            step[up] = np.linalg.solve(precision[up], gradient[..., None])[..., 0]
            step[down] /= 2
            z[up] += step[up]
            z[down] -= step[down]
            moving = np.concatenate([up[(gradient * step[up]).sum(axis=1) > tolerance**2], down])
            if not moving.size:
                break
        return precision
