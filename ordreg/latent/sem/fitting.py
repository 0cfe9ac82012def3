"""From a specification to its estimates, by least squares or by marginal likelihood."""

from dataclasses import replace

import numpy as np

from ordreg.errors import DataError, OrdregError, warn
from ordreg.latent.least_squares import Discrepancy, LeastSquaresFit
from ordreg.latent.sem import faults
from ordreg.latent.sem.estimate import LeastSquaresEstimate, MarginalEstimate, SemEstimate
from ordreg.latent.sem.marginal import MarginalLikelihood, refuse_unsuited
from ordreg.latent.sem.paths import PathModels
from ordreg.latent.sem.reversed_items import check_reversals
from ordreg.latent.sem.rough import rough_discrepancy
from ordreg.latent.sem.search import INVALID_START, highest_likelihood, lowest_discrepancy
from ordreg.latent.sem.specification import SemSpecification
from ordreg.latent.sem.start import starting_point
from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import LINKS, Link

MAX_PARAMETERS = 3000


def fit_model(
    specification: SemSpecification,
    estimator: str,
    link: str = "probit",
    equal: str = "",
    quadrature: int | None = None,
    remedy: str = "",
) -> SemEstimate:
    """Refuse a model that is not identified, fit it, and warn of an improper solution.

    `equal` describes the constraints in words, and `remedy` is added to a Heywood case's own.
    """
    if not 0 < specification.size <= MAX_PARAMETERS:
        raise OrdregError(
            f"The model has {specification.size:,} free parameters, and needs 1 to "
            f"{MAX_PARAMETERS:,}."
        )
    estimate: SemEstimate
    if estimator == "ml":
        estimate, warnings = _by_likelihood(specification, LINKS[link], quadrature)
    else:
        estimate, warnings = _by_least_squares(specification, estimator)
    cases = faults.heywood_cases(specification, estimate.solved)
    warnings += [f"{case} {remedy}".strip() for case in cases]
    for message in warnings:
        warn(message)
    notes = (*warnings, *specification.sample.items.notes, *estimate.notes)
    return replace(estimate, equal=equal, notes=notes)


def _by_least_squares(
    specification: SemSpecification, estimator: str
) -> tuple[LeastSquaresEstimate, list[str]]:
    models, statistics = PathModels.of(specification), specification.sample.statistics
    warnings, notes = faults.pair_findings(specification.sample)
    warnings += check_reversals(specification, statistics)
    discrepancy = Discrepancy.of(models, statistics, estimator)
    point = lowest_discrepancy(specification, discrepancy, _start(specification, discrepancy)[0])
    shared = specification, models, point, estimator, LINKS["probit"], "", tuple(notes)
    return LeastSquaresEstimate(*shared, LeastSquaresFit(discrepancy, point)), warnings


def _by_likelihood(
    specification: SemSpecification, link: Link, quadrature: int | None
) -> tuple[MarginalEstimate, list[str]]:
    models = PathModels.of(specification)
    likelihood = MarginalLikelihood.of(specification, models, link)
    refuse_unsuited(specification, likelihood, quadrature)
    discrepancy = rough_discrepancy(specification.sample, models)
    start, information = _start(specification, discrepancy)
    units = faults.natural_units(information, specification.sample.nobs)
    likelihood = replace(likelihood, units=units)
    warnings = check_reversals(specification, discrepancy.statistics)
    found = highest_likelihood(specification, likelihood, discrepancy, start, quadrature)
    if not found.is_confirmed:
        warnings.append(
            f"Some items are so sharp that {found.likelihood.n_nodes} nodes may be too few. "
            'Compare with estimator="dwls".'
        )
    return MarginalEstimate(specification, models, found.point, "ml", link, "", (), found), warnings


def _start(specification: SemSpecification, discrepancy: Discrepancy) -> tuple[Floats, Floats]:
    """The starting point of a model that is identified, and the information there."""
    start = starting_point(specification, discrepancy.statistics)
    found = discrepancy.evaluate(start)
    if not np.isfinite(found.value):
        raise DataError(INVALID_START)
    faults.refuse_unidentified(specification, discrepancy, start, found.information.corner)
    return start, found.information.corner
