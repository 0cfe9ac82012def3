"""The record of a model's predictors: what turns new rows into the fitted columns."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple, cast

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.aliases import Aliases
from ordreg.data.formulas.contrasts import Coding
from ordreg.data.formulas.expressions import Expression, hide_name, hide_quoted
from ordreg.data.formulas.factors import Factor
from ordreg.data.formulas.formula import Term
from ordreg.data.formulas.predictors import Predictors
from ordreg.data.formulas.terms import Design, Piece
from ordreg.data.formulas.transforms import check_width
from ordreg.data.missing import Missing
from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.conditioning import Moments
from ordreg.store.allowed import read_scope, write_names
from ordreg.store.spot_checks import run_spot_checks, write_spot_checks
from ordreg.store.values import Pairs, Record, as_given, shaped

Functions = Mapping[str, Callable[..., Any]]
"""The user's own functions, by the names that a formula calls them."""

_RANGE_DIGITS = 3
_LARGEST_CODE = 9_999  # whole numbers up to this are years or points on a scale


def write_predictors(predictors: Predictors) -> Record:
    x, w, z = predictors.x, predictors.w, predictors.z
    aliases = {one.in_scale: one for one in predictors.aliases}
    ranges = Pairs({name: _outward(*ends) for name, ends in predictors.extents.items()})
    return {
        "variables": [write_variable(column) for column in predictors.variables.values()],
        "ranges": ranges,
        "missing": write_missing(predictors.missing),
        "offset": predictors.offset,
        "location": _write_design(x, x.keep | w.keep, aliases.get(False)),
        "nonparallel": w.keep,
        "scale": _write_design(z, z.keep, aliases.get(True)),
        "random_slopes": [_write_design(one, one.keep) for one in predictors.random_terms],
        "spot_checks": write_spot_checks(predictors, ranges),
    }


def read_predictors(record: Record, functions: Functions) -> Predictors:
    location, scale, *random = (
        _read_design(one, functions)
        for one in (record["location"], record["scale"], *record["random_slopes"])
    )
    nonparallel = shaped(record["nonparallel"], len(location.keep))
    aliases = (
        _read_aliases(record[side]["collinear"], design, in_scale=side == "scale")
        for side, design in (("location", location), ("scale", scale))
        if not design.keep.all()
    )
    predictors = Predictors(
        replace(location, keep=location.keep & ~nonparallel),
        replace(location, keep=nonparallel),
        scale,
        record["offset"],
        {one["name"]: read_variable(one) for one in record["variables"]},
        {name: (low, high) for name, (low, high) in record["ranges"].items()},
        tuple(aliases),
        read_missing(record["missing"]),
        random_terms=tuple(random),
    )
    run_spot_checks(record["spot_checks"], predictors)
    return predictors


def write_variable(column: Column) -> Record:
    return {"name": column.name, "kind": column.kind, "levels": list(column.labels)}


def read_variable(record: Record) -> Column:
    """A column without rows."""
    none = np.empty(0, float if record["kind"] in ("number", "boolean") else np.intp)
    return Column(record["name"], record["kind"], none, tuple(record["levels"]))


def write_missing(missing: Missing) -> Record:
    everywhere = None if missing.everywhere is None else list(missing.everywhere)
    by_column = Pairs({name: list(values) for name, values in missing.by_column.items()})
    return {"everywhere": everywhere, "by_column": by_column}


def read_missing(record: Record) -> Missing:
    everywhere = None if record["everywhere"] is None else tuple(record["everywhere"])
    return Missing(everywhere, {name: tuple(own) for name, own in record["by_column"].items()})


def _outward(low: float, high: float) -> list[float]:
    """A range rounded outward, because each of its exact ends is one respondent's value."""
    return [
        end
        if end.is_integer() and abs(end) <= _LARGEST_CODE
        else float(Context(_RANGE_DIGITS, rounding).create_decimal(repr(end)))
        for end, rounding in ((float(low), ROUND_FLOOR), (float(high), ROUND_CEILING))
    ]


def write_expression(expression: Expression) -> Record:
    if expression.code is None:
        return {"label": expression.label, "code": None}
    own = {"code": expression.text, "variables": list(expression.variables)}
    return {"label": expression.label, **own, **write_names(expression)}


