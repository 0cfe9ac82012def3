"""The polychoric correlation of one table, by full maximum likelihood or in two steps."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ordreg.latent.correlations.one_correlation import PairFit, PairModel, covariance_of_rho
from ordreg.latent.correlations.two_step import (
    FARTHEST_Z,
    TablePairs,
    boundary_limits,
    solve_each,
    threshold_influence,
)
from ordreg.latent.design_errors import Errors, Influence, from_influence, from_scores, with_gaps
from ordreg.latent.likelihood import FullInformation
from ordreg.latent.margins import marginal_thresholds
from ordreg.latent.observations import Observations
from ordreg.latent.structured import AffineStructure, StructuredModel, Thresholds, unstructured
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum
from ordreg.numerics.normal.bivariate import log_cells
from ordreg.sampling.design import SamplingDesign

_ONE_CORRELATION = AffineStructure(unstructured(2))


@dataclass(frozen=True, eq=False)
class TableModel(PairModel):
    """A table, the values seen alone, and how its thresholds are tied."""

    counts: Floats  # (R, C), NaN where not sampled
    only_x: Floats  # (R,)
    only_y: Floats  # (C,)
    equal: bool = False
    fixed: tuple[Floats, Floats] | None = None

    @property
    def ascertained(self) -> bool:
        return bool(np.isnan(self.counts).any())

    @cached_property
    def moments(self) -> StructuredModel:
        """The moment model. Its first parameter is rho, whereas that of a point is atanh(rho)."""
        rows, columns = self.counts.shape
        sets: list[int | Floats] = list(self.fixed or (rows - 1, columns - 1))
        thresholds = Thresholds.of(sets[:1], [0, 0]) if self.equal else Thresholds.of(sets, [0, 1])
        return StructuredModel.without_covariates(_ONE_CORRELATION, thresholds)

    @property
    def totals(self) -> Floats:
        """The counts, with a first row and column for the values that were seen alone."""
        totals = np.zeros(np.add(self.counts.shape, 1))
        totals[1:, 1:], totals[1:, 0], totals[0, 1:] = self.counts, self.only_x, self.only_y
        return totals

    @cached_property
    def observed(self) -> Observations:
        """The cells that have pairs, and the levels of values that were seen alone."""
        totals = self.totals
        codes = np.argwhere(totals > 0) - 1
        return Observations.of_rows(codes, self.counts.shape, totals[totals > 0])

    @cached_property
    def regions(self) -> tuple[Observations, ...]:
        """Each pair's probability is divided by that of the cells that could be sampled."""
        if not self.ascertained:
            return ()
        return (Observations.sampled_region(self.counts >= 0, np.nansum(self.counts)),)

    @cached_property
    def likelihood(self) -> FullInformation:
        return FullInformation(self.moments, self.observed, self.regions)

    @property
    def ordered(self) -> list[slice]:
        return self.moments.ordered

    @cached_property
    def ties(self) -> Floats:
        """The Jacobian from a point to z and the thresholds of both variables."""
        ties = np.eye(sum(self.counts.shape) - 1, self.ordered[-1].stop if self.ordered else 1)
        if self.equal and not self.fixed:
            ties[len(self.counts) :] = ties[1 : len(self.counts)]
        return ties

    def cuts(self, point: Floats) -> tuple[Floats, Floats]:
        return self.fixed or (point[self.ordered[0]], point[self.ordered[-1]])

    def evaluate(self, point: Floats) -> Evaluation:
        rho = float(np.tanh(point[0]))
        if not abs(rho) < 1:
            return OUTSIDE
        value, gradient, hessian = self.likelihood.sums(np.append(rho, point[1:]), 2)
        if not np.isfinite(value + hessian.sum()):
            return OUTSIDE
        rate = (1 - rho) * (1 + rho)  # of rho in z
        gradient[0] *= rate
        hessian[0] *= rate
        hessian[:, 0] *= rate
        hessian[0, 0] -= 2 * rho * gradient[0]
        return Evaluation(float(value), gradient, Information.dense(-hessian))

    def start(self, unseen: float = 1.0) -> Floats:
        """Marginal thresholds, as if NaN cells held `unseen` times the sample, and a rough z."""
        hidden = np.isnan(self.counts)
        fill = unseen * np.nansum(self.counts) / max(hidden.sum(), 1)
        counts = np.where(hidden, fill, self.counts)
        x, y = counts.sum(1) + self.only_x, counts.sum(0) + self.only_y
        margins = [] if self.fixed else [x + y] if self.equal else [x, y]
        point = np.concatenate([[0.0], *map(marginal_thresholds, margins)])
        guess = 0.3 if hidden.any() else self.pairs(point).guess()[0]
        point[0] = np.arctanh(np.clip(guess, -0.85, 0.85))
        return point

    def pairs(self, point: Floats) -> TablePairs:
        x, y = self.cuts(point)
        return TablePairs(self.counts[None], x[None], y[None])

    def is_identified(self) -> bool:
        """Whether the sampled cells tell every parameter apart, at a point of no special kind."""
        point = self.start()
        point[1:] = 0.9 * point[1:] + np.linspace(0.05, 0.15, len(point) - 1)
        point[0], cells = 0.4, np.argwhere(self.counts >= 0)
        sampled = Observations.of_rows(cells, self.counts.shape, np.ones(len(cells)))
        log_p, scores = FullInformation(self.moments, sampled).scores(point)
        # This is a square root of one sampled pair's expected information.
        p = np.exp(log_p - np.logaddexp.reduce(log_p))
        sizes = np.linalg.svd(np.sqrt(p)[:, None] * (scores - p @ scores), compute_uv=False)
        return len(sizes) == len(point) and bool(sizes[-1] > 1e-9 * max(sizes[0], 1.0))

    def value_at_boundary(self, sign: int, point: Floats) -> float:
        """The log-likelihood at rho = +-1."""
        value = 0.0
        for boxes in (self.observed, *self.regions):
            p = self.likelihood.pair_probabilities(boxes, point, sign)
            if not p.all():
                return -np.inf
            value += float(boxes.weight[:: boxes.n_boxes] @ np.log(p))
        return value

    def possible_boundaries(self) -> list[int]:
        """The signs that no two pairs contradict: only there can rho be +-1."""
        i, j = np.nonzero(self.counts > 0)
        return [s for s in (1, -1) if (np.diff(s * j[np.lexsort((s * j, i))]) >= 0).all()]


