"""Rows with their observed levels and weights: the fitted ones, or new ones."""

from dataclasses import replace
from typing import Any, NamedTuple

from ordreg.data.columns import Column
from ordreg.data.frames import Frame
from ordreg.data.labels import fold, positions_in
from ordreg.data.response import ordered_response
from ordreg.errors import DataError, OrdregError, listing
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.rows import Rows
from ordreg.regression.effects.predict import new_rows
from ordreg.regression.estimate import Estimate
from ordreg.regression.sample import Description, read_response
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.reading import read_groups, read_membership, read_weights
from ordreg.sampling.rows import usable_rows


class Observed(NamedTuple):
    rows: Rows
    y: Ints
    design: SamplingDesign

    @property
    def weights(self) -> Floats:
        return self.design.weights_or_ones


def observed(estimate: Estimate, newdata: Any) -> Observed:
    """New data use the fit's columns of weights, clusters and subpopulation if they have them.

    Rows with a missing value or no weight are left out.
    """
    if newdata is None:
        return Observed(estimate.sample.rows, estimate.sample.y, estimate.sample.design)
    description = estimate.description
    if description.has_ranges or description.specification.response.bounds is not None:
        raise OrdregError(
            f"This needs each new row's own level, and {description.response!r} is censored."
        )
    frame = description.predictors.frame(newdata)
    new, response = new_rows(estimate, frame), _response(description, frame)
    roles = _roles(description, frame.as_design_columns())
    if new.complete is not None:
        response = response.take(new.complete)
        roles = {role: column.take(new.complete) for role, column in roles.items()}
    rows, kept = new.rows, usable_rows([response], roles)[0]
    if kept is not None:
        rows, response = rows.take(kept), response.take(kept)
        roles = {role: column.take(kept) for role, column in roles.items()}
    if len(rows) == 0:
        raise DataError("The new data have no complete row with the response and the predictors.")
    frequency, sampling, cluster = (
        roles[role].values if role in roles else None
        for role in ("freq_weights", "sampling_weights", "cluster")
    )
    return Observed(rows, response.values, SamplingDesign(len(rows), frequency, sampling, cluster))


def _roles(description: Description, frame: Frame) -> dict[str, Column]:
    names, roles = description.options.plan.columns, {}
    for role in ("freq_weights", "sampling_weights"):
        if (name := names.get(role)) is not None and name in frame.names:
            values = read_weights(frame.column(name), counts=role == "freq_weights")
            roles[role] = Column(name, "number", values)
    if "subpop" in names and names["subpop"] in frame.names:
        roles["subpop"] = read_membership(frame.column(names["subpop"]))
    cluster = next(
        filter(None, [names.get("cluster"), *description.specification.formula.group_columns]), None
    )
    if cluster is not None and cluster in frame.names:
        roles["cluster"] = read_groups(frame, cluster)
    return roles


def _response(description: Description, frame: Frame) -> Column:
    """The response, coded by the fit's levels."""
    expression, levels = description.specification.response, description.levels
    if absent := [name for name in expression.variables if name not in frame.names]:
        raise DataError(f"The new data need the response, and lack {listing(absent)}.")
    column = read_response(expression, {k: frame.column(k) for k in expression.variables})
    if description.options.levels is not None:
        column = ordered_response(column, description.options.levels)
    elif not any(isinstance(level, str) for level in levels):
        column = column.as_numbers()
    column = column.labelled().without_unused()
    found = positions_in(levels, column.labels)
    folded = {fold(level): i for i, level in enumerate(levels)}
    if len(folded) == len(levels):
        pairs = zip(found, column.labels, strict=True)
        found = [i if i >= 0 else folded.get(fold(label), -1) for i, label in pairs]
    if strays := [i for i, position in enumerate(found) if position < 0]:
        raise DataError(
            f"{column.name!r} holds {column.cells(strays)}, which the fit has not seen. Its levels "
            f"are {listing(levels, 20)}. To leave those rows out, pass "
            f"missing={ {column.name: [column.labels[i] for i in strays]} }."
        )
    return replace(column.recode(found, levels), kind="ordered")
