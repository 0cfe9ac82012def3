"""One variable's own regression on the covariates, from which joint fits start."""

from collections.abc import Sequence
from itertools import compress

from ordreg.errors import DataError, SeparationError, listing
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.solve import fit_rows


def refuse_collinear(x: Matrix, names: Sequence[str], variable: str) -> None:
    """Refuse covariates whose slopes are not determined by the rows that have a variable."""
    if lost := list(compress(names, ~Moments.of(x).independent())):
        raise DataError(
            f"Where {variable!r} is observed, {listing(lost)} is constant or collinear with "
            "other covariates. Remove it from the model."
        )


def probit_regression(
    rows: Rows, codes: Ints, weights: Floats, names: Sequence[str], whose: str
) -> Floats:
    """The slopes and then the thresholds, for codes whose every level occurs.

    `whose` names the variable in an error, as in `Item 'q1'`.
    """
    coordinates = Coordinates.of(Cumulative.of(LINKS["probit"], int(codes.max()) + 1, rows), rows)
    try:
        return fit_rows(coordinates, rows, codes, weights, names=names).params
    except SeparationError as error:
        raise SeparationError(f"{whose}: {error}") from None
