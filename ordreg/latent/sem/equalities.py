"""Parameters that are equal across groups and occasions, and what their equality sets free.

Without constraints, each latent response and each factor has an origin and a unit by convention.
Wu and Estabrook (2016) free each convention as soon as an equality can take its place, so that a
step of invariance tests that equality and nothing else.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ordreg.errors import DataError, OrdregError, check_choice, listing, suggestion
from ordreg.latent.sem.specification import Cell, Entry, Variables
from ordreg.latent.sem.syntax import Syntax, parse_model

# The names are those of lavaan's group.equal.
EQUAL = (
    "thresholds",
    "loadings",
    "intercepts",
    "residuals",
    "residual.covariances",
    "means",
    "lv.variances",
    "lv.covariances",
    "regressions",
)
_OCCASIONS = 'occasions=["worry1", "worry2"], or a list of such lists for several factors'


def as_names(option: str, given: Any) -> tuple[str, ...]:
    """An option that is one string or several."""
    names = tuple(given) if pd.api.types.is_list_like(given) else (given,)
    if given is not None and not all(isinstance(name, str) for name in names):
        raise OrdregError(f"{option}= takes a string or a list of strings, not {given!r}.")
    return () if given is None else names


def checked_equal(equal: Any) -> tuple[str, ...]:
    for name in as_names("equal", equal):
        check_choice("equal", name, EQUAL)
    return tuple(name for name in EQUAL if name in as_names("equal", equal))


@dataclass(frozen=True, eq=False)
class Occasions:
    """Which variables repeat others. Repeated factors have their indicators in the same order."""

    original: Mapping[int, int]  # for each repeated variable, the same one on the first occasion
    occasion: Mapping[int, int]

    @classmethod
    def of(cls, given: Any, syntax: Syntax, variables: Variables) -> "Occasions":
        if given is None:
            return cls({}, {})
        runs = list(given.values()) if isinstance(given, Mapping) else given
        if not pd.api.types.is_list_like(runs, allow_sets=False) or not len(runs):
            raise OrdregError(f"Name each factor's repeats in order: {_OCCASIONS}.")
        original, occasion = {}, {}
        for run in [runs] if isinstance(runs[0], str) else runs:
            factors = as_names("occasions", run)
            for factor in factors:
                check_choice("factor", factor, variables.factors)
            names = [[factor, *syntax.indicators(factor)] for factor in factors]
            if len(set(factors)) < max(len(factors), 2) or len(set(map(len, names))) > 1:
                raise DataError(
                    f"To be occasions, {listing(factors)} must be two or more factors with the "
                    f"same number of indicators, in the same order: {_OCCASIONS}."
                )
            for number, own in enumerate(names):
                for first, name in zip(names[0], own, strict=True):
                    _refuse_other_levels(variables, first, name)
                    original[variables.place[name]] = variables.place[first]
                    occasion[variables.place[name]] = number
        return cls(original, occasion)

    def same_items(self, n_observed: int) -> list[tuple[int, int]]:
        """The pairs that are one item on two occasions, whose residuals covary."""
        items = [(j, first) for j, first in self.original.items() if j < n_observed]
        return [(a, b) for a, one in items for b, other in items if a < b and one == other]

    def on_first(self, cell: Cell) -> Cell:
        """The same cell on the first occasion, unless it joins two occasions."""
        kind, row, column = cell
        if kind not in ("path", "covariance"):
            return Cell(kind, self.original.get(row, row), column)
        if self.occasion.get(row, -1) != self.occasion.get(column, -2):
            return cell
        ends = [self.original[row], self.original[column]]
        return Cell(kind, *(ends if kind == "path" else sorted(ends)))


def _refuse_other_levels(variables: Variables, first: str, name: str) -> None:
    columns = {column.name: column.labels for column in variables.sample.items.columns}
    if columns.get(first) != columns.get(name):
        ours, theirs = (listing(columns.get(x, ()), 12) or "none" for x in (first, name))
        raise DataError(
            f"{first!r} and {name!r} are one item on two occasions, but their levels are {ours} "
            f"and {theirs}. Merge the level that one lacks with a neighbour in both, by a tuple in "
            "levels=."
        )


def sort_of(entry: Entry, variables: Variables) -> str:
    """The name in `EQUAL` that covers an entry; empty for a scale factor."""
    kind, row, _ = entry.cell
    is_observed = row < variables.n_observed
    if entry.cell.is_variance:
        return "residuals" if is_observed else "lv.variances"
    return {
        "path": "loadings" if entry.is_loading else "regressions",
        "slope": "regressions",
        "covariance": "residual.covariances" if is_observed else "lv.covariances",
        "intercept": "intercepts" if is_observed else "means",
        "threshold": "thresholds",
        "scale": "",
    }[kind]


def with_equalities(
    entries: Sequence[Entry],
    variables: Variables,
    equal: Collection[str],
    partial: Sequence[str],
    occasions: Occasions,
) -> list[Entry]:
    """The entries, tied as `equal` says but for `partial`, and with their conventions freed."""
    if (equal or partial) and not (variables.sample.group_name or occasions.original):
        raise OrdregError(
            "equal= and partial= compare groups or occasions, so pass group= or occasions=. "
            "Within a group, give equal parameters one label, as in f =~ a*q1 + a*q2."
        )
    if "intercepts" in equal and "thresholds" not in equal and variables.n_ordinal:
        raise OrdregError(
            "An ordinal item's intercept is defined only once its thresholds are equal. Add "
            '"thresholds" to equal=.'
        )
    exempt = {occasions.on_first(cell) for cell in _partial_cells(partial, entries, variables)}
    tied = []
    for entry in entries:
        cell, sort = occasions.on_first(entry.cell), sort_of(entry, variables)
        is_equal = sort in equal and cell not in exempt
        # What the syntax fixes stays as it is, and takes no other parameter with it.
        if is_equal and not (entry.is_set and entry.fixed is not None):
            entry = replace(entry, ties=(*entry.ties, cell))
        tied.append(entry)
    return _freed(tied, variables, occasions)


def _partial_cells(
    partial: Sequence[str], entries: Sequence[Entry], variables: Variables
) -> list[Cell]:
    """Each text is a statement, or an item's name for all of that item's parameters."""
    cells, known = [], {entry.cell for entry in entries}
    for text in partial:
        if text in variables.sample.names:
            cells += [cell for cell in known if cell.row == variables.place[text]]
            continue
        if not set(text) & set("~|"):
            hint = suggestion(text, variables.sample.names)
            raise DataError(f"partial= names {text!r}, which is no item of the model.{hint}")
        for statement in parse_model(text, "partial=").statements:
            names = [statement.left, *([statement.right] if statement.operator == "=~" else [])]
            own = variables.cells_of(statement) if variables.place.keys() >= set(names) else []
            if not own or not known.issuperset(own):
                raise statement.line.error("the model has no such parameter.")
            cells += own
    return cells


def _freed(entries: Sequence[Entry], variables: Variables, occasions: Occasions) -> list[Entry]:
    """Free the conventions of every group and occasion but the first."""
    tied: dict[tuple[int, int], list[Entry]] = defaultdict(list)  # by group and variable
    for entry in entries:
        is_repeat = entry.group > 0 or occasions.occasion.get(entry.cell.row, 0) > 0
        if is_repeat and any(isinstance(tie, Cell) for tie in entry.ties):
            tied[entry.group, entry.cell.row].append(entry)
    loadings = defaultdict(list)
    for entry in entries:
        if entry.is_loading and entry.fixed != 0:
            loadings[entry.group, entry.cell.row].append(entry)
    free = set()
    for (g, j), own in tied.items():
        sorts = [sort_of(entry, variables) for entry in own]
        n_thresholds, is_ordinal = sorts.count("thresholds"), j < variables.n_ordinal
        equal_loadings = [e for e in loadings[g, j] if e in own or e.fixed is not None]
        if n_thresholds:
            free.add((g, Cell("intercept", j)))
        # Two equal thresholds give a latent response its unit. A binary item has only its loading.
        if n_thresholds > 1 or (n_thresholds and any(e in own for e in equal_loadings)):
            free.add((g, variables.scale_cell(j)))
        has_origin = "intercepts" in sorts and (n_thresholds or not is_ordinal)
        has_unit = n_thresholds != 1 or has_origin or "residuals" in sorts
        for entry in equal_loadings:
            factor = entry.cell.column
            if has_unit and entry in own:
                free.add((g, Cell("covariance", factor, factor)))
            if has_origin:
                free.add((g, Cell("intercept", factor)))
    # A binary marker sets its factor's unit, until other equal loadings take that over.
    for (g, j), own in tied.items():
        markers = [e.cell.column for e in loadings[g, j] if e.fixed is not None]
        has_threshold = any(entry.cell.kind == "threshold" for entry in own)
        if has_threshold and any((g, Cell("covariance", f, f)) in free for f in markers):
            free.add((g, variables.scale_cell(j)))
    # An entry that is itself tied takes its value back from the first group or occasion.
    return [
        replace(e, fixed=None) if (e.group, e.cell) in free and not e.is_set else e for e in entries
    ]