def fit_table(model: TableModel) -> PairFit | None:
    """Full maximum likelihood; None if there is no maximum."""
    start, signs = model.start(), model.possible_boundaries()
    if not (model.only_x.any() or model.only_y.any()):
        # Most boundaries reproduce the table exactly, and need no search.
        best = saturated_llf(model.counts)
        for sign in signs:
            if (value := model.value_at_boundary(sign, start)) >= best - 1e-13 * abs(best):
                return _on_boundary(model, sign, start, value)
    starts = [start]
    if model.fixed:
        # Thresholds that are far from the margins can leave a maximum on each side of zero.
        starts += [np.array([-1.0]), np.array([1.0])]
    elif model.ascertained:
        starts += [model.start(unseen) for unseen in (0.1, 30.0)]
    top = max(map(model.climb, starts), key=lambda found: found.value + 1e-6 * found.converged)
    edges = [(model.value_at_boundary(s, p), s, p) for s in signs for p in (start, top.point)]
    value, sign, point = max(edges, key=lambda edge: edge[0], default=(-np.inf, 0, start))
    if value >= top.value - 1e-8 - 1e-13 * abs(top.value):
        return _on_boundary(model, sign, point, value)
    if abs(top.point[0]) > FARTHEST_Z - 1:
        return _on_boundary(model, int(np.sign(top.point[0])), top.point, top.value)
    return _interior(model, top) if top.converged else None


def _interior(model: TableModel, top: Optimum) -> PairFit:
    covariance = model.ties @ covariance_of_rho(top) @ model.ties.T
    limit = partial(model.limit, top.point, top.value)
    rho = float(np.tanh(top.point[0]))
    return PairFit(rho, *model.cuts(top.point), covariance, top.value, limit)


def _on_boundary(model: TableModel, sign: int, point: Floats, value: float) -> PairFit:
    top = np.concatenate([[sign * np.inf], point[1:]])
    unknown = np.full((len(model.ties),) * 2, np.nan)
    return PairFit(float(sign), *model.cuts(top), unknown, value, partial(model.limit, top, value))


def table_errors(model: TableModel, fit: PairFit, codes: Ints, design: SamplingDesign) -> Errors:
    """The design-based errors of a full ML fit, from each row's two levels (n, 2)."""
    if abs(fit.rho) == 1:
        return Errors(fit.covariance, design.variance)
    size, shape = model.ties.shape[1], np.add(model.counts.shape, 1)
    place = np.zeros(shape, dtype=np.intp)
    cells = np.column_stack(np.nonzero(model.totals > 0))
    place[tuple(cells.T)] = np.arange(len(cells))
    point = np.concatenate([[fit.rho], fit.cuts_x, fit.cuts_y])[:size]
    _, scores = model.likelihood.scores(point)
    of_row = place[tuple(codes.T + 1)]
    inverse, variables = fit.covariance[:size, :size], with_gaps(cells - 1).T
    errors = from_scores(inverse, scores, of_row, cells == 0, design, variables)
    return errors.mapped(model.ties)


