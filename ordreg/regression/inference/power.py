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

_LARGEST_EFFECT = 10.0  # on the log odds ratio, far past where the formula holds


@dataclass(frozen=True, repr=False)
class Power(Printable):
    """The size and power of a two-arm trial.

    Attributes:
        n: The total sample size.
        power: The chance that the test rejects in the direction of the effect.
        odds_ratio: The treated arm's odds of a higher level, over the control arm's.
        alpha: The level of the two-sided test, or twice that of non-inferiority.
        fraction: The share of the sample in the treated arm.
        probs: The share of each level in both arms together.
        efficiency: The information relative to a continuous outcome, 1 - sum(probs**3).
        std_error: The standard error to expect for the log odds ratio.
        margin: The odds ratio that a trial of non-inferiority must rule out, or None.
    """

    n: int
    power: float
    odds_ratio: float
    alpha: float
    fraction: float
    probs: tuple[float, ...]
    efficiency: float
    std_error: float
    margin: float | None = None

    def _document(self) -> Document:
        treated = round(self.n * self.fraction)
        test = f"a two-sided test at {self.alpha:g}"
        if self.margin is not None:
            side = "above" if self.margin < 1 else "below"
            test = f"an odds ratio {side} {self.margin:g}, one-sided at {self.alpha / 2:g}"
        facts = (
            ("Sample size", f"{self.n:,} ({self.n - treated:,} control, {treated:,} treated)"),
            ("Power", f"{self.power:.3f}, for {test}"),
            (
                "Odds ratio",
                f"{self.odds_ratio:.4g} (standard error of its log {self.std_error:.3f})",
            ),
            ("Shares, both arms", listing((round(p, 3) for p in self.probs), 12)),
            ("Efficiency", f"{self.efficiency:.3f} of that of a continuous outcome"),
        )
        kind = "Two-arm" if self.margin is None else "Non-inferiority"
        return Document(f"{kind} trial under proportional odds", (Facts(facts),))


def power(
    probs: Any,
    odds_ratio: float | None = None,
    n: int | None = None,
    power: float | None = None,
    *,
    margin: float | None = None,
    alpha: float = 0.05,
    fraction: float = 0.5,
    probs_of: str = "both",
    **unknown: Any,
) -> Power:
    """The power, the size or the detectable odds ratio of a two-arm trial, from the other two.

    The test is that of the treatment in a proportional-odds model, or Wilcoxon's rank-sum test.

    Args:
        probs: The expected share of each level, lowest first.
        odds_ratio: The treated arm's odds of a higher level, over the control arm's. Leave it out
            to find the least above 1 that `n` patients detect with `power`.
        n: The total sample size. Leave it out to find the least that reaches `power`.
        power: The power wanted.
        margin: For non-inferiority, the odds ratio to rule out: below 1 if higher levels are
            better, and above 1 if they are worse. The trial succeeds if the interval with coverage
            1 - alpha lies wholly on the better side of it. `odds_ratio` is then 1 by default, or
            with both `n` and `power` it is the worst at which the trial has that power.
        alpha: The level of the two-sided test. Non-inferiority is one-sided, at half of it.
        fraction: The share of the sample in the treated arm.
        probs_of: `"both"` if `probs` is the average over the arms, or `"control"`.
        **unknown: Refused, with the nearest valid name.

    Examples:
        >>> import ordreg
        >>> shares = [0.1, 0.2, 0.4, 0.3]
        >>> round(ordreg.power(shares, 1.5, n=500).power, 3)
        0.698
        >>> ordreg.power(shares, 1.5, power=0.9).n
        855
        >>> round(ordreg.power(shares, n=855, power=0.9).odds_ratio, 2)
        1.5
        >>> ordreg.power(shares, margin=1 / 1.5, power=0.9).n
        855
    """
    refuse_keywords(_entry, unknown)
    check_fraction("fraction", fraction)
    check_choice("probs_of", probs_of, ("both", "control"))
    for name, ratio in (("odds_ratio", odds_ratio), ("margin", margin)):
        if not (ratio is None or (isinstance(ratio, Real) and 0 < ratio < math.inf)):
            raise OrdregError(f"{name} must be a positive number, not {ratio!r}.")
    if margin == 1:
        raise OrdregError("A margin of 1 is a test of superiority. Leave margin= out for that.")
    if margin is not None and odds_ratio is None and (n is None or power is None):
        odds_ratio = 1.0
    if sum(given is None for given in (odds_ratio, n, power)) != 1:
        raise OrdregError("Give two of odds_ratio, n and power, to find the third.")
    if n is not None:
        check_count("n", int(n) if isinstance(n, float) and n % 1 == 0 else n, 2)
    trial = _Trial(_shares(probs), probs_of == "control", fraction, alpha, margin)
    if power is None:
        assert odds_ratio is not None and n is not None
    elif odds_ratio is None:
        assert n is not None
        odds_ratio = trial.detectable(n, power)
    else:
        n = trial.least_size(odds_ratio, power)
    return trial.result(float(odds_ratio), int(n))


