"""Fit a cumulative-link model to a sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from ordreg.errors import DataError, OrdregError, listing
from ordreg.numerics.arrays import Bools, Floats, chunks
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.nesting import express_in
from ordreg.numerics.profile import profile_limits
from ordreg.regression.estimate import Estimate, TermParameters
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.sample import Description, Sample
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Problem
from ordreg.regression.solving.solve import Solution, fit_rows
from ordreg.sampling.resampling import refit_rows
from ordreg.sampling.sandwich import sandwich

MAX_NONPARALLEL = 2_000  # non-parallel coefficients plus thresholds
MAX_SYMMETRIC_LEVELS = 1_000
MAX_SANDWICH_LEVELS = 10_000


@dataclass(frozen=True, eq=False)
class CumulativeEstimate(Estimate):
    family: Cumulative
    solution: Solution

    @classmethod
    def of(cls, sample: Sample, solution: Solution) -> Self:
        return cls(
            description=sample.description,
            in_memory=sample,
            family=solution.coordinates.model,
            params=solution.params,
            names=parameter_names(sample.description),
            covariance=sample_covariance(sample, solution),
            llf=solution.llf,
            n_params=solution.coordinates.size,
            iterations=solution.iterations,
            solution=solution,
        )

    @property
    def title(self) -> str:
        model = self.family
        kind = "non-parallel" if not model.n_x else "partly non-parallel"
        extras = [kind] * bool(model.n_w) + ["with scale terms"] * bool(model.n_z)
        if model.link.name == "logit" and not extras:
            extras = ["proportional odds"]
        return f"Cumulative {model.link.name} model" + (f" ({', '.join(extras)})" if extras else "")

    @property
    def variant(self) -> str:
        spec, model = self.description.specification, self.family
        parts = [model.link.name, *[model.thresholds] * (model.thresholds != "flexible")]
        for option, terms in (("nonparallel", spec.nonparallel), ("scale", spec.scale)):
            parts += [f"{option} {' + '.join(term.label for term in terms)}"] * bool(terms)
        return ", ".join(parts)

    @property
    def log_odds_ratios(self) -> slice | str:
        if self.family.link.name != "logit":
            return f"with the {self.family.link.name} link"
        if self.family.n_z:
            return "with scale terms, where the ratio differs from row to row"
        return slice(self.family.layout.gamma.stop)

    @property
    def reading(self) -> str:
        model, description = self.family, self.description
        if not model.n_x + model.n_w + model.n_z:
            return ""
        top = description.level_names[-1]
        text = f"A positive coefficient moves {description.response} up, toward {top}."
        if model.link.name == "logit" and not model.n_z:
            text += " Its exponential is the odds ratio of a higher level."
        return text + " A positive scale coefficient widens the latent distribution." * bool(
            model.n_z
        )

    @property
    def sections(self) -> dict[str, slice]:
        at, structure = self.family.layout, self.family.thresholds
        thresholds = "Thresholds" + f" ({structure})" * (structure != "flexible")
        return {
            "Slopes": at.beta,
            "Non-parallel slopes": at.gamma,
            "Log scale": at.zeta,
            thresholds: at.tau,
        }

    @cached_property
    def terms(self) -> tuple[TermParameters, ...]:
        predictors, at = self.description.predictors, self.family.layout
        n_cuts, n_free = self.family.n_levels - 1, len(self.solution.coordinates.structure.free)
        found = {}
        for design, start, each, free in (
            (predictors.x, 0, 1, 1),
            (predictors.w, at.gamma.start, n_cuts, n_free),
            (predictors.z, at.zeta.start, 1, 1),
        ):
            in_scale = design is predictors.z
            for term, columns in design.term_columns.items():
                indices = start + (each * columns[:, None] + np.arange(each)).ravel()
                label = "scale: " * in_scale + term.label
                found[term] = TermParameters(label, term, in_scale, indices, free * len(columns))
        return tuple(found[term] for term in (*predictors.terms, *predictors.z.term_columns))

    @cached_property
    def llnull(self) -> float:
        flexible = self.solution.coordinates.basis is None
        if flexible and self.description.options.offset is None:
            return self.sample.marginal_llf
        return self.llf_without(np.arange(len(self.params)) < self.family.layout.tau.start)

    @cached_property
    def null_thresholds(self) -> Floats:
        """Those of the model without predictors, which keeps the offset and their structure."""
        return self.fit_without(np.arange(len(self.params)) < self.family.layout.tau.start)[
            1
        ].params

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return (*self.description.notes, *self.cautions)

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """What the fit warns of."""
        cautions = [crossing_note(self.n_crossed)] if self.n_crossed else []
        if len(flat := self.solution.flat_thresholds()):
            names = listing(self.description.cutpoint_names[j] for j in flat)
            cautions.append(
                f"The data do not determine the threshold {names}: the likelihood is flat in it, "
                "because a row lies far from its level. The other estimates hold. diagnose() "
                "names that row if it sways them."
            )
        return tuple(cautions)

    @cached_property
    def n_crossed(self) -> int:
        """The fitted rows for which non-parallel curves cross."""
        if not self.family.n_w:
            return 0
        rows = self.sample.rows
        parts = chunks(len(rows), rows.stored_width + self.family.n_levels)
        return sum(self.family.crossed(self.params, rows.take(part)) for part in parts)

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        if self.method != "ml":
            return super().profile(indices, z)
        sample, solution = self.sample, self.solution
        problem = Problem.of(solution.coordinates, sample.rows, sample.y, sample.weighting.weights)
        return profile_limits(problem, solution.point, indices, z)

    @property
    def refits_without_levels(self) -> bool:
        flexible = self.solution.coordinates.structure.basis is None
        return self.method == "ml" and flexible and not self.family.n_w

    def refit(self, weights: Floats) -> Floats:
        if self.method != "ml":
            return super().refit(weights)
        sample, solution = self.sample, self.solution
        return refit_rows(solution.coordinates, solution.point, sample.rows, sample.y, weights)

    def llf_without(self, dropped: Bools) -> float:
        return self.fit_without(dropped)[1].llf

    def fit_without(self, dropped: Bools) -> tuple[Rows, Solution]:
        """The columns that are left when some whole terms are dropped, and the fit to them."""
        sample, model = self.sample, self.family
        in_x, in_w, in_z, _ = model.layout.split(~dropped)
        keep = (in_x, in_w[:, 0], in_z)
        x, w, z = map(Matrix.select, (sample.rows.x, sample.rows.w, sample.rows.z), keep)
        rows = Rows(x, w, z, sample.rows.offset)
        smaller = Cumulative.of(model.link, model.n_levels, rows, model.thresholds)
        of_x, of_w, of_z = (m.select(kept) for m, kept in zip(sample.moments, keep, strict=True))
        coordinates = Coordinates.from_moments(smaller, of_x, of_w, of_z, _mean_offset(rows))
        names = [name for name, gone in zip(self.names, dropped, strict=True) if not gone]
        return rows, fit_rows(coordinates, rows, sample.y, sample.weighting.weights, names=names)

    def subspace(self, smaller: Estimate) -> Floats | None:
        if type(smaller) is not type(self):
            return None
        assert isinstance(smaller, CumulativeEstimate)
        return cumulative_subspace(
            self.solution.coordinates,
            self.sample.rows,
            smaller.solution.coordinates,
            smaller.sample.rows,
        )


def as_cumulative(estimate: Estimate, call: str) -> CumulativeEstimate:
    """The estimate, for a call that needs the cumulative likelihood of independent rows."""
    if not isinstance(estimate, CumulativeEstimate):
        raise OrdregError(f"{call} does not apply to this kind of fit: {estimate.title}.")
    return estimate


def cumulative_subspace(
    big: Coordinates, big_rows: Rows, small: Coordinates, small_rows: Rows
) -> Floats | None:
    """`Estimate.subspace` for two cumulative models of the same rows."""
    a, b = (np.zeros(1) if r.offset is None else r.offset for r in (big_rows, small_rows))
    if big.model.link.name != small.model.link.name or not np.allclose(a, b, rtol=1e-12, atol=0):
        return None
    k = big.model.n_levels - 1
    same_cuts = np.array_equal(big.structure.free, small.structure.free)
    if not same_cuts and len(small.structure.free) >= len(big.structure.free):
        return None
    parallel = express_in(Matrix.side_by_side([big_rows.x, big_rows.w]), small_rows.x)
    free, scale = express_in(big_rows.w, small_rows.w), express_in(big_rows.z, small_rows.z)
    if parallel is None or free is None or scale is None:
        return None
    if small.model.n_z and np.ptp(a) and _is_shifted(big_rows.z.dot(scale), small_rows.z):
        return None
    n_x, basis = big.model.n_x, small.structure.basis
    location = np.vstack([parallel[:n_x], parallel[n_x:].repeat(k, axis=0)])
    if small.model.n_w:
        slopes = np.kron(free, np.eye(k) if basis is None else basis)
        location = np.hstack([location, np.pad(slopes, ((n_x, 0), (0, 0)))])
    return block_diag(location, scale, *([] if same_cuts else [basis]))


def _is_shifted(spanning: Floats, z: Matrix) -> bool:
    """Whether z needs a constant too. That rescales the latent variable, but not an offset."""
    columns = z.toarray()
    left = columns - spanning @ np.linalg.lstsq(spanning, columns, rcond=None)[0]
    return bool((np.abs(left).max(axis=0) > 1e-6 * columns.std(axis=0)).any())


def crossing_note(count: int) -> str:
    rows = "1 row, whose" if count == 1 else f"{count:,} rows, whose"
    return (
        f"The non-parallel curves cross for {rows} cumulative probabilities are sorted so that no "
        "probability is negative."
    )


def cumulative_model(description: Description, link: Link, thresholds: str) -> Cumulative:
    """The model for these data, if it is within the size limits."""
    predictors, n_levels = description.predictors, len(description.levels)
    n_x, n_w, n_z = (len(design.names) for design in (predictors.x, predictors.w, predictors.z))
    remedy = "Merge levels with levels=, or"
    if n_w and (n_w + 1) * (n_levels - 1) > MAX_NONPARALLEL:
        raise DataError(
            f"{n_w:,} non-parallel columns and {n_levels:,} levels make "
            f"{(n_w + 1) * (n_levels - 1):,} "
            f"slopes and thresholds; the limit is {MAX_NONPARALLEL:,}. {remedy} free fewer terms."
        )
    if thresholds == "symmetric" and n_levels > MAX_SYMMETRIC_LEVELS:
        raise DataError(
            f"Symmetric thresholds take at most {MAX_SYMMETRIC_LEVELS:,} levels, and the response "
            f"has {n_levels:,}. {remedy} use flexible thresholds."
        )
    if (reason := description.options.sandwich_reason) and n_levels > MAX_SANDWICH_LEVELS:
        raise DataError(
            f"A fit with {reason} takes at most {MAX_SANDWICH_LEVELS:,} levels, and the response "
            f"has {n_levels:,}. {remedy} round the response."
        )
    return Cumulative(link, n_levels, n_x, n_w, n_z, thresholds)


def parameter_names(description: Description) -> tuple[str, ...]:
    predictors, cutpoints = description.predictors, description.cutpoint_names
    return (
        *predictors.x.names,
        *(f"{name} @ {cutpoint}" for name in predictors.w.names for cutpoint in cutpoints),
        *(f"scale: {name}" for name in predictors.z.names),
        *cutpoints,
    )


def sample_coordinates(sample: Sample, model: Cumulative) -> Coordinates:
    return Coordinates.from_moments(model, *sample.moments, _mean_offset(sample.rows))


def sample_covariance(sample: Sample, solution: Solution) -> Covariance:
    """The inverse information, or the sandwich where the sampling calls for one."""
    if not sample.weighting.uses_sandwich:
        return solution.covariance()
    model, params = solution.coordinates.model, solution.params
    return sandwich(
        solution.covariance(),
        lambda rows: model.scores(params, sample.rows.take(rows), sample.y[rows]),
        sample.weighting,
    )


def fit_cumulative(
    sample: Sample, link: Link, thresholds: str = "flexible", kind: type[Problem] = Problem
) -> CumulativeEstimate:
    """Maximum likelihood."""
    description = sample.description
    model, names = cumulative_model(description, link, thresholds), parameter_names(description)
    coordinates = sample_coordinates(sample, model)
    weights = sample.weighting.weights
    solution = fit_rows(coordinates, sample.rows, sample.y, weights, names=names, kind=kind)
    return CumulativeEstimate.of(sample, solution)


def _mean_offset(rows: Rows) -> float | None:
    return None if rows.offset is None else float(rows.offset.mean())
