"""The joint likelihood of a continuous and an ordinal variable, either of which may be missing.

A point holds z = atanh(rho), the mean and log deviation of x, and the thresholds tau. Given x, the
ordinal variable is a probit regression with slope beta = sinh(z) / deviation and cutpoints
tau cosh(z) + beta * mean.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ordreg.latent.correlations.one_correlation import PairFit, PairModel, covariance_of_rho
from ordreg.latent.correlations.two_step import FARTHEST_Z
from ordreg.latent.correlations.two_step_serial import SerialPairs
from ordreg.latent.design_errors import from_scores, with_gaps
from ordreg.latent.margins import marginal_thresholds
from ordreg.numerics.arrays import Floats, Ints, add_up, chunks, sum_at
from ordreg.numerics.information import Information
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.normal.bivariate import padded
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import serial_blas
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.cumulative.kernel import block_sums
from ordreg.regression.solving.blocks import Block
from ordreg.regression.solving.likelihood import evaluation
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.variance import VarianceMethod


@dataclass(frozen=True, eq=False)
class SerialModel(PairModel):
    probit: Cumulative
    complete: tuple[Block, ...]
    lone: tuple[Block, ...]  # ordinal values without x, as a probit regression on nothing
    count: float  # of the values of x, whose mean is 0 and variance 1
    log_unit: float  # the log of the deviation by which x was divided
    start: Floats
    separated: int  # +1 or -1 if x splits the levels perfectly, else 0
    x: Floats
    codes: Ints

    @classmethod
    def of(cls, x: Floats, unit: float, codes: Ints, weights: Floats) -> "SerialModel":
        """From x standardised by the deviation `unit`, and codes. NaN and -1 are missing."""
        has_x, has_y, levels = ~np.isnan(x), codes >= 0, int(codes.max()) + 1
        both, lone = has_x & has_y, has_y & ~has_x
        cuts = marginal_thresholds(sum_at(codes[has_y], weights[has_y]))
        filled = np.where(has_x, x, 0.0)
        guess = SerialPairs(filled[None], 1.0 * has_x[None], codes, cuts, weights).guess()[0]
        complete = _blocks(x[both], codes[both], weights[both], levels)
        return cls(
            Cumulative(LINKS["probit"], levels, 1),
            complete,
            _blocks(filled[lone], codes[lone], weights[lone], levels),
            float(weights @ has_x),
            math.log(unit),
            np.concatenate([[np.arctanh(np.clip(guess, -0.95, 0.95)), 0.0, 0.0], cuts]),
            _separation(x[both], codes[both], levels),
            x,
            codes,
        )

    @property
    def ordered(self) -> list[slice]:
        return [slice(3, len(self.start))]

    def evaluate(self, point: Floats) -> Evaluation:
        (z, mean, log_sd), tau = point[:3], point[3:]
        if abs(log_sd) > 100:
            return OUTSIDE
        with np.errstate(all="ignore"):  # a trial step may close a gap between thresholds
            value, gradient, information = self._given_x(z, mean, log_sd, tau)
        if not np.isfinite(value + information.sum()):
            return OUTSIDE
        if self.lone:
            alone = self._probit(self.lone, 0.0, tau)
            value += alone.value
            gradient[3:] += alone.gradient[1:]
            information[3:, 3:] += alone.information.toarray()[1:, 1:]
        n, precision = self.count, math.exp(-2 * log_sd)
        squares = (1 + mean**2) * precision
        value -= n * (log_sd + self.log_unit + (squares + math.log(2 * math.pi)) / 2)
        gradient[1:3] += n * np.array([-mean * precision, squares - 1])
        cross = -2 * mean * precision
        information[1:3, 1:3] += n * np.array([[precision, cross], [cross, 2 * squares]])
        return Evaluation(value, gradient, Information.dense(information))

    def scores(self, point: Floats) -> Floats:
        """The gradient (n, P) of each row's unweighted log-likelihood."""
        (z, mean, log_sd), has_x = point[:3], ~np.isnan(self.x)
        u = np.where(has_x, self.x - mean, 0.0) * math.exp(-log_sd)
        # Without x, the level has its marginal probability, as if z were 0.
        cosh, sinh = np.cosh(z * has_x), np.sinh(z * has_x)
        limits, rows = padded(point[3:]), np.arange(len(u))
        low = np.maximum(self.codes, 0)
        high = np.where(self.codes < 0, len(limits) - 1, self.codes + 1)
        p = interval(LINKS["probit"], limits[low] * cosh - u * sinh, limits[high] * cosh - u * sinh)
        by_limit = np.zeros((len(u), len(limits)))
        by_limit[rows, low], by_limit[rows, high] = -p.lower, p.upper
        by_cut, by_shift = by_limit[:, 1:-1], p.upper - p.lower
        by_z = by_cut @ point[3:] * sinh - by_shift * u * cosh
        pull = by_shift * sinh + u  # minus the slope in u
        of_x = pull * math.exp(-log_sd), pull * u - has_x
        return np.column_stack([by_z, *of_x, by_cut * cosh[:, None]])

    def _given_x(
        self, z: float, mean: float, log_sd: float, tau: Floats
    ) -> tuple[float, Floats, Floats]:
        cosh, sinh, scale = math.cosh(z), math.sinh(z), math.exp(-log_sd)
        beta, rate = sinh * scale, cosh * scale
        given = self._probit(self.complete, beta, tau * cosh + beta * mean)
        by_beta, by_cut = given.gradient[0], given.gradient[1:]
        # Derivatives in (z, mean, log_sd) of beta, and of the shift beta * mean.
        first, along = np.array([rate, 0, -beta]), np.array([0.0, 1, 0])
        second = np.array([[beta, 0, -rate], [0, 0, 0], [-rate, 0, beta]])
        jacobian = np.zeros((len(tau) + 1, len(tau) + 3))
        jacobian[0, :3], jacobian[1:, :3] = first, mean * first + beta * along
        jacobian[1:, 0] += tau * sinh
        jacobian[1:, 3:] = cosh * np.eye(len(tau))
        curvature = np.zeros((len(tau) + 3,) * 2)
        curvature[:3, :3] = (by_beta + mean * by_cut.sum()) * second
        curvature[:3, :3] += by_cut.sum() * (np.outer(first, along) + np.outer(along, first))
        curvature[0, 0] += cosh * by_cut @ tau
        curvature[0, 3:] = curvature[3:, 0] = sinh * by_cut
        information = jacobian.T @ given.information.toarray() @ jacobian - curvature
        return given.value, given.gradient @ jacobian, information

    def _probit(self, blocks: tuple[Block, ...], slope: float, cuts: Floats) -> Evaluation:
        params = np.concatenate([[slope], cuts])
        return evaluation(add_up(block_sums(self.probit, params, block) for block in blocks))


