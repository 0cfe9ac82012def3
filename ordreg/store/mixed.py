"""The record of a regression with random terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ordreg.core.compare import NestedTest
from ordreg.core.parameters import ParameterTable
from ordreg.data.columns import Column
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.regression.estimate import Estimate
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.mixed.few_groups import FewGroups, SandwichDf, _Sensitivity
from ordreg.regression.mixed.marginal import Marginal
from ordreg.regression.mixed.posterior import Places, Posterior
from ordreg.regression.mixed.precision import VariableCovariance
from ordreg.regression.mixed.random_terms import Effect, Grouping, RandomTerms
from ordreg.regression.mixed.result import MixedFit
from ordreg.regression.sample import Description, Sample
from ordreg.sampling.few_clusters import BiasReduced
from ordreg.store.absent import NO_ROWS, ByAlpha, at_each_alpha, refuse
from ordreg.store.covariances import read_bias_reduced, read_covariance, write_covariance
from ordreg.store.predictors import Functions, read_variable, write_variable
from ordreg.store.regression import Saved, read_description, read_estimate, write_regression
from ordreg.store.values import Record, from_record, shaped, to_record

_TEST = ("statistic", "df", "pvalue", "name", "df_denom")


class _Groups(NamedTuple):
    """The fitted groups, which are stored only on request."""

    columns: dict[str, Column]
    labelled: list[Column]
    sizes: list[Ints]
    posterior: Posterior


@dataclass(frozen=True, eq=False)
class SavedMixed(Saved, MixedEstimate):
    """`record` is that of the random terms."""

    record: Record = field(kw_only=True)
    known_groups: _Groups | None = field(kw_only=True)

    @cached_property
    def parameters(self) -> ParameterTable:
        return replace(super().parameters, own_limits=self._random_limits)

    def _random_limits(self, positions: Ints, alpha: float) -> Floats:
        return ByAlpha(self.record["limits"])(alpha)[:, positions - self.random.start]

    def test_of(self, smaller: Estimate) -> NestedTest:
        if smaller is not self.without:
            refuse()
        return NestedTest(**from_record(self.record["test"], _TEST))

    @property
    def groups(self) -> Ints:
        return NO_ROWS

    @property
    def n_groups(self) -> Ints:
        return np.array([grouping["n_groups"] for grouping in self.record["groupings"]])

    @property
    def nesting(self) -> Bools:
        return self.record["nesting"]

    @property
    def effect_products(self) -> Floats:
        return self.record["mean_products"]

    @property
    def effects_root(self) -> Floats:
        return self.record["covariance_root"]

    def sample_with_groups(self, description: Description) -> Sample:
        return NO_ROWS

    @property
    def group_columns(self) -> Mapping[str, Column]:
        if self.known_groups is None:  # simulating new groups needs only the columns' names
            return dict.fromkeys(self.description.specification.formula.group_columns, NO_ROWS)
        return self.known_groups.columns

    @property
    def labelled_groups(self) -> list[Column]:
        return self._groups.labelled

    def group_sizes(self, grouping: int) -> Ints:
        return self._groups.sizes[grouping].copy()

    @property
    def posterior(self) -> Posterior:
        return self._groups.posterior

    @property
    def _groups(self) -> _Groups:
        if self.known_groups is None:
            raise OrdregError(
                "This fit was saved without its groups' labels and effects, since groups are often "
                "people. Predict with conditional=False or 'typical', or save the original fit "
                "with random_effects=True."
            )
        return self.known_groups


@dataclass(frozen=True, eq=False)
class _SavedDf:
    """What a covariance with its own degrees of freedom holds in the place of the rows."""

    random: RandomTerms = field(kw_only=True)
    record: Record = field(kw_only=True)

    def of_fixed(self: Any) -> Any:
        fixed = self.random.fixed
        return replace(self, root=fixed(self.root), to_fixed=fixed(self.to_fixed))


@dataclass(frozen=True, eq=False)
class _SavedFewGroups(_SavedDf, FewGroups):
    @cached_property
    def _sensitivity(self) -> _Sensitivity:
        saved = {key: self.record[key] for key in ("root", "slopes", "bias", "covariance")}
        return _Sensitivity(**saved, counts={})


@dataclass(frozen=True, eq=False)
class _SavedFewClusters(_SavedDf, SandwichDf):
    @cached_property
    def _sandwiches(self) -> tuple[Covariance, BiasReduced]:
        return Covariance(self.record["plain"]["root"]), read_bias_reduced(self.record["reduced"])


def write_mixed(fit: MixedFit, random_effects: bool) -> Record:
    record, estimate = write_regression(fit), fit._estimate
    random, limits = estimate.random, estimate.parameters.own_limits
    assert limits is not None
    positions, test = np.arange(random.start, random.span.stop), estimate.test_of(estimate.without)
    record["covariance"] |= _write_df(estimate.covariance)
    record["random"] = {
        "groupings": list(map(_write_grouping, random.groupings, estimate.n_groups)),
        "nesting": estimate.nesting,
        "mean_products": estimate.effect_products,
        "covariance_root": estimate.effects_root,
        "limits": at_each_alpha(lambda alpha: limits(positions, alpha)),
        "test": to_record(test, _TEST),
        "groups": _write_groups(estimate) if random_effects else None,
    }
    return record


def read_mixed(record: Record, functions: Functions) -> MixedFit:
    description, own = read_description(record, functions), record["random"]
    whole = read_estimate(record, description)
    family = whole.family
    random = RandomTerms(tuple(map(_read_grouping, own["groupings"])), family.layout.n_coefficients)
    size = family.layout.size + random.size
    estimate = SavedMixed(
        description=description,
        in_memory=NO_ROWS,
        family=Marginal(family, random, family.n_levels),
        params=shaped(whole.params, size),
        covariance=_read_covariance(record["covariance"], size, random),
        llf=whole.llf,
        n_params=whole.n_params,
        iterations=whole.iterations,
        # Only the model of the fit without random terms is stored, and not its estimates.
        without=replace(whole, params=NO_ROWS, llf=NO_ROWS, findings=NO_ROWS),
        problem=NO_ROWS,
        solution=NO_ROWS,
        point_root=NO_ROWS,
        findings=whole.findings,
        record=own,
        known_groups=own["groups"] and _read_groups(own["groups"], random),
    )
    return MixedFit(estimate)


def _write_grouping(grouping: Grouping, n_groups: int) -> Record:
    sets = [[{"name": e.name, "column": e.column} for e in effects] for effects in grouping.sets]
    return {"columns": list(grouping.columns), "n_groups": n_groups, "effects": sets}


def _read_grouping(record: Record) -> Grouping:
    sets = (tuple(Effect(e["name"], e["column"]) for e in effects) for effects in record["effects"])
    return Grouping(tuple(record["columns"]), tuple(sets))


def _write_df(covariance: Covariance) -> Record:
    """What gives each quantity its own degrees of freedom, where the groups are few."""
    if isinstance(covariance, FewGroups):
        root, slopes, bias, of_variances, _ = covariance._sensitivity
        own = {"root": root, "slopes": slopes, "bias": bias, "covariance": of_variances}
        return {"few_groups": {"jacobian": covariance.to_fixed, **own}}
    if isinstance(covariance, SandwichDf):
        plain, reduced = map(write_covariance, covariance._sandwiches)
        jacobian = covariance.to_fixed
        return {"few_clusters": {"jacobian": jacobian, "plain": plain, "reduced": reduced}}
    return {}


def _read_covariance(record: Record, size: int, random: RandomTerms) -> Covariance:
    plain = read_covariance(record, size)
    if own := record.get("few_groups"):
        parts = plain.root, NO_ROWS, NO_ROWS, own["jacobian"]
        return _SavedFewGroups(*parts, random=random, record=own)
    if own := record.get("few_clusters"):
        parts = plain.root, NO_ROWS, NO_ROWS, own["jacobian"]
        return _SavedFewClusters(*parts, NO_ROWS, NO_ROWS, random=random, record=own)
    return plain


def _write_groups(estimate: MixedEstimate) -> Record:
    posterior, labelled = estimate.posterior, estimate.labelled_groups
    return {
        "columns": [write_variable(column) for column in estimate.group_columns.values()],
        "labels": [write_variable(groups) for groups in labelled],
        "nobs": [estimate.group_sizes(k) for k in range(len(labelled))],
        "modes": posterior.modes,
        "moves": posterior.moves,
        "loadings": posterior.to_variables,
        "root": posterior.given.root,
        "coupling": posterior.given.coupling,
        "crossed": posterior.given.inverse,
    }


def _read_groups(record: Record, random: RandomTerms) -> _Groups:
    labelled = [read_variable(groups) for groups in record["labels"]]
    places = Places.of(random, np.array([len(groups.labels) for groups in labelled]))
    given = VariableCovariance(record["root"], record["coupling"], record["crossed"])
    modes = shaped(record["modes"], places.size)
    return _Groups(
        {column["name"]: read_variable(column) for column in record["columns"]},
        labelled,
        record["nobs"],
        Posterior(places, modes, record["moves"], record["loadings"], given),
    )
