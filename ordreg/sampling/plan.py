"""The options that say how rows were sampled, and the design that they and the data make.

The design is built from all rows. A row that a fit leaves out, for a missing value or because it
lies outside the subpopulation, keeps its cluster in the design.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.frames import Frame, require_column
from ordreg.errors import DataError, OrdregError, listing, plural
from ordreg.numerics.arrays import Floats, Ints
from ordreg.sampling.design import Replicates, SamplingDesign, Stage
from ordreg.sampling.few_clusters import FEW
from ordreg.sampling.reading import read_groups, read_membership, read_weights
from ordreg.sampling.rows import Roles, design_rows
from ordreg.sampling.stages import build_stages, design_df, numbered, replicate_df
from ordreg.sampling.survey import Survey
from ordreg.sampling.variance import VarianceMethod


@dataclass(frozen=True, eq=False)
class SamplingPlan:
    survey: Survey = field(default_factory=Survey)
    subpop: Any = None
    freq_weights: Any = None
    robust: bool | str = False
    group_weights: Mapping[str, Any] = field(default_factory=dict)  # a column, by grouping

    @classmethod
    def of(
        cls,
        survey: Survey | None = None,
        subpop: Any = None,
        *,
        sampling_weights: Any = None,
        cluster: Any = None,
        strata: Any = None,
        freq_weights: Any = None,
        robust: bool | str = False,
        group_weights: Any = None,
    ) -> "SamplingPlan":
        """From a call's options. The three after `subpop` are the short form of `survey`."""
        if not (isinstance(robust, bool | np.bool_) or robust == "cr1"):
            raise OrdregError(f"robust= takes True or False, or 'cr1', not {robust!r}.")
        if not isinstance(group_weights, Mapping | None):
            raise OrdregError(
                "group_weights= takes a dict from a grouping to the column of its weights, as in "
                f"{{'school': 'w2'}}, not a {type(group_weights).__name__}."
            )
        if survey is None:
            if isinstance(cluster, list | tuple):
                raise DataError(
                    "cluster= takes the name of a column, not a list. For the stages of a survey, "
                    "pass survey=ordreg.Survey(cluster=[...])."
                )
            survey = Survey(sampling_weights, strata, cluster)
        elif not isinstance(survey, Survey):
            raise OrdregError(f"survey= takes an ordreg.Survey, not a {type(survey).__name__}.")
        elif not (sampling_weights is None and cluster is None and strata is None):
            raise OrdregError(
                "sampling_weights=, cluster= and strata= are the short form of survey=. Give one "
                "or the other."
            )
        return cls(survey, subpop, freq_weights, robust, dict(group_weights or {}))

    @cached_property
    def columns(self) -> dict[str, Any]:
        """What the options give for each role that is in use: usually a column's name."""
        survey = self.survey
        given = {
            "freq_weights": self.freq_weights,
            "sampling_weights": survey.weights,
            **{f"group_weights {group}": name for group, name in self.group_weights.items()},
            **{numbered("cluster", k): name for k, name in enumerate(survey.stages)},
            "strata": survey.strata,
            **{numbered("fpc", k): name for k, name in enumerate(survey.corrections)},
            **{numbered("replicate", k): name for k, name in enumerate(survey.replicates or ())},
            "subpop": self.subpop,
        }
        return {role: name for role, name in given.items() if name is not None}

    @property
    def reason(self) -> str:
        """What calls for a design-based covariance; or an empty string."""
        causes = {
            "sampling weights": self.group_weights or self.survey.weights,
            "clusters": self.survey.cluster,
            "strata": self.survey.strata,
            "a finite population": self.survey.fpc,
            "robust errors": self.robust or None,
        }
        return next((cause for cause, given in causes.items() if given is not None), "")

    @property
    def is_survey(self) -> bool:
        """Whether the rows are a probability sample, and not merely in correlated clusters."""
        return bool(
            self.group_weights or self.columns.keys() & {"sampling_weights", "strata", "fpc"}
        )

    @property
    def has_plain_clusters(self) -> bool:
        """Whether the rows are in clusters that no survey drew."""
        return "cluster" in self.columns and not self.is_survey

    def check_names(self, names: Sequence[str]) -> None:
        for role, name in self.columns.items():
            if not isinstance(name, str):
                option = role.split()[0]
                raise DataError(
                    f"{option}= takes the name of a column, not a {type(name).__name__}."
                )
            if role == "subpop" and name not in names and set(name) & set("<>=!&|"):
                raise DataError(
                    "subpop= takes the name of a column, not a condition. Store the condition's "
                    "True and False in a column first."
                )
            require_column(name, names)

    def read(self, frame: Frame) -> dict[str, Column]:
        """The checked columns, by role, with all rows."""
        frame, roles = frame.as_design_columns(), {}
        for role, name in self.columns.items():
            match role.split()[0]:
                case "cluster" | "strata":
                    roles[role] = read_groups(frame, name)
                case "subpop":
                    roles[role] = read_membership(frame.column(name))
                case _:
                    values = read_weights(frame.column(name), counts=role == "freq_weights")
                    roles[role] = Column(name, "number", values)
        _refuse_gaps(roles)
        return roles

    def design(self, n_rows: int, roles: Roles, used: Ints | None) -> SamplingDesign:
        """From all `n_rows` rows of the roles, and the positions of those in use (None for all).

        A role `group` holds the outermost groups of random terms, which are the sampled units
        unless there are clusters.
        """
        own = {role: c if used is None else c.take(used) for role, c in roles.items()}
        n_used = n_rows if used is None else len(used)
        frequency = own["freq_weights"].values if "freq_weights" in own else None
        if not self.reason:
            return SamplingDesign(n_used, frequency)
        sampling, unit = None, 1.0
        if "sampling_weights" in own:
            unit = np.average(own["sampling_weights"].values, weights=frequency)
            sampling = own["sampling_weights"].values / unit
        if self.survey.replicates is not None:
            replicates, variance = self._replicates(roles, own, frequency, unit)
            return SamplingDesign(n_used, frequency, sampling, None, None, (), replicates, variance)
        if not (self.is_survey or self.subpop is not None):  # clusters without rows are no loss
            roles, used = own, None
        roles, used = _in_design(roles or {"rows": Column("", "number", np.ones(n_used))}, used)
        clusters = [roles[role] for role in roles if role.startswith("cluster")]
        stages = build_stages(self.survey, roles, clusters or _groups(roles), used)
        strata = None
        if "strata" in roles:
            strata = roles["strata"].values[slice(None) if used is None else used]
        variance = self._linearized(stages[0], roles, frequency)
        return SamplingDesign(
            n_used, frequency, sampling, stages[0].unit, strata, stages, None, variance
        )

    def _linearized(self, stage: Stage, roles: Roles, frequency: Floats | None) -> VarianceMethod:
        survey, df = self.survey, design_df(stage, frequency)
        if not df and len(stage.group) == 1:
            raise DataError("The rows used all lie in one cluster; standard errors need several.")
        if not df:
            raise DataError(
                "Every stratum has only one cluster, so the design has no degrees of freedom. "
                "Check the columns of strata and clusters, or merge strata in pairs."
            )
        n_clusters = None if stage.unit is None else round(stage.sizes.sum())
        n_strata = len(stage.sizes) if "strata" in roles else None
        plain_clusters = self.has_plain_clusters and "group" not in roles
        few = plain_clusters and self.robust != "cr1" and len(stage.group) < FEW
        parts = ["design-based" if self.is_survey else "robust (sandwich)"]
        if n_clusters:
            names = [roles[role].name for role in roles if role.startswith("cluster")]
            parts.append(
                f"{n_clusters:,} clusters in {', then '.join(names) or roles['group'].name}"
            )
        if n_strata:
            parts.append(f"{n_strata:,} strata in {roles['strata'].name}")
        if survey.fpc is not None:
            parts.append("finite-population correction")
        if n_lonely := np.count_nonzero((stage.sizes == 1) & (stage.factor > 0)):
            parts.append(f"{plural(n_lonely, 'lonely cluster')} ({survey.lonely})")
        text = ", ".join([*parts, f"{df:,} df"])
        return VarianceMethod(self.reason, df, n_clusters, n_strata, text, few)

    def _replicates(
        self, roles: Roles, own: Roles, frequency: Floats | None, unit: float
    ) -> tuple[Replicates, VarianceMethod]:
        survey, keys = self.survey, [role for role in roles if role.startswith("replicate")]
        full = roles["sampling_weights"].values
        weighted = np.flatnonzero(full > 0)
        every = np.array([roles[key].values[weighted] for key in keys])
        names = tuple(roles[key].name for key in keys)
        _check_replicates(survey, names, every, full[weighted])
        weights = np.array([own[key].values for key in keys]) / unit
        df = replicate_df(weights)
        if df < 1:
            raise DataError(
                f"The replicate weights {listing(names, 3)} are all alike in the rows used, but "
                "for a factor, so they give no standard errors. Those rows may lie in one cluster."
            )
        if frequency is not None:
            weights *= frequency
        text = f"design-based, {len(keys):,} replicates ({survey.method}), {df:,} df"
        return Replicates(names, weights, survey.multipliers()), VarianceMethod(
            self.reason, df, text=text
        )


