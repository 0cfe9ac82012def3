"""Values that JSON lacks, such as NaN, arrays and dates, as objects whose key `$` gives a type."""

import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ordreg.errors import OrdregError

Record = dict[str, Any]

MAX_NUMBERS = 10**7  # in one array

_ELEMENTS = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}
_DTYPES = {"float": float, "integer": np.intp, "boolean": bool}

# The labels that are stored as text: each type, its writer and its reader. Subclasses come first.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, lambda x: x.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda x: pd.Timedelta(x).isoformat(), pd.Timedelta),
    "decimal": (Decimal, str, Decimal),
}


class Pairs(dict[Any, Any]):
    """A mapping whose keys are data. Unlike a record's, they keep their order and their types."""


def as_given(value: Any) -> Any:
    """One of the user's own values, such as `levels=`, in the containers that can be stored."""
    if isinstance(value, Mapping | pd.Series):
        return Pairs({key: as_given(item) for key, item in value.items()})
    if isinstance(value, tuple):
        return tuple(map(as_given, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in _ELEMENTS:
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(as_given, value), key=repr)
    return list(map(as_given, value)) if pd.api.types.is_list_like(value) else value


def to_record(source: object, keys: Sequence[str]) -> Record:
    """Some attributes of an object, under their own names."""
    return {key: getattr(source, key) for key in keys}


def from_record(record: Record, keys: Sequence[str]) -> dict[str, Any]:
    """The same as keyword arguments, without any keys that a later release has added."""
    return {key: record[key] for key in keys}


def encode(value: Any) -> Any:
    """A value in JSON's own types. Every float keeps all of its digits."""
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"$": "float", "text": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"$": "tuple", "items": encode(list(value))}
        case Pairs():
            return {"$": "mapping", "pairs": [encode(list(pair)) for pair in value.items()]}
        case dict():
            return {key: encode(item) for key, item in value.items()}
        case np.ndarray():
            return _encode_array(value)
        case csr_array():
            parts = {"values": value.data, "columns": value.indices, "starts": value.indptr}
            return {"$": "sparse", **encode({"shape": list(value.shape), **parts})}
        case pd.Interval():
            return {"$": "interval", "items": encode([value.left, value.right, value.closed])}
        case pd.Period():
            return {"$": "period", "items": [str(value.start_time), value.freqstr]}
    for name, (kind, write, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {"$": name, "text": write(value)}
    raise OrdregError(
        f"The fit cannot be saved, because a label or a constant in it is of type "
        f"{type(value).__name__}. Make it a number or text, and fit again."
    )


def _encode_array(array: np.ndarray) -> Record:
    if array.size > MAX_NUMBERS:
        raise OrdregError(
            f"The fit is too large to save: it has a matrix of {array.size:,} numbers, and the "
            f"limit is {MAX_NUMBERS:,}. Save a smaller model, or its table from tidy()."
        )
    # A product's last digit depends on whether its factors lie in memory by row or by column.
    by_column = array.ndim > 1 and array.flags.f_contiguous and not array.flags.c_contiguous
    flat = array.ravel("F" if by_column else "C")
    values = flat.tolist()
    for i in np.flatnonzero(~np.isfinite(flat)):
        values[i] = str(values[i])
    return {
        "$": "array",
        "of": _ELEMENTS[array.dtype.kind],
        "shape": list(array.shape),
        "by": "column" if by_column else "row",
        "values": values,
    }


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get("$"):
        case None:
            return {key: decode(item) for key, item in value.items()}
        case "float":
            return float(value["text"])
        case "tuple":
            return tuple(decode(value["items"]))
        case "mapping":
            return dict(decode(value["pairs"]))
        case "array":
            flat = np.array(value["values"], dtype=_DTYPES[value["of"]])
            return flat.reshape(value["shape"], order="F" if value["by"] == "column" else "C")
        case "sparse":
            parts = tuple(decode(value[key]) for key in ("values", "columns", "starts"))
            matrix = csr_array(parts, shape=tuple(value["shape"]))
            matrix.check_format(full_check=True)  # SciPy's products trust the indices
            return matrix
        case "interval":
            return pd.Interval(*decode(value["items"]))
        case "period":
            return pd.Period(*value["items"])
    return _AS_TEXT[value["$"]][2](value["text"])


def shaped(array: np.ndarray, *shape: int) -> np.ndarray:
    """An array from a file, if its first axes have the lengths that the model gives them."""
    if array.shape[: len(shape)] != shape:
        raise ValueError(f"an array has the shape {array.shape}, where {shape} is needed")
    return array
