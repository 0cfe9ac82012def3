"""The parameter table: estimates with their names, roles and covariance.

Every table of estimates, Wald test and printed summary is made from one.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.core.roles import Role
from ordreg.data.formulas.formula import Term
from ordreg.errors import check_choice, listing
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import CovarianceOperator
from ordreg.numerics.matrix import Matrix
from ordreg.report.document import Table
from ordreg.report.estimates import (
    estimate_rows,
    exponentiated,
    figures_table,
    t_quantile,
    upper_tail,
)
from ordreg.report.words import Words
from ordreg.sampling.variance import VarianceMethod

_MOST_THRESHOLDS = 11  # that a summary prints in full
_MOST_COLUMNS = 40  # the same, for one term
_ENDS = 3  # the rows that it keeps at each end of a longer run

OwnLimits = Callable[[Ints, float], Floats]
"""From the positions of n parameters and alpha to their lower and upper limits: (2, n)."""
Printer = tuple[tuple[str, ...], Callable[[pd.DataFrame], Sequence[tuple[str, ...]]]]
"""A summary's header, and a function from a table of estimates to its lines."""


class TermParameters(NamedTuple):
    """The parameters that are all zero when a term is absent."""

    label: str  # `age`, or `scale: age`
    term: Term
    in_scale: bool
    indices: Ints
    df: int  # fewer than the indices where a threshold structure ties them


class View(NamedTuple):
    """How a summary shows the parameters."""

    names: tuple[str, ...] | None = None  # words in the place of their labels
    n_ratios: int = 0  # how many of the first are shown as odds ratios
    words: Words = Words()  # for the levels and references above the table


PLAIN = View()


