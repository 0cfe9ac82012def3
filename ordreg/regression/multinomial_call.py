"""The entry point for multinomial regression."""

from collections.abc import Mapping, Sequence
from typing import Any

from ordreg.errors import OrdregError
from ordreg.regression.multinomial_estimate import fit_multinomial
from ordreg.regression.options import Options, refuse_keywords
from ordreg.regression.results.multinomial import MultinomialFit
from ordreg.regression.sample import read_sample


def multinomial(
    formula: str,
    data: Any,
    *,
    levels: Sequence[Any] | None = None,
    missing: Any = None,
    scores: Sequence[float] | Mapping[Any, float] | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    robust: bool = False,
    **unknown: Any,
) -> MultinomialFit:
    """Fit a baseline-category logit model, whose levels need no order.

        log(P(Y = j | x) / P(Y = baseline | x)) = alpha_j + x'beta_j

    Args:
        formula: Such as `"warm ~ male + age"`. It is code: never build it from untrusted text.
        data: A pandas, polars or pyarrow frame, or a dict of columns.
        levels: The levels, with the baseline first. A tuple merges levels. By default they keep
            their known order, or else that of their categories or of the alphabet.
        missing: Values to treat as missing: one list for all of the model's variables, or a dict
            of lists by column. An empty list says that all of a column's values are real.
        scores: The number that each level counts as in a mean, as a list or a dict by level.
        freq_weights: A column of counts of identical rows.
        sampling_weights: A column of survey weights. Standard errors become design-based.
        cluster: A column whose groups of rows may be correlated.
        strata: A column of sampling strata. Clusters are taken as nested in them.
        robust: Whether to use sandwich standard errors even without the options above.
        **unknown: Refused, with the nearest valid name.

    Raises:
        DataError: The data or the formula cannot be used as they are.
        SeparationError: The estimates would be infinite.

    Examples:
        >>> import ordreg
        >>> housing = ordreg.datasets.load("housing")
        >>> m = ordreg.multinomial("Sat ~ Infl + Type + Cont", housing, freq_weights="Freq")
        >>> round(m.llf, 2)
        -1735.04
    """
    refuse_keywords(multinomial, unknown)
    options = Options(
        levels=levels,
        missing=missing,
        scores=scores,
        freq_weights=freq_weights,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        robust=robust,
    )
    sample = read_sample(formula, data, options, ordered=False)
    if sample.group is not None:
        raise OrdregError(
            "A multinomial model takes no random intercept. Remove it from the formula, and pass "
            f"cluster={sample.group.name!r} for standard errors that allow for the groups."
        )
    return MultinomialFit(fit_multinomial(sample))
