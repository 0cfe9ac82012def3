"""From a formula, a Dask frame and options to checked rows that stay in their partitions.

These are the steps of `read_sample`. Those that look at rows run in each partition, and those
that look at a whole column run on the client, on its `Tally`.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from operator import add
from typing import Any

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.distributed.factors import learn_factors, with_anchors
from ordreg.data.distributed.partitions import Partitions, add_each, dask_names
from ordreg.data.distributed.tallies import LabelCounts, Tally
from ordreg.data.formulas.factors import Factor
from ordreg.data.formulas.predictors import (
    Split,
    checked_moments,
    checked_variables,
    refuse_identifiers,
)
from ordreg.data.formulas.terms import Design
from ordreg.data.frames import Frame
from ordreg.data.response import nominal_response, ordered_response
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.conditioning import Moments
from ordreg.regression.distributed.census import Census, Raw
from ordreg.regression.distributed.rows import FEW_PARTITIONS, PartitionedSample, Reader, frames_of
from ordreg.regression.options import Options, Specification
from ordreg.regression.sample import Description, check_levels, screen


def read_partitioned(
    formula: str, data: Any, options: Options, *, ordered: bool = True
) -> PartitionedSample:
    spec = Specification.of(formula, dask_names(data), options)
    if spec.formula.random:
        raise OrdregError(
            "A random intercept needs each group's rows together, and is not fitted to a Dask "
            "frame. Use cluster= for standard errors that allow for the groups, or fit in memory."
        )
    if options.plan.survey.replicates is not None:
        raise OrdregError(
            "Replicate weights need a refit for each, and are not used with a Dask frame. Give the "
            "survey's strata and clusters, or fit in memory."
        )
    frames = frames_of(spec, data)
    census = _checked_census(spec, frames, ordered)
    declared = _declared_levels(census.response, options, ordered)
    levels, level_of, (counts, weights), level_notes = _levels(census.response, declared)
    design = census.design(options.plan)
    variables, variable_notes = _variables(spec, census)
    bare = {name: column.without_rows() for name, column in variables.items()}
    mean_weight = float(weights.sum() / counts.sum())
    reader = Reader(spec, bare | _response_variables(spec, census), level_of, mean_weight)
    location, spread = _designs(reader, frames, variables, census.rows.usable)
    of_xw, of_z = _all_moments(frames, partial(_moments, reader, location, spread))
    split = Split.of(location, of_xw, spread, of_z, spec.nonparallel)
    description = Description(
        spec,
        split.predictors(variables, options.offset, spec.missing),
        levels,
        declared.labels,
        counts,
        census.rows.usable,
        design.variance,
        (*census.rows.notes(), *level_notes, *variable_notes, *split.report()),
        ordered or declared.kind == "ordered",
    )
    return PartitionedSample(
        description,
        data.copy(),  # which the caller's later assignments to columns do not reach
        frames,
        reader,
        split.moments,
        weights / mean_weight,
        None if options.offset is None else census.offset_sum / census.rows.usable,
        census.groups_in_use,
        design,
    )


def _checked_census(spec: Specification, frames: Partitions, ordered: bool) -> Census:
    census: Census | None = frames.total(partial(Census.of, spec), add)
    if census is None:
        raise DataError("The data have no rows.")
    for factor in (spec.response, *(f for term in spec.terms + spec.scale for f in term.factors)):
        factor.refuse_outside_rows(census.rows.total)
    tallies = {name: counts.tally() for name, counts in census.variables.items()}
    screen(spec, {spec.response.label: census.response.tally(), **tallies}, None, ordered)
    if census.rows.usable == 0:
        raise DataError(f"No rows are left to fit. {' '.join(census.rows.notes())}")
    return census


def _declared_levels(found: LabelCounts, options: Options, ordered: bool) -> Column:
    """The level of each of the response's labels."""
    if found.lumped:
        raise found.too_many()
    return (ordered_response if ordered else nominal_response)(found.tally(), options.levels)


def _levels(
    found: LabelCounts, response: Column
) -> tuple[tuple[Hashable, ...], dict[Hashable, int], Floats, list[str]]:
    """The levels, each label's level, the levels' observations and weights (2, K), and notes."""
    assert found.sums is not None
    _, usable, *sums = np.array(list(found.sums.values())).T
    kept = np.flatnonzero(usable)
    response = Tally(
        response.name,
        "ordered",
        response.values[kept],
        response.labels,
        repeats=usable[kept].astype(np.int64),
    )
    notes = check_levels(response.name, response.labels, response.counts())
    response, labels = response.without_unused(), list(found.sums)
    level_of = {labels[i]: int(level) for i, level in zip(kept, response.values, strict=True)}
    totals = np.array([sum_at(response.values, s[kept], len(response.labels)) for s in sums])
    return response.labels, level_of, totals, notes


def _variables(spec: Specification, census: Census) -> tuple[dict[str, Column], list[str]]:
    """The predictors' variables, checked, with one row for each label that is in use."""
    tallies = {name: counts.usable_tally() for name, counts in census.variables.items()}
    checked, notes = checked_variables(tallies, spec.terms + spec.scale, spec.options.offset)
    for name, column in checked.items():
        if census.variables[name].lumped and not column.is_numeric:
            raise census.variables[name].too_many()
    return checked, notes


def _response_variables(spec: Specification, census: Census) -> dict[str, Column]:
    """The columns of a response that is code, which is checked as the predictors' code is."""
    found = [census.variables[name] for name in spec.response.variables if spec.response.code]
    for counts in found:
        if counts.lumped:
            raise counts.too_many()
        if counts.varies:
            raise DataError(
                f"The partitions have different categories for {counts.name!r}, so "
                f"{spec.response.label} could differ between them. Call .categorize() first."
            )
    return {c.name: c.usable_tally().without_rows() for c in found}


def _designs(
    reader: Reader, frames: Partitions, variables: Mapping[str, Column], n_rows: int
) -> list[Design]:
    """The designs of the location and of the scale, whose columns may still be collinear."""
    spec = reader.spec
    pieces = frames.then(reader.columns)
    every = list({f: None for term in spec.terms + spec.scale for f in term.factors})
    labels = {k: c.plain() if isinstance(c, Tally) else c for k, c in variables.items()}
    factors = {f: Factor.fit(f, labels)[0] for f in every if f.code is None}
    factors |= learn_factors(pieces, every, spec.response)
    of_location, of_scale = (
        {f.label: factors[f] for term in terms for f in term.factors}
        for terms in (spec.terms, spec.scale)
    )
    designs = [
        Design.of(spec.terms, of_location, spec.nonparallel),
        Design.of(spec.scale, with_anchors(pieces, of_scale)),
    ]
    for design in designs:
        refuse_identifiers(design, n_rows)
    return designs


def _all_moments(
    frames: Partitions, of_frame: Callable[[Frame], list[Moments] | None]
) -> list[Moments]:
    """As in memory, some of the rows will do if they show clearly that the rank is full."""
    if len(frames) > 2 * FEW_PARTITIONS:
        found = frames.some(FEW_PARTITIONS).total(of_frame, add_each)
        if found is not None and all(
            m.is_well_conditioned and not m.is_sparse.any() for m in found
        ):
            return found
    return frames.total(of_frame, add_each)


def _moments(
    reader: Reader, location: Design, spread: Design, frame: Frame
) -> list[Moments] | None:
    raw = Raw.of(reader.spec, frame).only_usable()
    if not (n_rows := len(raw.response)):
        return None
    columns = reader.coded(raw)
    return [checked_moments(d.matrix(columns, n_rows)) for d in (location, spread)]