def read_expression(record: Record, functions: Functions) -> Expression:
    label = record["label"]
    if record["code"] is None:
        return Expression.of(hide_name(label), [label], is_code=False)
    scope, source = read_scope(record, functions), hide_quoted(record["code"])
    expression = Expression.of(source, list(record["variables"]), is_code=True, scope=scope)
    # `Expression.of` ignores a name in the scope that clashes with one of ordreg's own. That name
    # would then stand for ordreg's function or for a whole module, which the check has not seen.
    if expression.context.keys() != scope.keys():
        raise ValueError(f"{label} gives one of ordreg's own names another meaning")
    return replace(expression, label=label)


def _write_factor(factor: Factor) -> Record:
    """Without `Factor.probe`, which holds a few of the fitted rows."""
    return {
        **write_expression(factor.expression),
        "learned": [as_given(factor.state.get(key, {})) for key in factor.expression.state_keys],
        "columns": list(factor.names),
        "levels": None if factor.levels is None else list(factor.levels),
        "is_boolean": factor.is_boolean,
        "spans_constant": factor.spans_intercept,
        "anchors": list(factor.anchors),
        "is_rowwise": factor.is_rowwise,
    }


def _read_factor(record: Record, functions: Functions) -> Factor:
    expression = read_expression(record, functions)
    return Factor(
        expression,
        state=dict(zip(expression.state_keys, record["learned"], strict=True)),
        names=tuple(record["columns"]),
        levels=None if record["levels"] is None else tuple(record["levels"]),
        unused=(),
        contrasts=None,  # each term has its own codings
        spans_intercept=record["spans_constant"],
        is_boolean=record["is_boolean"],
        probe=None,
        anchors=tuple(record["anchors"]),
        needs_other_rows=not record["is_rowwise"],
    )


def _write_design(design: Design, kept: Bools, aliases: Aliases | None = None) -> Record:
    products: dict[Term, list[list[Record]]] = {}
    for piece in design.pieces:
        codings = [_write_coding(*pair) for pair in piece.codings.items()]
        products.setdefault(piece.term, []).append(codings)
    return {
        "factors": [_write_factor(factor) for factor in design.factors.values()],
        "terms": [
            {"factors": [factor.label for factor in term.factors], "products": own}
            for term, own in products.items()
        ],
        "kept": kept,
        "collinear": None if aliases is None else _write_aliases(aliases),
    }


def _read_design(record: Record, functions: Functions) -> Design:
    factors = {one["label"]: _read_factor(one, functions) for one in record["factors"]}
    pieces = []
    for one in record["terms"]:
        term = Term(tuple(factors[label].expression for label in one["factors"]))
        for product in one["products"]:
            pieces.append(Piece(term, {own["factor"]: _read_coding(own) for own in product}))
    check_width(width := sum(piece.width for piece in pieces))
    return Design(factors, tuple(pieces), shaped(record["kept"], width))


def _write_coding(label: str, coding: Coding) -> Record:
    return {
        "factor": label,
        "columns": list(coding.names),
        "column_of_level": coding.column_of_level,
        "contrasts": coding.matrix,
        "both_truths": coding.both_truths,
    }


def _read_coding(record: Record) -> Coding:
    names = tuple(record["columns"])
    return Coding(names, record["column_of_level"], record["contrasts"], record["both_truths"])


def _write_aliases(aliases: Aliases) -> Record:
    means, deviations = aliases.moments.means_and_deviations()
    return {"relations": aliases.relations, "means": means, "deviations": deviations}


class _SavedMoments(NamedTuple):
    """As much of `Moments` as `Aliases` asks for."""

    record: Record

    def relations(self, independent: Bools) -> Floats:
        return self.record["relations"]

    def means_and_deviations(self) -> tuple[Floats, Floats]:
        return self.record["means"], self.record["deviations"]


def _read_aliases(record: Record, design: Design, in_scale: bool) -> Aliases:
    whole = replace(design, keep=np.ones_like(design.keep))
    return Aliases(whole, cast(Moments, _SavedMoments(record)), design.keep, in_scale)
