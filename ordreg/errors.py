"""The errors and the warning that ordreg raises, and helpers to word them."""

import keyword
import sys
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Integral, Real
from types import FrameType
from typing import SupportsFloat

import numpy as np

# With the modules whose decorators and visitors stand between two frames of ours.
_OURS = ("ordreg", "ast", "contextlib", "functools")


class OrdregError(ValueError):
    """Base of every error that ordreg raises."""


class DataError(OrdregError):
    """The data or the formula cannot be used as they are."""


class SeparationError(OrdregError):
    """The likelihood has no finite maximum, because predictors separate the levels."""


class ConvergenceError(OrdregError):
    """The optimiser did not reach a maximum."""


class UnavailableError(OrdregError, AttributeError):
    """A result lacks a member. It is an AttributeError too, so that `hasattr` works."""


class OrdregWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside ordreg, and its distance from the function that asks."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Issue an `OrdregWarning` that points at the user's own line."""
    warnings.warn(message, OrdregWarning, stacklevel=caller()[1] + 1)


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values: `'a', 'b', ...`."""
    shown = [repr(str(v)) if isinstance(v, str) else str(v) for v in islice(values, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "..."])


def in_words(names: Iterable[str], most: int = 6) -> str:
    """`a`, `a and b`, `a, b and c`."""
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def as_list(values: Iterable[object]) -> str:
    """All the values as a list to paste, without NumPy's types."""
    return repr([v.item() if isinstance(v, np.generic) else v for v in values])


def in_formula(name: str) -> str:
    """A column's name as a formula needs it: in backticks unless it is an identifier."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def plural(count: SupportsFloat, noun: str) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{float(count):,.0f} {noun}{'' if float(count) == 1 else 's'}"


def suggestion(name: object, valid: Iterable[object]) -> str:
    """A sentence with the valid names nearest to a wrong one, or nothing."""
    folded = {str(v).casefold(): v for v in valid}
    near = get_close_matches(str(name).casefold(), folded, n=3)
    return f" Did you mean {listing(folded[n] for n in near)}?" if near else ""


def check_choice(what: str, value: object, valid: Collection[object]) -> None:
    """Refuse a value that is not one of the valid ones, and list those."""
    if not isinstance(value, str | Real) or value not in valid:
        hint = suggestion(value, valid) if len(valid) > 6 else ""
        raise OrdregError(f"Unknown {what} {value!r}.{hint} Choose from {listing(valid, 20)}.")


def check_flag(name: str, value: object) -> None:
    """Refuse anything but True or False."""
    if not isinstance(value, bool | np.bool_):
        raise OrdregError(f"{name}= takes True or False, not {value!r}.")


def check_fraction(name: str, value: object) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise OrdregError(f"{name} must be a number between 0 and 1, not {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OrdregError(f"{name} must be a whole number of at least {least}, not {value!r}.")
