"""Design-based covariances of latent models, from rows' scores or influence values.

Latent results keep plain matrices, in which NaN marks an estimate on a boundary. So what
Satterthwaite's df need of a bias-reduced sandwich travels in the `VarianceMethod`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.covariance import Covariance, CovarianceOperator
from ordreg.numerics.matrix import Matrix
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.few_clusters import WHOLE, BiasReduced, bias_reduced_text
from ordreg.sampling.sandwich import is_bias_reduced, sandwich
from ordreg.sampling.variance import VarianceMethod

Influence = tuple[Ints, Callable[[slice], Floats]]
"""Positions of some parameters, and the influence of given rows on them: NaN at a boundary."""

_MOSTLY = 0.5  # of a variable's sum of squares
_NEARLY_WHOLE = 0.95  # a cluster's own scores show only roughly that it alone informs a direction


@dataclass(frozen=True, eq=False)
class FewClusters(VarianceMethod):
    """Satterthwaite's df, for linear functions of parameters that were fitted in equal blocks."""

    blocks: tuple[BiasReduced, ...] = ()
    jacobian: Floats = field(default_factory=lambda: np.empty((0, 0)))  # in the blocks' parameters

    @classmethod
    def of(cls, plain: VarianceMethod, blocks: Sequence[BiasReduced]) -> "FewClusters":
        text = bias_reduced_text(plain.text)
        identity = np.eye(sum(len(block.root) for block in blocks))
        return cls(**asdict(replace(plain, text=text)), blocks=tuple(blocks), jacobian=identity)

    def t_df(self, covariance: CovarianceOperator, gradients: Matrix | Floats) -> Floats:
        rows = gradients.toarray() if isinstance(gradients, Matrix) else gradients
        involved = (self._involved(row[None]) for row in rows)
        return np.array([one.satterthwaite(Matrix.from_array(row))[0] for one, row in involved])

    def joint_df(self, covariance: CovarianceOperator, gradients: Floats) -> float:
        reduced, rows = self._involved(gradients)
        return reduced.wishart_df(rows)

    def _involved(self, gradients: Floats) -> tuple[BiasReduced, Floats]:
        """The blocks that some quantities depend on, as one; and their gradients in those."""
        by_block = (gradients @ self.jacobian).reshape(len(gradients), len(self.blocks), -1)
        used = np.flatnonzero(by_block.any(axis=(0, 2))).tolist() or [0]
        blocks = [self.blocks[k] for k in used]
        return _side_by_side(blocks), by_block[:, used].reshape(len(gradients), -1)


class Errors(NamedTuple):
    covariance: Floats
    variance: VarianceMethod

    def mapped(self, jacobian: Floats) -> "Errors":
        """Those of `jacobian @ parameters`."""
        covariance = jacobian @ self.covariance @ jacobian.T
        return Errors((covariance + covariance.T) / 2, variance_for(self.variance, jacobian))


def variance_for(variance: VarianceMethod, jacobian: Floats) -> VarianceMethod:
    """The method for the quantities `jacobian @ parameters`."""
    if isinstance(variance, FewClusters):
        return replace(variance, jacobian=jacobian @ variance.jacobian)
    return variance


def variance_of_some(variance: VarianceMethod, positions: Ints | slice) -> VarianceMethod:
    """The method for some of the parameters."""
    if isinstance(variance, FewClusters):
        return replace(variance, jacobian=variance.jacobian[positions])
    return variance


def _describes_clusters(values: Floats, design: SamplingDesign) -> bool:
    """Whether a variable varies mostly between few clusters, as a treatment given to some does.

    The clusters then differ in what they tell of its correlations, as only their own scores show.
    """
    assert design.cluster is not None
    centred, repeats = _centred(values, design)
    sums, sizes = sum_at(design.cluster, repeats * centred), sum_at(design.cluster, repeats)
    return bool((sums**2 / sizes.clip(1)).sum() > _MOSTLY * (repeats @ centred**2))


def _centred(values: Floats, design: SamplingDesign) -> tuple[Floats, Floats]:
    """Deviations from the mean, and how often each row counts. Both are zero in a gap."""
    repeats = ~np.isnan(values) * design.repeats
    return np.nan_to_num(values - np.average(np.nan_to_num(values), weights=repeats)), repeats


def with_gaps(codes: Ints) -> Floats:
    """Levels' codes as numbers, with NaN for a missing one."""
    return np.where(codes < 0, np.nan, codes)


def from_scores(
    inverse: Floats,
    scores: Floats,
    of_row: Ints,
    given: Floats | Bools,
    design: SamplingDesign,
    variables: Iterable[Floats] = (),
) -> Errors:
    """At a maximum, from the inverse information and the scores (m, P) of m distinct rows.

    `given` (m, k) is what the model takes as given of each: its gaps, group and covariates.
    `variables` are the correlated ones, each with a value for every distinct row.
    """
    scale = np.sqrt(inverse.diagonal())
    sizes, axes = np.linalg.eigh(inverse / np.outer(scale, scale))
    bread = Covariance(scale[:, None] * axes * np.sqrt(sizes.clip(0)))
    if is_bias_reduced(design.variance, len(inverse)):
        kind = np.unique(given, axis=0, return_inverse=True)[1].ravel()[of_row]
        own = any(_describes_clusters(values[of_row], design) for values in variables)
        reduced = _bias_reduced(bread, scores[of_row], None if own else kind, design)
        return Errors(reduced.toarray(), FewClusters.of(design.variance, [reduced]))
    covariance = sandwich(bread, lambda rows: Matrix.from_array(scores[of_row[rows]]), design)
    return Errors(covariance.toarray(), design.variance)


