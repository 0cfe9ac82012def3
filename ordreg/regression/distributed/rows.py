"""Checked rows that stay in their partitions, and sums over them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.distributed.ordering import in_ranges
from ordreg.data.distributed.partitions import Partitions, add_each
from ordreg.data.distributed.tallies import LabelCounts
from ordreg.data.formulas.predictors import coded_like
from ordreg.data.frames import Frame
from ordreg.data.summaries import Summary
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats, add_by_key
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.regression.distributed.census import Raw, add_groups, groups_of
from ordreg.regression.fitted_rows import FittedRows, Value
from ordreg.regression.options import Specification
from ordreg.regression.sample import Description, Sample
from ordreg.sampling import sandwich
from ordreg.sampling.design import SamplingDesign, Stage
from ordreg.sampling.few_clusters import BiasReduced
from ordreg.sampling.sandwich import Outcomes, Scores

MAX_GROUP_CELLS = 10**8  # clusters or strata x parameters
FEW_PARTITIONS = 12  # enough to stand for all, where a sample of the rows will do
_OTHER_ROWS = "The frame gave other rows when it was read again. Persist it, and fit again."


class Part(NamedTuple):
    """The rows of one partition that a fit uses."""

    sample: Sample  # whose design has the weights alone
    roles: Mapping[str, Column]  # clusters and strata, by the partition's own labels


@dataclass(frozen=True, eq=False)
class Reader:
    """What a partition must know of all the others."""

    spec: Specification
    variables: Mapping[str, Column]  # each one's kind and labels, without rows
    level_of: Mapping[Hashable, int]
    mean_sampling_weight: float

    def columns(self, frame: Frame) -> tuple[dict[str, Column], Floats | None] | None:
        """The usable rows, coded as in every partition, with any frequency weights; or None."""
        raw = Raw.of(self.spec, frame).only_usable()
        return (self.coded(raw), raw.weights()[0]) if len(raw.response) else None

    def part(
        self, description: Description, moments: tuple[Moments, Moments, Moments], frame: Frame
    ) -> Part | None:
        every = Raw.of(self.spec, frame)
        raw, used = every.only_usable(), every.usable
        if not (n_rows := len(raw.response)):
            return None
        response = raw.response.labelled()
        y = np.array([self.level_of.get(label, -1) for label in response.labels])[response.values]
        if y.min() < 0:
            raise DataError(_OTHER_ROWS)
        (frequency, sampling), columns = raw.weights(), self.coded(raw)
        scaled = None if sampling is None else sampling / self.mean_sampling_weight
        sample = Sample(
            description,
            y,
            description.predictors.rows(columns, n_rows),
            SamplingDesign(n_rows, frequency, scaled),
            {name: columns[name] for name in description.predictors.variables},
            groups={},
            group_weights={},
            moments=moments,
            index=frame.index if used is None else frame.index[used],
            positions=used,
            source=frame.with_missing(self.spec.missing),
        )
        return Part(sample, raw.roles)

    def coded(self, raw: Raw) -> dict[str, Column]:
        return {name: coded_like(raw.columns[name], like) for name, like in self.variables.items()}


@dataclass(frozen=True, eq=False)
class PartitionedSample(FittedRows):
    """It holds the caller's lazy frame, which each sum reads again."""

    description: Description
    data: Any
    frames: Partitions  # of the columns that the model reads
    reader: Reader
    moments: tuple[Moments, Moments, Moments]  # of x, w and z
    level_weights: Floats
    mean_offset: float | None
    groups: pd.MultiIndex  # the strata and clusters
    design: SamplingDesign  # with one row for each of `groups`

    @property
    def weight(self) -> float:
        return float(self.level_weights.sum())

    def parts(self, also: Sequence[str] = ()) -> Partitions:
        """Of `Part`s, which can give the further columns `also`."""
        frames = frames_of(self.reader.spec, self.data, also) if also else self.frames
        return frames.then(partial(self.reader.part, self.description, self.moments))

    def total(
        self,
        function: Callable[[Sample], Value],
        add: Callable[[Value, Value], Value],
        also: Sequence[str] = (),
    ) -> Value:
        return self._total(lambda part: function(part.sample), add, also)

    def in_order(self, function: Callable[[Sample], Floats]) -> Iterator[Floats]:
        return in_ranges(self.parts().then(lambda part: function(part.sample)))

    def summary(self, name: str) -> Summary:
        return self._summaries[name]

    def labels_of(self, name: str) -> tuple[Hashable, ...]:
        def counted(part: Sample) -> LabelCounts:
            column = part.column(name)
            return LabelCounts.of(column.take(~column.missing()), None, None, labelled=True)

        return self.total(counted, add, [name]).tally().labelled().labels

    def covariance(
        self,
        bread: Covariance,
        scores: Callable[[Sample], Scores],
        outcomes: Callable[[Sample], Outcomes] | None = None,
    ) -> Covariance:
        (size, rank), stage = bread.root.shape, self.design.stages[0]
        self.check_size(size)
        if stage.unit is None:
            sums = self._row_sums(partial(sandwich.unit_sums, bread), scores)
            return sandwich.with_meat(bread, sandwich.stage_meat(stage, *sums))
        if not sandwich.is_bias_reduced(self.design.variance, size):
            totals = self._by_cluster(partial(_cluster_totals, scores, size))
            return sandwich.sandwich(bread, totals.take, replace(self.design, frequency=None))
        products = self._by_cluster(partial(_cluster_products, bread, scores, outcomes))
        # A further stage without a correction only divides the clusters.
        both = products.group_sums(stage.unit, len(stage.group)).toarray()
        return BiasReduced.of_clusters(
            bread, both[:, :rank], both[:, rank:].reshape(-1, rank, rank)
        )

    def total_variances(
        self, values: Callable[[Sample], Scores], width: int, also: Sequence[str] = ()
    ) -> Floats:
        self.check_size(width)
        if (stage := self.design.stages[0]).unit is None:
            sums = self._row_sums(partial(sandwich.unit_squares, width), values, also)
            return sandwich.stage_variances(stage, *sums)
        totals = self._by_cluster(partial(_cluster_totals, values, width), also)
        return sandwich.total_variances(totals.take, width, replace(self.design, frequency=None))

    def check_size(self, width: int) -> None:
        """Refuse where the sums of so many estimates would be too many for the client."""
        if self.design.n_rows * width > MAX_GROUP_CELLS:
            raise DataError(
                f"{self.design.n_rows:,} clusters or strata with {width:,} estimates are past the "
                f"limit for a Dask frame, {MAX_GROUP_CELLS:,} sums. Use larger groups."
            )

    @cached_property
    def _summaries(self) -> dict[str, Summary]:
        """Of all the variables, since reading the frame takes longer than summing it."""
        names = list(self.description.predictors.variables)
        return self.total(lambda part: {name: part.summary(name) for name in names}, add_by_key)

    def _total(
        self, function: Callable[[Part], Any], add: Callable[[Any, Any], Any], also: Sequence[str]
    ) -> Any:
        """The rows are counted too, since files can change after a fit."""
        found = self.parts(also).total(
            lambda part: (part.sample.n_rows, function(part)),
            lambda first, second: (first[0] + second[0], add(first[1], second[1])),
        )
        if found is None or found[0] != self.description.n_rows:
            raise DataError(_OTHER_ROWS)
        return found[1]

    def _row_sums(
        self,
        sums: Callable[[Scores, SamplingDesign, Stage], tuple[Floats, Floats]],
        values: Callable[[Sample], Scores],
        also: Sequence[str] = (),
    ) -> list[Floats]:
        """Where each row is its own unit. The design has one unit for each of `groups` instead."""
        groups, stage = self.groups, self.design.stages[0]

        def of_part(part: Part) -> tuple[Floats, Floats]:
            codes, labels = groups_of(part.roles, part.sample.n_rows)
            own = stage._replace(group=stage.group[groups.get_indexer(labels)][codes])
            return sums(values(part.sample), part.sample.design, own)

        return self._total(of_part, add_each, also)

    def _by_cluster(self, sums: Callable[[Part], pd.DataFrame], also: Sequence[str] = ()) -> Matrix:
        """A cluster may span partitions, so its sums are complete only after the last of them."""
        frame = self._total(sums, add_groups, also)
        return Matrix.from_array(frame.reindex(self.groups).to_numpy())


def frames_of(spec: Specification, data: Any, also: Sequence[str] = ()) -> Partitions:
    """The partitions of the columns that a model reads."""
    return Partitions.of(data, [*spec.variables, *spec.options.plan.columns.values(), *also])


def _cluster_totals(values: Callable[[Sample], Scores], width: int, part: Part) -> pd.DataFrame:
    codes, labels = groups_of(part.roles, part.sample.n_rows)
    weights = part.sample.design.weights
    totals = sandwich.unit_totals(values(part.sample), width, weights, codes, len(labels))
    return pd.DataFrame(totals, labels, copy=False)


def _cluster_products(
    bread: Covariance,
    scores: Callable[[Sample], Scores],
    outcomes: Callable[[Sample], Outcomes] | None,
    part: Part,
) -> pd.DataFrame:
    sample, (codes, labels) = part.sample, groups_of(part.roles, part.sample.n_rows)
    possible = None if outcomes is None else outcomes(sample)
    totals, products = sandwich.cluster_products(
        bread, scores(sample), codes, sample.design.frequency, possible
    )
    return pd.DataFrame(np.hstack([totals, products.reshape(len(labels), -1)]), labels)
