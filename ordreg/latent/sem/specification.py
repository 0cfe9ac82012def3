"""From statements to every parameter of a model, with the defaults of lavaan's `sem`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from ordreg.errors import DataError, listing
from ordreg.latent.sem.sample import SemSample
from ordreg.latent.sem.syntax import Line, Statement, Syntax
from ordreg.numerics.arrays import Floats, Ints

Kind = Literal["path", "covariance", "intercept", "slope", "threshold", "scale"]


class Cell(NamedTuple):
    """A place in a group's matrices. Variables are numbered: observed ones, then factors.

    A path leads from the variable `column` to `row`, and a slope from the covariate `column`. A
    covariance has row <= column. A threshold is the variable's number `column`, from 0.
    """

    kind: Kind
    row: int
    column: int = 0

    @property
    def is_variance(self) -> bool:
        return self.kind == "covariance" and self.row == self.column


@dataclass(frozen=True)
class Entry:
    """One row of lavaan's parameter table.

    Attributes:
        name: As results show it, without the group: `worry =~ q1`.
        fixed: Its value, or None if it is free.
        is_set: Whether the syntax itself fixes or frees it.
        ties: Entries that share any of these are one parameter. Labels are among them.
    """

    group: int
    cell: Cell
    name: str
    fixed: float | None = None
    is_loading: bool = False
    is_set: bool = False
    label: str = ""
    ties: tuple[object, ...] = ()
    start: float | None = None


@dataclass(frozen=True, eq=False)
class Variables:
    """The names in a model, and what sets the scale of each ordinal variable.

    Attributes:
        residual_variance: That of an ordinal variable, in the theta parameterization. None means
            the delta parameterization, in which its total variance is one instead.
    """

    sample: SemSample
    factors: tuple[str, ...]
    residual_variance: float | None

    @cached_property
    def names(self) -> list[str]:
        return [*self.sample.names, *self.factors]

    @cached_property
    def place(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @property
    def n_observed(self) -> int:
        return len(self.sample.names)

    @property
    def n_ordinal(self) -> int:
        return len(self.sample.levels)

    def scale_cell(self, j: int) -> Cell:
        """What is fixed to give an ordinal variable its unit."""
        return Cell("scale", j) if self.residual_variance is None else Cell("covariance", j, j)

    def name_of(self, cell: Cell, is_loading: bool = False) -> str:
        kind, row, column = cell
        own = self.names[row]
        match kind:
            case "path":
                source = self.names[column]
                return f"{source} =~ {own}" if is_loading else f"{own} ~ {source}"
            case "covariance":
                return f"{own} ~~ {self.names[column]}"
            case "slope":
                return f"{own} ~ {self.sample.covariates.names[column]}"
            case "threshold":
                return f"{own} | t{column + 1}"
        return f"{own} ~ 1" if kind == "intercept" else f"{own} ~*~ {own}"

    def cells_of(self, statement: Statement) -> list[Cell]:
        """Several, for a covariate that has several columns."""
        left, operator, right, _, line = statement
        row = self.place[left]
        if operator in ("|", "~*~") and row >= self.n_ordinal:
            raise line.error(f"{operator} applies to ordinal variables, and {left!r} is not one.")
        if operator == "|":
            valid = [f"t{k}" for k in range(1, self.sample.levels[row])]
            if right not in valid:
                raise line.error(f"the thresholds of {left!r} are {listing(valid)}.")
            return [Cell("threshold", row, valid.index(right))]
        if operator == "~*~":
            return [self._scale_factor(left, right, line)]
        if not right:
            return [Cell("intercept", row)]
        if right not in self.place:
            return [Cell("slope", row, k) for k in self.sample.covariates.columns_of(right)]
        other = self.place[right]
        if operator == "~~":
            if row == other < self.n_ordinal and self.residual_variance is None:
                raise line.error(
                    "an ordinal variable's residual variance is what its total variance leaves. "
                    'To set it, pass parameterization="theta".'
                )
            return [Cell("covariance", min(row, other), max(row, other))]
        if row == other:
            raise line.error(f"{left!r} cannot depend on itself.")
        return [Cell("path", other, row) if operator == "=~" else Cell("path", row, other)]

    def _scale_factor(self, left: str, right: str, line: Line) -> Cell:
        if left != right:
            raise line.error(f"a scale factor has one name on both sides: {left} ~*~ {left}.")
        if self.residual_variance is not None:
            raise line.error(
                "scale factors belong to the delta parameterization. Here, set the residual "
                f"variance: {left} ~~ NA*{left}."
            )
        return Cell("scale", self.place[left])


@dataclass(frozen=True, eq=False)
class SemSpecification:
    """A model: its entries, and which free parameter each one is."""

    syntax: Syntax
    variables: Variables
    entries: tuple[Entry, ...]
    parameter: Ints  # of each entry; -1 if it is fixed
    # For each variable that is repeated over occasions, the same one on the first.
    original: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, syntax: Syntax, variables: Variables, entries: Sequence[Entry]
    ) -> "SemSpecification":
        """Entries that are tied become one parameter, or are all fixed if one of them is."""
        sets, entries = _tied_sets(entries), list(entries)
        parameter, n_free = np.full(len(entries), -1), 0
        for members in sets:
            values = {entries[e].fixed for e in members} - {None}
            if len(values) > 1:
                raise _conflict([entries[e] for e in members])
            if values:
                for e in members:
                    entries[e] = replace(entries[e], fixed=next(iter(values)))
            else:
                parameter[members], n_free = n_free, n_free + 1
        return cls(syntax, variables, tuple(entries), parameter)

    @property
    def sample(self) -> SemSample:
        return self.variables.sample

    @property
    def size(self) -> int:
        return int(self.parameter.max()) + 1

    @cached_property
    def by_group(self) -> list[Ints]:
        """The positions of each group's entries."""
        group = np.array([entry.group for entry in self.entries])
        return [np.flatnonzero(group == g) for g in range(len(self.sample.groups))]

    @cached_property
    def _fixed(self) -> Floats:
        return np.array([entry.fixed or 0.0 for entry in self.entries])

    def values(self, point: Floats) -> Floats:
        """Every entry's value."""
        return np.where(self.parameter < 0, self._fixed, np.append(point, 0)[self.parameter])

    def labelled(self, values: Floats) -> dict[str, float]:
        """The value of each label and definition, from the entries' values."""
        known = {self.entries[e].label: float(values[e]) for e in self._with_labels[::-1]}
        for definition in self.syntax.definitions:
            if definition.name in known:
                raise definition.line.error(f"{definition.name!r} is already a label.")
            known[definition.name] = definition.value(known)
        return known

    @cached_property
    def _with_labels(self) -> list[int]:
        return [e for e, entry in enumerate(self.entries) if entry.label]

    def in_group(self, entry: Entry) -> str:
        """An entry's name, with its group if there are groups."""
        if not self.sample.group_name:
            return entry.name
        return f"{entry.name} [{self.sample.groups[entry.group]}]"

    def names_of(self, parameters: Ints) -> list[str]:
        """Those of factors come first, since items' loadings often only follow them."""
        entries = [self.entries[e] for e in np.flatnonzero(np.isin(self.parameter, parameters))]
        entries.sort(key=lambda entry: entry.cell.row < self.variables.n_observed)
        return [self.in_group(entry) for entry in entries]

    def indicators(self, factor: int) -> list[int]:
        """The variables that load on a factor in any group, in the model's order."""
        loadings = (e.cell for e in self.entries if e.is_loading and e.fixed != 0)
        return list(dict.fromkeys(cell.row for cell in loadings if cell.column == factor))


