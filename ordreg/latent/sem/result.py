"""The result of `sem`."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ordreg.core.compare import LikelihoodResult
from ordreg.core.parameters import ParameterTable
from ordreg.data.frames import new_frame, read_frame
from ordreg.errors import (
    OrdregError,
    UnavailableError,
    check_choice,
    check_fraction,
    listing,
    plural,
)
from ordreg.latent.sem import assessment, plotting, scores, solution
from ordreg.latent.sem.estimate import MarginalEstimate, SemEstimate
from ordreg.latent.sem.reliability import reliability_table
from ordreg.latent.wording import design_facts, likelihood_fact, scale_facts
from ordreg.numerics.threads import serial_blas
from ordreg.report.document import Document, Facts, Items
from ordreg.report.words import Words
from ordreg.sampling.design import SamplingDesign

if TYPE_CHECKING:
    from ordreg.regression.scan.result import ScanTable
    from ordreg.report.plots.canvas import Axes, Figure

_ESTIMATORS = {
    "dwls": "diagonally weighted least squares (WLSMV)",
    "uls": "unweighted least squares (ULSMV)",
    "wls": "weighted least squares",
    "ml": "marginal maximum likelihood",
}


@dataclass(frozen=True, repr=False, eq=False)
class SemResult(LikelihoodResult):
    """A fitted factor model.

    `params` has labels such as `worry =~ q1`, `worry ~~ mood`, `mood ~ age` and `q1 | t1`, and
    what `:=` defines. A parameter that differs between groups has its group after it, as in
    `worry =~ q1 [Women]`. `wald_test` and `contrast` also take the labels of the syntax.

    Tables have the group as the first level of their index, if there are groups.
    """

    _estimate: SemEstimate
    _alpha: float = field(default=0.05, kw_only=True)

    @property
    def estimator(self) -> str:
        """`"dwls"`, `"uls"`, `"wls"` or `"ml"`."""
        return self._estimate.estimator

    @property
    def nobs(self) -> int:
        """The number of rows used, each counted by its frequency weight."""
        return round(self._estimate.nobs)

    @property
    def n_params(self) -> int:
        """The number of free parameters."""
        return self._estimate.n_params

    @property
    def df_design(self) -> float:
        """The design's degrees of freedom, for t and F tests. Infinite without a design."""
        return self._estimate.errors.variance.df

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and what limits the result."""
        return self._estimate.notes

    @property
    def llf(self) -> float:
        """The marginal log-likelihood, for `estimator="ml"`."""
        return self._likelihood("llf").llf

    @property
    def aic(self) -> float:
        """Akaike's criterion, for `estimator="ml"`. NaN with sampling weights or clusters."""
        return self._likelihood("aic").aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion. It exists where `aic` does."""
        return self._likelihood("bic").bic

    @property
    def loadings(self) -> pd.DataFrame:
        """The loadings, as indicators by factors. Those that the model lacks are zero."""
        return solution.loading_matrix(self._estimate)

    @property
    def factor_correlations(self) -> pd.DataFrame:
        """The correlations of the factors themselves, not of their residuals."""
        variables, frames = self._estimate.specification.variables, []
        for g, at in enumerate(self._estimate.solved):
            covariance = solution.total_moments(self._estimate, g, at)[1]
            among = covariance[variables.n_observed :, variables.n_observed :]
            sd = np.sqrt(np.abs(among.diagonal()))
            frames.append(
                pd.DataFrame(among / np.outer(sd, sd), variables.factors, variables.factors)
            )
        return solution.by_group(self._estimate, frames)

    @property
    def fit_indices(self) -> pd.Series:
        """`chisq`, `df`, `pvalue`, `cfi`, `tli`, `rmsea` with its 90% interval, and `srmr`.

        They rest on the scaled and shifted test; `chisq_unscaled` is the minimum itself. For
        `estimator="ml"` they are those of the same model by DWLS, and NaN under a skip pattern.
        """
        return self._indices.copy()

    def standardized(self, alpha: float = 0.05) -> pd.DataFrame:
        """A table of estimates with every factor, latent response and covariate standardised.

        A residual covariance becomes a correlation, and a residual variance a share.
        """
        return self._standardized.tidy(alpha)

    def residuals(self, kind: str = "correlation") -> pd.DataFrame:
        """Each pair's `"correlation"` less the model's, or that over its standard error: `"z"`.

        For `estimator="ml"`, they are those of the same model by DWLS.
        """
        check_choice("kind", kind, ("correlation", "z"))
        return assessment.residual_matrix(self._estimate, as_z=kind == "z")

    @serial_blas
    def modification_indices(self) -> pd.DataFrame:
        """A score test of each parameter that is `absent`, `fixed` or held `equal` to another.

        `statistic` is a chi-square on 1 df, and `expected_change` how far the parameter would
        move. `unscaled` is lavaan's index, the expected fall in `chisq_unscaled`. For
        `estimator="ml"`, they are those of the same model by DWLS.
        """
        return assessment.modification_indices(self._estimate)

    @serial_blas
    def reliability(self) -> pd.DataFrame:
        """The reliability of the sum of each factor's items, with those in `reversed` reversed.

        `categorical_omega` is that of the answers as given, scored 1, 2, and so on: report this
        one. `ordinal_alpha` and `omega` are those of the latent responses, and are usually higher.
        For a general or second-order factor, the omegas count that factor's variance alone.
        """
        return reliability_table(self._estimate)

    @serial_blas
    def scores(
        self, newdata: Any = None, *, method: str | None = None, missing: Any = None
    ) -> pd.DataFrame:
        """Each row's factor scores, and their standard errors in columns such as `worry_se`.

        Args:
            newdata: Other rows, which may lack any of the items. A row that lacks a covariate or
                its group gets NaN.
            method: `"map"` is the posterior mode, with an error from the curvature there; `"eap"`
                the posterior mean and deviation, for the models that `estimator="ml"` can fit. By
                default it is the second for that estimator, and the first for the others.
            missing: Values of the new data to treat as missing, besides those of the fit.
        """
        names, frame = self._estimate.specification.variables.factors, new_frame(newdata, missing)
        return scores.factor_scores(self._estimate, frame, method, names, np.eye(len(names)))

    def information(self, at: Sequence[float] | None = None) -> pd.DataFrame:
        """Each item's information along each factor, that of the `test`, and its `std_error`.

        The other factors are held at their means. The test's information is the items' sum, unless
        their residuals covary.

        Args:
            at: Values of the factors. By default they span four deviations each way.
        """
        return scores.information_table(self._estimate, at)

    def plot(
        self,
        kind: str = "loadings",
        ax: "Axes | None" = None,
        *,
        factor: str | None = None,
        items: Sequence[str] | None = None,
        group: Hashable | None = None,
        labels: Any = None,
    ) -> "Axes | Figure":
        """Draw the standardised `"loadings"`, items' category `"curves"`, or `"information"`.

        Args:
            kind: Which plot. The curves have a panel for each item, and give a Figure.
            ax: Where to draw a plot of one panel.
            factor: For curves and information. By default it is the first.
            items: For curves. By default they are the factor's ordinal items, up to 12.
            group: Which group to show. By default it is the first.
            labels: Words for items, factors and levels, as in other plots.
        """
        return plotting.plot(self._estimate, kind, ax, factor, items, group, Words.of(labels))

    def scan(
        self,
        candidates: Any,
        on: str | None = None,
        *,
        id: str | Sequence[str] | None = None,
        names: Sequence[Any] | None = None,
        missing: Any = None,
        adjust: str = "fdr_bh",
        alpha: float = 0.05,
    ) -> "ScanTable":
        """Test each candidate as a predictor of a factor, given the covariates and groups.

        Each gets a score test, and nothing is fitted again. If the fit has `cluster=`, the tests
        allow for it.

        Args:
            candidates: Rows by candidates, or the path of a PLINK file, as in `ordreg.scan`.
            on: The factor. It may be left out if there is only one.
            id: For a PLINK file, the column of individual ids; or that of family ids and that.
            names: The candidates' names, if not their column labels or positions.
            missing: Values of the candidates to treat as missing.
            adjust: The method of `p_adjusted`.
            alpha: One minus the coverage of the intervals.
        """
        from ordreg.regression.scan.given_scores import ScoredRows, scan_scores

        self._estimate.require_factors()
        sample, factors = self._estimate.sample, self._estimate.specification.variables.factors
        if on is None and len(factors) != 1:
            raise OrdregError(f"Name the factor with on=. The model has {listing(factors)}.")
        on = factors[0] if on is None else on
        frame = read_frame(
            pd.DataFrame(index=sample.index) if sample.source is None else sample.source
        )
        in_group = sample.group[:, None] == np.arange(1, len(sample.groups))
        design = sample.items.design or SamplingDesign(len(sample.rows), sample.items.freq_weights)
        of_rows = scores.mean_scores(self._estimate, on), np.hstack([sample.x, in_group])
        rows = ScoredRows(frame, sample.rows, *of_rows, design)
        return scan_scores(rows, self, on, candidates, id, names, missing, adjust, alpha)

    def summary(self, alpha: float = 0.05) -> Self:
        """The printed page, with intervals of coverage 1 - alpha."""
        check_fraction("alpha", alpha)
        return replace(self, _alpha=alpha)

    def _likelihood(self, what: str) -> MarginalEstimate:
        if not isinstance(self._estimate, MarginalEstimate):
            raise UnavailableError(
                f'There is no {what} here: least squares has no likelihood. Use estimator="ml", '
                "or compare() for a scaled difference test."
            )
        return self._estimate

    @property
    def _maximum(self) -> SemEstimate:
        return self._estimate

    @cached_property
    @serial_blas
    def _parameters(self) -> ParameterTable:
        return solution.parameter_table(self._estimate)

    @cached_property
    @serial_blas
    def _standardized(self) -> ParameterTable:
        return solution.standardized_table(self._estimate)

    @cached_property
    @serial_blas
    def _indices(self) -> pd.Series:
        try:
            return assessment.fit_indices(self._estimate.least_squares)
        except OrdregError:  # a marginal fit stands where the pairwise one does not
            return pd.Series(math.nan, assessment.INDICES)

    def _facts(self) -> list[tuple[str, str]]:
        """Those that a pooled result shares."""
        estimate, sample = self._estimate, self._estimate.sample
        facts = [("Estimator", describe_estimator(estimate)), ("Rows", f"{self.nobs:,}")]
        if sample.group_name:
            sizes = sample.group_sizes
            each = (
                f"{label} ({size:,.0f})" for label, size in zip(sample.groups, sizes, strict=True)
            )
            facts.append((f"Groups of {sample.group_name}", ", ".join(each)))
        if estimate.equal:
            facts.append(("Constraints", estimate.equal))
        return facts + item_facts(estimate)

    def _reading(self) -> str:
        """What sets the scale of the estimates."""
        variables, sentences = self._estimate.specification.variables, []
        if variables.n_ordinal and variables.residual_variance is None:
            given = ", given the covariates" if variables.sample.covariates.names else ""
            sentences.append(f"Ordinal items' latent responses have a variance of one{given}.")
        elif variables.n_ordinal:
            error = "logistic" if self._estimate.link.name == "logit" else "normal"
            sentences.append(f"Ordinal items have standard {error} residuals.")
        if variables.n_ordinal and "thresholds" in self._estimate.equal:
            sentences[-1] = f"{sentences[-1][:-1]}, unless equal thresholds set their scale."
        if variables.sample.covariates.names:
            sentences.append("Thresholds and intercepts hold at the covariates' means.")
        return " ".join([*sentences, "standardized() puts every variable on one scale."])

    def _document(self) -> Document:
        estimate, facts = self._estimate, self._facts()
        facts += error_facts(estimate)
        if isinstance(estimate, MarginalEstimate):
            facts.append(likelihood_fact(estimate.errors.variance, self.llf))
            if not estimate.no_aic:
                facts.append(("AIC, BIC", f"{self.aic:.1f}, {self.bic:.1f}"))
        else:
            facts += assessment.index_facts(self._indices)
        table, shortened = self._parameters.printed(self._alpha)
        notes = Items("Notes", (*self.notes, *shortened))
        title = "Factor model" if estimate.specification.variables.factors else "Path model"
        return Document(title, (Facts(tuple(facts)), table, self._reading(), notes))


def describe_estimator(estimate: SemEstimate) -> str:
    text = _ESTIMATORS[estimate.estimator]
    if isinstance(estimate, MarginalEstimate):
        likelihood = estimate.maximum.likelihood
        depth = plural(likelihood.depth, "dimension")
        return f"{text}, {estimate.link.name} link, {likelihood.n_nodes} nodes in {depth}"
    return text


def item_facts(estimate: SemEstimate) -> list[tuple[str, str]]:
    """The items, by their levels from low to high."""
    return scale_facts(estimate.sample.items.columns, most=12)


def error_facts(estimate: SemEstimate) -> list[tuple[str, str]]:
    facts = design_facts(estimate.errors.variance, estimate.sample.items.subpop)
    if estimate.estimator != "ml" and not estimate.errors.variance.is_design_based:
        form = "assuming normal latent responses" if estimate.sample.normal else "robust (sandwich)"
        facts.append(("Standard errors", form))
    return facts
