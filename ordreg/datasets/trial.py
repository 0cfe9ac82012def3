"""A simulated two-arm trial with repeated ordinal measures."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_count
from ordreg.sampling.resampling import random_generator

_MAX_ROWS = 50_000_000
_PAIN = ["none", "mild", "moderate", "severe"]


def simulate_trial(
    n: int = 200,
    seed: Any = 0,
    *,
    visits: int = 4,
    effect: float = -0.8,
    random_sd: float = 1.5,
    dropout: float = 0.0,
) -> pd.DataFrame:
    """Simulate patients who rate their pain at several visits. No row is a real person.

    `pain` (none, mild, moderate, severe) is drawn from a proportional-odds model with a normal
    random intercept u for each patient. Its latent value is

        effect * (arm == "treated") - 0.3 * visit + 0.02 * (age - 55) + u + logistic error,

    cut at -3, -1 and 1.

    Args:
        n: The number of patients. Half are in each arm.
        seed: The seed of the random numbers.
        visits: The number of visits of each patient, numbered from 1.
        effect: The treatment's log odds ratio of worse pain, for a given patient.
        random_sd: The standard deviation of u.
        dropout: The chance that a patient leaves after each visit. Missed visits have no row.

    Returns:
        One row a visit, with the columns `id`, `arm` (control or treated), `age`, `visit`, `pain`.

    Examples:
        >>> simulate_trial(50, seed=1).shape
        (200, 5)
    """
    check_count("n", n, 2)
    check_count("visits", visits)
    if int(n) * int(visits) > _MAX_ROWS:
        raise OrdregError(f"n * visits is {int(n) * int(visits):,}; the limit is {_MAX_ROWS:,}.")
    _check_range("effect", effect, -100, 100)
    _check_range("random_sd", random_sd, 0, 100)
    _check_range("dropout", dropout, 0, 1)
    rng = random_generator(seed)
    treated = rng.permutation(np.arange(n) % 2)
    age = np.rint(rng.normal(55, 12, n)).clip(18, 90).astype(int)
    own = effect * treated + 0.02 * (age - 55) + random_sd * rng.standard_normal(n)
    latent = own[:, None] - 0.3 * np.arange(1, visits + 1) + rng.logistic(size=(n, visits))
    stays = rng.random((n, visits)) >= dropout
    stays[:, 0] = True
    patient, visit = np.nonzero(np.logical_and.accumulate(stays, axis=1))
    level = np.searchsorted([-3.0, -1.0, 1.0], latent[patient, visit])
    frame = pd.DataFrame(
        {
            "id": patient + 1,
            "arm": pd.Categorical.from_codes(treated[patient], ["control", "treated"]),
            "age": age[patient],
            "visit": visit + 1,
            "pain": pd.Categorical.from_codes(level, _PAIN, ordered=True),
        }
    )
    frame.attrs["source"] = "Simulated by ordreg.datasets.simulate_trial; no row is a real person."
    return frame


def _check_range(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise OrdregError(f"{name} must be a number from {low} to {high}, not {value!r}.")
