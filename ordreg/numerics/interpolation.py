"""A smooth function at very many points, from its values at a few.

The points are split into short panels, and in each the function is the polynomial through its
values at Chebyshev nodes. The error falls geometrically with the number of nodes (Trefethen 2013,
Approximation Theory and Approximation Practice, chapter 8).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from ordreg.numerics.arrays import Floats, Ints

NODES = 32  # in a panel


class Panel(NamedTuple):
    """The function at points[members] is basis @ the function at the nodes."""

    members: Ints
    nodes: Floats
    basis: Floats  # (members, nodes)


def panels(points: Floats, width: float, most_members: int = 2**14) -> Iterator[Panel]:
    """Panels no wider than `width` that cover the points, from the lowest to the highest.

    Where a panel has few distinct points, they are its nodes, and nothing is approximated.
    """
    order = points.argsort(kind="stable")
    rising, start = points[order], 0
    while start < len(rising):
        stop = min(int(rising.searchsorted(rising[start] + width, "right")), start + most_members)
        yield Panel(order[start:stop], *_nodes_and_basis(rising[start:stop]))
        start = stop


def _nodes_and_basis(rising: Floats) -> tuple[Floats, Floats]:
    distinct, places = np.unique(rising, return_inverse=True)
    if len(distinct) <= NODES:
        return distinct, np.eye(len(distinct))[places]
    low, length = rising[0], rising[-1] - rising[0]
    standard = chebyshev.chebpts1(NODES)  # in (-1, 1)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(standard, NODES - 1))
    at_points = chebyshev.chebvander(2 * (rising - low) / length - 1, NODES - 1)
    return low + length * (standard + 1) / 2, at_points @ to_coefficients
