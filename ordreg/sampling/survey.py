"""A survey's design, as the user declares it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, as_list, check_choice, plural
from ordreg.numerics.arrays import Floats

REPLICATE_METHODS = ("brr", "fay", "jackknife", "bootstrap", "sdr")
LONELY = ("error", "certainty", "adjust", "average")


@dataclass(frozen=True, repr=False, eq=False)
class Survey:
    """A sampling design, declared once by its columns and passed as `survey=` to any analysis.

    Args:
        weights: The sampling weights, on any scale.
        strata: The strata of the first stage.
        cluster: The sampled clusters, or a list with those of each stage. Each stage's labels are
            taken as nested in the stage before, and the first's in the strata.
        fpc: For the finite-population correction: the number of units in the population from
            which a stage drew, or the share that it drew. A list has one for each stage.
        replicates: The columns of replicate weights. They are full weights, not factors.
        method: How the replicates were made: `"brr"`, `"fay"`, `"jackknife"`, `"bootstrap"` or
            `"sdr"` (successive differences).
        rho: Fay's coefficient.
        scale: The multiplier of the replicates' squared deviations, or one for each replicate,
            in place of the method's own. A stratified jackknife needs it.
        lonely: What a stratum with one cluster adds to the variance. `"certainty"`: nothing.
            `"adjust"`: its deviation from the grand mean. `"average"`: as much as the average
            stratum. By default it is an error.

    Examples:
        >>> import ordreg
        >>> ordreg.Survey(weights="w", strata="stratum", cluster=["school", "class"])
        ordreg.Survey(weights='w', strata='stratum', cluster=['school', 'class'])
    """

    weights: Any = None
    strata: Any = None
    cluster: Any = None
    fpc: Any = None
    replicates: Any = None
    method: str | None = None
    rho: float | None = None
    scale: float | Sequence[float] | None = None
    lonely: str = "error"

    def __post_init__(self) -> None:
        # The caller may go on to edit a list, and the design must not follow.
        for name in ("cluster", "fpc", "replicates", "scale"):
            value = getattr(self, name)
            names = isinstance(value, np.ndarray) and name == "replicates" and value.ndim == 1
            if isinstance(value, list | pd.Index) or names or (name == "scale" and np.ndim(value)):
                object.__setattr__(self, name, tuple(value))
        check_choice("treatment of lonely clusters", self.lonely, LONELY)
        if self.fpc is not None and len(self.corrections) != max(len(self.stages), 1):
            raise OrdregError(
                f"fpc= needs one column for each stage: the design has "
                f"{plural(max(len(self.stages), 1), 'stage')}, and fpc= {len(self.corrections)}."
            )
        if self.replicates is not None:
            self._check_replicates()
        elif not (self.method is None and self.rho is None and self.scale is None):
            raise OrdregError("method=, rho= and scale= describe replicates=, which is not given.")

    def __repr__(self) -> str:
        given = {one.name: getattr(self, one.name) for one in fields(self)}
        shown = [
            f"{name}={as_list(value) if isinstance(value, tuple) else repr(value)}"
            for name, value in given.items()
            if value is not None and not (name == "lonely" and value == "error")
        ]
        return f"ordreg.Survey({', '.join(shown)})"

    @property
    def stages(self) -> tuple[Any, ...]:
        """The clusters of each stage."""
        return _each(self.cluster)

    @property
    def corrections(self) -> tuple[Any, ...]:
        """The `fpc` of each stage."""
        return _each(self.fpc)

    def multipliers(self) -> Floats:
        """What each replicate's squared deviation counts for in the variance."""
        count = len(self.replicates)
        if self.scale is not None:
            return np.broadcast_to(np.asarray(self.scale, dtype=float), count)
        by_method = {
            "brr": 1 / count,
            "fay": 1 / (count * (1 - (self.rho or 0)) ** 2),
            "jackknife": (count - 1) / count,
            "bootstrap": 1 / (count - 1),
            "sdr": 4 / count,
        }
        return np.full(count, by_method[str(self.method)])

    def _check_replicates(self) -> None:
        if not isinstance(self.replicates, tuple) or len(self.replicates) < 2:
            raise OrdregError("replicates= takes a list of two or more columns, each by itself.")
        names = [name for name in self.replicates if isinstance(name, str)]
        if len(set(names)) < len(names):
            raise OrdregError(f"replicates= names {max(names, key=names.count)!r} more than once.")
        if self.weights is None:
            raise OrdregError("replicates= needs weights=, the full sample's weights.")
        if not (self.strata is None and self.cluster is None and self.fpc is None):
            raise OrdregError(
                "Replicate weights already carry the strata, clusters and corrections. Give either "
                "replicates=, or strata=, cluster= and fpc=."
            )
        check_choice("replicate method", self.method, REPLICATE_METHODS)
        if self.method != "fay" and self.rho is not None:
            raise OrdregError("rho= is Fay's coefficient, and needs method='fay'.")
        if self.method == "fay" and not (isinstance(self.rho, Real) and 0 <= float(self.rho) < 1):
            raise OrdregError(f"method='fay' needs rho=, from 0 to below 1, not {self.rho!r}.")
        scales = _each(self.scale)
        usable = all(isinstance(x, Real) and 0 <= float(x) < math.inf for x in scales)
        if scales and not (usable and any(scales) and len(scales) in (1, len(self.replicates))):
            raise OrdregError(
                f"scale= takes a positive number, or one for each of the {len(self.replicates)} "
                "replicates."
            )


def _each(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)
