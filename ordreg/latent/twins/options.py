"""The options of `ordreg.twin` that concern the data, and the combinations that it refuses."""

from dataclasses import dataclass
from typing import Any

from ordreg.errors import OrdregError, check_choice
from ordreg.sampling.plan import SamplingPlan


@dataclass(frozen=True, eq=False, kw_only=True)
class TwinOptions:
    pair: str | None
    zygosity: str
    mz: Any
    dz: Any
    order: str | None
    sibling: str | None
    sex: str | None
    moderator: str | None
    information: str | None
    continuous: Any
    levels: Any
    freq_weights: str | None
    thresholds: Any
    ascertainment: str | None
    affected: Any
    plan: SamplingPlan

    def check(self, is_wide: bool) -> None:
        if not is_wide and self.pair is None:
            raise OrdregError(
                "twin needs pair=, the column that identifies pairs, if the data have one row a "
                "twin; or suffixes=, as in ('1', '2'), if they have one row a pair."
            )
        if is_wide and (self.order is not None or self.sibling is not None):
            raise OrdregError(
                "order= and sibling= are for data with one row a twin. suffixes= already gives the "
                "twins' order, and any suffixes after the first two are siblings."
            )
        if self.ascertainment is not None:
            check_choice("ascertainment", self.ascertainment, ("single", "complete"))
        elif self.affected is not None:
            raise OrdregError("affected= needs ascertainment='single' or 'complete'.")
        if self.plan.reason and self.ascertainment:
            raise OrdregError(
                f"ascertainment= cannot be combined with {self.plan.reason}. If every kind of pair "
                "had a known chance of being sampled, use sampling_weights= alone."
            )

    @property
    def roles(self) -> list[str | None]:
        """The columns that a `.` in the formula leaves out."""
        own = self.pair, self.zygosity, self.order, self.sibling, self.sex, self.information
        return [*own, self.freq_weights, *self.plan.columns.values()]
