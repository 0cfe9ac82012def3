"""Tests of a fit against the counts of each level, in groups of rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import OrdregError, check_count, plural
from ordreg.numerics.arrays import Floats, Ints, chunks, sum_at
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import covariate_patterns
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.extensions import with_location
from ordreg.regression.checks.grouping import observed_and_expected, quantile_groups
from ordreg.regression.checks.proportionality.score_test import FreeScore
from ordreg.regression.checks.verdicts import (
    MAX_LEVELS,
    check_free_size,
    design_test,
    no_test,
    require_maximum,
    sentences,
    tests_frame,
)
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.report.document import Document, Items, frame_table
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.printable import Printable
from ordreg.sampling.design import SamplingDesign

MAX_GROUPS = 100
SPARSE = "Many expected counts are small, so the p-value is rough."
_LEAST_MEAN_COUNT = 3
_FEW_PATTERNS = 5  # to a group
_LIPSITZ = "Lipsitz test", "groups of fitted scores add nothing to the model"
_HOSMER = "Hosmer-Lemeshow test", "the model gives each level's share in groups of fitted scores"
_BY_PATTERN = "the model gives each level's share in every covariate pattern"
_PEARSON, _DEVIANCE = ("Pearson test", _BY_PATTERN), ("Deviance test", _BY_PATTERN)
_TOO_MANY_LEVELS = f"The response has more than {MAX_LEVELS} levels."


@dataclass(frozen=True, repr=False, eq=False)
class GoodnessOfFit(Printable):
    """Four tests of fit. One that does not apply has a NaN p-value, and a `note` that says why.

    Attributes:
        lipsitz: Whether indicators for groups of fitted scores improve the model.
        hosmer_lemeshow: Observed against expected counts of each level in those groups.
        pearson: The same in each covariate pattern, where patterns repeat.
        deviance: The likelihood ratio against a model saturated in those patterns.
        groups: The number of groups, which ties can make smaller than was asked for.
    """

    lipsitz: HypothesisTest
    hosmer_lemeshow: HypothesisTest
    pearson: HypothesisTest
    deviance: HypothesisTest
    groups: int
    _observed: pd.DataFrame
    _expected: pd.DataFrame
    _note: str

    @property
    def table(self) -> pd.DataFrame:
        """Each test's `statistic`, `df`, `p_value` and `note`."""
        return tests_frame(self._tests, "test")

    @property
    def observed(self) -> pd.DataFrame:
        """The weighted count of each level in each group, from the lowest scores up."""
        return self._observed.copy()

    @property
    def expected(self) -> pd.DataFrame:
        """The counts that the model expects there."""
        return self._expected.copy()

    @property
    def _tests(self) -> Mapping[str, HypothesisTest]:
        names = ("lipsitz", "hosmer_lemeshow", "pearson", "deviance")
        return {name: getattr(self, name) for name in names}

    def _document(self) -> Document:
        tests = {test.name.removesuffix(" test"): test for test in self._tests.values()}
        table = tests_frame(tests, "").drop(columns="note").dropna(subset="statistic")
        notes = tuple(
            f"{', '.join(name for name in tests if tests[name].note == note)}: {note}"
            for note in dict.fromkeys(test.note for test in tests.values() if test.note)
        )
        head = (
            "Null hypothesis: the model gives the right probabilities. The Lipsitz and "
            f"Hosmer-Lemeshow tests use {plural(self.groups, 'group')} of fitted scores."
        )
        shown = frame_table(table) if len(table) else ""
        return Document("Goodness of fit", (head, shown, Items("Notes", notes), self._note))


