"""What every pooled result offers."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from ordreg.core import wald
from ordreg.core.parameters import PLAIN, View
from ordreg.core.pooled.complete import CompleteData, OwnTest
from ordreg.core.pooled.parameters import Imputations, PooledTable
from ordreg.core.pooled.rules import combine
from ordreg.core.pooled.tables import pool_tables, stacked
from ordreg.core.result import Result
from ordreg.errors import (
    DataError,
    OrdregError,
    UnavailableError,
    check_choice,
    check_fraction,
    listing,
)
from ordreg.report.document import Document, Facts, Items, degrees
from ordreg.report.hypothesis import HypothesisTest

R = TypeVar("R", bound=Result)

_MOST_NOTES = 6  # of those that only some fits have
_FEW_DF = 200
_SCALES = {
    "log": "Standard deviations are pooled on the log scale.",
    "fisher": "Correlations are pooled on atanh(rho).",
}
NO_LIKELIHOOD = "a pooled result has no likelihood. Test with wald_test()."
NOT_POOLED = "it is not pooled. Call it on each of .fits."


def require_wald(what: str, value: str, by_likelihood: str) -> None:
    check_choice(what, value, ("wald", by_likelihood))
    if value != "wald":
        raise OrdregError(f"A pooled result has no likelihood, so it takes only {what}='wald'.")


@dataclass(frozen=True, repr=False, eq=False)
class Pooled(Result, Generic[R]):
    """One model's fits to several imputations, combined by Rubin's rules. See `ordreg.pool`.

    Its tables of estimates add `df`, for Student's t, and `missing_information`: the fraction of
    the information on each estimate that the missing values cost.

    Attributes:
        fits: The fits that were pooled.
    """

    fits: tuple[R, ...]
    _df_complete: float | None = None
    _alpha: float = field(default=0.05, kw_only=True)
    _view: View = field(default=PLAIN, kw_only=True)
    _lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(("llf", "aic", "bic"), NO_LIKELIHOOD)

    def __post_init__(self) -> None:
        first = self._identity(self.fits[0])
        for number, fit in enumerate(self.fits[1:], start=2):
            other = self._identity(fit)
            for aspect in first | other:
                if first.get(aspect) != other.get(aspect):
                    raise DataError(_mismatch(number, aspect, first.get(aspect), other.get(aspect)))

    def __getattr__(self, name: str) -> Any:
        fits = self.__dict__.get("fits")
        is_theirs = fits and not name.startswith("_") and name in dir(fits[0])
        if is_theirs and name not in self._lacks and not hasattr(type(self), name):
            raise UnavailableError(f"There is no {name} here: {NOT_POOLED}")
        return super().__getattr__(name)

    @property
    def n_imputations(self) -> int:
        """The number of fits."""
        return len(self.fits)

    @property
    def df_complete(self) -> float:
        """The degrees of freedom that complete data would have: the design's, or infinity."""
        return self._complete.df

    @property
    def df_design(self) -> float:
        """The design's degrees of freedom: the least of the fits'. Infinite without a design."""
        return min(fit._parameters.variance.df for fit in self.fits)

    @property
    def notes(self) -> tuple[str, ...]:
        """What limits the result, and what the fits themselves note."""
        counts = Counter(note for fit in self.fits for note in dict.fromkeys(self._notes_of(fit)))
        m = self.n_imputations
        some = [f"In {n} of {m} fits: {note}" for note, n in counts.most_common() if n < m]
        if len(some) > _MOST_NOTES:
            some[_MOST_NOTES:] = ["Each of .fits prints its own notes."]
        every = (note for note, n in counts.items() if n == m)
        return (*self._cautions, *self._own_notes(), *every, *some)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each parameter's estimate, error, t test and interval, its df and missing information."""
        table = self._parameters.tidy(alpha)
        table.attrs["alpha"] = alpha
        return table

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Intervals by Student's t. There are no profiles."""
        require_wald("method", method, "profile")
        return super().conf_int(alpha)

    def wald_test(self, hypothesis: str | Sequence[str]) -> HypothesisTest:
        """Test linear equations in the labels of `params`, or whole terms, by the D1 F test."""
        if pd.api.types.is_iterator(hypothesis):
            hypothesis = list(hypothesis)
        tables = self._parameters.each.with_mean_covariance(self._parameters.values)
        tests = [wald.wald_test(table, hypothesis) for table in tables]
        own = [OwnTest.of(fit.wald_test(hypothesis)) for fit in self._fits_with_df]
        statistics, name = [test.statistic for test in tests], f"Wald test, {self._pooled_by} (D1)"
        return self._complete.test(name, tests[0].null, statistics, tests[0].df, own)

    def contrast(
        self, combinations: str | Sequence[str] | Callable[[pd.Series], Any], alpha: float = 0.05
    ) -> pd.DataFrame:
        """Combinations of the parameters, as for one fit. Each is found in every fit, then pooled.

        Pool a ratio as its logarithm, which is nearer to normal.
        """
        if pd.api.types.is_iterator(combinations):
            combinations = list(combinations)  # type: ignore[arg-type]
        tables = [fit.contrast(combinations, alpha) for fit in self.fits]
        pooled, tidy = self._pooled(tables, alpha), self.tidy(alpha)
        each, errors = self._parameters.each, stacked(tables, "std_error")
        for i, values in enumerate(stacked(tables, "estimate").T):
            # A parameter by itself keeps the scale that suits its role.
            same = np.isclose(each.errors, errors[:, [i]], rtol=1e-9, atol=0, equal_nan=True)
            if (same := (same & (each.values == values[:, None])).all(axis=0)).any():
                pooled.iloc[i] = tidy.iloc[same.argmax()][pooled.columns]
        pooled.attrs["alpha"] = alpha
        return pooled

    def summary(self, alpha: float = 0.05) -> Self:
        """The printed page, with intervals of coverage 1 - alpha."""
        check_fraction("alpha", alpha)
        return replace(self, _alpha=alpha)

    # What each kind of fit supplies

    @abstractmethod
    def _heading(self) -> tuple[str, Sequence[tuple[str, str]], str]:
        """The summary's title and facts, and what the signs of the estimates mean."""

    @abstractmethod
    def _notes_of(self, fit: R) -> Sequence[str]: ...

    def _identity(self, fit: R) -> dict[str, Any]:
        """All that the fits must share, by its name in an error. Tuples are compared as lists."""
        table = fit._parameters
        return {
            "parameters": tuple(table.names),
            "sampling design": table.variance.reason or "none",
        }

    @property
    def _cautions(self) -> tuple[str, ...]:
        """What `pool` warns of."""
        if np.ptp(self._parameters.each.values, axis=0).any():
            return ()
        return (
            "Every fit has the same estimates, so the errors allow for no missing information. "
            "Unless the model's variables were complete, the imputer must draw at random, with "
            "another seed each time.",
        )

    def _own_notes(self) -> list[str]:
        """What the summary notes of the pooling, without a warning."""
        return [*self._boundary_notes(), *self._noise_notes()]

    # What they share

    @cached_property
    def _complete(self) -> CompleteData:
        return CompleteData.of([fit._parameters.variance for fit in self.fits], self._df_complete)

    @cached_property
    def _parameters(self) -> PooledTable:
        return Imputations([fit._parameters for fit in self.fits], self._complete).pooled()

    @property
    def _fits_with_df(self) -> tuple[R, ...]:
        """The fits, if their own tests have degrees of freedom to pass on."""
        return self.fits if self._complete.is_estimated else ()

    @property
    def _pooled_by(self) -> str:
        return f"pooled over {self.n_imputations:,} imputations"

    def _pooled(
        self, tables: Sequence[pd.DataFrame], alpha: float, scales: str | Sequence[str] = "linear"
    ) -> pd.DataFrame:
        return pool_tables(tables, self._complete, alpha, scales)

    def _boundary_notes(self) -> list[str]:
        lacking = np.isnan(self._parameters.each.errors)
        if not lacking.any():
            return []
        names = listing(compress(self._parameters.names, lacking.sum(axis=0)))
        return [
            f"There is no pooled standard error for {names}, since {lacking.any(axis=1).sum()} of "
            f"the {self.n_imputations} fits give none, as on a boundary. The estimate is the mean."
        ]

    def _noise_notes(self) -> list[str]:
        table = self._parameters
        spread = table.each.values.std(axis=0, ddof=1)
        noise = np.divide(
            spread, table.std_errors, np.zeros(len(table)), where=table.std_errors > 0
        )
        needed = math.ceil(100 * noise.max() ** 2)
        if needed <= self.n_imputations:
            return []
        return [
            f"New imputations would move the estimate of {table.names[noise.argmax()]} by about "
            f"{noise.max() / math.sqrt(self.n_imputations):.0%} of its standard error. Some "
            f"{needed} imputations would bring that to 10%."
        ]

    def _document(self) -> Document:
        title, facts, reading = self._heading()
        table, shortened = self._parameters.printed(self._alpha, view=self._view)
        if (design := self.fits[0]._parameters.variance.text) and "Standard errors" not in dict(
            facts
        ):
            facts = [*facts, ("Standard errors", design)]
        if self._complete.is_given:
            facts = [*facts, ("Complete-data df", degrees(self.df_complete))]
        used = self._parameters.each.scales.names
        key = ["The column 'missing' is the fraction of missing information."]
        if self.df_complete < _FEW_DF:
            df = np.nan_to_num(
                np.atleast_1d(self._parameters.each.df_complete), nan=self.df_complete
            )
            floors = combine(np.zeros((2, len(df))), np.ones((2, len(df))), df).missing_information
            floor = " to ".join(dict.fromkeys(f"{x:.0%}" for x in (floors.min(), floors.max())))
            key.append(f"On so few df it is {floor} even with nothing missing.")
        key += [sentence for scale, sentence in _SCALES.items() if (used == scale).any()]
        notes = Items("Notes", tuple(dict.fromkeys([*self.notes, *shortened])))
        blocks = (Facts(tuple(facts)), table, " ".join(key), reading, notes)
        return Document(f"{title}, {self._pooled_by}", blocks)


def _mismatch(number: int, aspect: str, first: Any, other: Any) -> str:
    how = f"{first} and {other}"
    if isinstance(first, tuple) and isinstance(other, tuple):
        sides = (1, first, set(other)), (number, other, set(first))
        only = [(n, [x for x in own if x not in rest]) for n, own, rest in sides]
        how = ", and ".join(f"only fit {n} has {listing(extra)}" for n, extra in only if extra)
        how = how or "they are in another order"
    advice = "Fit the same model in the same way to every imputation, each with all the rows."
    if "levels" in aspect or aspect == "parameters":
        advice += " Imputed categories must be among the observed ones: merge any that are rare."
    return f"Fits 1 and {number} differ in their {aspect}: {how}. They cannot be pooled. {advice}"
