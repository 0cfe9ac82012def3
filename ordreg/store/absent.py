"""What a loaded fit has in the place of its rows, and of the intervals that need them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ordreg.errors import OrdregError
from ordreg.store.values import Record

ALPHAS = (0.1, 0.05, 0.01)  # at which whatever needs the rows for each level is stored


def refuse(advice: str = "Pass new data where the call takes it, or fit again.") -> NoReturn:
    raise OrdregError(f"This needs the fitted rows, and a saved fit holds none. {advice}")


class _NoRows:
    """It refuses every use, so no method of a loaded fit can answer from rows that it lacks."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle, copy and NumPy ask for their optional hooks
            raise AttributeError(name)
        refuse()

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse()

    __array__ = __bool__ = __call__ = __getitem__ = __iter__ = __len__ = _refuse


NO_ROWS: Any = _NoRows()


def at_each_alpha(function: Callable[[float], Any]) -> list[Record]:
    """The records that `ByAlpha` reads."""
    return [{"alpha": alpha, "value": function(alpha)} for alpha in ALPHAS]


class ByAlpha(NamedTuple):
    """Something that was found from the rows at a few levels, such as profile limits."""

    records: list[Record]

    def __call__(self, alpha: float) -> Any:
        for record in self.records:
            if math.isclose(record["alpha"], alpha):
                return record["value"]
        known = ", ".join(f"{record['alpha']:g}" for record in self.records)
        refuse(f"It has these intervals only for an alpha of {known}.")
