"""`ordreg.shares`: the observed share of each level, with intervals that allow for the design."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.pooled.complete import CompleteData
from ordreg.core.pooled.tables import pool_tables, stacked
from ordreg.data.columns import Column
from ordreg.data.labels import positions_in
from ordreg.data.scales import common_scale, levels_below_midpoint
from ordreg.errors import DataError, OrdregError, check_choice, check_fraction, listing
from ordreg.paper.answers import ItemColumns, on_common_levels, read_answers
from ordreg.paper.frame_columns import frame_columns
from ordreg.report.document import Document
from ordreg.report.estimates import estimate_table, label_columns, t_quantile
from ordreg.report.plots.bars import Bars, share_bars
from ordreg.report.printable import Printable
from ordreg.report.side_by_side import EstimateColumn, Style, side_by_side
from ordreg.report.words import Name, RowWords, Words
from ordreg.sampling.domains import Domains, wilson_limits
from ordreg.sampling.few_clusters import FEW
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.rows import RowCounts
from ordreg.sampling.survey import Survey
from ordreg.sampling.variance import VarianceMethod

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TABLE = 10**6  # rows
_MOST_PRINTED = 1_000  # rows of the table
_RESERVED = ("item", "level", "nobs", "count", "df", "missing_information")


class _Method(NamedTuple):
    """How the shares were found."""

    plan: SamplingPlan
    variance: VarianceMethod  # of the item with the most degrees of freedom
    n_frames: int
    counts: Mapping[str, RowCounts]  # by item


@dataclass(frozen=True, repr=False, eq=False)
class Shares(Printable):
    """The observed shares of some items' levels. It prints them as percentages.

    Attributes:
        alpha: One less the coverage of the intervals.
    """

    _table: pd.DataFrame
    _scales: Mapping[str, Sequence[Hashable]]  # each item's levels, lowest first
    _method: _Method
    alpha: float

    @property
    def notes(self) -> tuple[str, ...]:
        """How the errors were found, and which rows were left out."""
        return tuple(self._notes(Words()))

    @property
    def table(self) -> pd.DataFrame:
        """A long table: `item`, `level`, the columns of `by`, and estimates, which have no test.

        `count` is the observations at the level, and `nobs` those in the group, both unweighted.
        """
        return self._table.copy()

    def plot(
        self,
        kind: str = "stacked",
        *,
        center: Any = None,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A horizontal bar for each item and group, cut into its levels.

        Args:
            kind: `"stacked"` bars run from 0 to 100%, as in reports of trials. `"diverging"` bars
                have the low levels left of zero and the high ones right, as suits Likert items.
            center: For diverging bars, the level that straddles zero, or a pair of neighbours
                that zero lies between. By default it is the neutral answer, or else the middle.
            labels: Words for items, groups and levels, as in `ordreg.table`.
            ax: Where to draw.
        """
        check_choice("kind of plot", kind, ("stacked", "diverging"))
        if kind == "stacked" and center is not None:
            raise OrdregError("center= is for kind='diverging'.")
        scale, words = common_scale(list(self._scales.values())), Words.of(labels)
        if scale is None:
            raise OrdregError(
                f"The items {listing(self._scales)} have different levels, so one legend cannot "
                "serve them. Call shares for the items of each scale, or give one in levels=."
            )
        bars = self._bars(scale, words)
        below = None if kind == "stacked" else _levels_below(center, scale, bars.levels)
        return share_bars(bars, below, ax)

    def _bars(self, scale: Sequence[Hashable], words: Words) -> Bars:
        table, items = self._table, list(self._scales)
        keys = ["item", *label_columns(table)[2:]]
        bar = table.groupby(keys, sort=False, observed=True).ngroup().to_numpy()
        shares = np.zeros((bar.max() + 1, len(scale)))
        shares[bar, positions_in(scale, table["level"], exact=True)] = table["estimate"]
        firsts, naming = table.iloc[np.unique(bar, return_index=True)[1]], RowWords.of(table, words)
        *outer, inner = keys[1:] if len(items) == 1 and len(keys) > 1 else keys
        names = []
        for row in firsts[keys].to_dict("records"):
            heading, own = naming.text({key: row[key] for key in outer}), naming.value(inner, row)
            names.append(Name(heading, own) if outer else Name(own))
        # Any of the items may carry the words for the levels that they share.
        worded = next((item for item in items if item in words.levels), "level")
        levels = [words.level(worded, level) for level in scale]
        title = words.variable(items[0]) if len(items) == 1 else ""
        return Bars(
            names, firsts["nobs"].to_numpy(), shares, levels, title, naming.heading(inner) or "Item"
        )

    def _columns(
        self, heading: str, words: Words, across: Sequence[str] | None
    ) -> list[EstimateColumn]:
        """In percent. Items on different scales have their levels in rows."""
        table = self.table
        figures = ["estimate", "std_error", "conf_low", "conf_high"]
        table[figures] *= 100
        if across is None and common_scale(list(self._scales.values())) is None:
            across = []
        if len(self._scales) == 1 and table.columns[2] != "estimate":
            table.attrs["response"] = table.pop("item").iloc[0]
        table.attrs["quantity"] = "percentage"
        return frame_columns(table, heading, words, across)

    def _notes(self, words: Words) -> list[str]:
        notes, counts = _design_notes(self._method, self._table, words), self._method.counts
        for item, own in counts.items():
            prefix = f"{words.variable(item)}: " if len(counts) > 1 else ""
            notes += [prefix + note for note in own.notes(words.variable)]
        return notes

    def _document(self) -> Document:
        if len(self._table) > _MOST_PRINTED:
            return Document("Shares", (f"See .table, which has {len(self._table):,} rows.",))
        style = Style("intervals", digits=1, alpha=self.alpha)
        table, cell_note = side_by_side(self._columns("", Words(), None), style)
        return Document("Shares", (table, " ".join([cell_note, *self.notes]).strip()))


