"""A simulated survey of attitudes to working mothers."""

from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import check_count
from ordreg.sampling.resampling import random_generator


def simulate_warm(n: int = 2293, seed: Any = 0) -> pd.DataFrame:
    """Simulated respondents, with the columns of a well-known General Social Survey extract.

    No row is a real person. `warm` is agreement (SD, D, A, SA) that a working mother's bond with
    her children can be as warm as that of a mother who does not work. It is drawn from a
    proportional-odds model in `yr89`, `male`, `white`, `age`, `ed` (years of education) and `prst`
    (occupational prestige), with coefficients near those of the real survey of 1977 and 1989.

    Examples:
        >>> list(simulate_warm(100, seed=1).columns)
        ['warm', 'yr89', 'male', 'white', 'age', 'ed', 'prst']
    """
    check_count("n", n)
    rng = random_generator(seed)
    yr89, women, white = (rng.random(n) < share for share in (0.40, 0.535, 0.877))
    age = np.rint(18 + 71 * rng.beta(1.2, 2.0, n)).astype(int)
    ed = np.rint(rng.normal(14.5 - 0.06 * age + yr89, 2.9)).clip(0, 20).astype(int)
    prst = np.rint(rng.normal(10 + 2.4 * ed, 12)).clip(12, 82).astype(int)
    latent = 0.52 * yr89 + 0.73 * women - 0.39 * white - 0.022 * age + 0.067 * ed + 0.006 * prst
    level = np.searchsorted([-1.73, 0.10, 2.00], latent + rng.logistic(size=n))
    frame = pd.DataFrame(
        {
            "warm": np.array(["SD", "D", "A", "SA"])[level],
            "yr89": yr89.astype(int),
            "male": np.where(women, "Women", "Men"),
            "white": np.where(white, "White", "NotWhite"),
            "age": age,
            "ed": ed,
            "prst": prst,
        }
    )
    frame.attrs["source"] = "Simulated by ordreg.datasets.simulate_warm; no row is a real person."
    return frame