def _tied_sets(entries: Sequence[Entry]) -> list[list[int]]:
    """The entries' positions, in sets that are joined by shared ties."""
    leader = list(range(len(entries)))
    first_with: dict[object, int] = {}

    def find(e: int) -> int:
        while leader[e] != e:
            e = leader[e]
        return e

    for e, entry in enumerate(entries):
        for tie in entry.ties:
            low, high = sorted((find(first_with.setdefault(tie, e)), find(e)))
            leader[high] = low
    sets: dict[int, list[int]] = {}
    for e in range(len(entries)):
        sets.setdefault(find(e), []).append(e)
    return list(sets.values())


def _conflict(entries: Sequence[Entry]) -> DataError:
    fixed = ", ".join(f"{e.name} at {e.fixed:g}" for e in entries if e.fixed is not None)
    return DataError(f"These are to be equal, but are fixed at different values: {fixed}.")


def list_entries(
    syntax: Syntax, variables: Variables, orthogonal: bool, paired: Sequence[tuple[int, int]] = ()
) -> list[Entry]:
    """Every group's entries. The residuals of `paired` variables covary unless the syntax says."""
    stated: dict[Cell, list[Statement]] = {}
    for statement in syntax.statements:
        for cell in variables.cells_of(statement):
            stated.setdefault(cell, []).append(statement)
    entries: list[Entry] = []
    for g in range(len(variables.sample.groups)):
        own = {
            cell: _stated_entry(variables, g, cell, statements)
            for cell, statements in stated.items()
        }
        for cell, fixed in _defaults(syntax, variables, own, orthogonal, paired):
            if cell not in own:
                own[cell] = Entry(g, cell, variables.name_of(cell), fixed)
            elif not own[cell].is_set and (cell.is_variance or cell.kind == "scale"):
                own[cell] = replace(own[cell], fixed=fixed)
        entries += own.values()
    return entries


