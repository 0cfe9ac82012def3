"""A checked sample of twin pairs, and how two tables of counts become one."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import DataError, OrdregError, listing
from ordreg.latent.items import empty_level_note
from ordreg.latent.observations import Observations
from ordreg.latent.tables import FIX_THRESHOLDS, CountTable, read_table, read_thresholds
from ordreg.latent.twins.pairs import Pairs
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.variance import VarianceMethod

ZYGOSITIES = ("MZ", "DZ")
MAX_LEVELS = 100
MAX_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Covariates:
    """The columns' names, and the way back from the centred and scaled ones in `Pairs.x`."""

    names: tuple[str, ...] = ()
    natural: Floats = field(default_factory=lambda: np.empty((0, 0)))  # slopes = natural @ fitted
    center: Floats = field(default_factory=lambda: np.empty(0))
    start: Floats | None = None  # fitted slopes, then free thresholds, that ignore the pairing
    obstacle: OrdregError | None = None  # why a fit with fixed thresholds may have no maximum


@dataclass(frozen=True, eq=False)
class TwinSample:
    """Distinct pairs, with all that a model of them needs to be fitted and described."""

    pairs: Pairs
    traits: tuple[str, ...]
    levels: tuple[tuple[Hashable, ...], ...]
    fixed: tuple[Floats | None, ...]  # each trait's thresholds (twin, levels - 1), if given
    regions: tuple[Observations, ...] = ()  # those that an ascertained sample came from
    covariates: Covariates = field(default_factory=Covariates)
    facts: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    design: SamplingDesign | None = None  # of the pairs as sampled, if the errors are design-based
    of_row: Ints | None = None  # each of those pairs' place among the distinct ones
    subpop: str = ""

    @property
    def variance(self) -> VarianceMethod:
        return VarianceMethod() if self.design is None else self.design.variance

    @property
    def counted(self) -> Pairs:
        """The distinct pairs with their numbers, and without sampling weights."""
        if self.design is None or self.of_row is None:
            return self.pairs
        return replace(self.pairs, weight=sum_at(self.of_row, self.design.frequency))

    def difference_from(self, other: "TwinSample") -> str:
        """How two samples' pairs or their ascertainment differ; or an empty string."""
        ours, theirs = (sample._totals_by_answers() for sample in (self, other))
        if not ours.index.equals(theirs.index) or not np.allclose(
            ours.iloc[:, 0], theirs.iloc[:, 0]
        ):
            return "use different pairs, traits or levels"
        if self.variance != other.variance:
            return "have different sampling designs"
        a, b = (sample._sampled_from() for sample in (self, other))
        return "" if a == b else "allow for different ascertainment"

    def contains_model_of(self, other: "TwinSample") -> bool:
        """Whether another fit's covariates and thresholds, for these pairs, are a special case."""
        for own, given in zip(self.fixed, other.fixed, strict=True):
            # Free thresholds are the same for both twins.
            allowed = own if own is not None or given is None else given[[0, 0]]
            if allowed is not None and not (given is not None and np.array_equal(allowed, given)):
                return False
        ours, theirs = (sample._totals_by_answers().iloc[:, 1:] for sample in (self, other))
        named = set(theirs.columns) <= set(ours.columns)
        return named and np.allclose(ours[theirs.columns], theirs, rtol=1e-6, atol=1e-6)

    def _totals_by_answers(self) -> pd.DataFrame:
        """For each zygosity and set of answers: the pairs, and the total of each covariate."""
        pairs, covariates = self.pairs, self.covariates
        x = pairs.x @ np.linalg.inv(covariates.natural) + covariates.center
        totals = np.column_stack([np.ones(len(x)), (x * pairs.present[..., None]).sum(axis=1)])
        frame = pd.DataFrame(totals * pairs.weight[:, None], columns=[None, *covariates.names])
        # Which twin comes first does not matter to the likelihood.
        by_twin = pairs.codes.reshape(len(x), 2, -1) @ (MAX_LEVELS + 1) ** np.arange(
            len(self.traits)
        )
        return frame.groupby([pairs.dz, *np.sort(by_twin, axis=1).T]).sum()

    def _sampled_from(self) -> set[tuple[bytes, bytes]]:
        return {
            (region.low[: region.n_boxes].tobytes(), region.high[: region.n_boxes].tobytes())
            for region in self.regions
        }


