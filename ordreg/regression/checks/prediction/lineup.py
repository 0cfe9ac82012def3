"""The models that a fit is compared with, built from its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.prediction.rivals import LeastSquaresRival, LikelihoodRival, Rival
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.families.choice import FAMILIES, choose_family
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Sample
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.start import subsample_start


class _Columns(NamedTuple):
    """Columns for the fit's rows, with the moments of their x, w and z."""

    rows: Rows
    moments: Sequence[Moments]


class Rivals:
    """A fit's own model, `ordinal`, and its rivals. Each is built when it is first asked for.

    A rival gets every column of the fit. What it cannot take in the fit's way, such as a scale
    term or an offset, it takes as a predictor.
    """

    def __init__(self, estimate: OrdinalEstimate) -> None:
        self.estimate = estimate
        self._built: dict[str, Rival] = {}
        self._likelihoods: dict[Rows, Likelihood] = {}

    @property
    def names(self) -> list[str]:
        """The models of a comparison, from the simplest to the freest."""
        fitted = self.estimate.family
        others = [name for name in FAMILIES if name != fitted.name]
        # Freed entirely, a case of the multinomial model would be that model again.
        freed = [] if fitted.within_multinomial else ["nonparallel"]
        return ["null", "linear", "ordinal", *others, *freed, "multinomial"]

    @cached_property
    def per_weight(self) -> float:
        """Observations for each unit of weight. It frees a log-likelihood of the weights' unit."""
        weights = self.estimate.sample.design.weights
        return 1.0 if weights is None else self.estimate.nobs / float(weights.sum())

    def __getitem__(self, name: str) -> Rival:
        """One of `names`.

        Raises:
            DataError: The model is past a size limit.
            ConvergenceError: No start was found.
        """
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def by_family(self, name: str) -> LikelihoodRival:
        """The model of one family, which may be the fit's own, or the multinomial."""
        rival = self["ordinal" if name == self.estimate.family.name else name]
        assert isinstance(rival, LikelihoodRival)
        return rival

    def like_the_fit(self, arguments: Mapping[str, Any]) -> LikelihoodRival:
        """The model that these options of `fit` choose."""
        options, columns = FAMILIES[arguments["family"]].options, self._own
        if not options >= self.options_used - {"thresholds"}:
            columns = self._parallel if "offset" in options else self._without_offset
        shape = Shape.of(self.estimate.family.n_levels, columns.rows)
        return self._by_likelihood(choose_family(**arguments)(shape), columns)

    @property
    def options_used(self) -> set[str]:
        """Those of the fit's options, apart from its link, that some families do not take."""
        fitted, rows = self.estimate.family, self._own.rows
        used = {
            "nonparallel": rows.w.width > 0,
            "scale": rows.z.width > 0,
            "offset": rows.offset is not None,
            "thresholds": fitted.structure.basis is not None,
        }
        return {option for option in used if used[option]}

    def _build(self, name: str) -> Rival:
        fitted, none = self.estimate.family, _Columns(*self.estimate.sample.without_columns())
        n_levels = fitted.n_levels
        match name:
            case "null":
                return self._by_likelihood(fitted.reshaped(Shape(n_levels)), none)
            case "linear":
                return self._least_squares()
            case "ordinal":
                return self._by_likelihood(fitted, self._own, self.estimate.solution.point)
            case "nonparallel":
                rows = replace(none.rows, w=self._parallel.rows.x)
                moments = [none.moments[0], self._parallel.moments[0], none.moments[2]]
                family = replace(fitted, thresholds="flexible").reshaped(Shape.of(n_levels, rows))
                return self._by_likelihood(family, _Columns(rows, moments))
            case "multinomial":
                columns = self._without_offset
                return self._by_likelihood(Multinomial(n_levels, columns.rows.x.width), columns)
        link = fitted.link.name if "link" in FAMILIES[name].options else "logit"
        return self.like_the_fit({"family": name, "link": link})

    def _by_likelihood(
        self, family: Family, columns: _Columns, start: Floats | None = None
    ) -> LikelihoodRival:
        family.check_size()
        (rows, moments), sample = columns, self.estimate.sample
        if rows not in self._likelihoods:  # models with the same columns share their one copy
            coordinates = Coordinates.from_moments(family, moments, rows.mean_offset)
            self._likelihoods[rows] = Likelihood.of(
                coordinates, rows, sample.y, sample.design.weights
            )
        likelihood = self._likelihoods[rows].with_family(family)
        try:
            start = subsample_start(likelihood) if start is None else start
            start = likelihood.first_start() if start is None else start
        except ConvergenceError:
            raise ConvergenceError("the data do not identify it") from None
        family, start = family.best_scaled(start)
        size = likelihood.coordinates.size
        return LikelihoodRival(
            family, rows, size, self._weights, likelihood.with_family(family), start
        )

    def _least_squares(self) -> Rival:
        (rows, moments), sample = self._without_offset, self.estimate.sample
        return LeastSquaresRival(
            Cumulative.of(LINKS["probit"], self.estimate.family.n_levels, rows),
            rows,
            rows.x.width + 2,
            self._weights,
            sample.y,
            moments[0].conditioner(),
            _scores(sample),
        )

    @cached_property
    def _weights(self) -> Floats:
        return self.estimate.sample.design.weights_or_ones

    @cached_property
    def _own(self) -> _Columns:
        return _Columns(self.estimate.sample.rows, self.estimate.sample.moments)

    @cached_property
    def _parallel(self) -> _Columns:
        """Non-parallel and scale terms as plain predictors."""
        rows = self._own.rows
        if not rows.w.width and not rows.z.width:
            return self._own
        return _independent(rows.matrices, rows.offset)

    @cached_property
    def _without_offset(self) -> _Columns:
        """The offset as one more of those."""
        rows = self._parallel.rows
        if rows.offset is None:
            return self._parallel
        return _independent([rows.x, Matrix.from_array(rows.offset[:, None])], None)


def _independent(parts: Sequence[Matrix], offset: Floats | None) -> _Columns:
    """All these columns as x, less any that the others make up."""
    matrix = Matrix.side_by_side(parts)
    moments, of_none = Moments.of(matrix), Moments.of(Matrix.empty(matrix.n_rows))
    keep = moments.independent()
    rows = Rows.parallel(matrix.select(keep), offset)
    return _Columns(rows, [moments.select(keep), of_none, of_none])


def _scores(sample: Sample) -> Floats:
    """The levels' own numbers if they run one way, and else even steps."""
    scores = sample.description.scores.values
    scores = scores * np.sign(scores[-1] - scores[0])
    if not (np.diff(scores) > 0).all():
        scores = np.arange(len(scores), dtype=float)
    return (scores - scores.mean()) / scores.std()
