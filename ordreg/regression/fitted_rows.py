"""The rows of a fit, in memory or on a cluster, for whatever is a sum over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from ordreg.data.summaries import Summary
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import Covariance
from ordreg.sampling.sandwich import Outcomes, Scores

if TYPE_CHECKING:
    from ordreg.regression.sample import Description, Sample

Value = TypeVar("Value")


class FittedRows(ABC):
    """The rows come in parts, each a `Sample`. Rows in memory are one part.

    A part's design has its rows' weights. Its clusters and strata may reach into other parts, so
    only `covariance` and `total_variances` know of them.
    """

    description: "Description"

    @property
    @abstractmethod
    def weight(self) -> float:
        """That of all the rows together."""

    @abstractmethod
    def total(
        self,
        function: Callable[["Sample"], Value],
        add: Callable[[Value, Value], Value],
        also: Sequence[str] = (),
    ) -> Value:
        """The function's values on the parts, added. It may `also` read those columns."""

    @abstractmethod
    def in_order(self, function: Callable[["Sample"], Floats]) -> Iterator[Floats]:
        """The function gives a key, any codes and a weight for each row, as an array (k, n).

        They come back a range of keys at a time, from low to high, and unsorted within a range.
        Rows that differ only in their weights may come back as one.
        """

    @abstractmethod
    def summary(self, name: str) -> Summary:
        """Of one of the model's variables."""

    @abstractmethod
    def labels_of(self, name: str) -> tuple[Hashable, ...]:
        """The values of any column of the data, in order."""

    @abstractmethod
    def covariance(
        self,
        bread: Covariance,
        scores: Callable[["Sample"], Scores],
        outcomes: Callable[["Sample"], Outcomes] | None = None,
    ) -> Covariance:
        """As `sampling.sandwich.sandwich`, under the design of all the rows."""

    @abstractmethod
    def total_variances(
        self, values: Callable[["Sample"], Scores], width: int, also: Sequence[str] = ()
    ) -> Floats:
        """As `sampling.sandwich.total_variances`, under the design of all the rows."""
