"""A checked sample of families, and how it compares with another."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordreg.data.formulas.formula import Term
from ordreg.errors import DataError, OrdregError, listing
from ordreg.latent.twins.ascertainment import Ascertainment
from ordreg.latent.twins.families import N_TWINS, Families
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.variance import VarianceMethod

ZYGOSITIES = ("MZ", "DZ")
MAX_LEVELS = 100
_TOO_MANY_ONE_WAY = 20  # pairs that differ, among which chance cannot always put one twin higher


@dataclass(frozen=True, eq=False)
class Trait:
    """An ordinal trait with its levels, or a continuous one with what standardised it."""

    name: str
    levels: tuple[Hashable, ...] = ()
    fixed: Floats | None = None  # thresholds (twin, levels - 1), if they were given
    center: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Group:
    """Pairs with one label of zygosity and, if those are known, the same sexes."""

    name: Hashable
    dz: int
    sexes: tuple[int, int] = (0, 0)


@dataclass(frozen=True, eq=False)
class Moderator:
    """`Families.moderator` holds (value - reference) / scale."""

    name: str
    reference: float
    scale: float
    range: tuple[float, float]  # that holds nearly all the people


@dataclass(frozen=True, eq=False)
class TwinCovariates:
    """The columns' names, and the way back from the centred and scaled ones in `Families.x`."""

    names: tuple[str, ...] = ()
    natural: Floats = field(default_factory=lambda: np.empty((0, 0)))  # slopes = natural @ fitted
    center: Floats = field(default_factory=lambda: np.empty(0))
    terms: Mapping[Term, Ints] = field(default_factory=dict)  # with their columns
    # Each trait's fitted slopes and then its free thresholds, as if people were unrelated.
    starts: tuple[Floats, ...] = ()
    obstacle: OrdregError | None = None  # why a fit with fixed thresholds may have no maximum


