"""Brant's test: are the slopes of the binary fits at all cutpoints the same?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, null_space

from ordreg.errors import OrdregError, check_fraction, listing
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.proportionality.binary_fits import (
    BinaryFits,
    fit_cutpoints,
    joint_covariance,
)
from ordreg.regression.checks.quadratic import wald_form
from ordreg.regression.checks.rare_sides import AtCutpoint, steadied
from ordreg.regression.checks.verdicts import (
    check_free_size,
    check_proportionality_applies,
    design_test,
    sentences,
    tests_frame,
)
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.parameter_words import column_words, cutpoint_words, level_values
from ordreg.regression.sample import Description
from ordreg.report.document import Document, Table, frame_table, number
from ordreg.report.estimates import COLUMNS, wald_figures
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.plots.cutpoints import CutpointSlopes, plot_cutpoints
from ordreg.report.words import Words

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NULL = OrdinalFamily.proportionality
_PRINTED_SLOPES = 30
_PRINTED_CUTPOINTS = 7


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TermwiseTest(HypothesisTest):
    """A test of all parallel terms together, with a test of each."""

    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """Each term's `statistic`, `df` and `p_value`, and a `note` on what limits its test."""
        return self._table.copy()

    def _details(self) -> tuple[Table | str, ...]:
        return ()

    def _document(self) -> Document:
        *head, note = super()._document().blocks
        by_term = frame_table(self._table.drop(columns="note"))
        return Document(self.name, (*head, by_term, *self._details(), note))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BrantTest(TermwiseTest):
    """Brant's test of proportional odds, with the binary fits that it compares."""

    _cutpoints: pd.DataFrame | dict[str, np.ndarray]  # the table, or its columns
    _alpha: float
    _description: Description

    @property
    def cutpoints(self) -> pd.DataFrame:
        """Each binary fit's slopes, as a long table of estimates.

        A row is a `coefficient` of a `term` at a `cutpoint`, and is NaN where that binary fit has
        no finite estimate. `ordinal` is the ordinal model's slope there. `precision_lost` is the
        share of the information on that slope which dichotomising at the cutpoint would discard:
        at 0.4, the binary fit is as precise as the ordinal fit to 60% of the rows.
        """
        return pd.DataFrame(self._cutpoints, copy=True)

    def plot(
        self,
        terms: "str | Sequence[str] | None" = None,
        ax: "Axes | None" = None,
        *,
        labels: "Mapping[Any, Any] | None" = None,
    ) -> "Figure":
        """The binary fits' slopes across cutpoints against the common slope, a panel a term.

        Args:
            terms: The terms to show. By default all, or the 12 with the smallest p-values.
            ax: Axes to draw a single term on.
            labels: Words for variables and levels, as in `ordreg.table`.
        """
        words, description = Words.of(labels), self._description
        values = level_values(description)
        view = CutpointSlopes(
            self.cutpoints,
            self._table["p_value"].to_dict(),
            column_words(description, words),
            cutpoint_words(description, words),
            None if values is None else np.array(list(values.values())),
            self._alpha,
        )
        return plot_cutpoints(view, terms, ax)

    def _details(self) -> tuple[Table | str, ...]:
        slopes = self.cutpoints
        names = tuple(slopes["cutpoint"].unique())
        if len(names) > _PRINTED_CUTPOINTS or len(slopes) > _PRINTED_SLOPES * len(names):
            return ("The slopes of the binary fits are in .cutpoints.",)
        rows = tuple(
            (
                str(name),
                number(part["ordinal"].iloc[0])
                if part["term"].iloc[0] in self._table.index
                else "",
                *("-" if np.isnan(value) else number(value) for value in part["estimate"]),
            )
            for name, part in slopes.groupby("coefficient", sort=False)
        )
        return (Table(("", "common", *names), rows, title="Slopes of the binary fits"),)


@dataclass(frozen=True, eq=False)
class BinarySlopes:
    """A fit's binary fits, with their parameters end to end and the covariance of those."""

    fit: OrdinalEstimate
    binary: BinaryFits
    params: Floats
    bread: Floats
    covariance: Covariance

    @classmethod
    def of(cls, estimate: OrdinalEstimate) -> "BinarySlopes":
        fit = _checked(estimate)
        sample, starts = fit.sample, _at_each_cutpoint(fit, fit.params)
        columns = Matrix.side_by_side([sample.rows.x, sample.rows.w])
        rows = Rows.parallel(columns, sample.rows.offset)
        moments = list(map(Moments.of, rows.matrices)) if sample.rows.w.width else sample.moments
        binary = fit_cutpoints(fit.family, rows, moments, sample.y, sample.design.weights, starts)
        if not binary.root.size:
            why = _untested(fit, binary, slice(None))
            raise OrdregError(f"brant() has nothing to compare. {why}")
        covariance = joint_covariance(binary, sample.design)
        if sample.design.variance.is_design_based:
            positions = np.split(np.arange(len(covariance.root)), len(binary.fits))
            cutpoints = (
                AtCutpoint(own, one.root, one.root.shape[1])
                for own, one in zip(positions, binary.fits, strict=True)
            )
            covariance = steadied(covariance, fit.family, fit.description.counts, cutpoints)
        params = np.concatenate([one.params for one in binary.fits])
        return cls(fit, binary, params, binary.root, covariance)

    def test(self, columns: Ints) -> HypothesisTest:
        """That each of these columns has one slope at all cutpoints."""
        form = wald_form(_contrasts(self.binary, columns), self.params, self.bread, self.covariance)
        note = _untested(self.fit, self.binary, columns)
        return design_test("Brant test", NULL, form, self.fit.description, note)

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        """The columns of `BrantTest.cutpoints`.

        Without a sandwich, each fit's errors are those that fitting it alone would report.
        """
        method = self.fit.description.variance
        own = self.covariance if method.is_design_based else Covariance(self.bread)
        df = method.t_df(own, np.eye(len(self.params)))
        return _cutpoint_columns(self.fit, self.binary, np.sqrt(own.diagonal()), df, alpha)


