"""A simulation of what treating ordinal data as continuous does, beside the exact values."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import OrdregError, check_choice, check_count, check_fraction
from ordreg.latent.arithmetic import cells as arithmetic
from ordreg.latent.arithmetic.bias_draws import draw_rows, draw_tables
from ordreg.numerics.arrays import Floats
from ordreg.report.document import Document, frame_table
from ordreg.report.plots.bias import plot_bias
from ordreg.report.printable import Printable
from ordreg.report.progress import progress
from ordreg.sampling.resampling import random_generator

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

_KINDS = {
    "polychoric": "Correlation, with both variables cut",
    "polyserial": "Correlation, with one variable cut",
    "odds_ratio": "Odds ratio per standard deviation",
    "twin": "Twin components by Falconer's formulas",
}
_MAX_ROWS = 10**7
_MAX_REPEATS = 10**6
_MAX_WORK = 10**9  # simulated rows, or cells of tables

_Estimator = tuple[str, str, float, float, Floats]  # quantity, name, true, exact, estimates


@dataclass(frozen=True, repr=False, eq=False)
class BiasStudy(Printable):
    """The result of `bias_study`.

    Attributes:
        kind: Which study this is.
        n: The rows of each sample; for twins, the pairs of each zygosity.
        repeats: The samples drawn for each scenario.
    """

    kind: str
    n: int
    repeats: int
    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """One row for each scenario, quantity and estimator.

        `true` is the value on the liabilities, and `exact` what the estimator tends to in large
        samples. `mean`, `median`, `sd`, `q05` and `q95` describe its simulated values, and
        `repeats` counts the samples that gave one.
        """
        return self._table.copy()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the exact values as lines, and the simulated medians with their central 90%."""
        table = self._table
        if self.kind == "odds_ratio":
            table = table.xs("odds ratio", level="quantity", drop_level=False)
        label = {"odds_ratio": "Odds ratio", "twin": "Share of variance"}.get(self.kind)
        return plot_bias(table, _KINDS[self.kind], label or "Correlation", ax)

    def _document(self) -> Document:
        unit = "pairs of each zygosity" if self.kind == "twin" else "rows"
        note = (
            f"{self.repeats:,} simulated samples of {self.n:,} {unit}. 'exact' is what an "
            "estimator tends to in large samples. A sample that gives no estimate is left out of "
            "'repeats'. An empty cell can put a polychoric estimate at -1, which moves the mean "
            "far more than the median."
        )
        shown = frame_table(self._table.drop(columns=["q05", "q95"]))
        return Document(_KINDS[self.kind], (shown, note))


def bias_study(
    rho: float | None = None,
    thresholds: Any = None,
    *,
    prevalence: Any = None,
    kind: str | None = None,
    components: Any = None,
    n: int = 1000,
    repeats: int = 1000,
    seed: Any = 0,
) -> BiasStudy:
    """Simulate ordinal data, and analyse each sample as continuous and on the liability.

    Args:
        rho: The true correlation of the liabilities.
        thresholds: One list of thresholds; or several scenarios, as a list of lists or a dict of
            lists by name.
        prevalence: Instead of `thresholds`, one or more prevalences of a binary trait.
        kind: `"polychoric"` (the default) cuts both variables, and `"polyserial"` one; each is
            set beside Pearson's r. `"odds_ratio"` is that of a binary trait on a normal predictor.
            `"twin"`, the default with `components`, puts both correlations in Falconer's formulas.
        components: For twins, instead of `rho`: the true A, C and E, which sum to one.
        n: The rows of each sample; for twins, the pairs of each zygosity.
        repeats: The number of samples for each scenario.
        seed: The seed of the random numbers.

    Examples:
        >>> study = bias_study(0.7, prevalence=0.2, repeats=200)
        >>> study.table["mean"].round(1).tolist()  # Pearson, then polychoric
        [0.5, 0.7]
    """
    kind = ("polychoric" if components is None else "twin") if kind is None else kind
    check_choice("kind", kind, _KINDS)
    truth = _truth(kind, rho, components)
    axis, scenarios = _scenarios(thresholds, prevalence)
    _check_size(kind, list(scenarios.values()), n, repeats)
    random = random_generator(seed)
    rows = {
        (label, quantity, name): [true, exact, *_describe(estimates)]
        for label, cuts in progress(scenarios.items(), "Simulating")
        for quantity, name, true, exact, estimates in _run(kind, truth, cuts, n, repeats, random)
    }
    index = pd.MultiIndex.from_tuples(list(rows), names=[axis, "quantity", "estimator"])
    columns = ["true", "exact", "mean", "median", "sd", "q05", "q95", "repeats"]
    return BiasStudy(kind, n, repeats, pd.DataFrame(list(rows.values()), index, columns))


