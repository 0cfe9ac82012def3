"""Responses that are known only to lie in a range of levels, from `first` to `last` inclusive.

An array of responses is (n,) where each row has one level, and (n, 2) where rows have ranges.
"""

import numpy as np

from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at


def first_and_last(response: Ints) -> tuple[Ints, Ints]:
    """The lowest and the highest level that each row may have."""
    return (response, response) if response.ndim == 1 else (response[:, 0], response[:, 1])


def observed_alone(response: Ints, n_levels: int) -> Bools:
    """Which levels are the only one of some row."""
    first, last = first_and_last(response)
    return np.bincount(first[first == last], minlength=n_levels) > 0


def innermost(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """The starts and ends of the stretches that run from some start to an end, with none between.

    Mass anywhere else can be moved into one of them without leaving any range, so a maximum of the
    likelihood has all of its mass there (Turnbull 1976, JRSS B 38, 290-295).
    """
    starts, ends = np.unique(first), np.unique(last)
    nearest_start = starts.searchsorted(ends, side="right") - 1
    own, first_end = np.unique(nearest_start, return_index=True)
    return starts[own], ends[first_end]


def among(kept: Bools, first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """The same ranges, counted in the levels that are kept. Each must hold one of those."""
    count = kept.cumsum()
    return (count - kept)[first], count[last] - 1


def shared_out(kept: Bools, first: Ints, last: Ints, weights: Floats | None) -> Floats:
    """Each level's weight, when every row's is divided evenly among its levels that are kept."""
    low, high = among(kept, first, last)
    shares = (1.0 if weights is None else weights) / (high - low + 1)
    size = len(kept) + 1
    steps = sum_at(first, shares, size) - sum_at(last + 1, shares, size)
    # A running sum may round a very light level's weight away, and it must stay positive.
    return np.where(kept, steps.cumsum()[:-1].clip(shares.min()), 0.0)


def level_totals(response: Ints, weights: Floats | None, n_levels: int = 0) -> Floats:
    """Each level's weight. That of a range is shared among its levels that may have mass."""
    if response.ndim == 1:
        return sum_at(response, weights, n_levels)
    first, last = first_and_last(response)
    possible = possible_levels(first, last, n_levels or last.max() + 1)
    return shared_out(possible, first, last, weights)


def possible_levels(first: Ints, last: Ints, n_levels: int) -> Bools:
    """The levels that may have mass: the last of each innermost stretch."""
    return np.isin(np.arange(n_levels), innermost(first, last)[1])


def fewest_levels(first: Ints, last: Ints, n_levels: int) -> Bools:
    """A smallest set of levels of which every range holds one. It has the highest level too."""
    earliest_end = np.full(n_levels + 1, n_levels - 1)
    np.minimum.at(earliest_end, first, last)
    # The next level to choose is the earliest end of a range that starts past the last choice.
    following = np.minimum.accumulate(earliest_end[::-1])[::-1].tolist()
    chosen, level, latest_start = np.zeros(n_levels, dtype=bool), -1, int(first.max())
    while level < latest_start:
        level = following[level + 1]
        chosen[level] = True
    return chosen
