"""What the families of `ordreg.fit` share: a row reaches its probabilities through K - 1 cuts.

    cut_j = (tau_j - x'beta - w'gamma_j - offset) / exp(z'zeta)

The families differ in what a cut is the link of: a cumulative probability, the odds of two
neighbouring levels, or the chance of stopping at a level.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import block_diag

from ordreg.core.roles import SLOPES, THRESHOLDS, Role
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.links import LINKS, Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.nesting import express_in
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.response_model import Labels
from ordreg.regression.families.thresholds import ThresholdStructure
from ordreg.regression.solving.likelihood import Likelihood

MAX_NONPARALLEL = 2_000  # non-parallel coefficients plus thresholds
MAX_SYMMETRIC_LEVELS = 1_000

CutPairs = Iterator[tuple[int, int, Floats]]
"""A symmetric matrix in the cuts for each row: its entries (j, k, values) with j <= k."""


@dataclass(frozen=True)
class OrdinalFamily(Family):
    """A link, a number of levels, the widths of x, w and z, and a threshold structure."""

    link: Link
    n_levels: int
    n_parallel: int
    n_nonparallel: int = 0
    n_scale: int = 0
    thresholds: str = "flexible"

    name: ClassVar[str]  # the value of `family=`
    options: ClassVar[frozenset[str]]  # those of `fit` that only some families take
    # The assumption that the tests of parallel slopes test.
    proportionality: ClassVar[str] = "each parallel term has the same slope at every cutpoint"
    has_latent_variable: ClassVar[bool] = False  # one, which the thresholds cut into the levels
    constant_sign = -1

    @classmethod
    def of(cls, link: Link, n_levels: int, rows: Rows, thresholds: str = "flexible") -> Self:
        """The model that uses all columns of these rows."""
        return cls(link, *Shape.of(n_levels, rows), thresholds)

    @classmethod
    def shaped(cls, link: Link, thresholds: str, shape: Shape) -> Self:
        return cls(link, *shape, thresholds)

    def reshaped(self, shape: Shape) -> Self:
        n_levels, x, w, z = shape
        return replace(self, n_levels=n_levels, n_parallel=x, n_nonparallel=w, n_scale=z)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"family": self.name, "link": self.link.name, "thresholds": self.thresholds}

    def require(self, option: str, call: str, instead: str) -> None:
        """Refuse a call that rests on an option which this family does not take."""
        if option not in self.options:
            raise OrdregError(
                f"{call} does not apply to family={self.name!r}, which takes no {option}=. "
                f"{instead}"
            )

    def require_latent_variable(self, call: str) -> None:
        if not self.has_latent_variable:
            raise OrdregError(
                f"{call} does not apply to family={self.name!r}, whose levels are not stretches of "
                "one latent variable."
            )

    # The parameters

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.n_parallel, self.n_nonparallel, self.n_scale, self.n_levels - 1)

    @cached_property
    def structure(self) -> ThresholdStructure:
        return ThresholdStructure.named(self.thresholds, self.n_levels - 1)

    def parameter_names(self, labels: Labels) -> tuple[str, ...]:
        return (
            *labels.x,
            *(f"{name} @ {cutpoint}" for name in labels.w for cutpoint in labels.cutpoints),
            *(f"scale: {name}" for name in labels.z),
            *labels.cutpoints,
        )

    def predictor_names(self, labels: Labels) -> tuple[str, ...]:
        return labels.cutpoints if self.n_nonparallel else ()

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

    def titled(self, title: str, *extras: str) -> str:
        """A summary's title, with what sets this model apart in brackets."""
        if self.n_nonparallel:
            extras = ("partly non-parallel" if self.n_parallel else "non-parallel", *extras)
        return f"{title} ({', '.join(extras)})" if extras else title

    def variant(self, labels: Labels, *first: str) -> str:
        """`Wording.variant`, after the words that name the family and its link."""
        parts = list(first)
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

    def subspace(self, rows: Rows, smaller: Family, smaller_rows: Rows) -> Floats | None:
        if not isinstance(smaller, OrdinalFamily):
            return None
        if smaller.arguments | {"thresholds": self.thresholds} != self.arguments:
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

    # The cuts

    def location(self, params: Floats, rows: Rows) -> Floats:
        """x'beta + offset: (n,)."""
        location = rows.x.dot(params[self.layout.beta])
        return location if rows.offset is None else location + rows.offset

    def precision(self, params: Floats, rows: Rows) -> Floats:
        """The reciprocal of the latent scale: (n,)."""
        return np.exp(-rows.z.dot(params[self.layout.zeta])) if self.n_scale else np.ones(len(rows))

    def cuts(self, params: Floats, rows: Rows, which: Ints | None = None) -> Floats:
        """All cuts (n, K - 1), unsorted, or those at the cutpoints `which` (n, s)."""
        _, gamma, _, tau = self.layout.split(params)
        if which is None:
            # Each cutpoint's values lie together, which is what makes few levels fast.
            cuts = (tau[:, None] - self.location(params, rows)).T
        else:
            cuts = tau[which] - self.location(params, rows)[:, None]
        if self.n_nonparallel:
            shifts = rows.w.dot(gamma)
            cuts -= shifts if which is None else np.take_along_axis(shifts, which, axis=1)
        if self.n_scale:
            cuts *= self.precision(params, rows)[:, None]
        return cuts

    def cut_gradient(self, params: Floats, rows: Rows, which: Ints, weights: Floats) -> Matrix:
        """Each row's gradient (n, P) of the sum over s of weights[i, s] * cut[i, which[i, s]]."""
        k = self.n_levels - 1
        scaled = weights * self.precision(params, rows)[:, None] if self.n_scale else weights
        by_cutpoint = Matrix.from_entries(which, scaled, k)
        parts = [rows.x.times_rows(-np.einsum("is->i", scaled))]
        parts += [by_cutpoint.times_rows(-column) for column in rows.w.toarray().T]
        if self.n_scale:
            stretch = np.einsum("is,is->i", weights, self.cuts(params, rows, which))
            parts.append(rows.z.times_rows(-stretch))
        return Matrix.side_by_side([*parts, by_cutpoint])

    def link_scale(self, params: Floats, rows: Rows) -> Floats:
        return self.cuts(params, rows)

    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        location = self.location(params, rows)
        if not self.n_nonparallel:
            return location
        return location[:, None] + rows.w.dot(self.layout.split(params)[1])

    def predictor_gradient(self, rows: Rows, which: Ints) -> Matrix:
        n, k = len(rows), self.n_levels - 1
        slopes = [Matrix.from_entries(which[:, None], w[:, None], k) for w in rows.w.toarray().T]
        n_others = self.layout.size - self.layout.gamma.stop
        others = Matrix.from_entries(np.zeros((n, 1), dtype=int), np.zeros((n, 1)), n_others)
        return Matrix.side_by_side([rows.x, *slopes, others])

    @property
    def is_ordered_by_location(self) -> bool:
        return not (self.n_nonparallel or self.n_scale)

    def ranking(self, params: Floats, rows: Rows, probabilities: Floats) -> Floats:
        if not self.is_ordered_by_location:
            return super().ranking(params, rows, probabilities)
        # The location orders rows even after their probabilities have rounded to 1.
        return self.location(params, rows)

    def second_start(self, likelihood: Likelihood, stalled: Optimum) -> Floats:
        """Where the climb stalled, or the logit fit if that is higher.

        Far from the maximum, Newton's steps crawl in the double-exponential tails of the log-log
        links and lose their way in the cauchit's, while the logit's are safe.
        """
        if self.link.name == "logit":
            return stalled.point
        logit = likelihood.with_family(replace(self, link=LINKS["logit"]))
        point = logit.climb(logit.marginal_start(), 100).point
        return stalled.point if stalled.value >= likelihood.evaluate(point).value else point

    # What the checks of a fit need

    @abstractmethod
    def cut_scores(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        """The derivatives (K - 1, n) of each row's log-likelihood in its cuts."""

    @abstractmethod
    def cut_information(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        """Each row's expected information in its cuts. Entries that are always zero are omitted."""

    @abstractmethod
    def deletion_changes(
        self,
        params: Floats,
        inverse: Covariance,
        rows: Rows,
        y: Ints,
        weights: Floats | float,
        alone: Bools,
        count: int,
    ) -> Floats:
        """(n, count): the first estimates with each row, less those without it, by a Newton step.

        The step uses the information without the row. Using the whole information instead would
        hide just the rows that matter, those of high leverage. A row that alone identifies a
        parameter gives NaN.

        Args:
            params: The estimates.
            inverse: The inverse of their information.
            rows: Some of the fitted rows.
            y: Their levels.
            weights: The weight of one observation of each.
            alone: The rows without which an inner level with a free threshold would be empty.
            count: The number of estimates wanted.
        """

    def free_directions(self, params: Floats, width: int) -> Floats:
        """This model's directions within the one that has a slope for each column at each cut.

        That model has `width` slopes at the first cut, for the columns of x and w, any others, and
        the threshold; then as many at each further cut; and then zeta.
        """
        n_cuts, basis, columns = self.n_levels - 1, self.structure.basis, np.eye(width)
        parallel = np.kron(np.ones((n_cuts, 1)), columns[:, : self.n_parallel])
        own = columns[:, [*range(self.n_parallel, self.n_parallel + self.n_nonparallel), -1]]
        free = np.kron(np.eye(n_cuts) if basis is None else basis, own)
        return block_diag(np.hstack([parallel, free]), np.eye(self.n_scale))

    # A family that takes nonparallel= is a binary regression at each cutpoint.

    def dichotomy(self, cutpoint: int) -> tuple[int, int]:
        """The lowest and the highest of the levels that a cutpoint divides into two sets."""
        raise NotImplementedError

    @property
    def binary_link(self) -> Link:
        """From a cut to the probability of the lower set, given that a row is in one of the two."""
        return self.link

    def residual_covariances(self, below: Floats, above: Floats, y: Ints) -> CutPairs:
        """Estimates of the covariances, for j < k, of a row's residuals in the binary regressions.

        `below` and `above` (K - 1, n) are those regressions' probabilities of their two sets.
        """
        raise NotImplementedError


def _is_shifted(spanning: Floats, z: Matrix) -> bool:
    """Whether z needs a constant too. That rescales the latent variable, but not an offset."""
    columns = z.toarray()
    left = columns - spanning @ np.linalg.lstsq(spanning, columns, rcond=None)[0]
    return bool((np.abs(left).max(axis=0) > 1e-6 * columns.std(axis=0)).any())
