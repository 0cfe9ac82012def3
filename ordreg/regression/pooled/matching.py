"""What regressions must share in order to be pooled, and what may differ with a caution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ordreg.data.formulas.factors import Factor
from ordreg.errors import DataError
from ordreg.regression.estimate import Estimate
from ordreg.regression.sample import Description


def identity(estimate: Estimate) -> dict[str, Any]:
    """Each aspect of a fit that no imputation should change."""
    description = estimate.description
    predictors, options = description.predictors, description.options
    references = predictors.x.reference_levels() | predictors.w.reference_levels()
    references |= predictors.z.reference_levels()
    aspects: dict[str, Any] = {
        "response": description.response,
        "levels": description.levels,
        "model": f"[{estimate.variant}]",
        "parameters": tuple(estimate.names),
        "reference levels": tuple(f"{name} = {level}" for name, level in references.items()),
        "scores": repr(options.scores),
        "offset=": options.offset,
        "freq_weights=": options.freq_weights,
        "subpop=": options.subpop,
        "survey design": repr(options.plan.survey),
    }
    if options.subpop is None:  # imputed values may decide who belongs to a subpopulation
        aspects["number of observations"] = description.nobs
        aspects["number of clusters"] = description.variance.n_clusters
        aspects["number of strata"] = description.variance.n_strata
        aspects["correction for few clusters"] = description.variance.few_clusters
    return aspects


def refuse_other_support(estimates: Sequence[Estimate]) -> None:
    """Fits to the same censored response may each leave out other levels."""
    descriptions = [estimate.description for estimate in estimates]
    same_response = len({one.declared_levels for one in descriptions}) == 1
    censored = all(one.has_ranges for one in descriptions)
    if censored and same_response and len({one.levels for one in descriptions}) > 1:
        raise DataError(
            f"The fits give no mass to different levels of {descriptions[0].response!r}, so they "
            "have different thresholds and cannot be pooled. Their slopes are comparable: apply "
            "Rubin's rules to those rows of each fit's tidy()."
        )


def relearned(descriptions: Sequence[Description]) -> list[Factor]:
    """The factors whose centres, knots or anchors depend on imputed values."""
    first, *others = (
        [*one.predictors.x.factors.values(), *one.predictors.z.factors.values()]
        for one in descriptions
    )
    found = {}
    for other in others:
        for ours, theirs in zip(first, other, strict=False):
            if not (_alike(ours.state, theirs.state) and _alike(ours.anchors, theirs.anchors)):
                found[ours.label] = ours
    return list(found.values())


def _alike(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping):
        return a.keys() == b.keys() and all(_alike(a[key], b[key]) for key in a)
    a, b = np.asarray(a), np.asarray(b)
    if a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f":
        return np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
    return np.array_equal(a, b)
