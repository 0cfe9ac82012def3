"""How well a model fits the pairwise statistics: indices, residuals and modification indices."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy import special

from ordreg.latent.least_squares import LeastSquaresFit, ScaledTest, as_statistics
from ordreg.latent.moment_model import Standardized
from ordreg.latent.sem.estimate import SemEstimate
from ordreg.latent.sem.paths import PathModel
from ordreg.latent.sem.solution import by_group
from ordreg.latent.sem.specification import Cell, Entry, SemSpecification
from ordreg.numerics.arrays import Floats, chunks
from ordreg.report.document import p_clause
from ordreg.report.progress import progress

INDICES = (
    *("chisq", "df", "pvalue", "cfi", "tli", "rmsea", "rmsea_low", "rmsea_high", "srmr"),
    "chisq_unscaled",
)


def fit_indices(fit: LeastSquaresFit) -> pd.Series:
    statistics = fit.statistics
    sizes = [group.nobs for group in statistics.groups]
    return indices_of(fit.test, fit.independence_test, sizes, srmr(fit))


def indices_of(
    test: ScaledTest, independence: ScaledTest, sizes: Sequence[float], srmr: float
) -> pd.Series:
    """CFI (Bentler 1990), TLI, and RMSEA with its 90% interval (Browne and Cudeck 1992)."""
    chisq, df = test.statistic, test.df
    excess, most = max(chisq - df, 0.0), max(chisq - df, independence.statistic - independence.df)
    cfi, tli, rmsea = 1 - excess / most if most > 0 else 1.0, 1.0, np.zeros(3)
    if df > 0:
        ratio = independence.statistic / independence.df
        tli = (ratio - chisq / df) / (ratio - 1) if ratio > 1 else math.nan
        limits = [
            special.chndtrinc(chisq, df, level) if special.chdtr(df, chisq) > level else 0.0
            for level in (0.95, 0.05)
        ]
        rmsea = np.sqrt(np.array([excess, *limits]) * len(sizes) / (df * (sum(sizes) - len(sizes))))
    return pd.Series([chisq, df, test.pvalue, cfi, tli, *rmsea, srmr, test.unscaled], INDICES)


def srmr(fit: LeastSquaresFit) -> float:
    """The root mean square of the correlations' residuals, the diagonal included, over groups."""
    layout, each = fit.statistics.layout, []
    part = slice(layout.spans["covariances"].start, None)
    for g, group in enumerate(fit.statistics.groups):
        residuals = fit.residuals[fit.statistics.span(g)] / layout.units(group.values)
        count = group.known[part].sum() + layout.n_ordinal
        each.append(math.sqrt((residuals[part] ** 2).sum() / count))
    return float(np.average(each, weights=[group.nobs for group in fit.statistics.groups]))


def index_facts(indices: pd.Series) -> list[tuple[str, str]]:
    """The lines of a summary."""
    if not indices["df"] > 0:
        return [("Test of fit", "none: the model is saturated")] if indices["df"] == 0 else []
    test = f"{indices['chisq']:,.2f} on {indices['df']:,.0f} df, {p_clause(indices['pvalue'])}"
    rmsea = "{rmsea:.3f} (90% interval {rmsea_low:.3f} to {rmsea_high:.3f})".format(**indices)
    others = "{cfi:.3f}, {tli:.3f}, {srmr:.3f}".format(**indices)
    return [("Scaled chi-square", test), ("RMSEA", rmsea), ("CFI, TLI, SRMR", others)]


def residual_matrix(estimate: SemEstimate, as_z: bool) -> pd.DataFrame:
    """In the model's order of variables; NaN for a pair that has no correlation."""
    fit, names = estimate.least_squares, list(estimate.specification.syntax.observed)
    statistics, layout = fit.statistics, fit.statistics.layout
    units = np.concatenate([layout.units(group.values) for group in statistics.groups])
    values = fit.residuals / units
    if as_z:
        deviations = np.sqrt(fit.residual_variances().clip(0))
        is_free = deviations > 1e-7 * units  # a statistic that the model always fits has no z
        values = np.divide(fit.residuals, deviations, np.zeros(len(units)), where=is_free)
    values = np.where(statistics.known, values, np.nan)
    order, frames = [estimate.sample.names.index(name) for name in names], []
    for g in range(len(statistics.groups)):
        matrix = layout.covariance(values[statistics.span(g)])
        matrix[np.diag_indices(layout.n_ordinal)] = 0.0
        frames.append(pd.DataFrame(matrix[np.ix_(order, order)], names, names))
    return by_group(estimate, frames)