def _truth(kind: str, rho: float | None, components: Any) -> Floats:
    if (kind == "twin") != (components is not None) or (rho is None) == (components is None):
        raise OrdregError(
            "Give rho, the true correlation; or, for kind='twin', components=(A, C, E) instead."
        )
    if components is None:
        return np.array([arithmetic.check_correlation("rho", rho)])
    if isinstance(components, Mapping | pd.Series) and set(components.keys()) == set("ACE"):
        components = [components[letter] for letter in "ACE"]
    shares = arithmetic.number_list("components", components)
    if len(shares) != 3 or shares.min() < 0 or abs(shares.sum() - 1) > 1e-6:
        raise OrdregError(
            f"components must be A, C and E, none negative and summing to 1, not {components!r}."
        )
    return shares


def _scenarios(thresholds: Any, prevalence: Any) -> tuple[str, dict[Hashable, Floats]]:
    """What varies, and each scenario's thresholds by its label."""
    if (thresholds is None) == (prevalence is None):
        raise OrdregError("Give either thresholds= or prevalence=, to say where to cut.")
    axis, named = "scenario", thresholds
    if prevalence is not None:
        shares = arithmetic.number_list("prevalence", prevalence).tolist()
        for share in shares:
            check_fraction("prevalence", share)
        axis, named = "prevalence", {share: -special.ndtri(share) for share in shares}
    elif not isinstance(thresholds, Mapping):
        lists = list(thresholds) if pd.api.types.is_list_like(thresholds) else [thresholds]
        lists = lists if any(map(pd.api.types.is_list_like, lists)) else [lists]
        sizes = [len(arithmetic.checked_cuts("thresholds", cuts)) + 1 for cuts in lists]
        distinct = len(set(sizes)) == len(sizes)
        axis = "categories" if distinct else axis
        named = dict(zip(sizes if distinct else range(1, len(sizes) + 1), lists, strict=True))
    if not named:
        raise OrdregError("thresholds= holds no scenario.")
    return axis, {key: arithmetic.checked_cuts("thresholds", cuts) for key, cuts in named.items()}


def _check_size(kind: str, scenarios: list[Floats], n: int, repeats: int) -> None:
    check_count("n", n, 4)
    check_count("repeats", repeats, 2)
    if kind == "odds_ratio" and max(map(len, scenarios)) > 1:
        raise OrdregError("An odds ratio needs a binary trait: give prevalence=, or one threshold.")
    by_row = kind in ("polyserial", "odds_ratio")
    work = int(repeats) * sum(int(n) if by_row else (len(cuts) + 1) ** 2 for cuts in scenarios)
    if n > _MAX_ROWS or repeats > _MAX_REPEATS or work > _MAX_WORK:
        raise OrdregError(
            f"The study is too large: the limits are {_MAX_ROWS:,} rows a sample, {_MAX_REPEATS:,} "
            f"repeats, and {_MAX_WORK:,} simulated {'rows' if by_row else 'cells'} in all."
        )


def _run(
    kind: str, truth: Floats, cuts: Floats, n: int, repeats: int, random: np.random.Generator
) -> Iterator[_Estimator]:
    if kind == "twin":
        correlations = np.minimum(truth[:2] @ [[1, 0.5], [1, 1]], 1).tolist()
        exact = arithmetic.falconer_shares(
            *(arithmetic.pearson(r, cuts, cuts) for r in correlations)
        )
        draws = [draw_tables(r, cuts, n, repeats, random) for r in correlations]
        shares = arithmetic.falconer_shares(*draws)
        for letter, true, limit, (naive, proper) in zip("ACE", truth, exact, shares, strict=True):
            yield letter, "Pearson", true, limit, naive
            yield letter, "polychoric", true, true, proper
        return
    rho = float(truth[0])
    if kind == "polychoric":
        naive, proper = draw_tables(rho, cuts, n, repeats, random)
        yield "correlation", "Pearson", rho, arithmetic.pearson(rho, cuts, cuts), naive
    elif kind == "polyserial":
        naive, proper = draw_rows(rho, cuts, n, repeats, random, logistic=False)
        yield "correlation", "Pearson", rho, arithmetic.pearson(rho, cuts), naive
    else:
        naive, proper = draw_rows(rho, cuts, n, repeats, random, logistic=True)
        limit = arithmetic.odds_ratio(rho, float(special.ndtr(-abs(cuts[0]))))
        yield "odds ratio", "logistic", math.nan, limit, naive
    yield "correlation", "polychoric" if kind == "polychoric" else "polyserial", rho, rho, proper


def _describe(estimates: Floats) -> list[float]:
    found = estimates[np.isfinite(estimates)]
    if len(found) < 2:
        return [*[math.nan] * 5, len(found)]
    median, low, high = np.quantile(found, [0.5, 0.05, 0.95])
    with np.errstate(over="ignore"):
        return [found.mean(), median, found.std(ddof=1), low, high, len(found)]
