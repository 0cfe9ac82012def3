"""`save` and `load`: a fit's record in a file of JSON."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ordreg
from ordreg.core.result import Result
from ordreg.errors import OrdregError, check_flag
from ordreg.store.allowed import NotAllowedError
from ordreg.store.kinds import read_fit, write_fit
from ordreg.store.values import Record, decode, encode

FORMAT = "ordreg"
VERSION = 1  # of the format. It rises with any change that an older reader would misread.
MAX_BYTES = 256 * 2**20

# What reading a record that is not as the format says can raise.
_MALFORMED = (
    *(ArithmeticError, AssertionError, AttributeError, LookupError, MemoryError),
    *(RecursionError, SyntaxError, TypeError, ValueError),
)


def save(fit: Result, path: str | os.PathLike[str], random_effects: bool) -> None:
    check_flag("random_effects", random_effects)
    target = _checked_path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise OrdregError(f"Cannot save to {str(path)!r}: name a file in a folder that exists.")
    record = encode(write_fit(fit, random_effects))
    header = {"format": FORMAT, "version": VERSION, "written_by": ordreg.__version__}
    content = _as_json({**header, "sha256": checksum(record), "fit": record})
    if len(content) >= MAX_BYTES:
        raise OrdregError(
            f"The fit is too large to save: it takes {len(content) / 2**20:,.0f} MB, and the limit "
            f"is {MAX_BYTES / 2**20:,.0f} MB. Save a smaller model, or its table from tidy()."
        )
    # A reader sees the old file or the whole new one, even if the writer dies on the way.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        with open(draft := Path(folder, "fit"), "wb") as file:
            file.write(content + b"\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
) -> Any:
    """Read a fit that `save` wrote, in this release or in any earlier one.

    The fit prints, tests, and predicts or scores new data as the original did. Whatever needs the
    fitted rows raises an error that says so. Loading runs no code from the file.

    Args:
        path: The file.
        functions: Your own functions that the formula calls, by name: `{"dose": dose}`.

    Raises:
        OrdregError: The file is damaged, too large or from a newer release, or its formula calls
            a function that was not passed.

    Examples:
        >>> import os, tempfile, ordreg
        >>> m = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine"))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     m.save(path := os.path.join(folder, "wine.json"))
        ...     loaded = ordreg.load(path)
        >>> loaded.predict({"temp": "warm", "contact": "no"}, "mean").round(3).tolist()
        [3.109]
    """
    functions = {} if functions is None else functions
    if not (isinstance(functions, Mapping) and all(map(callable, functions.values()))):
        raise OrdregError("functions= takes a dict of functions by name, as in {'dose': dose}.")
    record, written_by = _read_record(_checked_path(path))
    try:
        return read_fit(decode(record), functions)
    except NotAllowedError:
        raise
    except _MALFORMED as error:
        # The checksum holds, so a later release may have written a model that this one lacks.
        if _release(written_by) > _release(ordreg.__version__):
            raise _newer(path, written_by, f"cannot read the fit in it ({error!r})") from error
        raise _damaged(path, f"it does not follow the format ({error!r})") from error


def checksum(record: Any) -> str:
    """It depends on the content alone, so a tool may indent the file or sort its keys."""
    return hashlib.sha256(_as_json(record, sort_keys=True)).hexdigest()


def _as_json(value: Any, sort_keys: bool = False) -> bytes:
    return json.dumps(value, separators=(",", ":"), sort_keys=sort_keys).encode()


def _checked_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise OrdregError(f"Give the file's path, such as 'fit.json', not a {type(path).__name__}.")
    return Path(path).expanduser()


def _read_record(path: Path) -> tuple[Record, str]:
    """The fit's record, and the release that wrote it."""
    name = repr(str(path))
    if (size := path.stat().st_size) > MAX_BYTES:
        raise OrdregError(
            f"{name} is too large to be a saved fit: it has {size / 2**20:,.0f} MB, and the limit "
            f"is {MAX_BYTES / 2**20:,.0f} MB."
        )
    with open(path, "rb") as file:
        content = file.read(size or MAX_BYTES)  # a pipe has no size
    if content.startswith(b"\x80"):
        raise OrdregError(f"{name} is a pickle. load reads only the files that save() writes.")
    try:
        whole = json.loads(content)
    except (ValueError, RecursionError) as error:
        if b'"sha256"' in content:
            raise _damaged(path, f"it is not complete JSON ({error})") from None
        raise OrdregError(
            f"{name} is damaged, or is not a fit that ordreg saved: it is not complete JSON."
        ) from None
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise OrdregError(f"{name} is not a fit that ordreg saved.")
    if type(version := whole.get("version")) is not int or version < 1:
        raise _damaged(path, "it has no valid version")
    written_by = str(whole.get("written_by"))
    if version > VERSION:
        raise _newer(path, written_by, f"reads version {VERSION} of the format, and not {version}")
    if "fit" not in whole or whole.get("sha256") != checksum(whole["fit"]):
        raise _damaged(path, "its content does not match its checksum")
    return whole["fit"], written_by


def _release(version: str) -> list[int]:
    """`0.10.1` as numbers, which compare as releases do."""
    return [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]


def _newer(path: Any, written_by: str, why: str) -> OrdregError:
    return OrdregError(
        f"{str(path)!r} is from a newer ordreg ({written_by}). This one ({ordreg.__version__}) "
        f"{why}. Upgrade it: pip install --upgrade ordreg"
    )


def _damaged(path: Any, why: str) -> OrdregError:
    return OrdregError(f"{str(path)!r} is damaged: {why}. Use another copy, or save the fit again.")
