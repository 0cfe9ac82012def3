"""The number that each level of a response counts as in a mean."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.labels import clean_label, number_in, positions_in
from ordreg.data.scales import code_of
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` are the ranks 1 to K where the labels give no numbers, or give only some."""

    values: Floats
    are_ranks: bool = False
    undetermined: bool = False  # some labels are numbers, so a mean of ranks would mislead
    restricted: bool = False  # an outer level's number also stands for values beyond it

    @classmethod
    def of(
        cls, levels: Sequence[Hashable], declared: Sequence[Hashable] = (), given: Any = None
    ) -> "Scores":
        """`declared` are the levels with those that have no rows. `given` is `scores=`."""
        declared = declared or levels
        if given is not None:
            return cls(_given_scores(given, levels, declared))
        numbers = [number_in(level) for level in levels]
        if None not in numbers:
            return cls(np.array(numbers, dtype=float))
        ranks = np.arange(1.0, len(levels) + 1)
        if not any(map(_holds_number, declared)):
            return cls(ranks, are_ranks=True)
        if (run := _continued(declared)) is not None:
            return cls(run[positions_in(declared, levels, exact=True)])
        return cls(ranks, are_ranks=True, undetermined=True)

    @property
    def mean_name(self) -> str:
        """What output calls the mean of these scores."""
        if self.are_ranks:
            return "mean rank"
        return "restricted mean" if self.restricted else "mean"


def _holds_number(label: Hashable) -> bool:
    """Whether a level is a number, or numbers that `levels=` merged."""
    return all(number_in(part) is not None for part in str(label).split("+"))


def _continued(labels: Sequence[Hashable]) -> Floats | None:
    """Numbers for a partly labelled scale, such as 0 to 10 for `Bad`, 1, ..., 9, `Good`."""
    values = np.array([_own_number(label) for label in labels], dtype=float)
    known, unknown = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.isnan(values))
    # A label such as "<30" or "5+" stands for a range, not for the next number.
    if not known.size or any(re.search(r"\d", str(labels[i])) for i in unknown.tolist()):
        return None
    # A second label beyond the numbers may be one such as "Other", whose code lay further out.
    if known[0] > 1 or known[-1] < len(labels) - 2:
        return None
    steps = np.diff(values[known]) / np.diff(known)
    step = np.median(steps) if steps.size else 1.0
    if step == 0 or not (steps / step > 0.999).all():
        return None
    for i in unknown:
        before, after = known[known < i], known[known > i]
        guesses = [values[j] + step * (i - j) for j in (*before[-1:], *after[:1])]
        if not np.isclose(guesses[0], guesses[-1]):
            return None
        values[i] = guesses[0]
    # Scales start at 0 or 1, or are centred. Any other start means that a number had no rows.
    lowest = values.min()
    labelled_start = values.argmin() in unknown
    if labelled_start and lowest not in (0, 1, abs(step), -values.max()):
        return None
    return values


def _own_number(label: Hashable) -> float | None:
    number = number_in(label)
    return code_of(label) if number is None else number


def _given_scores(given: Any, levels: Sequence[Hashable], declared: Sequence[Hashable]) -> Floats:
    if isinstance(given, Mapping | pd.Series):
        keys = [
            "+".join(map(str, key)) if isinstance(key, tuple) else clean_label(key)
            for key in dict(given)
        ]
        values = list(dict(given).values())
        if all(number_in(key) is None for key in keys):  # then the numbers count as themselves
            numbers = [level for level in levels if number_in(level) is not None]
            keys, values = [*keys, *numbers], [*values, *map(number_in, numbers)]
    elif pd.api.types.is_list_like(given, allow_sets=False):
        values = list(given)
        keys = list(declared if len(values) == len(declared) else levels)
    else:
        keys, values = [], []
    places = positions_in(keys, levels)
    finite = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
    if len(keys) != len(values) or -1 in places or not finite:
        raise DataError(
            f"scores= must give a number for each of the levels {listing(levels, 20)}, as a list "
            f"in that order or as a dict; it is {given!r}."
        )
    scores = np.array(values, dtype=float)[places]
    if not np.ptp(scores):
        raise DataError("scores= gives every level the same number.")
    return scores