def shares(
    data: Any,
    items: str | Sequence[str],
    by: str | Sequence[str] | None = None,
    survey: Survey | None = None,
    *,
    subpop: str | None = None,
    levels: Any = None,
    missing: Any = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    alpha: float = 0.05,
) -> Shares:
    """The weighted share of each level of some items, with design-based errors and intervals.

    Each item uses all the rows that answer it. The intervals are Wilson's, at the effective sample
    size that the design gives, so they stay within 0 and 1 and have a width at both.

    Args:
        data: A frame; or a list of imputed frames, whose shares are pooled by Rubin's rules.
        items: An ordinal column, or a list of them.
        by: Columns whose groups each get their own shares. Each group is a subpopulation.
        survey: The sampling design.
        subpop: A column that is True for the rows to describe.
        levels: The levels from low to high, as one list or a dict of lists by item.
        missing: Values to treat as missing, as one list or a dict of lists by column.
        freq_weights: A column that counts identical rows.
        sampling_weights: The short form of `survey`, with `cluster` and `strata`.
        cluster: A column of clusters, such as patients who give several rows to one group.
        strata: A column of strata.
        alpha: One less the coverage of the intervals.

    Examples:
        >>> import ordreg
        >>> s = ordreg.shares(ordreg.datasets.load("housing"), "Sat", "Cont", freq_weights="Freq")
        >>> s.table[["level", "Cont", "estimate", "conf_low", "conf_high"]].head(3).round(3)
            level Cont  estimate  conf_low  conf_high
        0     Low  Low     0.367     0.333      0.403
        1  Medium  Low     0.250     0.219      0.283
        2    High  Low     0.383     0.348      0.419
    """
    check_fraction("alpha", alpha)
    plan = SamplingPlan.of(
        survey,
        subpop,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        freq_weights=freq_weights,
    )
    frames = list(data) if isinstance(data, list | tuple) else [data]
    if isinstance(data, list | tuple) and len(frames) < 2:
        raise DataError("shares takes a frame, or a list of two or more imputed frames.")
    each = on_common_levels([read_answers(x, items, by, levels, missing, plan) for x in frames])
    tables, counts, variances = [], {}, []
    for number, item in enumerate(each[0].items):
        found = [_item_table(answers, answers.items[number], alpha) for answers in each]
        variances += [variance for _, variance, _ in found]
        counts[item.name] = found[0][2]
        own = [table for table, _, _ in found]
        tables.append(own[0] if len(own) == 1 else _pooled(own, variances[-len(own) :], alpha))
    table = _with_limits(pd.concat(tables, ignore_index=True), alpha)
    method = _Method(plan, max(variances, key=lambda variance: variance.df), len(each), counts)
    return Shares(table, {item.name: item.labels for item in each[0].items}, method, alpha)


