"""Simulated twins, for examples and for planning a study."""

from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_count
from ordreg.sampling.resampling import random_generator

_MAX_PAIRS = 5_000_000
_SMOKING = ["never", "sometimes", "often"]


def simulate_twins(
    n: int = 2000,
    seed: Any = 0,
    *,
    a: float = 0.5,
    c: float = 0.2,
    cross_trait: tuple[float, float, float] = (0.6, 0.4, 0.2),
) -> pd.DataFrame:
    """Simulate same-sex twin pairs with two traits, one row a twin. No real person is in it.

    `smoking` (never, sometimes, often) has the liability `0.015 * age + 0.3 * male` plus a standard
    normal, cut at 0.6 and 1.5. `drinking` (0 or 1) has `-0.01 * age + 0.4 * male`, cut at 0.3.

    Args:
        n: The number of pairs. Half are MZ.
        seed: The seed of the random numbers.
        a: The additive genetic share of each liability's variance.
        c: The shared environment's share.
        cross_trait: The correlations of the two traits' A, C and E.

    Returns:
        The columns `pair`, `twin` (1 or 2), `zygosity`, `sex`, `age`, `smoking` and `drinking`.

    Examples:
        >>> simulate_twins(100).shape
        (200, 7)
    """
    check_count("n", n, 2)
    if n > _MAX_PAIRS:
        raise OrdregError(f"n is {n:,}, and the limit is {_MAX_PAIRS:,} pairs.")
    shares, correlations = _checked(a, c, cross_trait)
    random = random_generator(seed)
    dz = np.arange(n) % 2
    liability = np.zeros((n, 2, 2))  # pair, twin, trait
    kinships = 1 - dz / 2, np.ones(n), np.zeros(n)
    for share, kinship, r in zip(shares, kinships, correlations, strict=True):
        z = random.standard_normal((n, 2, 2))
        z[:, 1] = (kinship * z[:, 0].T + np.sqrt(1 - kinship**2) * z[:, 1].T).T
        z[..., 1] = r * z[..., 0] + np.sqrt(1 - r**2) * z[..., 1]
        liability += np.sqrt(share) * z
    age, male = random.integers(18, 66, n).repeat(2), random.integers(0, 2, n).repeat(2)
    smoking, drinking = liability.reshape(-1, 2).T
    codes = np.searchsorted([0.6, 1.5], smoking + 0.015 * age + 0.3 * male)
    return pd.DataFrame(
        {
            "pair": np.arange(1, n + 1).repeat(2),
            "twin": np.tile([1, 2], n),
            "zygosity": np.array(["MZ", "DZ"])[dz].repeat(2),
            "sex": np.array(["female", "male"])[male],
            "age": age,
            "smoking": pd.Categorical.from_codes(codes, _SMOKING, ordered=True),
            "drinking": (drinking - 0.01 * age + 0.4 * male > 0.3).astype(int),
        }
    )


def _checked(a: float, c: float, cross_trait: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        shares, correlations = np.array([a, c, 1 - (a + c)], float), np.array(cross_trait, float)
        shaped = shares.shape == correlations.shape == (3,)
        if shaped and shares.min() >= 0 and np.abs(correlations).max() <= 1:
            return shares, correlations
    except (TypeError, ValueError):
        pass
    raise OrdregError(
        "a and c must be shares that sum to 1 at most, and cross_trait three correlations, not "
        f"{a!r}, {c!r} and {cross_trait!r}."
    )
