"""Long tables of effects, predictions or shares as the columns of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ordreg.errors import check_choice
from ordreg.report.side_by_side import EstimateColumn, Figures
from ordreg.report.words import Name, RowWords, Words

_MOST_ACROSS = 12  # levels that get a column each unless the caller chooses


def frame_columns(
    frame: pd.DataFrame, heading: str, words: Words, across: Sequence[str] | None, quantity: str
) -> list[EstimateColumn]:
    """The columns before `estimate` say what a row is; or else the index does.

    Each value of the columns `across` gets a column. By default each level does.
    """
    keys = list(frame.columns[: frame.columns.get_loc("estimate")])
    if across is None:
        across = ["level"] if "level" in keys and frame["level"].nunique() <= _MOST_ACROSS else []
    for key in across:
        check_choice("column in across=", key, keys)
    if "p_adjusted" in frame.columns:
        frame = frame.assign(p_value=frame["p_adjusted"])
    naming = RowWords(words, frame.attrs.get("response", "level"))
    columns: dict[tuple[str, str], EstimateColumn] = {}
    records = frame[keys].to_dict("records") if keys else [{}] * len(frame)
    sizes = frame["nobs"] if {"level", "nobs"} <= {*frame.columns} else [None] * len(frame)
    rows = zip(frame.index, records, Figures.of_rows(frame), sizes, strict=True)
    for label, record, figures, size in rows:
        headings = _headings(record, across, naming)
        if headings not in columns:
            columns[headings] = EstimateColumn((heading, *headings), quantity)
        down = {key: value for key, value in record.items() if key not in across}
        name = naming.name(down) if keys else _index_name(label, words)
        if size is not None and list(across) == ["level"]:
            name = _with_size(name, size)
        elif size is not None:
            group = naming.text({key: value for key, value in down.items() if key != "level"})
            columns[headings].statistics[f"n, {group}" if group else "n"] = f"{size:,.0f}"
        columns[headings].add("", name if any(name) else Name("All"), figures)
    return list(columns.values())


def _headings(
    record: Mapping[str, Any], across: Sequence[str], naming: RowWords
) -> tuple[str, str]:
    """What the columns run over, and this one's values of it."""
    variables = ", ".join(filter(None, map(naming.heading, across)))
    if record.get("level") in ("mean", "mean rank") and across == ["level"]:
        return "", f"{record['level'].capitalize()} of {variables}".removesuffix(" of ")
    return variables, ", ".join(naming.value(key, record) for key in across)


def _index_name(label: Any, words: Words) -> Name:
    parts = label if isinstance(label, tuple) else (label,)
    heading, *rest = (words.label(str(part)) for part in parts)
    return Name(heading, ", ".join(rest))


def _with_size(name: Name, size: float) -> Name:
    if name.entry:
        return Name(name.heading, f"{name.entry} (n = {size:,.0f})")
    return Name(f"{name.heading} (n = {size:,.0f})")