@dataclass(frozen=True, eq=False)
class TwinSample:
    """Distinct families, with all that a model of them needs to be fitted and described."""

    families: Families
    traits: tuple[Trait, ...]
    groups: tuple[Group, ...] = (Group("MZ", 0), Group("DZ", 1))
    sexes: tuple[Hashable, ...] = ()
    by_sex: bool = False  # whether each sex has its own thresholds and means
    moderator: Moderator | None = None
    ascertainment: Ascertainment | None = None
    covariates: TwinCovariates = field(default_factory=TwinCovariates)
    facts: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    design: SamplingDesign | None = None  # of the families as sampled, if errors are design-based
    of_row: Ints | None = None  # each of those families' place among the distinct ones
    subpop: str = ""
    people: tuple[Ints, Ints] | None = None  # the distinct family and the place of each row used

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(trait.name for trait in self.traits)

    @property
    def has_siblings(self) -> bool:
        return self.families.n_people > N_TWINS

    @property
    def has_fixed_thresholds(self) -> bool:
        return any(trait.fixed is not None for trait in self.traits)

    @property
    def variance(self) -> VarianceMethod:
        return VarianceMethod() if self.design is None else self.design.variance

    @cached_property
    def counted(self) -> Families:
        """The distinct families with their numbers, and without sampling weights."""
        if self.design is None or self.of_row is None:
            return self.families
        return replace(self.families, weight=sum_at(self.of_row, self.design.frequency))

    @cached_property
    def log_jacobian(self) -> float:
        """What standardising the continuous traits adds to the log-likelihood."""
        people = self.families.weight @ self.families.seen.sum(axis=1)
        return float(people @ np.log([trait.scale for trait in self.traits]))

    @cached_property
    def sorted_by(self) -> Trait | None:
        """A trait in which the same twin is always the higher one, as if pairs were sorted by it.

        Ascertainment can do that by design, and opposite-sex twins have been put in order of sex.
        """
        if self.ascertainment is not None:
            return None
        families = self.counted
        weight = families.weight * (families.sex[:, 0] == families.sex[:, 1])
        for trait, gaps in zip(self.traits, (families.y[:, 0] - families.y[:, 1]).T, strict=True):
            fewer, more = sorted([weight @ (gaps > 0), weight @ (gaps < 0)])
            if not fewer and more >= _TOO_MANY_ONE_WAY:
                return trait
        return None

    def of_trait(self, t: int) -> "TwinSample":
        """The same families with one of their traits."""
        families, own = self.families, slice(t, t + 1)
        return replace(
            self,
            families=replace(families, y=families.y[..., own], sizes=families.sizes[own]),
            traits=self.traits[own],
            covariates=replace(self.covariates, starts=self.covariates.starts[own]),
        )

    def difference_from(self, other: "TwinSample") -> str:
        """How two samples' families or their ascertainment differ; or an empty string."""
        same_sizes = self.families.sizes == other.families.sizes
        if not same_sizes or not _close(self._fingerprint()[:, 0], other._fingerprint()[:, 0]):
            return "use different pairs, traits or levels"
        if self.variance != other.variance:
            return "have different sampling designs"
        same = self.ascertainment == other.ascertainment
        return "" if same else "allow for different ascertainment"

    def locations_of(self, other: "TwinSample") -> Floats | None:
        """Another fit's covariates for these families, as combinations (q, its q) of this one's.

        Returns None unless its thresholds, means and slopes are a special case of these.
        """
        for own, given in zip(self.traits, other.traits, strict=True):
            # Free thresholds are the same for both twins.
            allowed = own.fixed
            if allowed is None and given.fixed is not None:
                allowed = given.fixed[[0, 0]]
            if allowed is not None and not np.array_equal(allowed, given.fixed):  # type: ignore[arg-type]
                return None
        if other.by_sex and not self.by_sex and max(self.families.sizes) > 2:
            return None
        if not self._in_same_order(other):
            return self._by_name(other)
        big, small = self._people_design(), other._people_design()
        coefficients = np.linalg.lstsq(big, small)[0]
        if np.abs(big @ coefficients - small).max(initial=0) > 1e-7:
            return None
        return np.asarray(coefficients[: len(self.covariates.names), : len(other.covariates.names)])

    def _in_same_order(self, other: "TwinSample") -> bool:
        if self.people is None or other.people is None:
            return False
        ours, theirs = self.families.y[self.people], other.families.y[other.people]
        return ours.shape == theirs.shape and np.allclose(ours, theirs, equal_nan=True)

    def _people_design(self) -> Floats:
        """Each person's covariates, and a column for each free set of thresholds or means."""
        x, sex = self.families.x[self.people], self.families.sex[self.people]
        if self.has_fixed_thresholds:
            return x
        return np.column_stack([x, np.eye(2)[sex] if self.by_sex else np.ones(len(x))])

    def _by_name(self, other: "TwinSample") -> Floats | None:
        """Where the people cannot be lined up, columns must agree in their names and totals."""
        names, wanted = self.covariates.names, other.covariates.names
        if not set(wanted) <= set(names) or other.by_sex > self.by_sex:
            return None
        at = np.array([names.index(name) for name in wanted], dtype=int)
        if not _close(self._fingerprint()[:, 1 + at], other._fingerprint()[:, 1:]):
            return None
        return np.asarray(np.linalg.inv(self.covariates.natural)[:, at])

    def _fingerprint(self) -> Floats:
        """Totals of a constant and each covariate, weighted by arbitrary functions of the answers.

        They do not depend on the order of families or of their members, nor on repeats.
        """
        families, covariates = self.families, self.covariates
        y = families.y + [np.arcsinh(trait.center) + np.log(trait.scale) for trait in self.traits]
        by_person = np.nan_to_num(np.sin(y + 1)) @ np.sqrt(2 + np.arange(len(self.traits)))
        by_family = families.dz + np.sin(by_person).sum(axis=1)
        x = families.x @ np.linalg.inv(covariates.natural) + covariates.center
        totals = np.column_stack([np.ones(len(x)), (x * families.present[..., None]).sum(axis=1)])
        return np.cos(np.outer(np.arange(8), by_family)) * families.weight @ totals


def _close(ours: Floats, theirs: Floats) -> bool:
    return bool(np.allclose(ours, theirs, rtol=0, atol=1e-9 * np.abs(ours).max(initial=1)))


def limit_levels(name: str, levels: tuple[Hashable, ...], remedy: str = "") -> None:
    """Refuse a trait that does not vary, or that has too many levels to be ordinal."""
    if len(levels) < 2:
        raise DataError(f"{name} is constant: every twin has the level {listing(levels)}.")
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{name} has {len(levels):,} levels, and the limit of a twin model is {MAX_LEVELS}. "
            f"{remedy}Group the values first, as by pandas.qcut, to model them as ordinal."
        )
