"""Marginal maximum likelihood: the factors are integrated out by adaptive quadrature.

The nodes stay fixed during a climb, so that its derivatives are exact. They are then placed anew,
and in greater number, until doing so no longer moves the estimates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordreg.core.objective import Objective, Secant
from ordreg.errors import DataError, OrdregError, listing
from ordreg.latent.sem.faults import VANISHING
from ordreg.latent.sem.measurement import FactorPosterior, Measurement
from ordreg.latent.sem.nodes import Dimensions, RowBatch, place_nodes
from ordreg.latent.sem.paths import PathModels
from ordreg.latent.sem.quadrature import BatchIntegral
from ordreg.latent.sem.reduced_form import MAX_DEPTH, ReducedForm, dependent_entries
from ordreg.latent.sem.sample import Answers
from ordreg.latent.sem.specification import SemSpecification
from ordreg.numerics.arrays import Floats, Ints, add_up
from ordreg.numerics.information import Information
from ordreg.numerics.links import Link
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.threads import ordered_map
from ordreg.report.progress import progress

# The numbers of nodes to try in each dimension, by the dimension of the integrals.
NODES = {
    1: (9, 13, 19, 29, 45, 80, 150, 300),
    2: (6, 8, 11, 15, 21, 31, 50, 90),
    3: (5, 7, 9, 12, 16, 24, 36),
}
# A model is refused if one pass over the rows needs more probabilities than this at the second
# number in `NODES`. Once it is accepted, its nodes may grow until a pass needs `_MOST_WORK`.
MAX_WORK = 500_000_000
_MOST_WORK = 4 * MAX_WORK
SETTLED = 0.05  # standard errors: the most that more nodes may move any combination of estimates
_STEP = 1e-5  # of central differences, in the parameters' own units
_ROUGH_MODE = 0.3  # posterior deviations: the last step to a mode, which is then far nearer
_MOST_ROUNDS = 20
_ENOUGH_ROWS = 8000  # for the information that the first climb starts from
_NODES_A_RATIO = 6  # see `nodes_needed`
_REACH = 0.25  # how far the log of an item's `sharpness` may move before the nodes are placed anew


@dataclass(frozen=True, eq=False)
class GroupRows:
    """One group's rows, with nodes that suit some point."""

    form: ReducedForm
    positions: Ints  # of its parameters
    dimensions: Dimensions
    rows: Ints
    answers: Answers
    weights: Floats
    posterior: FactorPosterior | None = None
    batches: Sequence[RowBatch] = ()

    def measurement(self, point: Floats) -> Measurement:
        """At a point that is allowed."""
        measurement = self.form.at(point[self.positions])
        assert measurement is not None
        return measurement

    def located(self, point: Floats) -> "GroupRows":
        """With each row's posterior at the point, but no nodes yet."""
        start = None if self.posterior is None else self.posterior.mode
        posterior = self.measurement(point).posterior(self.answers, start, _ROUGH_MODE)
        return replace(self, posterior=posterior, batches=())

    def nodes_needed(self, point: Floats) -> float:
        """How many keep the gaps between nodes narrower than any ordinal item's rise.

        With n nodes, the error is near exp(-2 n / r), where r is the posterior variance of an
        item's latent response over its residual variance.
        """
        assert self.posterior is not None
        measurement, stride = self.measurement(point), len(self.rows) // _ENOUGH_ROWS + 1
        loadings = measurement.loadings[: len(measurement.levels)]
        covariances = np.linalg.inv(self.posterior.precision[::stride])
        ratios = (loadings @ covariances * loadings).sum(axis=2) / measurement.link.variance
        return _NODES_A_RATIO * float(np.quantile(ratios.max(axis=1, initial=0), 0.9))

    def with_nodes(self, point: Floats, n_nodes: int) -> "GroupRows":
        assert self.posterior is not None
        found = place_nodes(
            self.measurement(point), self.answers, self.posterior, self.dimensions, n_nodes
        )
        return replace(self, batches=found)

    def thinned(self) -> "GroupRows":
        """Some rows that stand for all, with one at least for each level of each item."""
        weights, stride = np.zeros(len(self.rows)), len(self.rows) // _ENOUGH_ROWS
        if stride < 2:
            return self
        for codes in self.answers.codes.T:
            first = np.unique(codes, return_index=True)[1]
            weights[first] = self.weights[first]
        weights[::stride] = stride * self.weights[::stride]
        kept = np.flatnonzero(weights)
        answers = self.answers.take(kept)
        return replace(self, rows=self.rows[kept], answers=answers, weights=weights[kept])

    def sums(self, measurement: Measurement, order: int) -> tuple[Floats, ...]:
        """The log-likelihood and its gradient in the table; for order 2, the information too."""

        def of_batch(batch: RowBatch) -> list[Floats]:
            integral, weights = BatchIntegral(measurement, batch), self.weights[batch.rows]
            found = [weights @ integral.log_likelihood, integral.gradient(weights)]
            return [*found, integral.information(weights)] if order == 2 else found

        return add_up(ordered_map(of_batch, self.batches, least=2))


