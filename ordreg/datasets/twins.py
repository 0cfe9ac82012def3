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
    _check_size(n)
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


def simulate_registry(n: int = 3000, seed: Any = 0) -> pd.DataFrame:
    """Simulate a twin registry's file, with one row a family. No real person is in it.

    Columns that end in 1 and 2 are the twins', and those in 3 a sibling's, whom a third of the
    families have. `zygosity` is MZF, MZM, DZF, DZM or DOS, and a family shares its `ses`.

    - `bmi` is continuous, and rises with `age`. Its A and C are 0.7 and 0.1 in women, and 0.5 and
      0.2 in men. The sexes' A correlate 0.3.
    - `drinking` has three levels. Its paths are `0.65 + 0.15 * ses` for A, `0.55 - 0.15 * ses` for
      C, and 0.5 for E.
    - `worry`, `sleep` and `mood` have three levels. They load 0.8, 0.6 and 0.7 on one factor, whose
      A and C are 0.5 and 0.2.

    Args:
        n: The number of families.
        seed: The seed of the random numbers.

    Examples:
        >>> simulate_registry(100).shape
        (100, 23)
    """
    _check_size(n)
    random, zygosity = random_generator(seed), np.resize(["MZF", "MZM", "DZF", "DZM", "DOS"], n)
    male = random.random((n, 3)) < 0.5
    male[:, 0] = np.where(zygosity == "DOS", male[:, 0], np.isin(zygosity, ["MZM", "DZM"]))
    male[:, 1] = male[:, 0] ^ (zygosity == "DOS")
    is_mz, ses = np.isin(zygosity, ["MZF", "MZM"]), random.standard_normal((n, 1)).round(1)
    age = random.integers(18, 66, (n, 1)) + np.array([0, 0, 3])

    def genes() -> np.ndarray:
        values = (random.standard_normal((n, 1)) + random.standard_normal((n, 3))) / np.sqrt(2)
        values[is_mz, 1] = values[is_mz, 0]
        return values

    def trait(a: Any, c: Any, e: Any, genetic: np.ndarray | None = None) -> np.ndarray:
        shared, unique = random.standard_normal((n, 1)), random.standard_normal((n, 3))
        return np.asarray(a * (genes() if genetic is None else genetic) + c * shared + e * unique)

    of_women = genes()
    by_sex = np.where(male, 0.3 * of_women + np.sqrt(1 - 0.3**2) * genes(), of_women)
    paths = np.sqrt([np.where(male, *own) for own in ((0.5, 0.7), (0.2, 0.1), (0.3, 0.2))])
    bmi = 22 + 0.05 * age + 1.2 * male + 3 * trait(paths[0], paths[1], paths[2], by_sex)
    liabilities = {"drinking": 0.1 * ses + trait(0.65 + 0.15 * ses, 0.55 - 0.15 * ses, 0.5)}
    factor = trait(*np.sqrt([0.5, 0.2, 0.3]))
    for name, loading in (("worry", 0.8), ("sleep", 0.6), ("mood", 0.7)):
        own = trait(*np.sqrt([0.35, 0.15, 0.5]))
        liabilities[name] = loading * factor + np.sqrt(1 - loading**2) * own
    people = {"sex": np.where(male, "M", "F"), "age": age, "bmi": bmi.round(1)}
    people |= {name: np.searchsorted([-0.2, 0.9], values) for name, values in liabilities.items()}
    columns: dict[str, Any] = {"zygosity": zygosity, "ses": ses[:, 0]}
    present = random.random((n, 3)) < [1, 0.95, 1 / 3]
    for name, values in people.items():
        for k in range(3):
            column = pd.Series(values[:, k])
            is_known = name in ("sex", "age") and k < 2
            columns[f"{name}{k + 1}"] = column if is_known else column.where(present[:, k])
    return pd.DataFrame(columns)


def _check_size(n: int) -> None:
    check_count("n", n, 2)
    if n > _MAX_PAIRS:
        raise OrdregError(f"n is {n:,}, and the limit is {_MAX_PAIRS:,} pairs.")