@serial_blas
def fit_serial(model: SerialModel, design: SamplingDesign | None = None) -> PairFit | None:
    """Full maximum likelihood; None if there is no maximum."""
    top = model.climb(model.start)
    point, z = top.point.copy(), top.point[0]
    kept = [0, *range(3, len(point))]
    variance = VarianceMethod() if design is None else design.variance
    # If x separates the levels, the likelihood rises all the way to rho = +-1, unless ordinal
    # values without an x keep the thresholds from settling in the gaps between the levels.
    is_determined = top.converged and top.cholesky and top.cholesky.inverse()[0, 0] < 1e4
    held = bool(model.lone) and is_determined
    if (model.separated and not held) or abs(z) > FARTHEST_Z - 1:
        point[0], covariance = np.sign(z) * np.inf, np.full((len(kept),) * 2, np.nan)
    elif top.converged and design is not None:
        assert top.cholesky is not None
        jacobian = np.eye(len(point))[kept]
        jacobian[0, 0] = np.cosh(z) ** -2
        scores, rows = model.scores(point), np.arange(design.n_rows)
        gaps = np.column_stack([np.isnan(model.x), model.codes < 0])
        variables = model.x, with_gaps(model.codes)
        errors = from_scores(top.cholesky.inverse(), scores, rows, gaps, design, variables)
        covariance, variance = errors.mapped(jacobian)
    elif top.converged:
        covariance = covariance_of_rho(top)[np.ix_(kept, kept)]
    else:
        return None
    limit = partial(model.limit, point, top.value)
    return PairFit(
        float(np.tanh(point[0])), np.empty(0), point[3:], covariance, top.value, limit, variance
    )


def _blocks(x: Floats, codes: Ints, weights: Floats, levels: int) -> tuple[Block, ...]:
    blocks = []
    for rows in chunks(len(x), 1, 2**14) if len(x) else ():
        order = rows.start + np.argsort(codes[rows], kind="stable")
        counts = np.bincount(codes[rows], minlength=levels)
        predictor = Rows.parallel(Matrix.from_array(x[order, None]))
        blocks.append(Block(predictor, weights[order], counts, np.append(0, counts.cumsum())))
    return tuple(blocks)


def _separation(x: Floats, codes: Ints, levels: int) -> int:
    low, high = np.full(levels, np.inf), np.full(levels, -np.inf)
    np.minimum.at(low, codes, x)
    np.maximum.at(high, codes, x)
    low, high = low[low <= high], high[low <= high]
    return int((high[:-1] <= low[1:]).all()) - int((low[:-1] >= high[1:]).all())
