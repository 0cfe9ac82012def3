"""What a check hands to the report, and the calls that its findings suggest."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.formulas.formula import OneColumn, Term
from ordreg.errors import OrdregError
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.choice import DEFAULTS
from ordreg.report.document import p_clause

ALPHA = 0.05  # for all the report's tests together
LEVELS = {  # each test's part of it
    "proportionality": 0.025,
    "fit": 0.0125,
    "spread": 0.0075,
    "prediction": 0.005,
}
_DEFAULTS = {**DEFAULTS, "robust": False}


class Rank(IntEnum):
    """Findings come in this order: one row or a doubtful maximum can cause any of the others."""

    DOUBTFUL = 0
    DOMINANT_ROW = 1
    WRONG_ORDER = 2
    MISSING_SLOPE = 3
    NOT_PARALLEL = 4
    PREDICTS_WORSE = 5
    LACK_OF_FIT = 6
    UNEQUAL_SPREAD = 7
    ALIKE_LEVELS = 8
    SPARSE_LEVELS = 9
    SLIGHT = 10


@dataclass(frozen=True)
class Finding:
    """Something about a fit that deserves a look.

    Attributes:
        text: What was found, in words.
        call: What to try next, as code in which `m` is the fit and `data` its data.
    """

    text: str
    call: str
    _rank: Rank = field(repr=False)


class Outcome(NamedTuple):
    result: str
    findings: tuple[Finding, ...] = ()


def holm(pvalues: Mapping[str, float], alpha: float) -> list[str]:
    """The hypotheses that Holm's procedure rejects, the clearest first."""
    ranked = sorted((name for name in pvalues if pvalues[name] >= 0), key=pvalues.__getitem__)
    kept = (i for i, name in enumerate(ranked) if pvalues[name] > alpha / (len(ranked) - i))
    return ranked[: next(kept, len(ranked))]


def smallest_pvalue(table: pd.DataFrame, reasons: str) -> tuple[dict[str, float], str]:
    """The p-values that there are, and a line on the smallest. `reasons` names a column."""
    pvalues = table["p_value"].dropna()
    if pvalues.empty:
        raise OrdregError(table[reasons].iloc[0].removeprefix("none: "))
    among = f"Smallest of {len(pvalues)}: " if len(pvalues) > 1 else ""
    return pvalues.to_dict(), f"{among}{pvalues.idxmin()}, {p_clause(pvalues.min())}"


def terms_text(terms: Iterable[Term | OneColumn]) -> str:
    """Terms as a formula would have them."""
    return " + ".join(term.text for term in terms)


def fit_call(
    estimate: Estimate, data: str = "data", formula: str | None = None, **changes: Any
) -> str:
    """The call that made this fit, with some options changed."""
    description = estimate.description
    options = {
        **estimate.independent.family.arguments,
        "method": estimate.method,
        **{one.name: getattr(description.options, one.name) for one in fields(description.options)},
        **changes,
    }
    given = [
        f"{name}={_plain(value)!r}"
        for name, value in options.items()
        if value is not None and _plain(value) != _DEFAULTS.get(name)
    ]
    return f"ordreg.fit({', '.join([repr(formula or estimate.label), data, *given])})"


def levels_call(estimate: Estimate, groups: Iterable[Iterable[int]]) -> str:
    """The call that fits with new levels, each made of the fit's levels at some positions."""
    description, given = estimate.description, estimate.description.options.levels
    tuples = [x for x in ([] if given is None else given) if isinstance(x, tuple | list)]
    members: dict[Hashable, list[Hashable]] = {"+".join(map(str, x)): list(x) for x in tuples}
    labels = [members.get(level, [level]) for level in description.levels]
    merged = [tuple(label for j in group for label in labels[j]) for group in groups]
    levels = [group[0] if len(group) == 1 else group for group in merged]
    return fit_call(estimate, levels=levels, scores=None)


def _plain(value: Any) -> Any:
    """Without NumPy's types, whose printed form cannot be pasted."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping | pd.Series):
        return {_plain(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, str) or not np.iterable(value) else list(map(_plain, value))