def sample_of_tables(mz: Any, dz: Any, thresholds: Any) -> TwinSample:
    """Two square tables with the same levels: rows for one twin and columns for the other."""
    tables = read_table(mz, "mz"), read_table(dz, "dz")
    levels = _common_levels(*tables)
    counts = np.array([table.counts for table in tables])
    cuts = read_thresholds(thresholds, counts.shape[1:])
    notes = [
        f"{name} table: {note}"
        for name, table in zip(ZYGOSITIES, tables, strict=True)
        for note in table.notes
    ]
    if cuts is None:
        seen = ((counts > 0) | (counts > 0).swapaxes(1, 2)).any(axis=(0, 1))
        sampled = (counts >= 0).any(axis=(0, 1)) | (counts >= 0).any(axis=(0, 2))
        if (sampled & ~seen).any():
            keep = seen | ~sampled
            notes.append(empty_level_note("the tables", np.array(levels, dtype=object)[~keep]))
            counts, levels = (
                counts[:, keep][..., keep],
                tuple(levels[j] for j in np.flatnonzero(keep)),
            )
    limit_levels("The trait", levels)
    ascertained = [z for z in range(2) if np.isnan(counts[z]).any()]
    for z in ascertained:
        if np.count_nonzero(counts[z] >= 0) < 2:
            raise DataError(
                f"All cells but one of the {ZYGOSITIES[z]} table are NaN, so it says nothing."
            )
    if len(ascertained) == len(levels) == 2 and cuts is None:
        raise unidentified()
    group, *codes = cells = np.nonzero(counts > 0)
    no_covariates = np.zeros((len(group), 2, 0))
    pairs = Pairs(group, np.column_stack(codes), no_covariates, counts[cells], (len(levels),))
    return TwinSample(
        pairs,
        ("",),
        (levels,),
        (None if cuts is None else np.array(cuts),),
        tuple(
            Observations.sampled_region(counts[z] >= 0, np.nansum(counts[z]), z)
            for z in ascertained
        ),
        facts=(("Ascertainment", "NaN cells could not be sampled"),) if ascertained else (),
        notes=tuple(notes),
    )


def _common_levels(mz: CountTable, dz: CountTable) -> tuple[Hashable, ...]:
    shapes = mz.counts.shape, dz.counts.shape
    remedy = "Give both twins and both tables every level, with 0 in empty cells."
    if len({*shapes[0], *shapes[1]}) > 1:
        raise DataError(
            f"mz and dz must be square and of one size, not {shapes[0]} and {shapes[1]}. {remedy}"
        )
    numbered = tuple(range(len(mz.rows)))
    named = list(dict.fromkeys(x for t in (mz, dz) for x in (t.rows, t.columns)))
    # A table without labels takes those of the other; rows and columns of one must agree.
    if len(set(named) - {numbered}) > 1 or mz.rows != mz.columns or dz.rows != dz.columns:
        raise DataError(
            f"The tables' levels differ: [{listing(named[0])}] and [{listing(named[1])}]. {remedy} "
            "If they mean the same, pass the tables by .to_numpy()."
        )
    return next((labels for labels in named if labels != numbered), numbered)


def limit_levels(name: str, levels: tuple[Hashable, ...]) -> None:
    """Refuse a trait that does not vary, or that has too many levels to be ordinal."""
    if len(levels) < 2:
        raise DataError(f"{name} is constant: every twin has the level {listing(levels)}.")
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{name} has {len(levels):,} levels, and the limit of a twin model is {MAX_LEVELS}. "
            "Group the values first, as by pandas.qcut."
        )


def unidentified() -> DataError:
    return DataError(
        f"The ascertained pairs do not identify both the thresholds and the model. {FIX_THRESHOLDS}"
    )
