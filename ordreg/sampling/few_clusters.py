"""The bias-reduced sandwich for a few clusters, with Satterthwaite's degrees of freedom.

A fit bends toward each cluster, so the plain sandwich is too small, and it varies more than its
G - 1 df would say. In coordinates where the information is the identity, cluster g has the share
H_g of it. If the rows were independent, its fitted score would have the variance H_g (I - H_g), so
multiplying that score by (I - H_g)^(-1/2) removes the bias (Bell and McCaffrey 2002, "CR2"). The
df match the first two moments under the same assumption (Pustejovsky and Tipton 2018). H_g is
the cluster's share of the expected information. Where a response has too many levels to sum over,
the cross-products of its rows' scores stand in.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix

FEW = 50  # clusters; from here on the plain sandwich is good enough
MAX_PARAMETERS = 600  # each cluster needs the eigenvectors of a matrix of this size
WHOLE = 1 - 1e-8  # a share that means that one cluster alone informs a direction
_LEAST_SEEN = 0.9  # of a quantity's variance, for a test


def bias_reduced_text(plain: str) -> str:
    """From the description of a plain sandwich, which ends in its df, to that of this one."""
    return f"bias-reduced {plain.rpartition(', ')[0]}, Satterthwaite's df"


class EstimatedCovariance(Covariance):
    """A covariance that rests on few units, and knows the df of each quantity's variance."""

    @abstractmethod
    def satterthwaite(self, gradients: Matrix) -> Floats:
        """The df of each quantity's t statistic."""

    @abstractmethod
    def wishart_df(self, gradients: Floats) -> float:
        """The df of the quantities' joint covariance, for Hotelling's test."""


@dataclass(frozen=True, eq=False)
class BiasReduced(EstimatedCovariance):
    white: Floats  # (P, r): from gradients to the coordinates of `shares`
    shares: Floats  # (G, r, r): H_g
    adjustments: Floats  # (G, r, r): (I - H_g)^(-1/2), and zero where H_g is 1

    @classmethod
    def of_clusters(
        cls, bread: Covariance, totals: Floats, products: Floats, whole: float = WHOLE
    ) -> "BiasReduced":
        """From each cluster's sum (G, r) and cross-products (G, r, r) of scores @ bread.root."""
        sizes, axes = np.linalg.eigh(products.sum(axis=0))
        informed = sizes > 1e-10 * sizes.max()
        whiten, colour = (axes[:, informed] * sizes[informed] ** power for power in (-0.5, 0.5))
        shares = whiten.T @ products @ whiten
        leverages, vectors = np.linalg.eigh(shares)
        factors = np.where(leverages < whole, 1 - leverages, np.inf) ** -0.5
        adjustments = vectors * factors[:, None] @ vectors.swapaxes(1, 2)
        white = bread.root @ colour
        root = white @ np.einsum("grs,gs->rg", adjustments, totals @ whiten)
        return cls(root, white, shares, adjustments)

    def mapped(self, jacobian: Matrix) -> "BiasReduced":
        """The covariance of functions of the parameters."""
        return replace(self, root=jacobian.dot(self.root), white=jacobian.dot(self.white))

    def satterthwaite(self, gradients: Matrix) -> Floats:
        """Each quantity's df. NaN if much of its variance lies where one cluster alone informs."""
        n_clusters, rank, _ = self.shares.shape
        df = np.empty(gradients.n_rows)
        for part in chunks(gradients.n_rows, n_clusters * max(rank, n_clusters)):
            contrasts = gradients.take(part).dot(self.white)
            with np.errstate(invalid="ignore"):
                contrasts = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
            # The covariance (quantities, G, G) of the clusters' adjusted scores.
            adjusted = contrasts @ self.adjustments
            pulled = adjusted @ self.shares
            covariance = -pulled.transpose(1, 0, 2) @ pulled.transpose(1, 2, 0)
            diagonal = np.einsum("qgg->qg", covariance)
            diagonal += np.einsum("gqr,gqr->qg", adjusted, pulled)
            mean, squares = diagonal.sum(axis=1), np.einsum("qgh,qgh->q", covariance, covariance)
            df[part] = np.where(mean > _LEAST_SEEN, mean**2 / np.maximum(squares, 1e-300), np.nan)
            df[part][np.isnan(mean)] = n_clusters - 1  # a constant
        return df

    def wishart_df(self, gradients: Floats) -> float:
        """The df of the Wishart matrix with the same total variance as the joint covariance."""
        contrasts = gradients @ self.white
        contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True).clip(1e-300)
        _, sizes, axes = np.linalg.svd(contrasts, full_matrices=False)
        adjusted = axes[sizes > 1e-9] @ self.adjustments  # (G, q, r)
        pulled, q = adjusted @ self.shares, adjusted.shape[1]
        if not 0 < q < len(self.shares):
            return len(self.shares) - 1.0
        # The covariance (G, G, q, q) of each two clusters' adjusted scores.
        covariance = -np.tensordot(pulled, pulled, (2, 2)).transpose(0, 2, 1, 3)
        own = np.einsum("ggst->gst", covariance)
        own += adjusted @ pulled.swapaxes(1, 2)
        if np.linalg.eigvalsh(own.sum(axis=0))[0] < _LEAST_SEEN:
            return math.nan
        traces = np.einsum("ghss->gh", covariance)
        variance = np.einsum("ghst,ghts->", covariance, covariance) + (traces**2).sum()
        return float(q * (q + 1) / variance)
