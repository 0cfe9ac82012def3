"""Where the groups, contrasts and levels of predictions and effects go in a chart."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ordreg.errors import OrdregError, check_choice
from ordreg.report.estimates import label_columns
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.plots.series import Across, Chart
from ordreg.report.words import RELATIONS, RowWords, capitalized

_FEWEST_ON_CURVE = 4  # values of a number that make it the x axis unasked
_FEWEST_IN_BAND = 9  # values of a number that get a band, and not an interval each
_PROBABILITIES = {
    "prob": "Probability",
    "cumprob": "Probability of this level or lower",
    "exceedance": "Probability of this level or higher",
}


def _group_columns(table: pd.DataFrame, naming: RowWords) -> list[str]:
    """Those of `by` and `at`."""
    return [name for name in label_columns(table) if name not in (*naming.subjects, "level")]


def _quantity_words(table: pd.DataFrame, which: str, naming: RowWords) -> str:
    """What is predicted, for the middle of a sentence: `P(pain >= mild)` or `mean of pain`."""
    if which == "linpred":
        return naming.summary(which)
    level = naming.value("level", table.iloc[0]) if table["level"].nunique() == 1 else "level"
    if which in RELATIONS:
        return f"P({naming.heading('level')} {RELATIONS[which]} {level})"
    return naming.summary(level)


def prediction_chart(
    table: pd.DataFrame, across: Across, which: str, overlay: bool, naming: RowWords, ordered: bool
) -> Chart:
    """A panel for each group with a curve for each level; or the other way round, to `overlay`."""
    groups = [name for name in _group_columns(table, naming) if name != across.column]
    levels = ["level"] if table["level"].nunique() > 1 else []
    quantity = capitalized(_quantity_words(table, which, naming))
    if levels and which in _PROBABILITIES:
        quantity = "Probability" if overlay else _PROBABILITIES[which]
    if not overlay:
        return Chart(across, levels, groups, naming, which, quantity, ordered=ordered)
    held = [name for name in groups if table[name].nunique() == 1]
    series = [name for name in groups if name not in held]
    return Chart(_over_time(table, across), series, [*held, *levels], naming, which, quantity)


def effect_chart(
    table: pd.DataFrame,
    along: str | None,
    overlay: bool,
    naming: RowWords,
    level_values: Mapping[Any, float] | None,
) -> Chart:
    """A panel for each contrast, since a derivative has its variable's unit.

    `level_values` are the numbers that the response's levels stand for, if they do.
    """
    groups, which = _group_columns(table, naming), table.attrs["quantity"]
    levels = ["level"] if "level" in table and table["level"].nunique() > 1 else []
    along = _axis_variable(table, groups, along, needs_one=overlay or not levels)
    held = [name for name in groups if name != along and table[name].nunique() == 1]
    groups = [name for name in groups if name != along and name not in held]
    if along is not None and table[along].isin([0, 1]).all():  # two groups, and nothing between
        across = Across(along, "points")
    elif along is not None:
        across = _over_time(table, Across(along, "curve" if _is_number(table[along]) else "points"))
    elif not levels:
        across = Across("contrast", "points")
    elif level_values is not None and table["level"].nunique() > MOST_PANELS:
        across, levels = Across("level", "curve", places=level_values), []
    else:
        across, levels = Across("level", "points"), []
    has_several = table.groupby("term")["contrast"].nunique().max() > 1
    if across.column == "contrast":
        series, panels = groups, ["term"]
    elif overlay and has_several:
        series, panels = ["contrast", *groups], ["term", *levels]
    elif overlay or not levels:
        series, panels = groups, ["term", "contrast", *levels]
    else:
        series, panels = levels, ["term", "contrast", *groups]
    quantity = _effect_words(table, which, naming)
    return Chart(across, series, [*panels, *held], naming, which, quantity, table.attrs["null"])


def _effect_words(table: pd.DataFrame, which: str, naming: RowWords) -> str:
    if which.endswith(" ratio"):
        return capitalized(which)
    verb = "Ratio of" if table.attrs["null"] == 1 else "Effect on"
    if table.attrs.get("is_compared"):
        verb = "Ratio of ratios of" if table.attrs["null"] == 1 else "Difference in the effect on"
    if which in _PROBABILITIES and table["level"].nunique() > 1:
        return f"{verb} the {_PROBABILITIES[which].lower()}"
    article = "" if which in RELATIONS else "the "
    return f"{verb} {article}{_quantity_words(table, which, naming)}"


def _axis_variable(
    table: pd.DataFrame, groups: Sequence[str], along: str | None, needs_one: bool
) -> str | None:
    """The number with the most values, if they are enough for a curve; or else the last group."""
    if along is not None:
        if not groups:
            raise OrdregError("along= names a variable of at= or by=, and neither is given.")
        check_choice("variable in along=", along, groups)
        return along
    counts = {name: table[name].nunique() for name in groups}
    numbers = [name for name in groups if _is_number(table[name])]
    best = max(numbers, key=counts.__getitem__, default=None)
    if best is not None and counts[best] >= _FEWEST_ON_CURVE:
        return best
    varied = [name for name in groups if counts[name] > 1]
    return varied[-1] if varied and needs_one else None


def _over_time(table: pd.DataFrame, across: Across) -> Across:
    """A few values of a number, such as visits, get points that lines join."""
    values = table[across.column]
    if _is_number(values) and (values.nunique() < _FEWEST_IN_BAND or across.style == "points"):
        return across._replace(style="joined")
    return across


def _is_number(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"
