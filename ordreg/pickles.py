"""Pickles that say so when another version of ordreg opens them.

Every pickle names the two functions here, so they must keep their names and this module its path.
"""

import sys
from typing import Any

from ordreg.errors import warn


def check_version(written_by: str) -> None:
    if written_by != (running := _version()):
        warn(
            f"This pickle was made by ordreg {written_by}, and this is ordreg {running}. It may "
            f"fail or give wrong results. Open it in ordreg {written_by} and call save(): "
            "ordreg.load reads that file in every later release."
        )


def blank(checked: None, kind: type) -> Any:
    """An object without state. Its first argument makes pickle check the version beforehand."""
    return object.__new__(kind)


def _version() -> str:
    return sys.modules["ordreg"].__version__


class _Stamp:
    def __reduce__(self) -> tuple[Any, ...]:
        return check_version, (_version(),)


class Stamped:
    """The version is checked before any class is looked up, since classes move between releases."""

    def __reduce__(self) -> tuple[Any, ...]:
        return blank, (_Stamp(), type(self)), self.__getstate__()
