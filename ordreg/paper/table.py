"""`ordreg.table`: fits or effects side by side, as an article prints them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ordreg.core.result import Result
from ordreg.errors import OrdregError, check_choice, check_flag, check_fraction
from ordreg.paper.fit_columns import STATISTICS, TableOptions, fit_columns, shared_notes
from ordreg.paper.frame_columns import frame_columns, frame_notes, with_common_contrasts
from ordreg.paper.plain_frames import plain_table
from ordreg.paper.shares import Shares
from ordreg.report.document import cell
from ordreg.report.printable import Printable
from ordreg.report.side_by_side import EstimateColumn, PaperTable, Style, side_by_side
from ordreg.report.words import Words


def table(
    fits: Any,
    labels: Mapping[Any, Any] | None = None,
    odds_ratios: bool = False,
    *,
    uncertainty: str | None = "auto",
    alpha: float | None = None,
    method: str = "wald",
    stars: bool = False,
    p_values: bool = False,
    digits: int | None = None,
    below: bool | None = None,
    terms: str | Sequence[str] | None = None,
    thresholds: bool | None = None,
    statistics: str | Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    across: str | Sequence[str] | None = None,
    title: str = "",
    notes: str = "",
) -> PaperTable:
    """Fits, or tables of effects, side by side for an article.

    The result prints as text or HTML, and has `as_latex`, `as_markdown`, `as_html` and `to_docx`.

    Args:
        fits: A fitted result, a list of them, or a dict by heading. In their place it takes tables
            of estimates, such as those of `marginal_effects`, and results of `shares`. Any other
            DataFrame is printed as it is, and so is the `table` of `brant` or `invariance`.
        labels: Words for variables, levels and parameters. A value is text, a dict of a variable's
            levels, or a pair of the two: `{"ed": "Education", "sex": ("Sex", {"F": "Women"})}`.
        odds_ratios: Whether to show the exponentials of the slopes.
        uncertainty: `"errors"`, `"intervals"` or None. By default coefficients get standard errors,
            and odds ratios, effects and shares get intervals.
        alpha: One less the coverage of a fit's intervals; 0.05 by default.
        method: How those of the coefficients are found: `"wald"` or `"profile"`.
        stars: Whether to mark p-values below 0.05, 0.01 and 0.001.
        p_values: Whether to add a column of them.
        digits: The decimals of every estimate. By default 3, or 2 for ratios and 1 for shares,
            with more in a row whose standard error needs them.
        below: Whether errors and intervals stand below their estimates. By default they do if the
            table would otherwise be wider than a page.
        terms: The terms or variables to show. A note names the others.
        thresholds: Whether to show thresholds or intercepts. By default, if there are 11 or fewer.
        statistics: The rows at the foot, from `"nobs"`, `"groups"`, `"n_imputations"`, `"llf"`,
            `"aic"`, `"bic"` and `"prsquared"`, and a factor model's `"chisq"`, `"df"`, `"cfi"`,
            `"tli"`, `"rmsea"` and `"srmr"`. By default, those that suit each fit.
        rows: Further rows at the foot, with a value for each fit: `{"Controls": ["no", "yes"]}`.
        across: For tables of effects: the label columns whose values run across the page. The
            default is `"level"`, and `[]` puts everything in rows.
        title: What stands over the table.
        notes: What to add to the notes under it.

    Examples:
        >>> import ordreg
        >>> wine = ordreg.datasets.load("wine")
        >>> m = ordreg.fit("rating ~ temp", wine)
        >>> ordreg.table(m, {"temp": "Temperature"}, True, thresholds=False, statistics=[])
                     Odds ratio       (95% CI)
        --------------------------------------
        Temperature
          cold             ref.
          warm             9.84  (3.60, 26.90)
        <BLANKLINE>
        Cumulative logit model (proportional odds). rating: 1 < 2 < 3 < 4 < 5. Odds ratios above
        1 mean higher levels.
    """
    check_flag("odds_ratios", odds_ratios)
    for name, text in {"title": title, "notes": notes}.items():
        if not isinstance(text, str):
            raise OrdregError(f"{name}= takes text, not a {type(text).__name__}.")
    parts, words = _by_heading(fits), Words.of(labels)
    are_fits = all(isinstance(part, Result) for part in parts.values())
    if uncertainty == "auto":
        uncertainty = "errors" if are_fits and not odds_ratios else "intervals"
    style = Style(uncertainty, digits, stars, p_values, below, alpha, 2 if odds_ratios else 3)
    if are_fits:
        _refuse_options("fits", across=across)
        options = _table_options(words, odds_ratios, style, method, terms, thresholds, statistics)
        style = replace(style, alpha=options.alpha)
        columns, remarks = fit_columns(parts, options)
    else:
        _refuse_options(
            "tables that are already computed",
            odds_ratios=odds_ratios or None,
            alpha=alpha,
            method=None if method == "wald" else method,
            terms=terms,
            thresholds=thresholds,
            statistics=statistics,
        )
        if (plain := _plain_frame(parts)) is not None:
            laid_out, remarks = plain_table(plain, words, digits)
            return PaperTable(laid_out, title, (*remarks, notes))
        columns, style, remarks = _from_tables(parts, words, _listed("across", across), style)
    _add_rows(columns, rows)
    laid_out, cell_note = side_by_side([column for own in columns for column in own], style)
    return PaperTable(laid_out, title, (cell_note, *remarks, style.star_key, notes))


def _by_heading(fits: Any) -> dict[str, Any]:
    kinds = (Result, pd.DataFrame, Shares)
    if isinstance(fits, Printable) and not isinstance(fits, kinds):
        fits = getattr(fits, "table", fits)
    if isinstance(fits, pd.Series):
        parts = {"": fits.to_frame("" if fits.name is None else fits.name)}
    elif isinstance(fits, Mapping):
        parts = {str(heading): part for heading, part in fits.items()}
    elif isinstance(fits, Iterable) and not isinstance(fits, (str, *kinds)):
        parts = {f"({number})": part for number, part in enumerate(fits, start=1)}
    else:
        parts = {"": fits}
    if not any(parts and all(isinstance(x, kind) for x in parts.values()) for kind in kinds):
        found = ", ".join(dict.fromkeys(type(part).__name__ for part in parts.values()))
        raise OrdregError(
            "table takes fits, as in table([m1, m2]); or else tables of estimates, as in "
            f"table(m.marginal_effects()); or results of shares. It got {found or 'none'}."
        )
    return parts


def _refuse_options(kind: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise OrdregError(f"{name}= does not apply to {kind}. Leave it out.")


def _listed(option: str, names: Any) -> list[str] | None:
    if names is None or isinstance(names, str):
        return None if names is None else [names]
    if not pd.api.types.is_list_like(names):
        raise OrdregError(f"{option}= takes a name or a list of names, not {names!r}.")
    return list(names)


def _table_options(
    words: Words,
    odds_ratios: bool,
    style: Style,
    method: str,
    terms: Any,
    thresholds: bool | None,
    statistics: Any,
) -> TableOptions:
    alpha = 0.05 if style.alpha is None else style.alpha
    check_fraction("alpha", alpha)
    check_choice("method", method, ("wald", "profile"))
    if thresholds is not None:
        check_flag("thresholds", thresholds)
    terms, statistics = _listed("terms", terms), _listed("statistics", statistics)
    for key in statistics or ():
        check_choice("statistic", key, STATISTICS)
    needs_limits = style.uncertainty == "intervals"
    return TableOptions(
        words, odds_ratios, alpha, method, terms, thresholds, statistics, needs_limits
    )


def _plain_frame(parts: Mapping[str, Any]) -> pd.DataFrame | None:
    """The one frame that holds no estimates, such as that of `compare`, if that is what came."""
    plain = [x for x in parts.values() if isinstance(x, pd.DataFrame) and "estimate" not in x]
    if plain and len(parts) > 1:
        raise OrdregError("Only tables with a column 'estimate' can stand side by side.")
    return plain[0] if plain else None


def _from_tables(
    parts: Mapping[str, Any], words: Words, across: list[str] | None, style: Style
) -> tuple[list[list[EstimateColumn]], Style, list[str]]:
    """The columns of tables of estimates or of shares, the style that suits them, and notes."""
    columns, alphas, notes = [], set(), dict[str, list[str]]()
    for heading, part in with_common_contrasts(parts).items():
        if isinstance(part, Shares):
            columns.append(part._columns(heading, words, across))
            style = replace(style, digits=1 if style.digits is None else style.digits)
            notes[heading] = part._notes(words)
            alphas.add(part.alpha)
            continue
        if part.empty:
            raise OrdregError("The table has no rows.")
        columns.append(frame_columns(part, heading, words, across))
        alphas.add(part.attrs.get("alpha"))
        notes[heading] = frame_notes(part, style.stars or style.p_values)
    if all(isinstance(x, pd.DataFrame) and x.attrs.get("null") == 1 for x in parts.values()):
        style = replace(style, usual_digits=2)
    style = replace(style, alpha=alphas.pop() if len(alphas) == 1 else None)
    return columns, style, shared_notes(notes)


def _add_rows(columns: Sequence[Sequence[EstimateColumn]], rows: Any) -> None:
    """The caller's own rows, each value under the first column of its fit."""
    if not isinstance(rows, Mapping | None):
        raise OrdregError("rows= takes a dict such as {'Controls': ['no', 'yes']}.")
    for name, values in (rows or {}).items():
        values = list(values) if pd.api.types.is_list_like(values) else [values]
        if len(values) != len(columns):
            raise OrdregError(
                f"In rows=, {name!r} needs a value for each of the {len(columns)} fits, and has "
                f"{len(values)}."
            )
        for (first, *_), value in zip(columns, values, strict=True):
            first.statistics[str(name)] = cell(value)