@dataclass(frozen=True, eq=False)
class ParameterTable:
    """A model's parameters, in the order in which results show them.

    Attributes:
        roles: Each role in order, with the number of parameters that have it.
        own_limits: Limits for a role whose interval is the model's own, and for a correlation
            that lies on its bound.
        index: What labels the rows of tables, if not the names.
    """

    names: Sequence[str]
    values: Floats
    covariance: CovarianceOperator
    roles: Mapping[Role, int]
    terms: Sequence[TermParameters] = ()
    variance: VarianceMethod = field(default_factory=VarianceMethod)
    own_limits: OwnLimits | None = None
    index: pd.Index | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def labels(self) -> pd.Index:
        return pd.Index(self.names, dtype=str) if self.index is None else self.index

    @cached_property
    def spans(self) -> dict[Role, slice]:
        """Where each role's parameters lie."""
        edges = pairwise(accumulate(self.roles.values(), initial=0))
        return {role: slice(*ends) for role, ends in zip(self.roles, edges, strict=True)}

    def degrees_of_freedom(self, part: slice) -> Floats:
        """Those of some parameters' t tests: infinite, unless the covariance is design-based."""
        if not self.variance.few_clusters:
            return np.full(part.stop - part.start, self.variance.df)
        picks = sparse.eye_array(len(self), format="csr")[part]
        gradients = Matrix(picks.shape[0], (), picks, np.ones(len(self), dtype=bool))
        return self.variance.t_df(self.covariance, gradients)

    def role_of(self, position: int | np.integer) -> Role:
        return next(role for role, span in self.spans.items() if int(position) < span.stop)

    @cached_property
    def std_errors(self) -> Floats:
        return self._errors(slice(0, len(self)))

    def _errors(self, part: slice) -> Floats:
        """An estimate on its bound has no standard error, though its variance is zero."""
        errors = np.sqrt(self.covariance.diagonal(part))
        for role, span in self.spans.items():
            if role.bounds[0] > -math.inf:
                inside = slice(max(span.start - part.start, 0), max(span.stop - part.start, 0))
                errors[inside][errors[inside] == 0] = np.nan
        return errors

    @cached_property
    def terms_by_name(self) -> dict[str, TermParameters]:
        """Each term by its label and, if that is free, with `country` for `C(country, Sum)`."""
        plain = {t.label.replace(t.term.label, t.term.plain_name): t for t in self.terms}
        return plain | {term.label: term for term in self.terms}

    def interactions_of(self, term: TermParameters) -> list[TermParameters]:
        """The terms that contain a term, on the same side of the model."""
        return [t for t in self.terms if t.in_scale == term.in_scale and t.term.key > term.term.key]

    def positions(self, labels: Any) -> Ints:
        """The positions that labels of parameters or of whole terms stand for; all for None."""
        if labels is None:
            return np.arange(len(self))
        known: dict[str, Sequence[int] | Ints] = {
            name: term.indices for name, term in self.terms_by_name.items()
        }
        known |= {name: [i] for i, name in enumerate(self.names)}
        labels = list(labels) if pd.api.types.is_list_like(labels) else [labels]
        for label in labels:
            check_choice("term", label, known)
        return np.array(list(dict.fromkeys(i for x in labels for i in known[x])), dtype=int)

    def picks(self, positions: Ints) -> Floats:
        """The rows of the identity that pick out some parameters."""
        return (positions[:, None] == np.arange(len(self))).astype(float)

    def series(self, values: Floats, part: slice = slice(None)) -> pd.Series:
        return pd.Series(values[part].copy(), index=self.labels[part], copy=False)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of estimates."""
        parts = [
            self._figures(role, span, self.std_errors[span], alpha)
            for role, span in self.spans.items()
        ]
        *figures, df = np.hstack(parts)
        return figures_table(np.array(figures), self.labels.copy(), df, alpha)

    def rows(self, role: Role, alpha: float, part: slice | None = None) -> pd.DataFrame:
        """The table of one role's estimates, or of a `part` of all that lies within the role.

        Only those errors are computed: for thousands of thresholds they can be costly.
        """
        part = part or self.spans[role]
        index = list(self.names[part]) if self.index is None else self.index[part]
        figures = self._figures(role, part, self._errors(part), alpha)
        return figures_table(figures[:-1], index, figures[-1], alpha)

    def _figures(self, role: Role, part: slice, errors: Floats, alpha: float) -> Floats:
        """The six columns of a table of estimates and the df, as the rows of an array."""
        values, positions = self.values[part], np.arange(part.start, part.stop)
        df = self.degrees_of_freedom(part)
        statistic, limits = _wald_figures(role, values, errors, t_quantile(alpha, df))
        statistic[(errors == 0) | np.isnan(df)] = np.nan
        own = np.full(len(values), role.interval == "own")
        if role.interval == "fisher":
            own = at_boundary(values, errors)
        if own.any() and self.own_limits is not None:
            limits[:, own] = self.own_limits(positions[own], alpha)
        if role.test == "none":
            statistic = np.full(len(values), np.nan)
        pvalue = 2 * upper_tail(np.abs(statistic), df)
        if role.test == "greater":
            pvalue = upper_tail(statistic, df)
        return np.array([values, errors, statistic, pvalue, *limits.clip(*role.bounds), df])

    def printed(
        self,
        alpha: float = 0.05,
        after: Mapping[Role, pd.DataFrame] | None = None,
        view: View = PLAIN,
    ) -> tuple[Table, list[str]]:
        """The estimates under their headings, and a note if any were left out.

        `after` holds further rows to print below those of a role.
        """
        hidden, (header, lines_of) = self._hidden(), self._printer(alpha)
        names, lines = view.names or self.names, list[tuple[str, ...]]()
        for role, span in self.spans.items():
            are_ratios = span.start < view.n_ratios
            if role.heading and span.stop > span.start:
                lines.append((ratio_heading(role) if are_ratios else role.heading,))
            changes = span.start + 1 + np.flatnonzero(np.diff(hidden[span]))
            for a, b in pairwise(dict.fromkeys([span.start, *changes.tolist(), span.stop])):
                if hidden[a]:
                    lines.append((f"... {b - a:,} more", *[""] * (len(header) - 1)))
                    continue
                shown = self.rows(role, alpha, slice(a, b)).set_axis(list(names[a:b]))
                if role.is_threshold:
                    shown = shown.assign(statistic=math.nan)
                lines.extend(lines_of(exponentiated(shown) if are_ratios else shown))
            if after and role in after:
                lines.extend(lines_of(after[role]))
        notes = ["tidy() lists every parameter."] if hidden.any() else []
        return Table(header, tuple(lines)), notes + self.untested_notes()

    def _printer(self, alpha: float) -> Printer:
        student = math.isfinite(self.variance.df)
        if self.variance.few_clusters:
            student = not np.isinf(self.degrees_of_freedom(slice(0, len(self)))).all()
        header = estimate_rows({}, alpha, student).header
        return header, lambda table: estimate_rows({"": table}, alpha, student).rows

    def untested_notes(self) -> list[str]:
        """A sentence on the estimates for which a few clusters give no test, if there are any."""
        if not self.variance.few_clusters:
            return []
        untested = np.isnan(self.degrees_of_freedom(slice(0, len(self))))
        untested &= np.isfinite(self.std_errors)
        if not untested.any():
            return []
        return [
            f"There is no test or interval for {listing(compress(self.names, untested))}: one "
            "cluster alone informs much of each, so nothing shows how it varies between clusters, "
            "and its standard error is too small."
        ]

    def _hidden(self) -> Bools:
        """The middles of wide terms and of long runs of thresholds."""
        hidden = np.zeros(len(self), dtype=bool)
        for term in self.terms:
            if len(term.indices) > _MOST_COLUMNS:
                hidden[term.indices[_ENDS:-_ENDS]] = True
        for role, span in self.spans.items():
            if role.is_threshold and self.roles[role] > _MOST_THRESHOLDS:
                hidden[span.start + _ENDS : span.stop - _ENDS] = True
        return hidden


def ratio_heading(role: Role) -> str:
    """The heading of slopes that are shown as odds ratios."""
    return role.heading.replace("Slopes", "Odds ratios").replace("slopes", "odds ratios")


def at_boundary(rho: Floats, se: Floats) -> Bools:
    """Which correlations are +1 or -1, or as near as a positive definite matrix lets them be."""
    return (np.abs(rho) == 1) | (np.isnan(se) & (np.abs(rho) > 0.9999))


def _wald_figures(
    role: Role, values: Floats, errors: Floats, quantile: Floats | float
) -> tuple[Floats, Floats]:
    """The statistics against zero and the limits (2, n), formed on the role's scale."""
    margins = np.array([[-1], [1]]) * quantile * errors
    with np.errstate(all="ignore"):
        if role.interval == "log":
            return values / errors, values * np.exp(margins / values)
        if role.interval == "fisher":
            fisher, rate = np.arctanh(values), 1 / ((1 - values) * (1 + values))
            inside = np.nextafter(1.0, 0.0)
            return fisher / (errors * rate), np.tanh(fisher + margins * rate).clip(-inside, inside)
        return values / errors, values + margins
