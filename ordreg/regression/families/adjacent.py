"""The adjacent-category logit model (Goodman 1983; Agresti 2010, section 4.1).

    log(P(Y = j + 1) / P(Y = j)) = x'beta + w'gamma_j + offset - tau_j

Summing over the cutpoints below a level gives its logit against the lowest, so this is a
multinomial model in which x'beta counts 0, 1, 2, ... times.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from ordreg.numerics.arrays import Floats, Ints, running_sums, sums_from_top
from ordreg.numerics.rows import Rows
from ordreg.regression.families.all_cuts import ShiftableCuts
from ordreg.regression.families.base import Wording, dense_sums
from ordreg.regression.families.location import RowTerms
from ordreg.regression.families.logits import (
    LogitCuts,
    block_terms,
    scored_information,
)
from ordreg.regression.families.ordinal import CutPairs
from ordreg.regression.families.response_model import Labels
from ordreg.regression.solving.blocks import Block, Sums


class Adjacent(LogitCuts, ShiftableCuts):
    name = "adjacent"
    options = frozenset({"nonparallel", "thresholds", "offset"})

    def wording(self, labels: Labels) -> Wording:
        reading = ""
        if self.layout.n_coefficients:
            low, *_, top = labels.levels
            reading = (
                f"A positive coefficient moves {labels.response} up, toward {top}. Its exponential "
                "is the odds ratio of a level against the one just below it, such as "
                f"{labels.levels[1]} against {low}."
            )
        title = self.titled("Adjacent-category logit model")
        odds = "a level against the one just below it"
        return Wording(title, self.variant(labels, "adjacent"), reading, odds=odds)

    def logits(self, cuts: Floats) -> Floats:
        logits = np.zeros((len(cuts) + 1, *cuts.shape[1:]))
        for j, cut in enumerate(cuts):
            np.subtract(logits[j], cut, out=logits[j + 1])
        return logits

    def to_cuts(self, by_logit: Floats) -> Floats:
        return -sums_from_top(by_logit[1:])

    def slope_factors(
        self, cuts: Floats, p: Floats, below: Floats, above: Floats
    ) -> tuple[Floats, Floats, Floats]:
        return below, below * above, above

    def start(self, level_weights: Floats) -> Floats:
        return np.log(level_weights[:-1] / level_weights[1:])

    def block_sums(self, params: Floats, block: Block) -> Sums:
        rows, scores = block.rows, np.arange(float(self.n_levels))
        value, gradient, p = self.sums_and_probabilities(params, block)
        by_logit = scored_information(rows.x, rows.w, scores, p, block.weights)
        return dense_sums(float(value), gradient, self._by_cutpoint(self._by_cutpoint(by_logit).T))

    def _by_cutpoint(self, by_logit: Floats) -> Floats:
        """From derivatives in each logit's slopes and intercept (first axis) to the model's own."""
        beta, gamma, zeta, alpha = self.layout.split(by_logit)
        gamma = sums_from_top(gamma.swapaxes(0, 1)).swapaxes(0, 1)
        return self.layout.join(beta, gamma, zeta, -sums_from_top(alpha))

    def row_terms(self, cuts: Floats, block: Block) -> RowTerms:
        log_p, residuals, p = block_terms(self.logits(cuts), block)
        # A shift adds j times itself to the logit of level j.
        scores = np.arange(float(self.n_levels))
        changes = p * np.subtract.outer(scores, np.tensordot(scores, p, 1))
        return RowTerms(log_p, self.to_cuts(residuals), sums_from_top(changes[1:]))

    def cut_information(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        """The covariances of the indicators of Y > j and Y > k."""
        p = self.probabilities(params, rows).T
        below, above = running_sums(p[:-1]), sums_from_top(p[1:])
        for j, k in combinations_with_replacement(range(len(below)), 2):
            yield j, k, below[j] * above[k]

    def margin_total(self, block: Block) -> Sums:
        """The margins are the logit of a row's own level less that of each other level."""
        own = np.arange(self.n_levels)[:, None] == block.levels()
        by_cut = self.to_cuts(self.n_levels * own - 1.0)
        return (self.total_gradient(np.zeros(self.layout.size), block.rows, by_cut),)

    def violated_margins(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        rows, levels = replace(block.rows, offset=None), block.levels()
        logits = self.logits(self.cuts(direction, rows).T)
        identity, found = np.eye(self.n_levels), []
        for rival, margin in enumerate(logits[levels, np.arange(len(levels))] - logits):
            worst = block.worst_rows(margin)
            by_cut = self.to_cuts(identity[:, levels[worst]] - identity[:, [rival]])
            found.append(self.row_gradients(direction, rows.take(worst), by_cut).tosparse())
        return found

    def dichotomy(self, cutpoint: int) -> tuple[int, int]:
        return cutpoint, cutpoint + 1

    def residual_covariances(self, below: Floats, above: Floats, y: Ints) -> CutPairs:
        """Neighbouring regressions share the rows of one level (Begg and Gray 1984)."""
        for k in range(1, self.n_levels - 1):
            yield k - 1, k, -below[k - 1] * above[k] * (y == k)
