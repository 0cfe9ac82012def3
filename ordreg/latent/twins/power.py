"""Power and sample size of a twin study.

The likelihood-ratio statistic of a submodel, fitted to the tables that the true model leads one to
expect, is the noncentrality of that test. It grows in proportion to the number of pairs.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import special

from ordreg.errors import (
    OrdregError,
    check_choice,
    check_count,
    check_flag,
    check_fraction,
    listing,
)
from ordreg.latent.margins import marginal_thresholds
from ordreg.latent.twins.components import KINSHIP
from ordreg.latent.twins.families import Families
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.sample import MAX_LEVELS, Trait, TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.numerics.arrays import Floats
from ordreg.numerics.normal.bivariate import log_cells
from ordreg.report.document import Document, Facts
from ordreg.report.printable import Printable

_PAIRS = 1e6  # in the expected tables, so that even a small effect is far above rounding


@dataclass(frozen=True, repr=False)
class TwinPower(Printable):
    """The size and power of a twin study.

    Attributes:
        n_mz: The number of MZ pairs.
        n_dz: The number of DZ pairs.
        power: The chance that the test rejects.
        test: The component that is tested.
        alpha: The level of the test.
        noncentrality: That of the likelihood-ratio statistic, on one degree of freedom.
    """

    n_mz: int
    n_dz: int
    power: float
    test: str
    alpha: float
    noncentrality: float
    _facts: tuple[tuple[str, str], ...] = ()

    @property
    def n(self) -> int:
        """The number of pairs in all."""
        return self.n_mz + self.n_dz

    def _document(self) -> Document:
        pairs = "Pairs", f"{self.n:,} ({self.n_mz:,} MZ, {self.n_dz:,} DZ)"
        power = "Power", f"{self.power:.3f}, for the test of {self.test} at {self.alpha:g}"
        noncentrality = "Noncentrality", f"{self.noncentrality:.3f}"
        return Document(
            "Power of a twin study", (Facts((pairs, power, noncentrality, *self._facts)),)
        )


def twin_power(
    a: float,
    c: float = 0.0,
    *,
    d: float = 0.0,
    prevalence: float | None = None,
    levels: Any = None,
    n_mz: int | None = None,
    n_dz: int | None = None,
    power: float | None = None,
    test: str = "A",
    alpha: float = 0.05,
    bounded: bool = False,
    mz_fraction: float = 0.5,
) -> TwinPower:
    """The power to detect a variance component, or the number of pairs that has a given `power`.

    The test is the likelihood ratio of the ACE model, or of ADE if `d` is given, against the model
    without that component. Without `prevalence` or `levels`, the trait is continuous.

    Args:
        a: The additive genetic share of the variance.
        c: The shared environment's share.
        d: The share of dominance, in the place of `c`.
        prevalence: The proportion affected, for a binary trait.
        levels: For an ordinal trait, each level's proportion; or a number of equally common levels.
        n_mz: The number of MZ pairs. Give this and `n_dz`, or `power`.
        n_dz: The number of DZ pairs.
        power: The power that is wanted.
        test: The component to detect: `"A"`, `"C"` or `"D"`.
        alpha: The level of the test.
        bounded: The one-sided test that `twin(..., bounded=True)` makes.
        mz_fraction: With `power`, the proportion of pairs that are MZ.

    Examples:
        >>> round(twin_power(0.5, 0.2, prevalence=0.1, n_mz=1000, n_dz=1000).power, 2)
        0.85
    """
    shares = _checked_shares(a, c, d)
    check_choice("test", test, [letter for letter in shares if letter != "E"])
    check_fraction("alpha", alpha)
    check_flag("bounded", bounded)
    proportions = _proportions(prevalence, levels)
    if (power is None) == (n_mz is None) or (n_mz is None) != (n_dz is None):
        raise OrdregError("Give n_mz= and n_dz= to find the power, or power= to find the pairs.")
    if n_mz is not None and n_dz is not None:
        check_count("n_mz", n_mz, 1)
        check_count("n_dz", n_dz, 1)
        mz_fraction = n_mz / (n_mz + n_dz)
    check_fraction("mz_fraction", mz_fraction)
    z = -float(special.ndtri(alpha if bounded else alpha / 2))
    if n_mz is None or n_dz is None:
        check_fraction("power", power)
        if power is None or power <= alpha or shares[test] == 0:
            raise OrdregError(
                f"To reach a power above alpha, {test} must be above 0, and power= above alpha."
            )
        wanted = (
            (z + special.ndtri(power)) ** 2 if bounded else special.chndtrinc(z * z, 1, 1 - power)
        )
        pairs = wanted / _noncentrality(shares, test, proportions, mz_fraction)
        n_mz, n_dz = math.ceil(pairs * mz_fraction), math.ceil(pairs * (1 - mz_fraction))
    noncentrality = (n_mz + n_dz) * _noncentrality(shares, test, proportions, n_mz / (n_mz + n_dz))
    root = math.sqrt(noncentrality)
    chance = special.ndtr(root - z) + (0 if bounded else special.ndtr(-root - z))
    trait = "continuous" if proportions is None else listing(proportions.round(4).tolist(), 12)
    facts = (
        ("Shares", ", ".join(f"{letter} = {share:.3g}" for letter, share in shares.items())),
        ("Trait" if proportions is None else "Proportions of the levels", trait),
        ("Test", "one-sided, as with bounded=True" if bounded else "two-sided"),
    )
    return TwinPower(int(n_mz), int(n_dz), float(chance), test, alpha, noncentrality, facts)


def _checked_shares(a: float, c: float, d: float) -> dict[str, float]:
    if not all(isinstance(x, Real) and x >= 0 for x in (a, c, d)) or not a + c + d < 1:
        raise OrdregError(
            f"a, c and d must be shares that sum to less than 1, not {a!r}, {c!r} and {d!r}."
        )
    if c and d:
        raise OrdregError("A model with both C and D is not identified in twins. Give c or d.")
    return {"A": a, "D" if d else "C": c + d, "E": 1 - a - c - d}


def _proportions(prevalence: float | None, levels: Any) -> Floats | None:
    if prevalence is not None:
        check_fraction("prevalence", prevalence)
        if levels is not None:
            raise OrdregError(
                "Give prevalence= for a binary trait or levels= for an ordinal one, not both."
            )
        return np.array([1 - prevalence, prevalence])
    if levels is None:
        return None
    if isinstance(levels, Integral) and 2 <= int(levels) <= MAX_LEVELS:
        return np.full(int(levels), 1 / int(levels))
    given = list(levels) if np.ndim(levels) == 1 else []
    positive = all(isinstance(x, Real) and float(x) > 0 for x in given)
    if not (positive and 2 <= len(given) <= MAX_LEVELS and abs(sum(given) - 1) < 0.01):
        raise OrdregError(
            f"levels= takes a number of levels from 2 to {MAX_LEVELS}, or their proportions, which "
            f"are positive and sum to 1; not {levels!r}."
        )
    return np.array(given, dtype=float) / sum(given)


def _noncentrality(
    shares: dict[str, float], test: str, proportions: Floats | None, mz_fraction: float
) -> float:
    """For one pair."""
    r = np.array(list(shares.values())) @ np.array([KINSHIP[letter][:2] for letter in shares])
    if proportions is None:  # four pairs that have just the expected means and covariances
        lengths = np.sqrt(1 + np.outer(r, [1, 1, -1, -1]))[..., None]
        y, chances, size = lengths * [[1, 1], [-1, -1], [1, -1], [-1, 1]], np.full((2, 4), 0.25), 0
    else:
        cuts, size = marginal_thresholds(proportions), len(proportions)
        y = np.tile(np.argwhere(np.ones((size, size))), (2, 1, 1)).astype(float)
        chances = np.exp([log_cells(cuts, cuts, one).ravel() for one in r])
    weight = _PAIRS * chances * [[mz_fraction], [1 - mz_fraction]]
    pairs = Families.of_pairs(
        np.arange(2).repeat(y.shape[1]), y.reshape(-1, 2), weight.ravel(), size
    )
    models = TwinModels(TwinSample(pairs, (Trait("", tuple(range(size))),)))
    letters = "".join(shares)
    full, reduced = (
        models.require(TwinSpecification(x)) for x in (letters, letters.replace(test, ""))
    )
    return max(2 * (full.value - reduced.value), 0.0) / _PAIRS
