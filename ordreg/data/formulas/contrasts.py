"""The columns that stand for a factor's levels. formulaic supplies the contrast matrices."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    PolyContrasts,
    SumContrasts,
    TreatmentContrasts,
)

from ordreg.data.codes import Ends
from ordreg.data.formulas.transforms import Sum
from ordreg.data.labels import positions_in
from ordreg.data.scales import is_non_answer, scale_ranks
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Floats, Ints


class Coding(NamedTuple):
    """A factor's columns. Treatment coding, the only kind that can be wide, needs no matrix."""

    names: tuple[str, ...]
    column_of_level: Ints | None = None  # -1 for the reference level
    matrix: Floats | None = None  # (levels, columns)
    both_truths: bool = False  # a boolean with a column for False and one for True


def contrast_coding(
    label: str, levels: Sequence[Hashable], contrasts: Any, reduced: bool, chosen_order: bool
) -> Coding:
    """`contrasts` is the second argument of `C`, or None. `reduced` leaves one column out."""
    if reduced and len(levels) == 1:
        return Coding((), matrix=np.empty((1, 0)))
    try:
        contrasts, order = _resolved(contrasts, list(levels), chosen_order)
        fields = contrasts.get_coding_column_names(order, reduced_rank=reduced)
        form = contrasts.get_factor_format(order, reduced_rank=reduced)
        names = tuple(form.format(name=label, field=field) for field in fields)
        if isinstance(contrasts, TreatmentContrasts):
            return Coding(names, np.array(positions_in(fields, levels, exact=True)))
        matrix = np.asarray(contrasts.get_coding_matrix(order, reduced_rank=reduced), dtype=float)
        return Coding(names, matrix=matrix[positions_in(order, levels, exact=True)])
    except IndexError as error:
        raise DataError(
            f"The contrasts of {label} must be one such as Sum or Treatment('a'), without "
            "quotes around it, or a matrix with a row for each level."
        ) from error
    except (ValueError, TypeError) as error:
        raise DataError(
            f"The contrasts of {label} do not suit its levels {listing(levels)}: {error}"
        ) from error


def non_answers(levels: Sequence[Hashable]) -> list[Hashable]:
    """A factor's levels such as `Refused` or -9. They may be real groups, but make no reference."""
    if all(type(level) is int for level in levels):
        return [int(code) for code in Ends.of(np.array(levels, dtype=float)).codes()]
    return [level for level in levels if is_non_answer(level)]


def _resolved(
    contrasts: Any, levels: list[Hashable], chosen_order: bool
) -> tuple[Contrasts, list[Hashable]]:
    """formulaic's contrasts, and the order in which to give them the levels."""
    if contrasts is None or isinstance(contrasts, type):
        contrasts = (contrasts or TreatmentContrasts)()
    if isinstance(contrasts, Sum):
        omitted = _level(levels, -1 if contrasts.omit is None else contrasts.omit)
        return SumContrasts(), [*(level for level in levels if level != omitted), omitted]
    if contrasts == TreatmentContrasts() and not chosen_order:
        odd = non_answers(levels)
        return TreatmentContrasts(next((x for x in levels if x not in odd), levels[0])), levels
    if isinstance(contrasts, TreatmentContrasts) and type(contrasts.base) in (int, str):
        return replace(contrasts, base=_level(levels, contrasts.base)), levels
    if isinstance(contrasts, PolyContrasts) and not chosen_order:
        return contrasts, _in_order_of_meaning(levels)
    return contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts), levels


def _level(levels: list[Hashable], given: Hashable) -> Hashable:
    """A level by itself or, as patsy allows, by its position."""
    if (place := positions_in(levels, [given], exact=type(given) is int)[0]) >= 0:
        return levels[place]
    if type(given) is int and -len(levels) <= given < len(levels):
        return levels[given]
    raise ValueError(f"{given!r} is not among them.")


def _in_order_of_meaning(levels: list[Hashable]) -> list[Hashable]:
    """A trend over `high, low, medium` would follow the alphabet."""
    ranks = scale_ranks(levels) if levels == sorted(map(str, levels)) else None
    if ranks is None or None in ranks:
        return levels
    return [levels[i] for i in np.argsort(np.array(ranks))]
