"""Numbers that stand apart from the rest of a column as a code for missing does: 999, or -9.

Only a column's few lowest and highest values matter. So a long column is looked at twice only if
its minimum or maximum is a usual code, and the ends of different rows add up.
"""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats, sum_at

_END = 24  # distinct values kept at each end
_NEIGHBOURS = 8  # values beside a code, by whose spacing its distance is judged

_ONE_DIGIT = {7, 8, 9}
_NINES = {nines - less for nines in (10**k - 1 for k in range(2, 10)) for less in range(4)}
_NINES |= {99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99}
_REPEATED = {int(digit * k) for digit in "678" for k in range(2, 9)}
_HIGH_CODES = _ONE_DIGIT | _NINES | _REPEATED
_LOW_CODES = {-code for code in (*range(1, 7), *_HIGH_CODES)}
# These are codes only beside a usual one, as in 95 and 99, or far below all other values.
_HIGH_COMPANIONS = {10**k - less for k in range(2, 7) for less in range(5, 11)}
_LOW_COMPANIONS = {*range(-100, -9), -1_000, -10_000} - _LOW_CODES
_MOST_CODES = 6  # in a group that has a companion
_HUGE = 1e9  # fill values such as 1e20 are this far out, in units of the other values' range


def is_usual_code(value: float) -> bool:
    """Whether files often use this number for a missing value."""
    value = round(float(value), 4)  # as a float32 column holds 99.9
    if value in _HIGH_CODES or value in _LOW_CODES or value in _LOW_COMPANIONS:
        return True
    return _HUGE <= abs(value) < np.inf


@dataclass(frozen=True, eq=False)
class Ends:
    """A column's lowest and highest distinct values, in order, with their observations."""

    values: Floats
    counts: Floats
    total: float  # the observations of all values

    @classmethod
    def of(cls, values: Floats, counts: Floats | None = None) -> "Ends":
        """`counts` are frequency weights. Missing values and rows that count for none are left."""
        used = np.isfinite(values) if counts is None else np.isfinite(values) & (counts > 0)
        total = np.count_nonzero(used) if counts is None else counts[used].sum()
        # The ends of all rows lie beyond those of a sample, which spares sorting the rest.
        stride = 1 + len(values) // 4096
        if len(sample := np.unique(values[::stride][used[::stride]])) > 2 * _END:
            used &= (values <= sample[_END]) | (values >= sample[-_END])
        if counts is None:
            distinct, tallies = np.unique(values[used], return_counts=True)
            totals = tallies.astype(float)
        else:
            distinct, places = np.unique(values[used], return_inverse=True)
            totals = sum_at(places, counts[used], len(distinct))
        middle = slice(_END, -_END)
        return cls(np.delete(distinct, middle), np.delete(totals, middle), float(total))

    def __add__(self, other: "Ends") -> "Ends":
        both = Ends.of(np.append(self.values, other.values), np.append(self.counts, other.counts))
        return Ends(both.values, both.counts, self.total + other.total)

    def codes(self) -> list[float]:
        """The values at either end that look like codes for missing, in increasing order."""
        values, counts = self.values, self.counts
        if len(values) > 2 and values[-1] - values[-2] > _HUGE * (values[-2] - values[0]):
            return [values[-1].item()]
        if len(values) > 2 and values[1] - values[0] > _HUGE * (values[-1] - values[1]):
            return [values[0].item()]
        values = values.clip(-1e15, 1e15).round(4)
        n_low = _count_low_codes(values, counts)
        n_high = _count_high_codes(values[n_low:], counts[n_low:], self.total)
        return [*self.values[:n_low].tolist(), *self.values[len(values) - n_high :].tolist()]


def _count_high_codes(values: Floats, counts: Floats, total: float) -> int:
    run = _leading(values[::-1], _HIGH_CODES | _HIGH_COMPANIONS)
    for count in range(min(run, len(values) - 2), 0, -1):
        real, codes = values[:-count], values[-count:]
        n_coded, gap = counts[-count:].sum(), codes[0] - real[-1]
        spacing = np.diff(real[-_NEIGHBOURS:]).max()
        far = gap > real[-1] - real[0] and gap > 3 * spacing
        if _looks_designed(real, codes, counts):
            found = False
        elif _HIGH_COMPANIONS.intersection(codes):
            found = far and count <= _MOST_CODES and codes[-1] in _NINES
        elif codes[0] in _ONE_DIGIT:
            found = _follows_a_short_scale(real, codes, counts[-count - 1], n_coded, total)
        elif codes[-1] in _NINES:
            found = far or (n_coded >= 5 and gap > 4 * spacing)
        else:
            found = n_coded >= 2 and gap > 2 * (real[-1] - real[0]) and gap > 3 * spacing
        if found:
            return count
    return 0