def two_step_errors(model: TableModel, fit: PairFit, codes: Ints, design: SamplingDesign) -> Errors:
    """The same for a fit in two steps, whose rows are all complete."""
    with np.errstate(divide="ignore"):
        z = np.arctanh([fit.rho])
    on_rho, by_x, by_y = _two_step_influence(model, model.pairs(model.start()), z)
    x, y = codes.T

    def on_threshold(j: Ints, rows: slice) -> Floats:
        return by_x[j, x[rows]] + by_y[j, y[rows]]

    parts: list[Influence] = [(np.array([0]), lambda rows: on_rho[x[rows], y[rows]])]
    parts += [(j, partial(on_threshold, j)) for j in np.arange(1, len(by_x))[:, None]]
    variables = list(with_gaps(codes).T)
    return from_influence(parts, len(by_x), design, lambda _: variables)


def _two_step_influence(
    model: TableModel, pairs: TablePairs, z: Floats
) -> tuple[Floats, Floats, Floats]:
    """A pair's influence on rho by its cell, and on the thresholds by each of its levels."""
    x, y, n = pairs.cuts_x[0], pairs.cuts_y[0], np.array(model.counts.sum())
    # A pair moves each variable's thresholds by its level there: effects (parameter, level).
    by_x, by_y = np.zeros((len(model.ties), len(x) + 1)), np.zeros((len(model.ties), len(y) + 1))
    by_x[1 : len(x) + 1] = threshold_influence(x, n)[:, 1:]
    by_y[len(x) + 1 :] = threshold_influence(y, n)[:, 1:]
    pooling = model.ties @ (model.ties / model.ties.sum(0)).T  # averages thresholds that are tied
    by_x, by_y = pooling @ by_x, pooling @ by_y
    cells, cross_x, cross_y = (part[0] for part in pairs.scores(z))
    cross = np.concatenate([cross_x, cross_y])
    on_rho = cells[1:, 1:] + (cross @ by_x[1:])[:, None] + cross @ by_y[1:]
    return on_rho, by_x, by_y


def fit_table_in_two_steps(model: TableModel) -> PairFit:
    """Thresholds from the margins of a table without NaN cells or lone values, and then rho."""
    point, counts = model.start(), model.counts
    pairs, (x, y), n = model.pairs(point), model.cuts(point), np.array(counts.sum())
    # The search judges flatness on the scale of whole counts.
    z = solve_each(replace(pairs, counts=pairs.counts / np.minimum(n, 1)).terms, pairs.guess())
    rho = float(np.tanh(z[0]))
    on_rho, by_x, by_y = _two_step_influence(model, pairs, z)
    joint = by_x @ counts @ by_y.T
    covariance = by_x * counts.sum(1) @ by_x.T + by_y * counts.sum(0) @ by_y.T + joint + joint.T
    totals = counts * on_rho
    covariance[0] = covariance[:, 0] = by_x @ totals.sum(1) + by_y @ totals.sum(0)
    covariance[0, 0] = (counts * on_rho**2).sum()
    llf = float((counts * log_cells(x, y, rho, counts > 0)).sum())
    if not np.isfinite(llf):  # counts so vast that the maximum is nearer to +-1 than rho resolves
        llf = float(pairs.terms(np.sign(z) * FARTHEST_Z, np.arange(1))[0, 0])
    return PairFit(rho, x, y, covariance, llf, partial(_two_step_limit, pairs, z))


def _two_step_limit(pairs: TablePairs, z: Floats, side: int, drop: float) -> float:
    return float(boundary_limits(pairs.terms, z, drop)[0])


def saturated_with_lone_values(model: TableModel, fitted: Floats) -> float:
    """The log-likelihood of free cell probabilities, by EM from the `fitted` ones."""
    counts, only_x, only_y = model.counts, model.only_x, model.only_y
    n = counts.sum() + only_x.sum() + only_y.sum()
    p = 0.999 * fitted + 0.001 / fitted.size

    def over(count: Floats, share: Floats) -> Floats:
        return count / np.maximum(share, 1e-300)

    for _ in range(20_000):
        slope = over(counts, p) + over(only_x, p.sum(1))[:, None] + over(only_y, p.sum(0))
        # The log-likelihood is concave, so this bounds what is left to gain.
        if slope.max() - n < 1e-7 + 1e-13 * n:
            break
        p *= slope / n
    parts = ((counts, p), (only_x, p.sum(1)), (only_y, p.sum(0)))
    return float(sum(count[count > 0] @ np.log(share[count > 0]) for count, share in parts))


def saturated_llf(counts: Floats) -> float:
    """The log-likelihood with a free probability for each sampled cell."""
    seen = counts[counts > 0]
    return float(seen @ np.log(seen / seen.sum()))


def sampled_probabilities(counts: Floats, rho: float, cuts_x: Floats, cuts_y: Floats) -> Floats:
    """Each cell's probability given that a pair is sampled; NaN where `counts` is NaN."""
    log_p = np.where(np.isnan(counts), np.nan, log_cells(cuts_x, cuts_y, rho))
    with np.errstate(invalid="ignore"):
        return np.exp(log_p - np.logaddexp.reduce(log_p[~np.isnan(counts)]))