def _item_table(
    answers: ItemColumns, item: Column, alpha: float
) -> tuple[pd.DataFrame, VarianceMethod, RowCounts]:
    """One item's shares in one frame, how their variance was found, and the rows that count."""
    design, level, group, groups, row_counts = answers.select(item)
    domains, n_levels = Domains(design, group, answers.plan.has_plain_clusters), len(item.labels)
    if (size := domains.count * n_levels * len(answers.items)) > MAX_TABLE:
        raise DataError(f"by= makes a table of {size:,} rows; the limit is {MAX_TABLE:,}.")
    counts = design.repeats
    figures = []
    for j in range(n_levels):
        is_level = (level == j).astype(float)
        count = np.bincount(group, counts * is_level)
        figures.append([domains.means(is_level), domains.variances(is_level), count])
    by_group = np.transpose(figures, (1, 2, 0))
    share, variance, count = by_group.reshape(3, -1)
    row_group = np.arange(domains.count).repeat(n_levels)
    row_level = np.tile(np.arange(n_levels), domains.count)
    front = {"item": item.name, "level": pd.Index(item.labels, tupleize_cols=False)[row_level]}
    estimates = estimate_table(
        share, np.sqrt(variance), alpha=alpha, null=np.nan, df=domains.df[row_group]
    )
    for name, values in groups.items():
        is_taken = name in _RESERVED or name in estimates.columns
        front[f"{name} (by)" if is_taken else name] = values[row_group]
    table = pd.concat([pd.DataFrame(front), estimates], axis=1).assign(
        count=np.rint(count).astype(np.int64),
        nobs=np.rint(domains.nobs[row_group]).astype(np.int64),
        _effective_size=domains.sizes_for_shares(*by_group[:2])[row_group],
    )
    return table, design.variance, row_counts


def _pooled(
    tables: Sequence[pd.DataFrame], variances: Sequence[VarianceMethod], alpha: float
) -> pd.DataFrame:
    """The counts become their means over the imputations."""
    pooled = pool_tables(tables, CompleteData.of(variances, None), alpha)
    means = {
        name: stacked(tables, name).mean(axis=0) for name in ("count", "nobs", "_effective_size")
    }
    return pooled.assign(statistic=np.nan, p_value=np.nan, **means)


def _with_limits(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Wilson's limits in the place of Wald's."""
    share, error, size = table["estimate"], table["std_error"], table.pop("_effective_size")
    df = table["df"].where(table["df"] > 0).to_numpy() if "df" in table else np.inf
    quantile = t_quantile(alpha, df)
    limits = wilson_limits(share.to_numpy(), error.to_numpy() ** 2, size.to_numpy(), quantile)
    table["conf_low"], table["conf_high"] = limits
    table.attrs["alpha"] = alpha
    return table


def _design_notes(method: _Method, table: pd.DataFrame, words: Words) -> list[str]:
    plan, variance, n_frames, _ = method
    notes = []
    if (weights := plan.survey.weights) is not None:
        notes.append(f"Weighted by {words.variable(weights)}; n is the unweighted count.")
    if plan.subpop is not None:
        notes.append(f"Subpopulation: {words.variable(plan.subpop)}.")
    if variance.text:
        notes.append(f"Standard errors: {words.design(variance.text)}.")
    if plan.has_plain_clusters and (table["df"] < FEW).any():
        notes.append(f"They are bias-reduced for a group in fewer than {FEW} clusters.")
    if n_frames > 1:
        notes.append(f"Pooled over {n_frames:,} imputations by Rubin's rules.")
    if table["std_error"].isna().any():
        notes.append("A group that lies in one cluster has no standard errors or intervals.")
    return notes


def _levels_below(center: Any, scale: Sequence[Hashable], worded: Sequence[str]) -> float:
    """How many levels lie left of zero. One that straddles it counts as a half."""
    if center is None:
        return levels_below_midpoint(worded)
    given = list(center) if isinstance(center, list | tuple) else [center]
    places = positions_in(scale, given) if all(isinstance(x, Hashable) for x in given) else [-1]
    if len(places) not in (1, 2) or min(places) < 0 or np.ptp(places) != len(places) - 1:
        raise OrdregError(
            f"center= takes one level or a pair of neighbours among {listing(scale, 20)}, not "
            f"{center!r}."
        )
    return float(np.mean(places)) + 0.5