def modification_indices(estimate: SemEstimate) -> pd.DataFrame:
    """Score tests of each parameter that the model lacks, fixes or ties, the largest first."""
    specification, fit = estimate.specification, estimate.least_squares
    values, labels, kinds, figures = specification.values(fit.point), [], [], []
    for g, at in enumerate(specification.by_group):
        own = [specification.entries[e] for e in at]
        entries = own + list(_absent(specification, g, {entry.cell for entry in own}))
        now = np.pad(values[at], (0, len(entries) - len(own)))
        states = _constraints(specification)[at].tolist() + ["absent"] * (len(entries) - len(own))
        candidates = np.flatnonzero(np.array(states) != "")
        parts = list(chunks(len(candidates), len(fit.residuals), 2**21)) if len(candidates) else []
        for part in progress(parts, "Modification indices"):
            columns = np.zeros((len(fit.residuals), len(candidates[part])))
            columns[fit.statistics.span(g)] = _candidate_jacobian(
                estimate, entries, now, candidates[part]
            )
            figures.append(np.column_stack(fit.score_tests(columns)))
        labels += [specification.in_group(entries[c]) for c in candidates]
        kinds += [states[c] for c in candidates]
    statistic, unscaled, change = np.vstack([np.empty((0, 3)), *figures]).T
    pvalues = special.chdtrc(1, statistic)
    if (design := estimate.sample.items.design) is not None:
        pvalues = special.fdtrc(1, design.variance.df, statistic)
    columns_by_name = {"statistic": statistic, "p_value": pvalues, "expected_change": change}
    table = pd.DataFrame(
        {"constraint": kinds, **columns_by_name, "unscaled": unscaled},
        pd.Index(labels, name="parameter"),
    )
    return table.dropna(subset="statistic").sort_values("statistic", ascending=False, kind="stable")


def _candidate_jacobian(
    estimate: SemEstimate, entries: Sequence[Entry], values: Floats, chosen: np.ndarray
) -> Floats:
    """The Jacobian of a group's statistics in some of its entries, each by itself."""
    fixed, parameter = values.copy(), np.full(len(entries), -1)
    fixed[chosen], parameter[chosen] = 0.0, np.arange(len(chosen))
    model = PathModel(estimate.specification.variables, [e.cell for e in entries], fixed, parameter)
    jacobian = Standardized(model).jacobian(values[chosen])
    return as_statistics(jacobian, estimate.sample.statistics.layout)


def _constraints(specification: SemSpecification) -> np.ndarray:
    """How each entry is constrained: "fixed", "equal", or an empty string.

    Freeing either of two equal entries is the same test, so only the second is marked.
    """
    sizes = Counter(tie for entry in specification.entries for tie in entry.ties)
    seen, states = set(), []
    for entry in specification.entries:
        ties = [tie for tie in entry.ties if sizes[tie] > 1]
        is_first_of_two = len(ties) == 1 and sizes[ties[0]] == 2 and ties[0] not in seen
        seen.update(ties)
        if ties:
            states.append("" if is_first_of_two else "equal")
        else:
            states.append("" if entry.fixed is None else "fixed")
    return np.array(states)


def _absent(specification: SemSpecification, group: int, present: set[Cell]) -> Iterator[Entry]:
    """Loadings, covariances, covariates' direct effects, and paths among regressed variables."""
    variables = specification.variables
    observed = [variables.place[name] for name in specification.syntax.observed]
    factors = range(variables.n_observed, len(variables.names))
    paths = [e.cell for e in specification.entries if e.cell.kind == "path" and not e.is_loading]
    structural = sorted({j for cell in paths for j in cell[1:]})
    loadings = [Cell("path", j, factor) for factor in factors for j in observed]
    others = [Cell("path", *pair) for pair in permutations(structural, 2)]
    for members in (observed, factors):
        others += [Cell("covariance", *sorted(pair)) for pair in combinations(members, 2)]
    n_covariates = variables.sample.x.shape[1]
    others += [Cell("slope", j, k) for j in (*factors, *observed) for k in range(n_covariates)]
    for cell, is_loading in (dict.fromkeys(loadings, True) | dict.fromkeys(others, False)).items():
        if cell not in present:
            yield Entry(group, cell, variables.name_of(cell, is_loading))
