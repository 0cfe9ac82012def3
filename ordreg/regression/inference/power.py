"""Power and sample size of a two-arm trial with an ordered outcome, by Whitehead's formula."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from ordreg.data.frames import read_values
from ordreg.data.text import finite_numbers
from ordreg.errors import OrdregError, check_choice, check_count, check_fraction, listing
from ordreg.numerics.arrays import Floats
from ordreg.regression.options import refuse_keywords
from ordreg.report.document import Document, Facts
from ordreg.report.estimates import critical_value
from ordreg.report.printable import Printable


@dataclass(frozen=True, repr=False)
class Power(Printable):
    """The size and power of a two-arm trial.

    Attributes:
        n: The total sample size.
        power: The chance that the two-sided test rejects in the direction of the effect.
        odds_ratio: The treated arm's odds of a higher level, over the control arm's.
        alpha: The level of the test.
        fraction: The share of the sample in the treated arm.
        probs: The share of each level in both arms together.
        efficiency: The information relative to a continuous outcome, 1 - sum(probs**3).
        std_error: The standard error to expect for the log odds ratio.
    """

    n: int
    power: float
    odds_ratio: float
    alpha: float
    fraction: float
    probs: tuple[float, ...]
    efficiency: float
    std_error: float

    def _document(self) -> Document:
        treated = round(self.n * self.fraction)
        facts = (
            ("Sample size", f"{self.n:,} ({self.n - treated:,} control, {treated:,} treated)"),
            ("Power", f"{self.power:.3f}, for a two-sided test at {self.alpha:g}"),
            ("Odds ratio", f"{self.odds_ratio:g} (standard error of its log {self.std_error:.3f})"),
            ("Shares, both arms", listing((round(p, 3) for p in self.probs), 12)),
            ("Efficiency", f"{self.efficiency:.3f} of that of a continuous outcome"),
        )
        return Document("Two-arm trial under proportional odds", (Facts(facts),))


def power(
    probs: Any,
    odds_ratio: float,
    n: int | None = None,
    power: float | None = None,
    *,
    alpha: float = 0.05,
    fraction: float = 0.5,
    probs_of: str = "both",
    **unknown: Any,
) -> Power:
    """The power of a two-arm trial of size `n`, or the size that has a given `power`.

    The test is that of the treatment in a proportional-odds model, or Wilcoxon's rank-sum test.

    Args:
        probs: The expected share of each level, lowest first.
        odds_ratio: The treated arm's odds of a higher level, over the control arm's.
        n: The total sample size. Give this or `power`.
        power: The power wanted. The result has the least `n` that reaches it, and its power.
        alpha: The level of the two-sided test.
        fraction: The share of the sample in the treated arm.
        probs_of: `"both"` if `probs` is the average over the arms, or `"control"`.
        **unknown: Refused, with the nearest valid name.

    Examples:
        >>> import ordreg
        >>> round(ordreg.power([0.1, 0.2, 0.4, 0.3], 1.5, n=500).power, 3)
        0.698
        >>> ordreg.power([0.1, 0.2, 0.4, 0.3], 1.5, power=0.9).n
        855
    """
    refuse_keywords(_entry, unknown)
    z, shares = critical_value(alpha), _shares(probs)
    check_fraction("fraction", fraction)
    check_choice("probs_of", probs_of, ("both", "control"))
    if not (isinstance(odds_ratio, Real) and 0 < odds_ratio < math.inf):
        raise OrdregError(f"odds_ratio must be a positive number, not {odds_ratio!r}.")
    if (n is None) == (power is None):
        raise OrdregError("Give either n, to find the power, or power, to find the sample size.")
    if probs_of == "control":
        shares = (1 - fraction) * shares + fraction * _shifted(shares, float(odds_ratio))
    efficiency, effect = 1 - float(np.sum(shares**3)), abs(math.log(odds_ratio))
    each = fraction * (1 - fraction) * efficiency / 3
    if power is not None:
        n = _least_size(each * effect**2, z, power)
    n = int(n) if isinstance(n, float) and n.is_integer() else n
    check_count("n", n, 2)
    assert n is not None
    error = (1 + 1 / n) / math.sqrt(each * n)
    reached = float(special.ndtr(effect / error - z))
    return Power(
        int(n), reached, float(odds_ratio), alpha, fraction, (*shares.tolist(),), efficiency, error
    )


_entry = power  # the function, whose name one of its arguments hides


def _least_size(signal: float, z: float, power: float) -> int:
    """The least n at which signal * n^3 / (n + 1)^2 reaches the square of z + z_power."""
    check_fraction("power", power)
    if signal == 0:
        raise OrdregError("No sample size can detect an odds ratio of 1.")
    if (distance := z + special.ndtri(power)) <= 0:
        raise OrdregError(f"A power of {power!r} is no more than chance gives; 0.8 is usual.")
    large = distance**2 / signal
    # The factor (n / (n + 1))^2 costs under two more observations.
    sizes = [max(math.ceil(large), 2) + more for more in range(3)]
    return next((n for n in sizes if n**3 / (n + 1) ** 2 >= large), sizes[-1])


def _shares(probs: Any) -> Floats:
    shares = finite_numbers(read_values(probs, "probs"))
    if not (shares >= 0).all() or np.count_nonzero(shares > 1e-12) < 2:
        raise OrdregError("probs must hold two or more positive shares, and none negative or NaN.")
    # Published shares are rounded, often to whole percents.
    if abs(shares.sum() - 1) > 0.0201:
        raise OrdregError(
            f"probs must sum to 1, not {shares.sum():.6g}. Divide counts or percents by their sum."
        )
    return shares / shares.sum()


def _shifted(shares: Floats, odds_ratio: float) -> Floats:
    """The shares after the odds of a higher level are multiplied at every cutpoint."""
    below = shares.cumsum().clip(max=1)
    return np.diff(below / (below + odds_ratio * (1 - below)), prepend=0)
