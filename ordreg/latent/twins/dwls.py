"""Twin models by diagonally weighted least squares, for more traits than a likelihood can take."""

from dataclasses import dataclass, field, replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.errors import DataError, OrdregError, listing
from ordreg.latent.items import ItemData
from ordreg.latent.least_squares import Discrepancy, LeastSquaresFit, Weights
from ordreg.latent.sample_statistics import SampleStatistics, sample_statistics
from ordreg.latent.twins.maximum import TwinMaximum, TwinModel
from ordreg.latent.twins.models import Detail, TwinModels
from ordreg.latent.twins.paths import Paths, admissible
from ordreg.latent.twins.sample import ZYGOSITIES, TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.newton import Evaluation
from ordreg.numerics.saddles import SaddleInformation

MAX_ORDINAL = 12  # answers of one family that full information takes
MAX_VARIABLES = 40


def models_for(sample: TwinSample, spec: TwinSpecification, estimator: str | None) -> TwinModels:
    """By default, full information wherever it can be had."""
    families = sample.families
    n_ordinal, n_variables = len(families.levels), families.y[0].size
    if n_variables > MAX_VARIABLES:
        raise DataError(
            f"A family has {n_variables} values, and the limit is {MAX_VARIABLES}. Use fewer "
            "traits or siblings."
        )
    too_many = f"A family has {n_ordinal} ordinal values, and full information takes {MAX_ORDINAL}."
    if estimator != "dwls" and n_ordinal <= MAX_ORDINAL:
        return TwinModels(sample)
    if estimator == "fiml":
        raise DataError(f"{too_many} Use fewer traits or siblings, or estimator='dwls'.")
    needs_likelihood = {
        "siblings": sample.has_siblings,
        "ascertainment=": sample.ascertainment is not None,
        "moderator=": sample.moderator is not None,
        "information=": families.error.any(),
        "bounded=True": spec.bounded,
    }
    for what in (what for what, present in needs_likelihood.items() if present):
        remedy = "Use estimator='fiml'." if n_ordinal <= MAX_ORDINAL else too_many
        raise OrdregError(f"estimator='dwls' cannot be combined with {what}. {remedy}")
    return LeastSquaresModels(sample)


@dataclass(frozen=True, eq=False)
class CurvedDiscrepancy(Discrepancy):
    """With the paths' own curvature, without which a path of zero has no information."""

    model: TwinModel

    def evaluate(self, point: Floats) -> Evaluation:
        here = super().evaluate(point)
        structure = self.model.structure
        layout = self.statistics.layout
        if structure.is_affine or not np.isfinite(here.value):
            return here
        # Ordinal variances are one already, so the statistics are the model's own covariances.
        pull = self.weights.times(self.statistics.values - self.implied(point))
        pull = pull.reshape(-1, layout.size)
        slopes = np.zeros((len(pull), layout.n_variables, layout.n_variables))
        continuous, k = np.arange(layout.n_ordinal, layout.n_variables), structure.size
        first, second = layout.pairs
        slopes[:, first, second] = pull[:, layout.spans["covariances"]]
        slopes[:, continuous, continuous] = pull[:, layout.spans["variances"]]
        information = here.information.corner
        information[:k, :k] -= structure.curvature(point[:k], slopes)
        return replace(here, information=SaddleInformation.dense(information))