def _stated_entry(
    variables: Variables, group: int, cell: Cell, statements: Sequence[Statement]
) -> Entry:
    first, n_groups = statements[0], len(variables.sample.groups)
    is_loading = first.operator == "=~"
    name = variables.name_of(cell, is_loading)
    if first.operator == "~~":
        name = f"{first.left} ~~ {first.right}"
    entry = Entry(group, cell, name, is_loading=is_loading)
    for statement in statements:
        for modifiers in statement.modifiers:
            if len(modifiers) not in (1, n_groups):
                raise statement.line.error(
                    f"c() has {len(modifiers)} values, and needs one for each group: {n_groups}."
                )
            given = modifiers[group % len(modifiers)]
            if given.fixed is not None or given.free:
                if entry.is_set and entry.fixed != given.fixed:
                    raise statement.line.error(f"{name} is set twice, in different ways.")
                entry = replace(entry, fixed=given.fixed, is_set=True)
            if given.label:
                if cell.kind == "slope" and len(variables.cells_of(statement)) > 1:
                    raise statement.line.error(
                        f"{statement.right!r} has several slopes, so one label cannot name them."
                    )
                entry = replace(entry, label=given.label, ties=(*entry.ties, given.label))
            if given.start is not None:
                entry = replace(entry, start=given.start)
    return entry


def _defaults(
    syntax: Syntax,
    variables: Variables,
    stated: Mapping[Cell, Entry],
    orthogonal: bool,
    paired: Sequence[tuple[int, int]],
) -> list[tuple[Cell, float | None]]:
    """Each cell that a model has without being told, with its fixed value or None."""
    loadings = [entry for entry in stated.values() if entry.is_loading]
    with_marker = {entry.cell.column for entry in loadings if entry.fixed in (1, -1)}
    alone = [own[0] for own in map(syntax.indicators, variables.factors) if len(own) == 1]
    found: list[tuple[Cell, float | None]] = [
        (Cell("covariance", min(pair), max(pair)), None)
        for pair in (*_covarying(variables, stated, orthogonal), *paired)
    ]
    for name in (*syntax.observed, *variables.factors):
        j = variables.place[name]
        variance, intercept = Cell("covariance", j, j), Cell("intercept", j)
        if j < variables.n_ordinal:
            found += [(variables.scale_cell(j), variables.residual_variance or 1.0), (intercept, 0)]
            found += [
                (Cell("threshold", j, k), None) for k in range(variables.sample.levels[j] - 1)
            ]
        elif j < variables.n_observed:
            # A factor's only indicator is the factor itself, unless the syntax says otherwise.
            is_exact = name in alone and variance not in stated
            found += [(variance, 0.0 if is_exact else None), (intercept, None)]
        else:
            found += [(variance, None if j in with_marker else 1.0), (intercept, 0.0)]
    return found


def _covarying(
    variables: Variables, stated: Mapping[Cell, Entry], orthogonal: bool
) -> Iterator[tuple[int, int]]:
    """Exogenous factors covary; so do exogenous observed variables, and so do final outcomes."""
    regressions = [
        cell for cell, e in stated.items() if cell.kind in ("path", "slope") and not e.is_loading
    ]
    indicators = {cell.row for cell, entry in stated.items() if entry.is_loading}
    outcomes = {cell.row for cell in regressions}
    predictors = {cell.column for cell in regressions if cell.kind == "path"}
    factors = set(range(variables.n_observed, len(variables.names)))
    for members in (
        factors - indicators - outcomes,
        predictors - factors - indicators - outcomes,
        outcomes - indicators - predictors,
    ):
        for pair in combinations(sorted(members), 2):
            if not (orthogonal and factors.issuperset(pair)):
                yield pair
