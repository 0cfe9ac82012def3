"""Small real data sets, and simulated ones, for examples and tests."""

from ordreg.datasets.embedded import load
from ordreg.datasets.scale import simulate_scale
from ordreg.datasets.trial import simulate_trial
from ordreg.datasets.twins import simulate_registry, simulate_twins
from ordreg.datasets.warm import simulate_warm

__all__ = [
    "load",
    "simulate_registry",
    "simulate_scale",
    "simulate_trial",
    "simulate_twins",
    "simulate_warm",
]
