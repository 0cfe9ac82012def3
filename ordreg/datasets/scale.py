"""A simulated questionnaire with two factors."""

from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_count
from ordreg.sampling.resampling import random_generator

_MAX_ROWS = 10_000_000
_LOADINGS = np.array([0.8, 0.7, 0.7, -0.6, 0.8, 0.7, 0.6, 0.6])
_SHIFTS = np.array([0.0, 0.3, -0.3, 0.2, 0.0, -0.2, 0.4, 0.1])
_CUTS = (-1.0, -0.2, 0.6, 1.4)


def simulate_scale(n: int = 1000, seed: Any = 0) -> pd.DataFrame:
    """Simulate answers from 1 to 5 to eight items. No row is a real person.

    `q1` to `q4` measure worry, with the loadings 0.8, 0.7, 0.7 and -0.6. `q5` to `q8` measure low
    mood, with 0.8, 0.7, 0.6 and 0.6. Women worry more by 0.4, and

        mood = 0.5 * worry - 0.01 * (age - 45) + a normal residual with a deviation of 0.85.

    `q6` is not invariant: at the same mood, women's latent response is higher by 0.4.

    Args:
        n: The number of people.
        seed: The seed of the random numbers.

    Returns:
        The columns `q1` to `q8`, `gender` (Men or Women) and `age`.

    Examples:
        >>> simulate_scale(50).shape
        (50, 10)
    """
    check_count("n", n)
    if n > _MAX_ROWS:
        raise OrdregError(f"n is {n:,}; the limit is {_MAX_ROWS:,}.")
    rng = random_generator(seed)
    is_woman, age = rng.random(n) < 0.5, np.rint(rng.normal(45, 14, n)).clip(18, 90).astype(int)
    worry = 0.4 * is_woman + rng.standard_normal(n)
    mood = 0.5 * worry - 0.01 * (age - 45) + 0.85 * rng.standard_normal(n)
    latent = np.repeat([worry, mood], 4, axis=0).T * _LOADINGS + _SHIFTS
    latent += np.sqrt(1 - _LOADINGS**2) * rng.standard_normal((n, 8))
    latent[:, 5] += 0.4 * is_woman
    answers = pd.DataFrame(np.digitize(latent, _CUTS) + 1, columns=[f"q{j}" for j in range(1, 9)])
    return answers.assign(gender=np.where(is_woman, "Women", "Men"), age=age)
