"""The parts that parameters play in a model, which decide how they are tested and printed."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Role:
    """What some parameters have in common.

    Attributes:
        heading: What a summary prints above them.
        bounds: The values that they can take, which their intervals stay within.
        interval: The scale on which a Wald interval is symmetric: `"linear"`, `"log"`, or
            `"fisher"` for atanh. `"own"` means that the model supplies the limits.
        test: The alternative to zero in the table of estimates: `"two-sided"`, `"greater"`, or
            `"none"` where a z test would mean nothing.
        is_threshold: Whether zero is an arbitrary origin. A summary then prints no test, and
            shortens a long run.
        no_wald_test: Why `wald_test` refuses them, if it does.
    """

    heading: str
    bounds: tuple[float, float] = (-math.inf, math.inf)
    interval: Literal["linear", "log", "fisher", "own"] = "linear"
    test: Literal["two-sided", "greater", "none"] = "two-sided"
    is_threshold: bool = False
    no_wald_test: str = ""


SLOPES = Role("Slopes")
THRESHOLDS = Role("Thresholds", is_threshold=True)
CORRELATIONS = Role("", bounds=(-1, 1), interval="fisher")
