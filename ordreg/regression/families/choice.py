"""The families that `ordreg.fit` offers, and the model that its options choose."""

from collections.abc import Callable
from typing import Any

from ordreg.errors import OrdregError, check_choice, listing
from ordreg.numerics.links import get_link
from ordreg.regression.families.adjacent import Adjacent
from ordreg.regression.families.base import Shape
from ordreg.regression.families.continuation import Continuation
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.families.stereotype import Stereotype
from ordreg.regression.families.thresholds import STRUCTURES

FAMILIES: dict[str, type[OrdinalFamily]] = {
    family.name: family for family in (Cumulative, Adjacent, Continuation, Stereotype)
}
DEFAULTS = {
    "family": "cumulative",
    "link": "logit",
    "direction": "forward",
    "thresholds": "flexible",
    "method": "ml",
}


def choose_family(
    family: str = "cumulative",
    link: str = "logit",
    direction: str = "forward",
    thresholds: str = "flexible",
    **others: Any,
) -> Callable[[Shape], Any]:
    """What makes the model, once the data's shape is known.

    `others` are further options of `fit`, which are refused if the family does not take them.
    """
    check_choice("family", family, FAMILIES)
    distribution, kind = get_link(link), FAMILIES[family]
    check_choice("threshold structure", thresholds, STRUCTURES)
    given = {"link": link, "direction": direction, "thresholds": thresholds, **others}
    for option, value in given.items():
        if option not in kind.options and not _is_default(option, value):
            takers = [name for name, other in FAMILIES.items() if option in other.options]
            raise OrdregError(
                f"family={family!r} does not take {option}={value!r}. Leave that out, or choose a "
                f"family that takes it: {listing(takers)}."
            )
    own: dict[str, Any] = {"direction": direction} if "direction" in kind.options else {}
    return kind(distribution, 2, 0, thresholds=thresholds, **own).reshaped


def _is_default(option: str, value: Any) -> bool:
    if isinstance(value, str):
        return value == DEFAULTS.get(option, "")
    return value is None or (len(value) == 0 if hasattr(value, "__len__") else not value)