@dataclass(frozen=True, eq=False)
class LeastSquaresModels(TwinModels):
    """Fitted to each kind of pair's thresholds, slopes and polychoric correlations."""

    _statistics: dict[Detail, SampleStatistics] = field(default_factory=dict)

    @property
    def why_wald(self) -> str:
        return "least-squares fit"

    def model(self, spec: TwinSpecification) -> TwinModel:
        """A covariate that co-twins share is one column, on which both have their slopes."""
        model, shared = super().model(spec), self._covariates(spec)[1]
        first, second = np.hsplit(model.slope_place, 2)
        places = np.where(shared, np.maximum(first, second), first), second[:, ~shared]
        return replace(model, slope_place=np.hstack(places))

    def _covariates(self, spec: TwinSpecification) -> tuple[Floats, Bools]:
        """Both twins' columns, and which covariates co-twins share."""
        families, kept = self.sample.families, self.locations(spec).columns
        x = np.where(families.present[..., None], families.x, families.x[:, ::-1])[..., kept]
        differs, kind = x[:, 0] != x[:, 1], self.kinds(spec)[1]
        by_kind = np.array([differs[kind == k].any(axis=0) for k in range(kind.max() + 1)])
        shared = ~np.asarray(by_kind.any(axis=0))
        if (partly := ~shared & ~by_kind.all(axis=0)).any():
            names = np.array(self.sample.covariates.names)[kept][partly].tolist()
            raise DataError(
                f"estimator='dwls' regresses each trait on both twins' covariates, but co-twins "
                f"differ in {listing(names)} in only some groups. If it is sex, take it out of the "
                "formula and pass sex=; otherwise use estimator='fiml'."
            )
        return np.hstack([x[:, 0], x[:, 1, ~shared]]), shared

    def statistics(self, spec: TwinSpecification) -> SampleStatistics:
        if (detail := self.detail(spec)) in self._statistics:
            return self._statistics[detail]
        sample, families, kind = self.sample, self.sample.families, self.kinds(spec)[1]
        # A design needs the families as they were sampled.
        rows: Ints | slice = slice(None)
        if sample.design is not None and sample.of_row is not None:
            rows = sample.of_row
        columns = []
        for person, t in zip(*families.variables, strict=True):
            trait, y = sample.traits[t], families.y[rows, person, t]
            name = f"{trait.name} of twin {person + 1}"
            if trait.levels:
                codes = np.nan_to_num(y, nan=-1).astype(np.intp)
                columns.append(Column(name, "ordered", codes, trait.levels))
                self._refuse_empty_levels(columns[-1], kind[rows], spec)
            else:
                columns.append(Column(name, "number", y))
        counts = families.weight if sample.design is None else sample.design.frequency
        items = ItemData(tuple(columns), counts, (), design=sample.design)
        x, shared = self._covariates(spec)
        own = np.array(sample.covariates.names, dtype=str)[self.locations(spec).columns]
        names = [*own.tolist(), *(f"{name} of the co-twin" for name in own[~shared])]
        self._statistics[detail] = sample_statistics(items, x[rows], kind[rows], names=names)
        return self._statistics[detail]

    def _refuse_empty_levels(self, column: Column, kind: Ints, spec: TwinSpecification) -> None:
        for k, dz in enumerate(self.kinds(spec)[0].dz):
            if (empty := column.take(kind == k).counts() == 0).any():
                raise DataError(
                    f"estimator='dwls' needs every level in every group, and in a group of "
                    f"{ZYGOSITIES[dz]} pairs {column.name} never has the level "
                    f"{listing(column.labels[j] for j in np.flatnonzero(empty))}. Merge rare "
                    "levels with levels=."
                )

    def _fit(self, spec: TwinSpecification) -> TwinMaximum | None:
        model = self.model(spec)
        statistics = self.statistics(spec)
        blocks, rest = self._start(spec)
        structure = model.structure
        if isinstance(structure.components, Paths):
            starts = structure.components.starts(admissible(self._direct(spec, blocks)))
        else:
            starts = [structure.nearest(structure.of_relatives(blocks))]
        discrepancy = CurvedDiscrepancy(model, statistics, Weights.of(statistics, "dwls"))
        tops = [discrepancy.maximize(np.concatenate([start, rest]), 1e-9) for start in starts]
        top = max(tops, key=lambda found: found.value + 1e-4 * found.converged)
        if not top.converged:
            return None
        fit = LeastSquaresFit(discrepancy, top.point)
        on_bound = structure.components.on_bound(top.point[: structure.size])
        covariance, variance = fit.errors
        return TwinMaximum(model, top.point, np.nan, covariance, False, on_bound, variance, fit)
