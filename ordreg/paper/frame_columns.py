"""Long tables of effects, predictions or shares as the columns of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ordreg.errors import check_choice
from ordreg.paper.latent_words import path_name
from ordreg.report.estimates import label_columns
from ordreg.report.side_by_side import EstimateColumn, Figures
from ordreg.report.words import PER_UNIT, RELATIONS, Name, RowWords, Words, capitalized

_MOST_ACROSS = 12  # levels that get a column each unless the caller chooses
_SUMMARIES = ("mean", "quantile", "linpred")  # whose one "level" only names the quantity
_ON_PROBABILITIES = {
    "Estimate": "Estimates are on the scale of probabilities.",
    "Effect": "Effects are changes in probability.",
    "Ratio": "Ratios are of probabilities, not of odds.",
}


def frame_columns(
    frame: pd.DataFrame, heading: str, words: Words, across: Sequence[str] | None
) -> list[EstimateColumn]:
    """The columns before `estimate` say what a row is; or else the index does.

    Each value of the columns `across` gets a column. By default each level does.
    """
    keys = label_columns(frame)
    for key in across or ():
        check_choice("column in across=", key, keys)
    naming, kind = RowWords.of(frame, words), frame.attrs.get("quantity")
    outcome = ""
    if kind in _SUMMARIES and "level" in keys and frame["level"].nunique() == 1:
        keys.remove("level")
        outcome = capitalized(naming.summary(frame["level"].iloc[0]))
    if across is None:
        across = ["level"] if "level" in keys and frame["level"].nunique() <= _MOST_ACROSS else []
    across = [key for key in across if key in keys]
    if "contrast" in across and "term" in keys and "term" not in across:
        # A contrast means nothing without its term.
        across.insert(across.index("contrast"), "term")
    if "p_adjusted" in frame.columns:
        frame = frame.assign(p_value=frame["p_adjusted"])
    if kind in ("cumprob", "exceedance"):
        levels = (naming.value("level", {"level": level}) for level in frame["level"])
        frame = frame.assign(level=[f"{RELATIONS[kind]} {level}" for level in levels])
    records = frame[keys].to_dict("records") if keys else [{}] * len(frame)
    sizes = frame["nobs"] if {"level", "nobs"} <= {*frame.columns} else [None] * len(frame)
    variables = ", ".join(filter(None, map(naming.heading, across)))
    columns: dict[str, EstimateColumn] = {}
    for label, record, figures, size in zip(
        frame.index, records, Figures.of_rows(frame), sizes, strict=True
    ):
        values = ", ".join(filter(None, (naming.value(key, record) for key in across)))
        if values not in columns:
            columns[values] = EstimateColumn(
                (heading, outcome, variables, values), _quantity(frame)
            )
        down = {key: value for key, value in record.items() if key not in across}
        name = (
            naming.name(down) if keys or outcome else _index_name(label, frame.index.names, words)
        )
        name = name if any(name) else Name("All")
        # A group's size follows the name of its row, or else stands at the foot of its column.
        if size is not None and across == ["level"]:
            name = _with_size(name, size)
        elif size is not None:
            group = naming.text({key: value for key, value in down.items() if key != "level"})
            columns[values].statistics[f"n, {group}" if group else "n"] = f"{size:,.0f}"
        columns[values].add("", name, figures)
    return list(columns.values())


def with_common_contrasts(parts: Mapping[str, Any]) -> Mapping[str, Any]:
    """A ratio `b / a` and a difference `b - a` share a row, once both read `b vs. a`."""
    if not all(isinstance(part, pd.DataFrame) and "contrast" in part for part in parts.values()):
        return parts
    signs = {heading: _sign_of(part) for heading, part in parts.items()}
    if len(set(signs.values())) == 1:
        return parts

    def common(contrast: str, sign: str) -> str:
        # A level such as `10 - 19` holds a sign of its own, and is left as it is.
        return contrast.replace(sign, " vs. ") if contrast.count(sign) == 1 else contrast

    return {
        heading: part.assign(contrast=[common(str(x), signs[heading]) for x in part["contrast"]])
        for heading, part in parts.items()
    }


def _sign_of(effects: pd.DataFrame) -> str:
    """What stands between the two levels of its contrasts."""
    if effects.attrs.get("quantity") == "win probability":
        return " > "
    return " / " if effects.attrs.get("null") == 1 else " - "


def frame_notes(frame: pd.DataFrame, shows_tests: bool) -> list[str]:
    """What the headings of a table of effects leave unsaid."""
    notes = []
    if frame.attrs.get("quantity") in RELATIONS:
        notes.append(_ON_PROBABILITIES[_quantity(frame)])
    if "contrast" in frame.columns and frame["contrast"].isin(PER_UNIT).any():
        notes.append("A number's row is for one more of its units.")
    if "p_adjusted" in frame.columns and shows_tests:
        notes.append("The p-values are adjusted for multiple comparisons.")
    return notes


def _quantity(frame: pd.DataFrame) -> str:
    """What the estimates are, as far as the table's own attributes say."""
    kind = frame.attrs.get("quantity")
    if kind is not None and kind not in (*RELATIONS, *_SUMMARIES):
        return kind.capitalize()
    if frame.attrs.get("null") == 1:
        return "Ratio"
    return "Effect" if kind is not None and "contrast" in frame.columns else "Estimate"


def _index_name(label: Any, variables: Sequence[Any], words: Words) -> Name:
    """The index holds parameters, or the levels of the `variables` that name its parts."""
    if isinstance(label, str) and (name := path_name(label, words)):
        return name
    parts = label if isinstance(label, tuple) else (label,)
    heading, *rest = (
        words.level(variable, part) if variable in words.levels else words.label(str(part))
        for variable, part in zip(variables, parts, strict=True)
    )
    return Name(heading, ", ".join(rest))


def _with_size(name: Name, size: float) -> Name:
    if name.entry:
        return Name(name.heading, f"{name.entry} (n = {size:,.0f})")
    return Name(f"{name.heading} (n = {size:,.0f})")