def all_influence(parts: Sequence[Influence], size: int, n_rows: int, rows: slice) -> Floats:
    """The influence of some of the `n_rows` rows on every estimate: (size, rows)."""
    values = np.empty((size, len(range(n_rows)[rows])))
    for at, of_rows in parts:
        values[at] = of_rows(rows)
    return values


def from_influence(
    parts: Sequence[Influence],
    size: int,
    design: SamplingDesign,
    variables: Callable[[int], Sequence[Floats]],
) -> Errors:
    """For `size` estimates that each solve an equation of their own, as in two steps.

    `variables` gives the columns that an estimate rests on, with NaN in their gaps.
    """
    influence = partial(all_influence, parts, size, design.n_rows)
    variance = design.variance
    if is_bias_reduced(variance, size):
        # An estimate bends toward a cluster by that cluster's share in its own equation only.
        blocks = {}
        for at, of_rows in parts:
            for j, values in zip(np.atleast_1d(at), _all_rows(of_rows, design), strict=True):
                blocks[j] = _one_estimate(np.nan_to_num(values), variables(j), design)
        in_order = [blocks[j] for j in range(size)]
        covariance = Covariance(np.vstack([block.root for block in in_order])).toarray()
        variance = FewClusters.of(variance, in_order)
    else:
        covariance = sandwich(
            Covariance(np.eye(size)), lambda rows: _as_scores(influence(rows)), design
        ).toarray()
    unknown = np.isnan(influence(slice(0, 1))[:, 0])
    covariance[unknown] = covariance[:, unknown] = np.nan
    return Errors(covariance, variance)


def variances_from_influence(
    parts: Iterable[Influence], size: int, design: SamplingDesign
) -> Floats:
    """The diagonal of the plain sandwich, for more estimates than a matrix could hold."""
    plain = replace(design, variance=replace(design.variance, few_clusters=False))
    variances = np.full(size, np.nan)
    for at, of_rows in parts:
        values = _all_rows(of_rows, design)
        own = _of_totals(values, plain).diagonal()
        variances[np.atleast_1d(at)] = np.where(np.isnan(values[:, 0]), np.nan, own)
    return variances


def _all_rows(of_rows: Callable[[slice], Floats], design: SamplingDesign) -> Floats:
    return np.atleast_2d(of_rows(slice(0, design.n_rows)))


def _as_scores(influence: Floats) -> Matrix:
    return Matrix.from_array(np.nan_to_num(influence).T)


def _of_totals(values: Floats, design: SamplingDesign) -> Covariance:
    """The covariance of the weighted totals of values (m, rows)."""
    bread = Covariance(np.eye(len(values)))
    return sandwich(bread, lambda rows: _as_scores(values[:, rows]), design)


def _one_estimate(
    influence: Floats, variables: Sequence[Floats], design: SamplingDesign
) -> BiasReduced:
    """The bias-reduced variance of a two-step estimate."""
    if not any(_describes_clusters(values, design) for values in variables):
        gaps = np.dot(2 ** np.arange(len(variables)), np.isnan(variables))
        return _bias_reduced(Covariance(np.eye(1)), influence[:, None], gaps, design)
    # The variables' means then compete with the correlation for the same few clusters.
    centred = np.array([_centred(values, design)[0] for values in variables])
    sizes = np.linalg.norm(influence) / np.linalg.norm(centred, axis=1, keepdims=True)
    scores = np.vstack([influence, sizes * centred]).T
    identity = np.eye(scores.shape[1])
    together = _bias_reduced(Covariance(identity), scores, None, design)
    return together.mapped(Matrix.from_array(identity[:1]))


def _bias_reduced(
    bread: Covariance, scores: Floats, kind: Ints | None, design: SamplingDesign
) -> BiasReduced:
    """Rows of one kind have one expected information: the mean of their scores' cross-products.

    A cluster's own cross-products follow its outliers and overcorrect, so they serve only where
    `kind` is None.
    """
    assert design.cluster is not None
    white, cluster = scores @ bread.root, design.cluster
    kind, whole = (cluster, _NEARLY_WHOLE) if kind is None else (kind, WHOLE)
    repeats = design.repeats
    of_kind, totals, products = sum_at(kind, repeats), [], []
    for code in range(int(cluster.max()) + 1):
        own = np.flatnonzero(cluster == code)
        share = sum_at(kind[own], repeats[own], len(of_kind)) / of_kind.clip(1)
        totals.append(repeats[own] @ white[own])
        products.append(white.T * (repeats * share[kind]) @ white)
    return BiasReduced.of_clusters(bread, np.array(totals), np.array(products), whole)


def _side_by_side(blocks: Sequence[BiasReduced]) -> BiasReduced:
    if len(blocks) == 1:
        return blocks[0]

    def by_cluster(stacks: Iterable[Floats]) -> Floats:
        return np.array([block_diag(*matrices) for matrices in zip(*stacks, strict=True)])

    return BiasReduced(
        np.vstack([block.root for block in blocks]),
        block_diag(*(block.white for block in blocks)),
        by_cluster(block.shares for block in blocks),
        by_cluster(block.adjustments for block in blocks),
    )
