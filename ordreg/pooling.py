"""`ordreg.pool`, which knows every kind of fit."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from ordreg.core.pooled.result import Pooled
from ordreg.core.result import Result
from ordreg.errors import OrdregError, warn
from ordreg.latent.correlations.matrix_result import CorrelationMatrix
from ordreg.latent.correlations.pair_results import LatentCorrelation
from ordreg.latent.pooled import PooledCorrelation, PooledMatrix, PooledTwin
from ordreg.latent.sem.pooled import PooledSem
from ordreg.latent.sem.result import SemResult
from ordreg.latent.twins.result import TwinResult
from ordreg.regression.pooled.result import PooledFit
from ordreg.regression.results.base import Fit

_POOLED: dict[type, type[Pooled[Any]]] = {
    Fit: PooledFit,
    LatentCorrelation: PooledCorrelation,
    CorrelationMatrix: PooledMatrix,
    SemResult: PooledSem,
    TwinResult: PooledTwin,
}
_EXAMPLE = "pool([ordreg.fit(formula, d) for d in imputations])"


def pool(fits: Iterable[Result], *, df_complete: float | None = None) -> Any:
    """Combine one model's fits to several imputations of its data, by Rubin's rules.

    ordreg does not impute. The imputations must be random draws that allow for the imputer's own
    uncertainty, from a model that holds all the analysis's variables, the response too.

    Args:
        fits: Two or more results of `fit`, `multinomial`, `polychoric`, `polyserial`,
            `correlations`, `sem` or `twin`, all of one model.
        df_complete: The degrees of freedom that complete data would have. By default they are the
            sampling design's, and infinite without one. R's mice uses a fit's `df_resid`.

    Returns:
        A `PooledFit` for regressions, and else a `PooledCorrelation`, `PooledMatrix`,
        `PooledSem` or `PooledTwin`.

    Examples:
        >>> import ordreg
        >>> wine = ordreg.datasets.load("wine")
        >>> imputations = [wine.copy() for _ in range(3)]
        >>> for data, drawn in zip(imputations, [2, 3, 4]):
        ...     data.loc[0, "rating"] = drawn
        >>> pooled = pool([ordreg.fit("rating ~ temp + contact", d) for d in imputations])
        >>> list(pooled.tidy().columns[-2:])
        ['df', 'missing_information']
    """
    if isinstance(fits, str | pd.DataFrame) or not isinstance(fits, Iterable):
        raise OrdregError(f"pool takes a list of fits, one for each imputation: {_EXAMPLE}.")
    each = tuple(fits.values() if isinstance(fits, Mapping) else fits)
    kinds = [pooled_kind(fit, number) for number, fit in enumerate(each, start=1)]
    if len(each) < 2:
        raise OrdregError(
            f"pool needs fits to two or more imputations, and got {len(each)}. One imputation "
            "cannot show how uncertain its values are."
        )
    for number, fit in enumerate(each, start=1):
        if type(fit) is not type(each[0]):
            raise OrdregError(
                f"Fits 1 and {number} are of different kinds, {type(each[0]).__name__} and "
                f"{type(fit).__name__}, so they cannot be pooled."
            )
    is_number = isinstance(df_complete, Real) and not isinstance(df_complete, bool)
    if df_complete is not None and not (is_number and df_complete > 0):
        raise OrdregError(f"df_complete must be a positive number, not {df_complete!r}.")
    pooled = kinds[0](each, df_complete)
    for caution in pooled._cautions:
        warn(caution)
    return pooled


def pooled_kind(fit: object, number: int) -> type[Pooled[Any]]:
    for kind, pooled in _POOLED.items():
        if isinstance(fit, kind):
            return pooled
    raise OrdregError(
        "pool takes results of fit, multinomial, polychoric, polyserial, correlations, sem or "
        f"twin, and item {number} is of type {type(fit).__name__}. Write {_EXAMPLE}."
    )