_entry = power  # the function, whose name one of its arguments hides


@dataclass(frozen=True)
class _Trial:
    """All of a trial's plan but its size and the true odds ratio."""

    shares: Floats
    are_of_control: bool
    fraction: float
    alpha: float
    margin: float | None

    def result(self, odds_ratio: float, n: int) -> Power:
        shares, error = self.in_both_arms(odds_ratio), self.std_error(odds_ratio, n)
        reached = special.ndtr(self.effect(odds_ratio) / error - critical_value(self.alpha))
        plan = (self.alpha, self.fraction, tuple(shares.tolist()), _efficiency(shares))
        return Power(n, float(reached), odds_ratio, *plan, error, self.margin)

    def in_both_arms(self, odds_ratio: float) -> Floats:
        if not self.are_of_control:
            return self.shares
        return (1 - self.fraction) * self.shares + self.fraction * _shifted(self.shares, odds_ratio)

    def information(self, odds_ratio: float) -> float:
        """Of each patient on the log odds ratio, in a large trial."""
        return self.fraction * (1 - self.fraction) * _efficiency(self.in_both_arms(odds_ratio)) / 3

    def std_error(self, odds_ratio: float, n: int) -> float:
        return (1 + 1 / n) / math.sqrt(n * self.information(odds_ratio))

    def effect(self, odds_ratio: float) -> float:
        """How far the log odds ratio lies from the null hypothesis; negative if it lies within."""
        if self.margin is None:
            return abs(math.log(odds_ratio))
        return self._better * math.log(odds_ratio / self.margin)

    def least_size(self, odds_ratio: float, power: float) -> int:
        """The least n at which the effect is the `distance` in standard errors."""
        distance = self.distance(power)
        if (effect := self.effect(odds_ratio)) <= 0:
            raise OrdregError(
                "No sample size can detect an odds ratio of 1."
                if self.margin is None
                else f"No sample size can show non-inferiority: the odds ratio, {odds_ratio:g}, "
                f"is no better than the margin, {self.margin:g}."
            )
        large = (distance / effect) ** 2 / self.information(odds_ratio)
        # The factor (n / (n + 1))^2 costs under two more observations.
        sizes = [max(math.ceil(large), 2) + more for more in range(3)]
        return next((n for n in sizes if n**3 / (n + 1) ** 2 >= large), sizes[-1])

    def detectable(self, n: int, power: float) -> float:
        """The odds ratio nearest to the null hypothesis that has this power."""
        from scipy.optimize import brentq

        distance, null = self.distance(power), self.margin or 1.0

        def at(effect: float) -> float:
            return null * math.exp(self._better * effect)

        def excess(effect: float) -> float:
            return effect / self.std_error(at(effect), n) - distance

        if excess(_LARGEST_EFFECT) < 0:
            raise OrdregError(f"With n={n}, no odds ratio has a power of {power!r}.")
        return at(brentq(excess, 0, _LARGEST_EFFECT, xtol=1e-14))

    def distance(self, power: float) -> float:
        """The effect that has this power, in standard errors."""
        check_fraction("power", power)
        if (distance := critical_value(self.alpha) + special.ndtri(power)) <= 0:
            raise OrdregError(f"A power of {power!r} is no more than chance gives; 0.8 is usual.")
        return float(distance)

    @property
    def _better(self) -> int:
        """The direction in which the log odds ratio leaves the null hypothesis."""
        return 1 if self.margin is None or self.margin < 1 else -1


def _efficiency(shares: Floats) -> float:
    return 1 - float(np.sum(shares**3))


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
