"""The continuation-ratio model, for levels that are stages (Tutz 1991; Agresti 2010, section 4.2).

    forward:   P(Y = j | Y >= j) = F(cut_j)
    backward:  P(Y = j + 1 | Y <= j + 1) = F(-cut_j)

with cut_j = tau_j - x'beta - w'gamma_j - offset. The likelihood is that of a binary regression at
each cutpoint, among the rows that get so far. Backward is forward with the levels reversed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ordreg.errors import check_choice
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.interval import lower_tail
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families import peaks
from ordreg.regression.families.all_cuts import ShiftableCuts
from ordreg.regression.families.base import Wording
from ordreg.regression.families.cut_slopes import sums_from_top
from ordreg.regression.families.location import RowTerms
from ordreg.regression.families.ordinal import CutPairs
from ordreg.regression.families.response_model import Labels
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood

Sides = Iterator[tuple[int, int, slice | Ints]]
"""For each cutpoint: itself, 1 and the rows in its lower set; and itself, -1 and the upper set."""


@dataclass(frozen=True)
class Continuation(ShiftableCuts):
    direction: str = "forward"

    name = "continuation"
    options = frozenset({"link", "direction", "nonparallel", "thresholds", "offset"})

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, ("forward", "backward"))

    @property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {"direction": self.direction}

    def wording(self, labels: Labels) -> Wording:
        link, reading = self.link.name, []
        if self._is_forward:
            extras, event = [], "going on past a level"
            rows, stopping = "that reach it", "of its negative is the hazard ratio"
        else:
            extras, event = ["backward"], "being at a level"
            rows, stopping = "at or below it", "is the hazard ratio"
        if self.layout.n_coefficients:
            reading.append(
                f"A positive coefficient moves {labels.response} up, toward {labels.levels[-1]}: "
                f"it raises the chance of {event}, among the rows {rows}."
            )
            if link == "logit":
                reading.append("Its exponential is the odds ratio of that.")
            elif link == "cloglog":
                reading.append(f"The exponential {stopping} of stopping at a level.")
        wording = Wording(
            self.titled(f"Continuation-ratio {link} model", *extras),
            self.variant(labels, "continuation", *extras, link),
            " ".join(reading),
            "" if link == "logit" else f"with the {link} link",
            odds=f"{event}, among those {rows}",
        )
        if link != "cloglog":
            return wording
        backward = "of rising through the levels with direction='backward'"
        return wording._replace(no_hazard_ratios="" if self._is_forward else backward)

    # The binary regression at each cutpoint

    @property
    def _is_forward(self) -> bool:
        return self.direction == "forward"

    def dichotomy(self, cutpoint: int) -> tuple[int, int]:
        return (cutpoint, self.n_levels - 1) if self._is_forward else (0, cutpoint + 1)

    @property
    def binary_link(self) -> Link:
        return self.link if self._is_forward else self.link.mirror

    def residual_covariances(self, below: Floats, above: Floats, y: Ints) -> CutPairs:
        """None: whatever happened at earlier stages, a residual has a mean of zero."""
        return iter(())

    def _sides_in_block(self, block: Block) -> Sides:
        edges = block.edges.tolist()
        for j in range(self.n_levels - 1):
            first, last = self.dichotomy(j)
            yield j, 1, slice(edges[first], edges[j + 1])
            yield j, -1, slice(edges[j + 1], edges[last + 1])

    def _sides(self, y: Ints) -> Sides:
        for j in range(self.n_levels - 1):
            first, last = self.dichotomy(j)
            yield j, 1, np.flatnonzero((first <= y) & (y <= j))
            yield j, -1, np.flatnonzero((j < y) & (y <= last))

    def _terms(self, cuts: Floats, sides: Sides) -> RowTerms:
        """No two cuts interact, so `with_shift` is also the curvature in each cut."""
        log_p, (gradient, curvature) = np.zeros(cuts.shape[1:]), np.zeros((2, *cuts.shape))
        for j, sign, rows in sides:
            link = self.binary_link if sign > 0 else self.binary_link.mirror
            log_chance, slope, curvature[j][..., rows] = lower_tail(link, sign * cuts[j][..., rows])
            log_p[..., rows] += log_chance
            gradient[j][..., rows] = sign * slope
        return RowTerms(log_p, gradient, curvature)

    # Predictions

    def level_probabilities(self, cuts: Floats) -> Floats:
        stages = self._in_stage_order(cuts, are_cuts=True)
        p = np.ones((len(cuts) + 1, cuts.shape[1]))
        for j, passing in enumerate(self.link.sf(stages)):
            np.multiply(p[j], passing, out=p[j + 1])
        p[:-1] *= self.link.cdf(stages)
        return self._in_stage_order(p)

    def mean_slopes(self, cuts: Floats, p: Floats, values: Floats) -> Floats:
        """The chance to reach a stage, times the density there, times what stopping changes."""
        stages, values = self._in_stage_order(cuts, are_cuts=True), self._in_stage_order(values)
        slopes = sums_from_top(self._in_stage_order(p))[:-1] * self.link.pdf(stages)
        passing = self.link.sf(stages)
        onward = 0.0  # the mean value of rows that pass a stage, less the next stage's value
        for j in reversed(range(len(stages))):
            onward = onward + (values[j + 1] - values[j])
            slopes[j] *= -onward
            onward = onward * passing[j]
        return self._in_stage_order(slopes, are_cuts=True)

    def slope_factors(
        self, cuts: Floats, p: Floats, below: Floats, above: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The chance to get past a cutpoint is a product, whose log has the hazards as slopes."""
        stages = cuts if self._is_forward else -cuts
        hazards, none = np.nan_to_num(lower_tail(self.link.mirror, -stages)[1]), np.zeros_like(cuts)
        if self._is_forward:
            return hazards, above * hazards, none
        return none, below * hazards, hazards

    def _in_stage_order(self, values: Floats, *, are_cuts: bool = False) -> Floats:
        """Values by level or cutpoint, as the forward model has them; and back again.

        Reversing the levels also changes the sign of cuts, and of derivatives in them.
        """
        if self._is_forward:
            return values
        return -values[::-1] if are_cuts else values[::-1]

    def log_probabilities(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return self._terms(self.cuts(params, rows).T, self._sides(y)).log_p

    # The likelihood

    def start(self, level_weights: Floats) -> Floats:
        weights = self._in_stage_order(level_weights)
        reaching = sums_from_top(weights)
        return self._in_stage_order(self.link.ppf(weights[:-1] / reaching[:-1]), are_cuts=True)

    def row_terms(self, cuts: Floats, block: Block) -> RowTerms:
        return self._terms(cuts, self._sides_in_block(block))

    def gradient_sums(self, params: Floats, block: Block) -> Sums:
        terms = self.weighted_terms(self.cuts(params, block.rows).T, block)
        gradient = self.total_gradient(params, block.rows, terms.gradient)
        return np.asarray(terms.log_p.sum()), gradient

    def block_sums(self, params: Floats, block: Block) -> Sums:
        rows, at = block.rows, self.layout
        log_p, by_cut, curvature, _ = self.weighted_terms(self.cuts(params, rows).T, block)
        upper = np.zeros((at.n_coefficients, at.size))  # the corner and the border
        upper[at.beta, at.beta] = rows.x.gram(curvature.sum(axis=0))
        upper[at.beta, at.tau] = -rows.x.transpose_dot(curvature.T)
        if self.n_nonparallel:
            self._sum_nonparallel(block, curvature, upper)
        return (
            np.asarray(log_p.sum()),
            self.total_gradient(params, rows, by_cut),
            *np.split(upper, [at.n_coefficients], axis=1),
            curvature.sum(axis=1),
            np.zeros(self.n_levels - 2),
        )

    def _sum_nonparallel(self, block: Block, curvature: Floats, upper: Floats) -> None:
        """Fill in gamma's part of the information, from the rows that reach each cutpoint."""
        at, columns = self.layout, Matrix.side_by_side([block.rows.x, block.rows.w])
        columns = columns.take(slice(None))
        for j, gamma in enumerate(at.by_column()[1].T):
            first, last = self.dichotomy(j)
            reaching = slice(block.edges[first], block.edges[last + 1])
            some, weights = columns.take(reaching), curvature[j, reaching]
            with_x, with_w = np.split(some.gram(weights)[self.n_parallel :].T, [self.n_parallel])
            upper[at.beta, gamma], upper[gamma, at.beta] = with_x, with_x.T
            upper[np.ix_(gamma, gamma)] = with_w
            upper[gamma, at.tau.start + j] = -some.transpose_dot(weights)[self.n_parallel :]

    def cut_scores(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return self._terms(self.cuts(params, rows).T, self._sides(y)).gradient

    def cut_curvature(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        curvature = self._terms(self.cuts(params, rows).T, self._sides(y)).with_shift
        return ((j, j, values) for j, values in enumerate(curvature))

    def cut_information(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        """f^2 / (F (1 - F)) for the rows that reach a cutpoint, as in a binary regression."""
        link = self.binary_link
        for j, cut in enumerate(self.cuts(params, rows).T):
            first, last = self.dichotomy(j)
            information = lower_tail(link, cut)[1] * lower_tail(link.mirror, -cut)[1]
            yield j, j, np.where((first <= y) & (y <= last), np.nan_to_num(information), 0)

    def highest_peak(self, likelihood: Likelihood, optimum: Optimum) -> Optimum:
        if self.link.is_log_concave or not self.layout.n_coefficients:
            return optimum
        return peaks.highest_peak(likelihood, optimum)

    def margin_total(self, block: Block) -> Sums:
        """The margins are the cuts that a row reaches, each signed toward the row's own side."""
        signs = np.zeros((self.n_levels - 1, len(block.rows)))
        for j, sign, rows in self._sides_in_block(block):
            signs[j, rows] = sign
        return (self.total_gradient(np.zeros(self.layout.size), block.rows, signs),)

    def violated_margins(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        rows = replace(block.rows, offset=None)
        cuts, found = self.cuts(direction, rows).T, []
        for j, sign, side in self._sides_in_block(block):
            margin = np.zeros(len(rows))
            margin[side] = sign * cuts[j, side]
            worst = block.worst_rows(margin)
            which, signs = np.full((len(worst), 1), j), np.full((len(worst), 1), float(sign))
            found.append(self.cut_gradient(direction, rows.take(worst), which, signs).tosparse())
        return found

    @property
    def can_lose_levels(self) -> bool:
        return self.structure.basis is None and not self.n_nonparallel

    def with_lost_levels(self, params: Floats, present: Bools) -> Floats:
        """No row stops at a lost stage, and every row stops at the last stage that has any."""
        coefficients, cuts = np.split(params, [self.layout.n_coefficients])
        stages = np.flatnonzero(self._in_stage_order(present.astype(float)))
        thresholds = np.full(self.n_levels, -np.inf)
        thresholds[stages] = np.append(self._in_stage_order(cuts, are_cuts=True), np.inf)
        return np.append(coefficients, self._in_stage_order(thresholds[:-1], are_cuts=True))
