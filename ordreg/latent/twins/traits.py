"""The traits of a twin model: ordinal ones with their levels, and continuous ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.formulas.expressions import Expression
from ordreg.data.labels import clean_label, positions_in
from ordreg.errors import DataError, listing, plural
from ordreg.latent.correlations.product_moments import standardized
from ordreg.latent.item_levels import by_name, on_shared_scales
from ordreg.latent.items import continuous
from ordreg.latent.tables import read_thresholds
from ordreg.latent.twins.options import TwinOptions
from ordreg.latent.twins.sample import Trait, limit_levels
from ordreg.numerics.arrays import Floats
from ordreg.regression.sample import check_levels, read_response, suspects_in


class TraitOptions:
    """What the options say of each trait."""

    def __init__(self, responses: Sequence[Expression], options: TwinOptions) -> None:
        self.responses, names = responses, [response.label for response in responses]
        self.is_continuous = _continuous(options.continuous, names)
        self.orders = self._by_trait("levels", options.levels, names)
        self.thresholds = self._by_trait("thresholds", options.thresholds, names)

    def _by_trait(self, option: str, value: Any, names: list[str]) -> list[Any]:
        """An option's value for each trait, from one for all ordinal ones or a dict by name."""
        if isinstance(value, Mapping):
            values = list(map(by_name(option, value, names, "trait").get, names))
        elif all(self.is_continuous):
            values = [value] * len(names)
        else:
            values = [None if numeric else value for numeric in self.is_continuous]
        for name, numeric, given in zip(names, self.is_continuous, values, strict=True):
            if numeric and given is not None:
                raise DataError(f"{name!r} is continuous, so it takes no {option}=.")
        return values

    def suspects(self, columns: Mapping[str, Column], counts: Floats) -> list[screening.Suspects]:
        """Values that may stand for missing ones."""
        found = []
        for trait, numeric, levels in zip(
            self.responses, self.is_continuous, self.orders, strict=True
        ):
            if numeric:
                found += [screening.in_predictor(columns[k], counts) for k in trait.variables]
            else:
                found += suspects_in(trait, columns, counts, levels)
        return found

    def read(self, columns: Mapping[str, Column]) -> list[Column]:
        """Each trait on all rows, as numbers or as levels in order."""
        traits = [read_response(response, columns) for response in self.responses]
        ordinal = [t for t, numeric in enumerate(self.is_continuous) if not numeric]
        ordered = on_shared_scales([traits[t] for t in ordinal], [self.orders[t] for t in ordinal])
        remedy = "If it is ordinal, leave it out of continuous=."
        return [
            ordered[ordinal.index(t)] if t in ordinal else continuous(trait, remedy)
            for t, trait in enumerate(traits)
        ]


def _continuous(option: Any, names: list[str]) -> list[bool]:
    if option is None or isinstance(option, bool):
        return [bool(option)] * len(names)
    given = list(option) if pd.api.types.is_list_like(option) else [option]
    chosen = by_name("continuous", dict.fromkeys(map(str, given)), names, "trait")
    return [name in chosen for name in names]


def describe_trait(
    column: Column, thresholds: Any, weights: Floats, notes: list[str]
) -> tuple[Trait, Floats]:
    """From a trait on the usable rows: its description, and its levels or standardised values.

    Fixed thresholds keep levels that have no rows; estimated ones cannot.
    """
    name, seen = column.name, ~column.missing()
    if not seen.any():
        raise DataError(f"{name!r} has no values in the rows that can be used.")
    if column.is_numeric:
        low, high = column.extent
        if low == high:
            raise DataError(f"{name!r} is constant: every twin has the value {low:g}.")
        scores, center, scale = standardized(column.values, weights)
        return Trait(name, center=center, scale=scale), scores
    fixed = _fixed_cuts(column, thresholds)
    if fixed is None:
        notes += check_levels(name, column.labels, column.counts())
        column = column.without_unused()
    limit_levels(repr(name), column.labels, f"If it is a measurement, pass continuous=[{name!r}]. ")
    return Trait(name, column.labels, fixed), np.where(seen, column.values, np.nan)


def _fixed_cuts(trait: Column, given: Any) -> Floats | None:
    size = len(trait.labels)
    try:
        return None if given is None else np.array(read_thresholds(given, (size, size)))
    except DataError:
        raise DataError(
            f"{trait.name!r} has the levels {listing(trait.labels)}, so thresholds= needs "
            f"{plural(size - 1, 'standard normal score')} for it, in increasing order, not "
            f"{given!r}. Name a level that has no rows in levels=. Several traits take a dict by "
            "name."
        ) from None


def lowest_affected(trait: Column, level: Any) -> int:
    """The position of the lowest affected level."""
    if trait.is_numeric:
        raise DataError(f"Ascertainment is by the first trait, so {trait.name!r} must be ordinal.")
    if level is None:
        return 1
    found = -1 if np.ndim(level) else positions_in(trait.labels, [clean_label(level)])[0]
    if found < 1:
        raise DataError(
            f"affected= must be a level of {trait.name!r} above the lowest, one of "
            f"{listing(trait.labels[1:])}; not {level!r}."
        )
    return found
