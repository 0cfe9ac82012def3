"""Helpers that several test files share."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import ordreg

ROOT = Path(__file__).parents[1]
LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]


@cache
def reference(name):
    """The values that reference/<name>.R froze."""
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def finite_differences(function, point, step=1e-5):
    """Central differences; the last axis of the result runs over the coordinates."""
    point = np.asarray(point, dtype=float)
    moves = step * np.eye(len(point))
    slopes = [np.subtract(function(point + h), function(point - h)) / (2 * step) for h in moves]
    return np.stack(slopes, axis=-1)


def pasted(error):
    """The options on the indented line that an error offers, as a user would paste them."""
    [line] = [line for line in str(error).splitlines() if line.startswith("    ")]
    return eval(f"dict({line})")


def anes():
    """The election study as reference/contrasts.R prepares it, with made-up weights and strata."""
    data = ordreg.datasets.load("anes96")
    i = np.arange(len(data))
    return data.assign(
        y=np.digitize(data["PID"].astype(int), [2, 4, 6]) + 1,
        school=pd.cut(data["educ"], [0, 3, 5, 7], labels=list("abc")),
        party=np.where(data["vote"] == 1, "Dole", "Clinton"),
        w=1 + i % 7 / 3,
        n=1 + i % 3,
        stratum=i % 5,
    )
