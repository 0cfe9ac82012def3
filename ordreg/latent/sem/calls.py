"""`sem`: from a model's text and a frame to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordreg.data.frames import read_frame
from ordreg.errors import DataError, OrdregError, check_choice, check_count, check_flag, listing
from ordreg.latent.least_squares import ESTIMATORS
from ordreg.latent.sem.equalities import Occasions, as_names, checked_equal, with_equalities
from ordreg.latent.sem.fitting import fit_model
from ordreg.latent.sem.result import SemResult
from ordreg.latent.sem.sample import read_sample
from ordreg.latent.sem.specification import SemSpecification, Variables, list_entries
from ordreg.latent.sem.syntax import Syntax, parse_model
from ordreg.numerics.links import LINKS
from ordreg.numerics.threads import serial_blas
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.survey import Survey

MAX_NODES = 300


def sem(
    model: str,
    data: Any,
    estimator: str = "dwls",
    link: str = "probit",
    ordinal: Sequence[str] | bool | None = None,
    levels: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    group: str | None = None,
    equal: Sequence[str] | str = (),
    *,
    partial: Sequence[str] | str = (),
    occasions: Sequence[Any] | None = None,
    orthogonal: bool = False,
    parameterization: str | None = None,
    quadrature: int | None = None,
    missing: Any = None,
    freq_weights: str | None = None,
    survey: Survey | None = None,
    subpop: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    robust: bool | str | None = None,
) -> SemResult:
    """Fit a factor model or a structural equation model to ordinal and continuous variables.

    Factors have a variance of one (a residual variance, if they are regressed) and a positive
    first loading. A row is used if it has any item, and all covariates.

    Args:
        model: In lavaan's syntax: `=~`, `~`, `~~`, `|`, `~*~` and `:=`, with fixed values, `NA`
            and labels before `*`. Parameters with one label are equal.
        data: A pandas, polars or pyarrow frame, or a dict of columns.
        estimator: `"dwls"`, `"uls"` or `"wls"` fit the pairwise correlations by least squares.
            `"ml"` maximises the marginal likelihood, for up to three factors and for bifactor
            models. It stays unbiased when the other answers decide what is missing.
        link: `"probit"`; for `"ml"` also `"logit"`, which gives the graded response model.
        ordinal: The ordinal columns, or True for all. By default they are found as by
            `correlations`.
        levels: The order from low to high: one list, or a dict of lists by column. A tuple in a
            list merges levels.
        group: The column of groups, in whose sorted order `c(a, b)*q1` gives a value for each.
        equal: What is the same in all groups and on all occasions: any of `"thresholds"`,
            `"loadings"`, `"intercepts"`, `"residuals"`, `"residual.covariances"`, `"means"`,
            `"lv.variances"`, `"lv.covariances"` and `"regressions"`. The origins and units that
            these identify are set free.
        partial: What `equal` spares: parameters such as `"worry =~ q2"` or `"q2 ~ 1"`, or an
            item's name for all of its own.
        occasions: Factors that repeat one another, as `["worry1", "worry2"]` or a list of such
            lists. Their items match by position, and each item's residuals covary.
        orthogonal: Whether factors are uncorrelated unless the model says otherwise.
        parameterization: `"delta"` gives each ordinal item's latent response a variance of one,
            and `"theta"` its residual. The default is the first, but for `"ml"` and for equal
            residuals.
        quadrature: For `"ml"`, the number of nodes in each dimension. By default it grows until
            the estimates settle.
        missing: Values to treat as missing: one list, or a dict of lists by column.
        freq_weights: The column that counts identical rows.
        survey: The sampling design, as an `ordreg.Survey`. Errors and tests are then design-based.
        subpop: A column of True and False that marks the rows to analyse.
        sampling_weights: With `cluster` and `strata`, the short form of `survey`.
        cluster: The column of clusters.
        strata: The column of strata.
        robust: Whether errors and tests are free of the assumption that the latent responses are
            normal. That is the default for least squares, where False gives lavaan's. For `"ml"`
            the default is False.

    Examples:
        >>> import ordreg
        >>> answers = ordreg.datasets.simulate_scale()
        >>> s = ordreg.sem("worry =~ q1 + q2 + q3 + q4", answers)
        >>> s.loadings["worry"].round(1).tolist()
        [0.8, 0.7, 0.7, -0.6]
    """
    problem = SemProblem.of(
        model,
        data,
        group,
        has_equal_residuals="residuals" in checked_equal(equal),
        estimator=estimator,
        link=link,
        ordinal=ordinal,
        levels=levels,
        partial=partial,
        occasions=occasions,
        orthogonal=orthogonal,
        parameterization=parameterization,
        quadrature=quadrature,
        missing=missing,
        freq_weights=freq_weights,
        survey=survey,
        subpop=subpop,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        robust=robust,
    )
    return problem.fit(checked_equal(equal))


def sampling_plan(
    estimator: str, robust: bool | str | None, survey: Survey | None, subpop: Any, **short: Any
) -> tuple[SamplingPlan, bool]:
    """The plan, and whether least squares is to assume normal latent responses.

    Least squares always has a sandwich, so `robust=True` alone asks nothing of its design.
    """
    asked = False if robust is None else robust
    plan = SamplingPlan.of(survey, subpop, robust=asked, **short)
    if estimator == "ml":
        return plan, False
    if asked != "cr1":
        plan = SamplingPlan.of(survey, subpop, **short)
    return plan, robust is not None and not robust


@dataclass(frozen=True, eq=False)
class SemProblem:
    """A model with its data, which can be fitted under several sets of equalities."""

    syntax: Syntax
    variables: Variables
    occasions: Occasions
    partial: tuple[str, ...]
    orthogonal: bool
    estimator: str
    link: str
    quadrature: int | None

    @classmethod
    def of(
        cls,
        model: str,
        data: Any,
        group: str | None,
        has_equal_residuals: bool,
        *,
        estimator: str = "dwls",
        link: str = "probit",
        ordinal: Any = None,
        levels: Any = None,
        partial: Any = (),
        occasions: Any = None,
        orthogonal: bool = False,
        parameterization: str | None = None,
        quadrature: int | None = None,
        missing: Any = None,
        freq_weights: str | None = None,
        survey: Survey | None = None,
        subpop: str | None = None,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool | str | None = None,
    ) -> "SemProblem":
        _check_estimator(estimator, link, quadrature)
        check_flag("orthogonal", orthogonal)
        is_theta = _is_theta(parameterization, estimator, has_equal_residuals)
        syntax, frame = parse_model(model), read_frame(data, missing)
        for name, line in (syntax.observed | syntax.covariates).items():
            try:
                frame.require(name)
            except DataError as error:
                raise line.error(f"{name!r} is no factor. {error}") from None
        _refuse_products(syntax, frame.names)
        short = {"sampling_weights": sampling_weights, "cluster": cluster, "strata": strata}
        plan, normal = sampling_plan(estimator, robust, survey, subpop, **short)
        sample = read_sample(
            frame,
            list(syntax.observed),
            list(syntax.covariates),
            group,
            ordinal=ordinal,
            levels=levels,
            freq_weights=freq_weights,
            plan=plan,
            normal=normal,
        )
        residual_variance = LINKS[link].variance if is_theta else None
        variables = Variables(sample, tuple(syntax.factors), residual_variance)
        repeats, spared = Occasions.of(occasions, syntax, variables), as_names("partial", partial)
        return cls(syntax, variables, repeats, spared, orthogonal, estimator, link, quadrature)

    @serial_blas
    def fit(self, equal: Sequence[str]) -> SemResult:
        syntax, variables = self.syntax, self.variables
        paired = self.occasions.same_items(variables.n_observed)
        entries = list_entries(syntax, variables, self.orthogonal, paired)
        entries = with_equalities(entries, variables, equal, self.partial, self.occasions)
        specification = SemSpecification.of(syntax, variables, entries)
        specification = replace(specification, original=self.occasions.original)
        specification.labelled(np.ones(len(entries)))  # refuses a definition's mistakes
        words = f"equal {', '.join(equal)}" if equal else ""
        if equal and self.partial:
            words += f", but for {listing(self.partial)}"
        return SemResult(
            fit_model(specification, self.estimator, self.link, words, self.quadrature)
        )


def _refuse_products(syntax: Syntax, columns: Sequence[str]) -> None:
    """In `y ~ age*sex`, age is a label. One that names a column and serves nothing is a mistake."""
    labels = [(m.label, s) for s in syntax.statements for given in s.modifiers for m in given]
    uses = [label for label, _ in labels]
    uses += [label for definition in syntax.definitions for label in definition.labels.values()]
    for label, statement in labels:
        if statement.operator == "~" and label in columns and uses.count(label) == 1:
            raise statement.line.error(
                f"{label}* makes {label!r} a label, and not a predictor. For an interaction, store "
                "the product in a column. For a label, choose a name that no column has."
            )


def _check_estimator(estimator: str, link: str, quadrature: int | None) -> None:
    if isinstance(estimator, str) and estimator.lower() in ("wlsmv", "ulsmv"):
        ours = "dwls" if estimator.lower() == "wlsmv" else "uls"
        raise OrdregError(
            f'{estimator} is estimator="{ours}", whose test is always the scaled one.'
        )
    check_choice("estimator", estimator, (*ESTIMATORS, "ml"))
    check_choice("link", link, ("probit", "logit"))
    if estimator != "ml" and (link != "probit" or quadrature is not None):
        option = "quadrature=" if link == "probit" else 'link="logit"'
        raise OrdregError(f'{option} needs estimator="ml".')
    if quadrature is not None:
        check_count("quadrature", quadrature, least=3)
        if quadrature > MAX_NODES:
            raise OrdregError(f"quadrature= is at most {MAX_NODES}, not {quadrature}.")


def _is_theta(parameterization: str | None, estimator: str, has_equal_residuals: bool) -> bool:
    needs_theta = estimator == "ml" or has_equal_residuals
    if parameterization is None:
        return needs_theta
    check_choice("parameterization", parameterization, ("delta", "theta"))
    if needs_theta and parameterization == "delta":
        raise OrdregError(
            'estimator="ml" and equal residuals need parameterization="theta". standardized() '
            "gives the loadings of latent responses with a variance of one."
        )
    return parameterization == "theta"