@dataclass(frozen=True, eq=False)
class MarginalLikelihood(Objective):
    groups: tuple[GroupRows, ...]
    units: Floats  # of each parameter: the change that would matter to one row
    n_nodes: int = 0

    @classmethod
    def of(
        cls, specification: SemSpecification, models: PathModels, link: Link
    ) -> "MarginalLikelihood":
        sample, groups = specification.sample, []
        for g, (model, positions) in enumerate(zip(models.models, models.positions, strict=True)):
            form, rows = ReducedForm(model, link), np.flatnonzero(sample.group == g)
            answers, weights = sample.answers.take(rows), sample.items.weights[rows]
            groups.append(GroupRows(form, positions, form.dimensions(), rows, answers, weights))
        return cls(tuple(groups), np.ones(specification.size))

    @property
    def depth(self) -> int:
        return max(group.dimensions.depth for group in self.groups)

    @property
    def n_latent(self) -> int:
        """The factors that have variance of their own."""
        return max(len(group.form.varying) for group in self.groups)

    def work(self, n_nodes: int) -> int:
        """At most how many probabilities a pass over the rows needs."""
        return sum(len(group.rows) * group.dimensions.work(n_nodes) for group in self.groups)

    def adapted(self, point: Floats, counts: Sequence[int]) -> "MarginalLikelihood":
        """With the first of these numbers of nodes that suits the point, or else the last."""
        groups = [group.located(point) for group in self.groups]
        needed = max(group.nodes_needed(point) for group in groups)
        n_nodes = next((count for count in counts if count >= needed), counts[-1])
        placed = tuple(group.with_nodes(point, n_nodes) for group in groups)
        return replace(self, groups=placed, n_nodes=n_nodes)

    def thinned(self) -> "MarginalLikelihood":
        return replace(self, groups=tuple(group.thinned() for group in self.groups))

    def allows(self, point: Floats) -> bool:
        """Whether the point, and all within a step of central differences, give a model."""
        for group in self.groups:
            own, steps = point[group.positions], 100 * _STEP * self.units[group.positions]
            measurement = group.form.at(own)
            near = own + np.diag(steps)[group.form.nonlinear] * np.array([-1, 1])[:, None, None]
            if measurement is None or not measurement.is_valid or group.form.at(near) is None:
                return False
        return True

    def sharpness(self, point: Floats) -> Floats:
        """Each item's latent deviation over its residual one, in every group."""
        found = []
        for group in self.groups:
            measurement = group.measurement(point)
            residual = np.full(len(measurement.table), measurement.link.variance)
            split = len(measurement.levels)
            residual[split:] = np.exp(2 * measurement.table[split:, 1])
            found.append(np.sqrt(1 + (measurement.loadings**2).sum(axis=1) / residual))
        return np.array(found)

    def is_running_off(self, point: Floats) -> bool:
        """Whether next to nothing is left of an ordinal item's residual variance."""
        n_ordinal = self.groups[0].answers.codes.shape[1]
        return bool((self.sharpness(point)[:, :n_ordinal] ** -2 < VANISHING).any())

    def _each(self, point: Floats) -> Iterator[tuple[GroupRows, Measurement, Floats]]:
        """Each group with its items and the Jacobian of their table."""
        for group in self.groups:
            own, steps = point[group.positions], _STEP * self.units[group.positions]
            yield group, group.measurement(point), group.form.jacobian(own, steps)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = 0.0, np.zeros(len(point))
        for group, measurement, jacobian in self._each(point):
            own, slopes = group.sums(measurement, order=1)
            value += float(own)
            gradient[group.positions] += slopes @ jacobian
        return value, gradient

    def evaluate(self, point: Floats) -> Evaluation:
        if not self.allows(point):
            return OUTSIDE
        value, gradient, information = 0.0, np.zeros(len(point)), np.zeros((len(point),) * 2)
        for group, measurement, jacobian in self._each(point):
            own, slopes, in_table = group.sums(measurement, order=2)
            value += float(own)
            gradient[group.positions] += slopes @ jacobian
            at = np.ix_(group.positions, group.positions)
            information[at] += jacobian.T @ in_table @ jacobian
            information[at] -= self._curvature(group, point, slopes)
        return Evaluation(value, gradient, Information.dense(information))

    def _curvature(self, group: GroupRows, point: Floats, slopes: Floats) -> Floats:
        """The map's own part in the Hessian, given the gradient in the table."""
        own, steps = point[group.positions], 10 * _STEP * self.units[group.positions]
        curvature = np.zeros((len(own), len(own)))
        for k in group.form.nonlinear:
            move = steps * (np.arange(len(own)) == k)
            up, down = (slopes @ group.form.jacobian(own + way * move, steps) for way in (1, -1))
            curvature[k] = curvature[:, k] = (up - down) / (2 * steps[k])
        return curvature

    def scores(self, point: Floats) -> Floats:
        """(rows, k): the gradient of each row's log-likelihood."""
        scores = np.zeros((sum(len(group.rows) for group in self.groups), len(point)))
        for group, measurement, jacobian in self._each(point):
            for batch in group.batches:
                own = BatchIntegral(measurement, batch).row_scores() @ jacobian
                scores[np.ix_(group.rows[batch.rows], group.positions)] = own
        return scores


