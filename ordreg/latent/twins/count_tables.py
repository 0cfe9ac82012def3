"""From an MZ and a DZ table of counts to a checked sample of pairs."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ordreg.errors import DataError, listing
from ordreg.latent.items import empty_level_note
from ordreg.latent.tables import CountTable, read_table, read_thresholds
from ordreg.latent.twins.ascertainment import SampledCells, unidentified
from ordreg.latent.twins.families import Families
from ordreg.latent.twins.sample import ZYGOSITIES, Trait, TwinSample, limit_levels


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
            counts = counts[:, keep][..., keep]
            levels = tuple(levels[j] for j in np.flatnonzero(keep))
    limit_levels("The trait", levels)
    ascertained = [z for z in range(2) if np.isnan(counts[z]).any()]
    for z in ascertained:
        if np.count_nonzero(counts[z] >= 0) < 2:
            raise DataError(
                f"All cells but one of the {ZYGOSITIES[z]} table are NaN, so it says nothing."
            )
    if len(ascertained) == len(levels) == 2 and cuts is None:
        raise unidentified()
    dz, *codes = cells = np.nonzero(counts > 0)
    pairs = Families.of_pairs(dz, np.column_stack(codes).astype(float), counts[cells], len(levels))
    trait = Trait("", levels, None if cuts is None else np.array(cuts))
    if not ascertained:
        return TwinSample(pairs, (trait,), notes=tuple(notes))
    sampled_cells = SampledCells(
        tuple(tuple(map(tuple, (table >= 0).tolist())) for table in counts)
    )
    facts = (("Ascertainment", "NaN cells could not be sampled"),)
    return TwinSample(pairs, (trait,), ascertainment=sampled_cells, facts=facts, notes=tuple(notes))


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