def _looks_designed(real: Floats, codes: Floats, counts: Floats) -> bool:
    """Whether these are doses or times, such as 0, 2, 4, 8, 24 and 96, all about as common."""
    answers = real[0] == 1 and (np.diff(real) == 1).all()
    near = codes[-1] - real[-1] <= 5 * (real[-1] - real[0])
    balanced = counts.min() >= 3 and counts.max() <= 1.6 * counts.min()
    return bool(len(codes) == 1 and 3 <= len(real) <= 10 and near and balanced and not answers)


def _follows_a_short_scale(
    real: Floats, codes: Floats, n_top: float, n_coded: float, total: float
) -> bool:
    """Whether 8 or 9 stands beyond answers such as 1 to 5, and is not the tail of a count."""
    if real[0] not in (0, 1) or (np.diff(real) != 1).any():
        return False
    skipped, may_be_count = codes[0] - real[-1] - 1, real[0] == 0 and len(real) > 2
    if may_be_count and (n_coded < 5 or 9 not in codes):
        return False
    # Alone, 7 is seldom a code, and 8 also follows engines of 4, 5 and 6 cylinders.
    if 9 not in codes and (8 not in codes or skipped < 2 or not 5 <= n_coded < 0.15 * total):
        return False
    if len(real) == 2 and n_coded > 0.15 * total:  # three common values are as likely doses
        return False
    # A count that went on would have had about this many observations in the gap.
    return bool(skipped * np.sqrt(n_top * n_coded) >= 8)


def _count_low_codes(values: Floats, counts: Floats) -> int:
    run = _leading(values, _LOW_CODES | _LOW_COMPANIONS)
    for count in range(min(run, len(values) - 2), 0, -1):
        codes, real = values[:count], values[count:]
        gap, spacing = real[0] - codes[-1], np.diff(real[:_NEIGHBOURS]).max()
        if _LOW_COMPANIONS.intersection(codes):
            found = real[0] >= 0 and _hold_codes_and_companions(codes, real, counts, spacing)
        elif real[0] < 0:
            found = codes[-1] < -9 and gap > real[-1] - real[0] and gap > 3 * spacing
        else:
            found = _precedes_positive_values(codes, real, counts, spacing)
        if found:
            return count
    return 0


def _hold_codes_and_companions(codes: Floats, real: Floats, counts: Floats, spacing: float) -> bool:
    """Whether a few negative values such as -10, -9 and -1, or -100 alone, are all codes."""
    gap = real[0] - codes[-1]
    if len(codes) > _MOST_CODES or counts[: len(codes)].sum() < 5 * len(codes):
        return False
    if _LOW_CODES.intersection(codes[codes <= -7]):
        return bool(gap > spacing or np.diff(codes).max() >= 4 * spacing)
    round_number = codes[-1] in (-10, -100, -1_000, -10_000)
    return bool(round_number and gap > 5 * spacing)


def _precedes_positive_values(codes: Floats, real: Floats, counts: Floats, spacing: float) -> bool:
    """Whether a column's only negative values are codes, and not the low end of a score."""
    n_coded, gap = counts[: len(codes)].sum(), real[0] - codes[-1]
    n_far = np.count_nonzero(codes <= -7)
    if n_far == len(codes):
        return bool(gap > 3 * spacing or (n_coded >= 3 and gap > spacing) or codes[0] < -9)
    if n_far and codes[n_far] - codes[n_far - 1] >= 4:  # as -9 and -8 beside -1
        return bool(counts[:n_far].sum() >= 3)
    if n_coded < 5 or real[-1] <= -1.5 * codes[0]:  # as a scale from -3 to 3
        return False
    if gap > 1.5 * spacing:
        return True
    # Next to zero, -1 is a code below a long count, unless it is one time of a balanced design.
    n_lowest = counts[len(codes)]
    unbalanced = not 0.7 < n_coded / n_lowest < 1.4
    piled = unbalanced if len(codes) == 1 else n_coded > max(20, 2 * n_lowest)
    return bool(piled and real[-1] >= -10 * codes[0])


def _leading(values: Floats, codes: set) -> int:
    """How many of the values, from the first on, are among the codes."""
    return next((i for i, value in enumerate(values) if value not in codes), len(values))