@serial_blas
def goodness_of_fit(fit: OrdinalEstimate, groups: int | None = None) -> GoodnessOfFit:
    require_maximum(fit, "goodness_of_fit()")
    sample, description = fit.sample, fit.description
    if groups is None:
        # Five observations a cell where possible, but under six groups would hide a curve.
        groups = int(np.clip(description.nobs // (5 * min(fit.family.n_levels, MAX_LEVELS)), 6, 10))
    check_count("groups", groups, 3)
    if groups > MAX_GROUPS:
        raise OrdregError(f"groups must be at most {MAX_GROUPS}, not {groups:,}.")
    group = quantile_groups(_fitted_scores(fit), sample.design.weights, groups)
    count = int(group.max()) + 1
    indicators = Matrix.from_array((np.arange(1, count)[:, None] == group).astype(float).T)
    if fit.family.n_levels > MAX_LEVELS:
        tables = [pd.DataFrame(), pd.DataFrame()]
        hosmer, pearson, deviance = (
            no_test(*names, _TOO_MANY_LEVELS) for names in (_HOSMER, _PEARSON, _DEVIANCE)
        )
    else:
        counts = _counts(fit, group)
        index = pd.RangeIndex(1, count + 1, name="group")
        tables = [pd.DataFrame(part, index, list(description.levels)) for part in counts]
        pattern = covariate_patterns(sample.rows, max(_FEW_PATTERNS * count, _most_patterns(fit)))
        hosmer = _hosmer_lemeshow(fit, indicators, *counts, pattern)
        pearson, deviance = _by_pattern(fit, pattern)
    lipsitz = with_location(fit, indicators).test(*_LIPSITZ)
    note = description.variance.note
    if note:
        note += " The Lipsitz test is in its Wald form."
    return GoodnessOfFit(lipsitz, hosmer, pearson, deviance, count, tables[0], tables[1], note)


def _fitted_scores(fit: OrdinalEstimate) -> Floats:
    """Each row's expected level on the scores 1 to K, or anything in the same order."""
    model, rows = fit.family, fit.sample.rows
    if model.is_ordered_by_location:
        parts = chunks(len(rows), rows.stored_width)
        return np.concatenate([model.location(fit.params, rows.take(part)) for part in parts])
    parts = chunks(len(rows), rows.stored_width + model.n_levels)
    return np.concatenate([model.exceedance(fit.params, rows.take(p)).sum(axis=1) for p in parts])


def _counts(fit: OrdinalEstimate, groups: Ints) -> tuple[Floats, Floats]:
    sample = fit.sample
    return observed_and_expected(
        fit.family, fit.params, sample.rows, sample.y, sample.design.weights, groups
    )


def _pearson(observed: Floats, expected: Floats) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.nansum((observed - expected) ** 2 / expected))


def _sparse_note(expected: Floats) -> str:
    """Cochran's rule."""
    return SPARSE if (expected < 5).mean() > 0.2 or expected.min() < 1 else ""


def _hosmer_lemeshow(
    fit: OrdinalEstimate,
    indicators: Matrix,
    observed: Floats,
    expected: Floats,
    pattern: Ints | None,
) -> HypothesisTest:
    (count, n_levels), model = observed.shape, fit.family
    if count == 1:
        return no_test(*_HOSMER, "All rows have the same fitted score.")
    note = _sparse_note(expected)
    plain = model.is_ordered_by_location and fit.solution.coordinates.basis is None
    coarse = pattern is not None and pattern.max() < _FEW_PATTERNS * count
    if coarse or not plain or fit.no_likelihood_ratio:
        return _score_form(fit, indicators, note)
    df = (count - 2) * (n_levels - 1) + n_levels - 2
    if not model.n_parallel:
        df += 1  # an offset has no slope to estimate
    if df <= 0:
        return no_test(*_HOSMER, "The model is saturated in these groups.")
    return HypothesisTest.chi_square(*_HOSMER, _pearson(observed, expected), df, note)


def _score_form(fit: OrdinalEstimate, indicators: Matrix, note: str) -> HypothesisTest:
    """The usual degrees of freedom hold only for the plain model, sample and varied rows."""
    sample = fit.sample
    try:
        check_free_size(fit, "The test", indicators.width)
    except OrdregError:
        return no_test(*_HOSMER, "The model has too many columns and levels.")
    score = FreeScore.of(sample, fit.solution, indicators)
    columns = np.eye(score.width)[:, -indicators.width - 1 :]
    form = score.test(columns, np.eye(fit.family.n_levels - 1))
    how = "In its score form, as the usual degrees of freedom would not hold here."
    note = sentences(how, note) if form.df else note
    return design_test(*_HOSMER, form, fit.description, note, _effective_share(sample.design))


def _effective_share(design: SamplingDesign) -> float:
    """Satterthwaite's share of the units that count, when their variances go as squared weights.

    With dozens of contrasts the covariance rests on the heaviest units, and counting all alike
    would reject too often.
    """
    if design.sampling_weights is None:
        return 1.0
    variances, repeats = design.sampling_weights**2, design.units()[1]
    if design.cluster is not None:
        counts = 1.0 if design.frequency is None else design.frequency
        variances = sum_at(design.cluster, counts * variances, len(repeats))
    return float((repeats @ variances) ** 2 / (repeats @ variances**2) / repeats.sum())


def _most_patterns(fit: OrdinalEstimate) -> float:
    return fit.description.nobs / (_LEAST_MEAN_COUNT * fit.family.n_levels)


def _by_pattern(
    fit: OrdinalEstimate, pattern: Ints | None
) -> tuple[HypothesisTest, HypothesisTest]:
    count = np.inf if pattern is None else int(pattern.max()) + 1
    df, why = count * (fit.family.n_levels - 1) - fit.n_params, ""
    if fit.no_likelihood_ratio:
        why = f"The chi-square distribution does not hold with {fit.no_likelihood_ratio}."
    elif count > _most_patterns(fit):
        why = (
            f"Covariate patterns repeat too little: under {_LEAST_MEAN_COUNT} observations for "
            "each pattern and level."
        )
    elif df <= 0:
        why = "The model is saturated."
    if why or pattern is None:
        return no_test(*_PEARSON, why), no_test(*_DEVIANCE, why)
    observed, expected = _counts(fit, pattern)
    note, df = _sparse_note(expected), int(df)
    pearson = HypothesisTest.chi_square(*_PEARSON, _pearson(observed, expected), df, note)
    deviance = 2 * float(special.rel_entr(observed, expected).sum())
    # Each cell adds about 1 / (6 E) to the deviance's mean. Over thousands of small cells that
    # outgrows its standard deviation, and the test would reject nearly every true model.
    if (1 / (6 * np.maximum(expected, 1))).sum() > 0.5 * np.sqrt(2 * df):
        why = "The expected counts are too small for the deviance to be chi-square."
        return pearson, HypothesisTest(*_DEVIANCE, deviance, df, np.nan, why)
    return pearson, HypothesisTest.chi_square(*_DEVIANCE, deviance, df, note)