@serial_blas
def brant(estimate: OrdinalEstimate, alpha: float = 0.05) -> BrantTest:
    check_fraction("alpha", alpha)
    slopes, description = BinarySlopes.of(estimate), estimate.description
    by_term = description.predictors.x.term_columns
    tests = {term.label: slopes.test(columns) for term, columns in by_term.items()}
    whole = slopes.test(np.arange(estimate.family.n_parallel))
    return BrantTest(
        whole.name,
        NULL,
        whole.statistic,
        whole.df,
        whole.pvalue,
        sentences(whole.note, description.variance.note),
        df_denom=whole.df_denom,
        _table=tests_frame(tests, "term"),
        _cutpoints=slopes.columns(alpha),
        _alpha=alpha,
        _description=description,
    )


def has_one_sided_group(fit: OrdinalEstimate) -> bool:
    """Whether a group has no row on one side of a cutpoint, and so no binary slope there.

    A group is the rows where a column that is never negative is above zero. That is the usual
    cause of separation, and finding it costs far less than the binary fits do.
    """
    x, n_levels = _checked(fit).sample.rows.x, fit.family.n_levels
    totals = x.group_sums(fit.sample.y, n_levels).toarray()
    is_absent = np.zeros(x.width, dtype=bool)
    for j in range(n_levels - 1):
        first, last = fit.family.dichotomy(j)
        is_absent |= ~totals[first : j + 1].any(axis=0) | ~totals[j + 1 : last + 1].any(axis=0)
    negatives = (x.select(is_absent).tosparse() < 0).sum(axis=0)
    return bool((negatives == 0).any())


def _checked(fit: OrdinalEstimate) -> OrdinalEstimate:
    fit.family.require("nonparallel", "brant()", "Use score_test().")
    check_proportionality_applies(fit, "brant()")
    if fit.family.n_scale:
        raise OrdregError(
            "brant() does not apply with scale terms, because each binary fit would have a latent "
            "scale of its own. Use score_test() or nonparallel_tests()."
        )
    check_free_size(fit, "brant()")
    return fit


def _at_each_cutpoint(fit: OrdinalEstimate, values: Floats) -> Floats:
    """A value for each parameter, laid out as the binary fits are: (K - 1, p + 1)."""
    beta, gamma, _, tau = fit.family.layout.split(values)
    return np.vstack([beta[:, None].repeat(len(tau), axis=1), gamma, tau]).T


def _contrasts(binary: BinaryFits, columns: Ints) -> Floats:
    """All that can be estimated of the differences between cutpoints in these columns' slopes."""
    count, width = len(binary.fits), binary.coordinates.size
    if binary.finite[:, columns].all():
        places = (width * np.arange(count - 1)[:, None] + columns).reshape(-1, 1)
        every = np.arange(count * width)
        return (every == places + width).astype(float) - (every == places)
    # A separated reference group leaves no slope of its factor finite, but their differences are.
    known = [
        null_space(one.lost[columns].T, 1e-7).T if one.lost.size else np.eye(len(columns))
        for one in binary.fits
    ]
    stacked = np.vstack(known)
    if not len(stacked):
        return np.empty((0, count * width))
    picks = np.eye(width)[columns] * binary.coordinates.x.scale[columns, None]
    return null_space(stacked.T, 1e-7).T @ block_diag(*(part @ picks for part in known))


def _untested(fit: OrdinalEstimate, binary: BinaryFits, columns: Ints | slice) -> str:
    if binary.finite[:, columns].all():
        return ""
    predictors = fit.description.predictors
    names = np.array([*predictors.x.names, *predictors.w.names], dtype=object)[columns]
    gaps = [
        f"{listing(names[~one.finite[columns]], 4)} at {cutpoint} "
        f"({'separated' if one.converged else 'not converged'})"
        for cutpoint, one in zip(fit.description.cutpoint_names, binary.fits, strict=True)
        if not one.finite[columns].all()
    ]
    return f"Not tested, for want of a finite binary slope: {'; '.join(gaps)}."


def _cutpoint_columns(
    fit: OrdinalEstimate, binary: BinaryFits, errors: Floats, df: Floats, alpha: float
) -> dict[str, np.ndarray]:
    predictors, cutpoints = fit.description.predictors, fit.description.cutpoint_names
    x, w = predictors.x, predictors.w

    def by_column(values: Floats) -> Floats:
        return np.reshape(values, (len(cutpoints), -1))[:, :-1].T.ravel()

    finite = binary.finite.T.ravel()
    slopes = np.where(finite, by_column(np.array([one.params for one in binary.fits])), np.nan)
    errors = np.where(finite, by_column(errors), np.nan)
    labels = {
        "term": np.repeat([term.label for term in x.column_terms + w.column_terms], len(cutpoints)),
        "coefficient": np.repeat(x.names + w.names, len(cutpoints)),
        "cutpoint": np.tile(cutpoints, len(x.names + w.names)),
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        lost = 1 - (by_column(_at_each_cutpoint(fit, fit.std_errors)) / errors) ** 2
    df = by_column(df)
    return {
        **labels,
        **dict(zip(COLUMNS, wald_figures(slopes, errors, alpha, df=df), strict=True)),
        **({} if np.isinf(df).all() else {"df": df}),
        "ordinal": by_column(_at_each_cutpoint(fit, fit.params)),
        "precision_lost": lost,
    }
