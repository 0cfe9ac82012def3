"""The cumulative-link family: its parameters' names, and how its likelihood is maximised."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ordreg.core.roles import SLOPES, THRESHOLDS, Role
from ordreg.errors import DataError
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.links import LINKS, Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.nesting import express_in
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family, Shape, Wording
from ordreg.regression.families.cumulative import identification, kernel, peaks
from ordreg.regression.families.cumulative.model import CumulativeModel
from ordreg.regression.families.cumulative.shifted import ShiftedCumulative
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.families.response_model import Labels
from ordreg.regression.families.thresholds import ThresholdStructure
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood

MAX_NONPARALLEL = 2_000  # non-parallel coefficients plus thresholds
MAX_SYMMETRIC_LEVELS = 1_000


@dataclass(frozen=True)
class Cumulative(CumulativeModel, LocationFamily):
    constant_sign = -1

    @classmethod
    def of(cls, link: Link, n_levels: int, rows: Rows, thresholds: str = "flexible") -> Self:
        """The model that uses all columns of these rows."""
        return cls(link, *Shape.of(n_levels, rows), thresholds)

    @classmethod
    def shaped(cls, link: Link, thresholds: str, shape: Shape) -> Self:
        return cls(link, *shape, thresholds)

    def reshaped(self, shape: Shape) -> Self:
        return self.shaped(self.link, self.thresholds, shape)

    def parameter_names(self, labels: Labels) -> tuple[str, ...]:
        return (
            *labels.x,
            *(f"{name} @ {cutpoint}" for name in labels.w for cutpoint in labels.cutpoints),
            *(f"scale: {name}" for name in labels.z),
            *labels.cutpoints,
        )

    @property
    def roles(self) -> dict[Role, int]:
        thresholds, n_cuts = THRESHOLDS, self.n_levels - 1
        if self.thresholds != "flexible":
            thresholds = replace(THRESHOLDS, heading=f"Thresholds ({self.thresholds})")
        return {
            SLOPES: self.n_parallel,
            Role("Non-parallel slopes"): self.n_nonparallel * n_cuts,
            Role("Log scale"): self.n_scale,
            thresholds: n_cuts,
        }

    def wording(self, labels: Labels) -> Wording:
        no_odds_ratios = ""
        if self.link.name != "logit":
            no_odds_ratios = f"with the {self.link.name} link"
        elif self.n_scale:
            no_odds_ratios = "with scale terms, where the ratio differs from row to row"
        reading = []
        if self.layout.n_coefficients:
            top = labels.levels[-1]
            reading.append(f"A positive coefficient moves {labels.response} up, toward {top}.")
        if reading and not no_odds_ratios:
            reading.append("Its exponential is the odds ratio of a higher level.")
        if self.n_scale:
            reading.append("A positive scale coefficient widens the latent distribution.")
        return Wording(self._title(), self._variant(labels), " ".join(reading), no_odds_ratios)

    def _title(self) -> str:
        extras = []
        if self.n_nonparallel:
            extras.append("partly non-parallel" if self.n_parallel else "non-parallel")
        if self.n_scale:
            extras.append("with scale terms")
        if self.link.name == "logit" and not extras:
            extras.append("proportional odds")
        title = f"Cumulative {self.link.name} model"
        return f"{title} ({', '.join(extras)})" if extras else title

    def _variant(self, labels: Labels) -> str:
        parts = [self.link.name]
        if self.thresholds != "flexible":
            parts.append(self.thresholds)
        if labels.nonparallel_terms:
            parts.append(f"nonparallel {labels.nonparallel_terms}")
        if labels.scale_terms:
            parts.append(f"scale {labels.scale_terms}")
        return ", ".join(parts)

    def check_size(self) -> None:
        size = (self.n_nonparallel + 1) * (self.n_levels - 1)
        if self.n_nonparallel and size > MAX_NONPARALLEL:
            raise DataError(
                f"{self.n_nonparallel:,} non-parallel columns and {self.n_levels:,} levels make "
                f"{size:,} slopes and thresholds; the limit is {MAX_NONPARALLEL:,}. Merge levels "
                "with levels=, or free fewer terms."
            )
        if self.thresholds == "symmetric" and self.n_levels > MAX_SYMMETRIC_LEVELS:
            raise DataError(
                f"Symmetric thresholds take at most {MAX_SYMMETRIC_LEVELS:,} levels, and the "
                f"response has {self.n_levels:,}. Merge levels with levels=, or use flexible "
                "thresholds."
            )

    @cached_property
    def structure(self) -> ThresholdStructure:
        return ThresholdStructure.named(self.thresholds, self.n_levels - 1)

    @property
    def constants_increase(self) -> bool:
        """Non-parallel curves may cross, so their thresholds need no order."""
        return not self.n_nonparallel

    def subspace(self, rows: Rows, smaller: Family, smaller_rows: Rows) -> Floats | None:
        if not isinstance(smaller, Cumulative) or smaller.link.name != self.link.name:
            return None
        a, b = (np.zeros(1) if r.offset is None else r.offset for r in (rows, smaller_rows))
        if not np.allclose(a, b, rtol=1e-12, atol=0):
            return None
        same_cuts = np.array_equal(self.structure.free, smaller.structure.free)
        if not same_cuts and len(smaller.structure.free) >= len(self.structure.free):
            return None
        parallel = express_in(Matrix.side_by_side([rows.x, rows.w]), smaller_rows.x)
        free, scale = express_in(rows.w, smaller_rows.w), express_in(rows.z, smaller_rows.z)
        if parallel is None or free is None or scale is None:
            return None
        if smaller.n_scale and np.ptp(a) and _is_shifted(rows.z.dot(scale), smaller_rows.z):
            return None
        n_cuts, basis = self.n_levels - 1, smaller.structure.basis
        of_x, of_w = np.split(parallel, [self.n_parallel])
        location = np.vstack([of_x, of_w.repeat(n_cuts, axis=0)])
        if smaller.n_nonparallel:
            slopes = np.kron(free, np.eye(n_cuts) if basis is None else basis)
            location = np.hstack([location, np.pad(slopes, ((self.n_parallel, 0), (0, 0)))])
        return block_diag(location, scale, *([] if same_cuts else [basis]))

    def start(self, level_weights: Floats) -> Floats:
        shares = level_weights / level_weights.sum()
        below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1]
        low = below < 0.5  # each quantile comes from its nearer tail
        return np.concatenate([self.link.ppf(below[low]), -self.link.mirror.ppf(above[~low])])

    def block_sums(self, params: Floats, block: Block) -> Sums:
        return kernel.block_sums(self, params, block)

    def cutpoints_of(self, block: Block) -> Ints:
        levels = block.levels()
        return np.array([np.minimum(levels, self.n_levels - 2), np.maximum(levels - 1, 0)])

    def shifted(self, params: Floats, block: Block) -> ShiftedCumulative:
        lower, upper = kernel.distances(block, self.layout, params, np.inf)
        offset = 0.0 if block.rows.offset is None else block.rows.offset
        return ShiftedCumulative(self, params, block, self, lower - offset, upper - offset)

    def log_likelihoods(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return self.observed(params, rows, y).log_p

    def link_scale(self, params: Floats, rows: Rows) -> Floats:
        return self.cuts(params, rows)

    def margin_total(self, block: Block) -> Sums:
        """The margins are the distances to the thresholds above and below a row's level."""
        signs = np.ones((2, len(block.rows))) * [[1], [-1]]
        signs[0, block.edges[-2] :] = signs[1, : block.edges[1]] = 0
        beta = -block.rows.x.transpose_dot(signs.sum(axis=0))
        gamma = -kernel.to_cutpoints(block.dot_by_level(signs, block.rows.w))
        tau = kernel.to_cutpoints(block.sum_by_level(signs))
        return (Layout.join(beta, gamma, np.zeros(self.n_scale), tau),)

    def violated_margins(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        lower, upper = kernel.distances(block, self.layout, direction, np.inf)
        levels, origin, found = block.levels(), np.zeros(len(direction)), []
        for margin, sign, cut in ((upper, 1.0, levels), (-lower, -1.0, levels - 1)):
            rows = block.worst_rows(margin)
            weights = np.full((len(rows), 1), sign)
            gradient = self.cut_gradient(origin, block.rows.take(rows), cut[rows, None], weights)
            found.append(gradient.tosparse())
        return found

    @property
    def other_infinity(self) -> str:
        if not self.n_scale:
            return ""
        return (
            "a group lies only in neighbouring levels or only in the two outer ones, so its latent "
            "scale is zero or unbounded. Merge the groups concerned, or drop the term from scale=."
        )

    def check_identified(self, likelihood: Likelihood) -> None:
        if self.n_scale and not identification.is_identified(likelihood):
            raise identification.unidentified_scale()

    def second_start(self, likelihood: Likelihood, stalled: Optimum) -> Floats:
        """Where the climb stalled, or the logit fit if that is higher.

        Far from the maximum, Newton's steps crawl in the double-exponential tails of the log-log
        links and lose their way in the cauchit's, while the logit's are safe.
        """
        if self.link is LINKS["logit"]:
            return stalled.point
        logit = likelihood.with_family(replace(self, link=LINKS["logit"]))
        point = logit.climb(logit.marginal_start(), 100).point
        return stalled.point if stalled.value >= likelihood.evaluate(point).value else point

    def check_maximum(self, likelihood: Likelihood, optimum: Optimum) -> None:
        if not self.n_scale:
            return
        if identification.on_a_ridge(likelihood, optimum):
            raise identification.unidentified_scale()
        with np.errstate(over="ignore"):
            if not 1e-100 < likelihood.coordinates.latent_scale(optimum.point) < 1e100:
                raise DataError(
                    "The scale terms lie so far from their anchor that the latent scale overflows "
                    "there. Leave out anchor(), or give it a value within the data."
                )

    def highest_peak(self, likelihood: Likelihood, optimum: Optimum) -> Optimum:
        concave = self.link.is_log_concave and not self.n_scale
        if concave or not self.layout.n_coefficients:
            return optimum
        return peaks.highest_peak(likelihood, optimum)

    @property
    def can_lose_levels(self) -> bool:
        return self.structure.basis is None and not self.n_nonparallel

    def with_lost_levels(self, params: Floats, present: Bools) -> Floats:
        """At the maximum a lost level's two thresholds meet, or its one is infinite."""
        coefficients, cuts = np.split(params, [self.layout.n_coefficients])
        padded = np.concatenate([[-np.inf], cuts, [np.inf]])
        return np.append(coefficients, padded[present.cumsum()[:-1]])


def _is_shifted(spanning: Floats, z: Matrix) -> bool:
    """Whether z needs a constant too. That rescales the latent variable, but not an offset."""
    columns = z.toarray()
    left = columns - spanning @ np.linalg.lstsq(spanning, columns, rcond=None)[0]
    return bool((np.abs(left).max(axis=0) > 1e-6 * columns.std(axis=0)).any())
