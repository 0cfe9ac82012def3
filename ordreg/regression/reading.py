"""From a formula, a frame and options to the checked rows of a regression."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.censoring import Bounds, Censoring, bounds_of_interval, bounds_of_limits
from ordreg.data.columns import Column
from ordreg.data.formulas.formula import variables_of
from ordreg.data.frames import read_frame
from ordreg.data.groups import combined, outermost
from ordreg.data.response import nominal_response, ordered_response
from ordreg.errors import DataError
from ordreg.numerics import ranges
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import ordered_map
from ordreg.regression.options import Options, Specification
from ordreg.regression.sample import Description, Sample, check_levels, learn, read_response, screen
from ordreg.sampling.reading import read_groups
from ordreg.sampling.rows import usable_rows


def read_sample(
    formula: str,
    data: Any,
    options: Options,
    *,
    ordered: bool = True,
    also_needed: Sequence[Column] = (),
    borrow: bool = False,
) -> Sample:
    """Rows with a missing value or no weight are dropped first, before any transform.

    `also_needed` are further columns in which a row must be complete. With `borrow`, the predictors
    may be views of the caller's frame, and whoever keeps the sample must keep it `detached`.
    """
    frame = read_frame(data)
    spec = Specification.of(formula, frame.names, options)
    if len(frame) == 0:
        raise DataError("The data have no rows.")
    for factor in (spec.response, *(f for term in spec.all_terms for f in term.factors)):
        factor.refuse_outside_rows(len(frame))
    frame = frame.with_missing(spec.missing)
    columns = frame.columns(spec.variables, variables_of(spec.terms) if borrow else ())
    screening.refuse_header_rows(columns)
    roles = options.plan.read(frame)
    groups = {name: read_groups(frame, name) for name in spec.formula.group_columns}
    frequency = roles["freq_weights"].values if "freq_weights" in roles else None
    screen(spec, columns, frequency, ordered)
    response = _response_in_order(spec, columns, frame.index, ordered)
    if isinstance(response, Column):
        needed = [*columns.values(), response]
    else:  # a missing bound is open, and does not drop its row
        own = spec.response.variables
        needed = [response.presence, *(columns[name] for name in columns if name not in own)]
    positions, notes = usable_rows([*needed, *groups.values(), *also_needed], roles)
    index = frame.index
    if positions is not None:
        if len(positions) == 0:
            raise DataError(f"No rows are left to fit. {' '.join(notes)}")
        index, response = index[positions], response.take(positions)
        columns = {name: column.take(positions) for name, column in columns.items()}
    levels = _levels_of(response)
    design = options.plan.design(len(frame), roles | _outermost(spec, groups, positions), positions)
    learned = learn(spec, columns, len(index), design.frequency)
    description = Description(
        spec,
        learned.predictors,
        levels.labels,
        levels.declared,
        ranges.level_totals(levels.response, design.frequency),
        len(index),
        design.variance,
        (*notes, *levels.notes, *learned.notes),
        ordered or isinstance(response, Bounds) or response.kind == "ordered",
        levels.censoring,
    )
    used = slice(None) if positions is None else positions
    return Sample(
        description,
        levels.response,
        learned.rows,
        design,
        learned.columns,
        {name: column.take(used).without_unused() for name, column in groups.items()},
        {name: roles[f"group_weights {name}"].take(used) for name in options.plan.group_weights},
        learned.moments,
        index,
        positions,
        frame,
    )


def detached(sample: Sample) -> Sample:
    """The sample with copies of the columns that it borrowed, which are the read-only ones.

    A fit that makes them after the solver's own copy is gone never holds the predictors twice.
    """
    borrowed = [c.values for c in sample.columns.values() if not c.values.flags.writeable]
    if not borrowed:
        return sample
    copies = dict(zip(map(id, borrowed), ordered_map(np.copy, borrowed), strict=True))

    def own(values: Floats) -> Floats:
        return copies.get(id(values), values)

    def own_matrix(matrix: Matrix) -> Matrix:
        if isinstance(matrix.dense, np.ndarray):  # packing made a copy
            return matrix
        return replace(matrix, dense=tuple(map(own, matrix.dense)))

    x, w, z = map(own_matrix, sample.rows.matrices)
    offset = None if sample.rows.offset is None else own(sample.rows.offset)
    random = None if sample.rows.random is None else own_matrix(sample.rows.random)
    return replace(
        sample,
        rows=replace(sample.rows, x=x, w=w, z=z, offset=offset, random=random),
        columns={name: replace(c, values=own(c.values)) for name, c in sample.columns.items()},
    )


def _response_in_order(
    spec: Specification, columns: Mapping[str, Column], index: pd.Index, ordered: bool
) -> Column | Bounds:
    """Every row's level, or its bounds if the response is censored."""
    expression, levels = spec.response, spec.options.levels
    if expression.bounds is not None:
        # Where one bound's column is missing, that side is open. The other bound may use that
        # column too, as `low + 0.01 * (low != high)` does, and must not be lost with it.
        single = {bound.variables[0] for bound in expression.bounds if len(bound.variables) == 1}
        low, high = (
            read_response(bound, columns, single if len(bound.variables) > 1 else ())
            for bound in expression.bounds
        )
        return bounds_of_interval(expression.label, low, high, levels, index)
    column = read_response(expression, columns)
    if not ordered:
        return nominal_response(column, levels)
    limits = bounds_of_limits(column) if levels is None else None
    return limits or ordered_response(column, levels)


class _Levels(NamedTuple):
    labels: tuple[Hashable, ...]
    declared: tuple[Hashable, ...]
    response: Ints
    censoring: Censoring | None
    notes: list[str]


def _levels_of(response: Column | Bounds) -> _Levels:
    """The levels that the rows in use have."""
    if isinstance(response, Bounds):
        labels, codes, censoring = response.levels()
        return _Levels(labels, labels, codes, censoring, [])
    notes = check_levels(response.name, response.labels, response.counts())
    used = response.without_unused()
    return _Levels(used.labels, response.labels, used.values, None, notes)


def _outermost(
    spec: Specification, columns: Mapping[str, Column], positions: Ints | None
) -> dict[str, Column]:
    """As the design's role `group`, the grouping that all others are nested in, if it needs one."""
    if not spec.options.plan.reason:
        return {}
    groupings = [combined([columns[name] for name in term.group]) for term in spec.formula.random]
    top = outermost(groupings, positions)
    return {} if top is None else {"group": top}
