"""Measurement invariance, step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ordreg.core.compare import compare
from ordreg.errors import ConvergenceError, OrdregError, check_choice, listing
from ordreg.latent.sem.calls import SemProblem
from ordreg.latent.sem.equalities import EQUAL, as_names, sort_of
from ordreg.latent.sem.result import SemResult, error_facts
from ordreg.report.document import Document, Facts, Items, degrees, frame_table, p_value
from ordreg.report.printable import Printable
from ordreg.report.whole_table import WholeTable

_LEVEL = 0.05  # of the tests that the printed sentence goes by


def invariance(
    model: str,
    data: Any,
    group: str | None = None,
    *,
    steps: Sequence[str] = ("thresholds", "loadings", "intercepts"),
    **options: Any,
) -> "Invariance":
    """Test whether items measure their factors alike in all groups, or on all occasions.

    The first fit is configural: only the pattern is shared. Each step then makes one more sort of
    parameter equal, frees the origins and units that this identifies (Wu and Estabrook 2016), and
    is tested against the step before.

    Args:
        model: In the syntax of `sem`.
        data: A pandas, polars or pyarrow frame, or a dict of columns.
        group: The column of groups. Pass `occasions=` instead, or as well, to compare occasions.
        steps: What to make equal, in order. Add `"residuals"` for strict invariance.
        **options: Those of `sem` but `equal`, such as `partial`, `occasions` and `estimator`.

    Examples:
        >>> import ordreg
        >>> answers = ordreg.datasets.simulate_scale()
        >>> found = ordreg.invariance("worry =~ q1 + q2 + q3 + q4", answers, "gender")
        >>> found.table["df"].tolist()
        [nan, 8.0, 3.0, 3.0]
    """
    steps = as_names("steps", steps)
    for step in steps:
        check_choice("step", step, EQUAL)
    if not steps or len(set(steps)) < len(steps):
        raise OrdregError(f"steps= takes one or more of {listing(EQUAL, 9)}, each once.")
    if group is None and options.get("occasions") is None:
        raise OrdregError("Invariance compares groups or occasions, so pass group= or occasions=.")
    if unknown := options.keys() - SemProblem.of.__kwdefaults__.keys():  # type: ignore[union-attr]
        raise TypeError(f"invariance() got an unexpected keyword argument {min(unknown)!r}")
    problem = SemProblem.of(model, data, group, "residuals" in steps, **options)
    steps = [step for step in steps if step != "thresholds" or problem.variables.n_ordinal]
    if not steps:
        raise OrdregError("Continuous items have no thresholds, so there is no step to test.")
    fits = {"configural": problem.fit(())}
    for count, step in enumerate(steps, start=1):
        try:
            fits[step] = problem.fit(steps[:count])
        except ConvergenceError as error:
            raise ConvergenceError(f"With equal {step}: {error}") from None
    return Invariance(fits)


@dataclass(frozen=True, repr=False, eq=False)
class Invariance(Printable):
    """The result of `invariance`."""

    _fits: Mapping[str, SemResult]

    @property
    def fits(self) -> dict[str, SemResult]:
        """Each step's fit, by its name: `"configural"`, `"thresholds"`, and so on."""
        return dict(self._fits)

    @property
    def table(self) -> pd.DataFrame:
        """Each step's fit, and its test against the step before: `statistic`, `df`, `p_value`."""
        return WholeTable(self._table.copy())

    def differences(self, step: str) -> pd.DataFrame:
        """The score test of each equality that a step added, the largest first.

        A label, without its group, is what `partial=` takes.
        """
        check_choice("step", step, list(self.fits)[1:])
        specification = self.fits[step]._estimate.specification
        own = [e for e in specification.entries if sort_of(e, specification.variables) == step]
        table = self.fits[step].modification_indices()
        is_own = table.index.isin([specification.in_group(entry) for entry in own])
        return table[is_own & (table["constraint"] == "equal")].drop(columns="constraint")

    @cached_property
    def _table(self) -> pd.DataFrame:
        index, fits = pd.Index(list(self.fits), name="step"), list(self.fits.values())
        compared = pd.DataFrame(compare(*fits)).set_axis(index)
        tests = compared.loc[:, "statistic":"p_value"]
        if fits[0].estimator == "ml":
            return pd.concat([compared[["n_params", "llf", "aic", "bic"]], tests], axis=1)
        indices = pd.DataFrame([fit.fit_indices for fit in fits], index)[["cfi", "rmsea", "srmr"]]
        changes = indices[["cfi", "rmsea"]].diff().add_prefix("delta_")
        return pd.concat([compared[["chisq", "model_df"]], indices, tests, changes], axis=1)

    def _verdict(self) -> str:
        rejected = self._table.index[self._table["p_value"] < _LEVEL]
        if rejected.empty:
            return f"No step is rejected at the {_LEVEL:.0%} level."
        step = rejected[0]
        sentence = f"The first step that is rejected at the {_LEVEL:.0%} level is equal {step}."
        if self.fits[step].fit_indices.isna()["chisq"]:
            return sentence
        worst = listing(self.differences(step).index[:3])
        return (
            f"{sentence} The equalities that fit worst are {worst}. differences({step!r}) lists "
            "all, and partial= frees any."
        )

    def _document(self) -> Document:
        *_, last = self.fits.values()
        facts = [fact for fact in last._facts() if fact[0] != "Constraints"]
        if (spared := last._estimate.equal.partition(", but for ")[2]) != "":
            facts.append(("Left free", spared))
        notes = list(dict.fromkeys(note for fit in self.fits.values() for note in fit.notes))
        sizes = pd.Series({step: fit.n_params for step, fit in self.fits.items()}).diff()[1:]
        lacking = sizes[self._table["p_value"].isna().to_numpy()[1:]]
        if unnested := list(lacking.index[lacking != 0]):
            notes.append(
                f"In this order, equal {listing(unnested)} is not nested in the step before."
            )
        if untested := list(lacking.index[lacking == 0]):
            notes.append(
                f"Equal {' and '.join(untested)} restrict nothing by themselves: with so few "
                "levels, they only set the items' origins and units."
            )
        formats = dict.fromkeys(self._table, _blank_or("{:z.3f}".format))
        formats |= dict.fromkeys(("chisq", "statistic", "aic", "bic"), _blank_or("{:.2f}".format))
        formats |= dict.fromkeys(("model_df", "n_params", "df", "df_denom"), _blank_or(degrees))
        table = frame_table(self._table, formats=formats | {"p_value": _blank_or(p_value)})
        blocks = Facts((*facts, *error_facts(last._estimate))), table, self._verdict()
        return Document("Measurement invariance", (*blocks, Items("Notes", tuple(notes))))


def _blank_or(write: Any) -> Any:
    return lambda value: "" if pd.isna(value) else write(value)
