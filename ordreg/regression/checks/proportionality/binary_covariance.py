"""The joint covariance of the binary fits at all cutpoints, their parameters end to end."""

from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import block_diag

from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import ordered_map
from ordreg.regression.checks.proportionality.binary_fits import BinaryFits, with_threshold
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.sandwich import sandwich, with_meat


def joint_covariance(binary: BinaryFits, design: SamplingDesign) -> Covariance:
    """Design-based where the sampling calls for it, and else Brant's, for any link."""
    if not design.variance.is_design_based:
        return _model_covariance(binary, design.weights)
    model = binary.coordinates.family

    def scores(part: slice) -> Matrix:
        rows, y, each = binary.rows.take(part), binary.y[part], []
        columns = with_threshold(rows.x)
        for j, fit in enumerate(binary.fits):
            own = model.observed(fit.params, rows, (y > j).astype(np.intp))
            residual = own.lower - own.upper
            if fit.informative is not None:
                residual = np.where(fit.informative[part], residual, 0)
            each.append(columns.times_rows(residual))
        return Matrix.side_by_side(each)

    return sandwich(Covariance(block_diag(*(fit.root for fit in binary.fits))), scores, design)


def _model_covariance(binary: BinaryFits, weights: Floats | None) -> Covariance:
    """inv(E_j) C_jl inv(E_l), where C is the covariance of the scores and E_j = C_jj."""
    conditioner = binary.coordinates.x
    white = [
        np.vstack(
            [conditioner.conditioned(f.root[:-1]), f.root[-1] - conditioner.center @ f.root[:-1]]
        )
        for f in binary.fits
    ]
    products = _score_covariance(binary, weights)
    meat = [[a.T @ products[j, k] @ b for k, b in enumerate(white)] for j, a in enumerate(white)]
    bread = [fit.root @ np.linalg.inv(meat[j][j]) for j, fit in enumerate(binary.fits)]
    return with_meat(Covariance(block_diag(*bread)), np.block(meat))


def _score_covariance(binary: BinaryFits, weights: Floats | None) -> Floats:
    """(K - 1, K - 1, p + 1, p + 1), for conditioned columns."""
    coordinates, count = binary.coordinates, len(binary.fits)
    link = coordinates.family.link
    points = np.array([coordinates.point(fit.params) for fit in binary.fits]).T

    def of_rows(part: slice) -> Floats:
        total = np.zeros((count, count, len(points), len(points)))
        rows = coordinates.condition(binary.rows, np.arange(part.start, part.stop))
        design = with_threshold(rows.x).take(slice(None))
        cuts = -np.ascontiguousarray(design.dot(points).T)
        if rows.offset is not None:
            cuts -= rows.offset
        below, above = link.cdf(cuts), link.sf(cuts)
        variance = below * above
        gain = np.divide(link.pdf(cuts), variance, np.zeros_like(cuts), where=variance > 1e-290)
        for j, fit in enumerate(binary.fits):
            if fit.informative is not None:
                gain[j] *= fit.informative[part]
        if weights is not None:
            gain *= np.sqrt(weights[part])
        for j in range(count):
            total[j, j] = design.gram(variance[j] * gain[j] ** 2)
        for j, k, shared in binary.family.residual_covariances(below, above, binary.y[part]):
            total[j, k] = design.gram(shared * gain[j] * gain[k])
        return total

    parts = list(chunks(len(binary.y), binary.rows.stored_width + count, 2**17))
    total = reduce(add, ordered_map(of_rows, parts))
    lower = np.tril_indices(count, -1)
    total[lower] = total[lower[::-1]]
    return total
