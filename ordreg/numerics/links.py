"""The five latent distributions.

Each has a quick form, good to about 1e-16 absolutely, for the bulk of the rows, and a
lower-tail form with full relative accuracy. The upper tail is the lower tail of `mirror`.
Every method accepts infinite arguments.
"""

import math
from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from scipy import special

from ordreg.errors import check_choice
from ordreg.numerics.arrays import Floats


class Link(ABC):
    """A distribution function F for the latent error."""

    name: str
    mean = 0.0
    variance: float
    is_log_concave = True  # which makes the likelihood concave in slopes and thresholds

    @property
    def mirror(self) -> "Link":
        """The distribution of minus the error."""
        return self

    @abstractmethod
    def cdf(self, z: Floats) -> Floats:
        """F, with relative accuracy in the lower tail."""

    @abstractmethod
    def ppf(self, p: Floats) -> Floats:
        """The inverse of F."""

    @abstractmethod
    def terms(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """F, f and f' in the quick form."""

    @abstractmethod
    def tail(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """log F, f / F and f' / f, however far into the lower tail."""

    def sf(self, z: Floats) -> Floats:
        """1 - F, with relative accuracy in the upper tail."""
        return self.mirror.cdf(-z)

    def pdf(self, z: Floats) -> Floats:
        """The density f, with relative accuracy in both tails."""
        return self.terms(z)[1]


class Logit(Link):
    name = "logit"
    variance = math.pi**2 / 3

    def cdf(self, z: Floats) -> Floats:
        # Several times faster than scipy.special.expit, and as accurate.
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-z))

    def ppf(self, p: Floats) -> Floats:
        return special.logit(p)

    def terms(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        below = self.cdf(z)
        above = 1 - below
        density = below * above
        above -= below
        above *= density
        return below, density, above

    def tail(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        return special.log_expit(z), self.sf(z), -np.tanh(z / 2)

    def pdf(self, z: Floats) -> Floats:
        return self.terms(-np.abs(z))[1]


class Probit(Link):
    name = "probit"
    variance = 1.0

    def cdf(self, z: Floats) -> Floats:
        return special.ndtr(z)

    def ppf(self, p: Floats) -> Floats:
        return special.ndtri(p)

    def terms(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        z = np.clip(z, -_NORMAL_END, _NORMAL_END)
        density = self.pdf(z)
        is_short = np.size(z) < _FEWEST_FOR_TABLE
        below = special.ndtr(z) if is_short else _normal_cdf_by_table(z, density)
        return below, density, -z * density

    def tail(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        with np.errstate(divide="ignore"):
            ratio = math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))
        return special.log_ndtr(z), ratio, -z

    def pdf(self, z: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


_NORMAL_END = 40  # beyond it the density is exactly zero, and clipping keeps 0 * inf away
_TABLE_END = 9  # beyond it the distribution function is within 1e-18 of 0 or 1
_KNOTS_PER_UNIT = 2048
_FEWEST_FOR_TABLE = 3_000  # values


@cache
def _normal_table() -> Floats:
    last = _TABLE_END * _KNOTS_PER_UNIT
    table = special.ndtr(np.arange(-last, last + 1) / _KNOTS_PER_UNIT)
    table[0] = 0
    return table


def _normal_cdf_by_table(z: Floats, density: Floats) -> Floats:
    """F at the nearest knot, and the rest by Taylor's series: a third of the time of `ndtr`.

    With the knot at z - d, F(z) = F(z - d) + f(z) d (6 + 3 z d + (z d)^2 - d^2) / 6. The next
    term is below 1e-16.
    """
    d = np.clip(z, -_TABLE_END, _TABLE_END)
    d *= _KNOTS_PER_UNIT
    knot = np.rint(d)
    d -= knot
    d *= 1 / _KNOTS_PER_UNIT
    knot += _TABLE_END * _KNOTS_PER_UNIT
    with np.errstate(invalid="ignore"):  # a NaN takes any knot, and its d is NaN
        below = _normal_table().take(knot.astype(np.intp), mode="clip")
    zd = np.multiply(z, d, out=knot)
    rest = zd + 3
    rest *= zd
    rest -= np.square(d, out=zd)
    rest += 6
    rest *= d
    rest *= density
    rest *= 1 / 6
    below += rest
    return below


def _exp(z: Floats) -> Floats:
    """exp that stays finite, for use inside exp(-exp(z)), which is zero long before."""
    return np.exp(np.minimum(z, 700))


class CLogLog(Link):
    name = "cloglog"
    mean = -np.euler_gamma
    variance = math.pi**2 / 6

    @property
    def mirror(self) -> Link:
        return LINKS["loglog"]

    def cdf(self, z: Floats) -> Floats:
        return -np.expm1(-_exp(z))

    def ppf(self, p: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(-np.log1p(-p))

    def terms(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        hazard = _exp(z)
        above = np.exp(-hazard)
        density = hazard * above
        return 1 - above, density, density * (1 - hazard)

    def tail(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        hazard = _exp(z)
        log_cdf = np.minimum(z, 700) + np.log(special.exprel(-hazard))
        return log_cdf, 1 / special.exprel(hazard), 1 - hazard


class LogLog(Link):
    name = "loglog"
    mean = np.euler_gamma
    variance = math.pi**2 / 6

    @property
    def mirror(self) -> Link:
        return LINKS["cloglog"]

    def cdf(self, z: Floats) -> Floats:
        return np.exp(-_exp(-z))

    def ppf(self, p: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return -np.log(-np.log(p))

    def terms(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        above, density, slope = self.mirror.terms(-z)
        return 1 - above, density, -slope

    def tail(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        with np.errstate(over="ignore"):
            ratio = np.exp(-z)
        return -ratio, ratio, ratio - 1


class Cauchit(Link):
    name = "cauchit"
    mean = math.nan
    variance = math.nan
    is_log_concave = False

    def cdf(self, z: Floats) -> Floats:
        return np.arctan2(1, -z) / math.pi

    def ppf(self, p: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.sign(p - 0.5) / np.tan(math.pi * np.minimum(p, 1 - p))

    def terms(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        with np.errstate(over="ignore"):
            density = 1 / (math.pi * (1 + z * z))
        return self.cdf(z), density, -2 * math.pi * density**2 * np.clip(z, -1e300, 1e300)

    def tail(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        below, density, slope = self.terms(z)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(below), density / below, slope / density


LINKS: dict[str, Link] = {
    link.name: link for link in (Logit(), Probit(), CLogLog(), LogLog(), Cauchit())
}


def get_link(name: str) -> Link:
    """The link of that name."""
    check_choice("link", name, LINKS)
    return LINKS[name]