def _in_design(roles: Roles, used: Ints | None) -> tuple[Roles, Ints | None]:
    """The roles on the design's rows, and the positions among those of the rows in use."""
    rows = None if used is None else design_rows(roles)
    if rows is not None and used is not None:
        roles, used = {role: c.take(rows) for role, c in roles.items()}, rows.searchsorted(used)
    if "strata" in roles:
        roles = {**roles, "strata": roles["strata"].without_unused()}
    return roles, used


def _groups(roles: Roles) -> list[Column]:
    return [roles["group"]] if "group" in roles else []


def _refuse_gaps(roles: Roles) -> None:
    """A row that has a weight needs every replicate weight and population size."""
    for role, column in roles.items():
        if not role.startswith(("replicate", "fpc")):
            continue
        bad = column.missing() | ((column.values == 0) & role.startswith("fpc"))
        if "sampling_weights" in roles:
            bad &= roles["sampling_weights"].values > 0
        if bad.any():
            what = "missing or zero" if role.startswith("fpc") else "missing"
            raise DataError(
                f"The design's column {column.name!r} is {what} in {plural(bad.sum(), 'row')}. "
                "Every sampled row needs it."
            )


def _check_replicates(survey: Survey, names: Sequence[str], every: Floats, full: Floats) -> None:
    """Refuse replicate weights that the declared method would turn into wrong errors."""
    ratios = every.sum(axis=1) / full.sum()
    if not 0.5 < np.median(ratios) < 2 or not ratios.all():
        worst = int(np.abs(ratios - 1).argmax())
        raise DataError(
            f"The replicate weights {names[worst]!r} sum to {ratios[worst]:.3g} times the full "
            "sample's. They must be full weights: if they are factors, multiply each by the "
            "weights."
        )
    factors = every / full
    if survey.method == "jackknife" and survey.scale is None:
        # Dropping one of R units raises all other weights alike, unless it stood in a stratum.
        raised = np.nanmedian(np.where(factors > 0, factors, np.nan), axis=1) - 1
        if np.median(raised) < 0.1 / len(names) and factors.max() > 1 + 2 / len(names):
            raise DataError(
                f"The replicates {listing(names, 2)} are those of a stratified jackknife, whose "
                "multipliers the weights do not show. Pass them from the survey's documentation as "
                "scale=: 1 for a paired jackknife, or (n - 1) / n for a stratum of n clusters."
            )
    if survey.method in ("brr", "fay") and survey.scale is None:
        lower = float(np.median(factors[factors < 1])) if (factors < 1).any() else 1.0
        if abs(lower - (survey.rho or 0)) > 0.15:
            raise DataError(
                f"The replicates {listing(names, 2)} lower weights to about {lower:.2g} of the "
                f"full ones, and method={survey.method!r} here means {survey.rho or 0:g}. Check "
                "method= and rho= against the survey's documentation, or pass its multiplier as "
                "scale=."
            )