class _Climb(Secant):
    """A climb at fixed nodes. The information costs many gradients, so it is only updated.

    Far from where the nodes were placed, a sharp item can profit from the gaps between them. So
    the climb ends once an item's `sharpness` has changed by `_REACH`.
    """

    def __init__(self, likelihood: MarginalLikelihood, information: Floats, start: Floats) -> None:
        super().__init__(likelihood.value_and_gradient, information, [])
        self._likelihood, self._first = likelihood, likelihood.sharpness(start)

    def evaluate(self, point: Floats) -> Evaluation:
        if not self._likelihood.allows(point):
            return OUTSIDE
        change = np.abs(np.log(self._likelihood.sharpness(point) / self._first)).max()
        if change > 2 * _REACH:
            return OUTSIDE
        found = super().evaluate(point)
        return found if change < _REACH else replace(found, gradient=np.zeros(len(point)))


class MarginalMaximum(NamedTuple):
    """`is_confirmed` is False if the nodes ran out before more of them stopped mattering."""

    likelihood: MarginalLikelihood
    point: Floats
    value: float
    information: Floats
    converged: bool
    is_confirmed: bool = False


def refuse_unsuited(
    specification: SemSpecification, likelihood: MarginalLikelihood, n_nodes: int | None
) -> None:
    """Refuse a model that quadrature cannot fit, or not in reasonable time."""
    if not specification.variables.factors:
        raise DataError('estimator="ml" needs a factor. Use estimator="dwls", or ordreg.fit.')
    if joined := dependent_entries(specification):
        raise DataError(
            'estimator="ml" needs the observed variables to be independent given the factors, '
            f"each with some residual variance, which {listing({e.name: 0 for e in joined})} "
            'rules out. Use estimator="dwls".'
        )
    if likelihood.depth > MAX_DEPTH:
        raise OrdregError(
            f'This model needs integrals in {likelihood.depth} dimensions, and estimator="ml" '
            f"stops at {MAX_DEPTH}: three factors, or any number of uncorrelated specific ones "
            'beside two general ones. Use estimator="dwls".'
        )
    if (work := likelihood.work(n_nodes or NODES[likelihood.depth][1])) > MAX_WORK:
        raise OrdregError(
            f"Quadrature would need {work:,} probabilities for each pass over these rows, and the "
            f'limit is {MAX_WORK:,}. Use estimator="dwls", or fewer rows, factors or nodes.'
        )


def maximize_marginal(
    likelihood: MarginalLikelihood, point: Floats, n_nodes: int | None
) -> MarginalMaximum:
    """Climb from a point that is allowed, with `n_nodes` in each dimension or as many as needed."""
    affordable = [n for n in NODES[likelihood.depth] if likelihood.work(n) <= _MOST_WORK]
    counts = [n_nodes] if n_nodes else affordable
    information = likelihood.thinned().adapted(point, counts).evaluate(point).information
    likelihood = likelihood.adapted(point, counts)
    with progress(None, "Marginal likelihood") as bar:
        for _ in range(_MOST_ROUNDS):
            climb = _Climb(likelihood, information.corner, point)
            found = climb.maximize(point, (SETTLED / 5) ** 2, max_iterations=25)
            point, information = found.point, found.information
            if not likelihood.allows(point) or likelihood.is_running_off(point):
                break
            finer = [count for count in counts if count > likelihood.n_nodes]
            likelihood = likelihood.adapted(point, finer or counts[-1:])
            bar.update()
            if found.cholesky is not None:  # the gradient alone may show that there is more to do
                gradient = likelihood.value_and_gradient(point)[1]
                if gradient @ found.cholesky.solve(gradient) > SETTLED**2:
                    continue
            here = likelihood.evaluate(point)
            information = here.information
            if (factor := information.cholesky()) is None:
                continue
            step = factor.solve(here.gradient)
            gain = float(here.gradient @ step)
            if gain < SETTLED**2 and likelihood.allows(point + step):
                top = point + step, here.value + gain / 2, information.corner
                return MarginalMaximum(likelihood, *top, True, bool(n_nodes or finer))
    return MarginalMaximum(likelihood, point, np.nan, information.corner, converged=False)
