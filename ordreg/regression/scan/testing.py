"""Test each of many candidate columns: a score test for all, and more where it is small."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import serial_blas
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.scan.candidates import Candidates
from ordreg.regression.scan.cleaning import Cleaner, refuse_codes
from ordreg.regression.scan.saddlepoint import two_sided_log_p
from ordreg.regression.scan.scores import CACHED_CELLS, NullModel
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.solve import fit_rows
from ordreg.report.progress import progress
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.sandwich import sandwich

TESTS = ("none", "score", "saddlepoint", "likelihood ratio")
FLAGS = ("", "constant", "collinear", "separated", "not converged")

_NORMAL_UP_TO = 2.0  # |z|; nearer the centre the saddlepoint formula is singular, and not needed
_LEAST_EFFECTIVE_ROWS = 30  # for the likelihood ratio to be chi-square far into the tail


class Findings(NamedTuple):
    """One entry for each candidate. `test` and `flag` are positions in `TESTS` and `FLAGS`."""

    estimate: Floats
    std_error: Floats
    statistic: Floats  # the normal deviate that has the test's p-value
    test: Ints
    refitted: np.ndarray
    flag: Ints
    n_missing: Floats
    mean: Floats
    design_effect: Floats

    @classmethod
    def blank(cls, count: int) -> "Findings":
        estimate, error, statistic, mean, effect = np.full((5, count), np.nan)
        test, flag = np.zeros((2, count), dtype=np.int8)
        refitted, n_missing = np.zeros(count, bool), np.zeros(count)
        return cls(estimate, error, statistic, test, refitted, flag, n_missing, mean, effect)


def scan_candidates(
    null: NullModel,
    order: Ints,
    candidates: Candidates,
    missing: Any,
    full_fits: "FullFits | None" = None,
) -> Findings:
    """`order` gives the place, among the fitted rows, of each row of the null model."""
    findings = Findings.blank(len(candidates.names))

    def record(start: int, answer: tuple[Findings, dict[str, list[Hashable]]]) -> None:
        part, suspects = answer
        refuse_codes(suspects, missing)
        for whole, values in zip(findings, part, strict=True):
            whole[start : start + len(values)] = values
        bar.update(len(part.test))

    with serial_blas, progress(None, "Scanning", len(candidates.names)) as bar:
        cleaner = Cleaner(candidates.rows[order], null.scores.repeats, candidates.missing)
        candidates.each(_Scanner(null, cleaner, full_fits).block, record)
    return findings


def scan_regression(
    estimate: CumulativeEstimate, candidates: Candidates, missing: Any, refit: float
) -> Findings:
    """Candidates with a p-value of at most `refit` are fitted in full."""
    sample, solution, design = estimate.sample, estimate.solution, estimate.sample.design
    order = sample.y.astype(np.int16).argsort(kind="stable")  # a radix sort
    rows = solution.coordinates.condition(sample.rows, np.arange(sample.n_rows))
    repeats = design.weights_or_ones[order]
    with serial_blas:
        null = NullModel.of(
            estimate.family, solution.point, rows.take(order), sample.y[order], repeats
        )
        if design.cluster is not None:
            null = null.with_clusters(design.cluster[order])
    cutoff, places = -special.ndtri(refit / 2), np.empty_like(order)
    places[order] = np.arange(len(order))
    full_fits = FullFits(
        estimate.family,
        solution.point,
        estimate.llf,
        rows,
        sample.y,
        design,
        places,
        cutoff,
    )
    return scan_candidates(null, order, candidates, missing, full_fits)


@dataclass(frozen=True, eq=False)
class _Scanner:
    """What to do with a block of candidates."""

    null: NullModel
    cleaner: Cleaner
    full_fits: "FullFits | None"

    def block(
        self, block: np.ndarray, names: pd.Index
    ) -> tuple[Findings, dict[str, list[Hashable]]]:
        """The block's findings; or the values in it that look like codes for missing."""
        raw = self.cleaner.fitted_rows(block)
        if suspects := self.cleaner.suspects(raw, names):
            return Findings.blank(0), suspects
        found = self._score_tests(raw, names)
        cutoff = np.inf if self.full_fits is None else self.full_fits.cutoff
        further = np.flatnonzero(np.abs(found.statistic) >= min(_NORMAL_UP_TO, cutoff))
        for part in chunks(len(further), raw.shape[1], 4 * CACHED_CELLS) if len(further) else ():
            which = further[part]
            g = self.null.adjusted(self.cleaner.numbers(raw[which], names[which]).values)
            self._correct_tails(found, which, g)
            for i, column in zip(which, g, strict=True):
                if self.full_fits and abs(found.statistic[i]) >= cutoff and not found.flag[i]:
                    effective = self.null.scores.effective_rows(np.square(column[None]))[0]
                    self.full_fits.record(found, i, column, effective >= _LEAST_EFFECTIVE_ROWS)
        infinite = found.flag > 0
        found.estimate[infinite] = found.std_error[infinite] = np.nan
        return found, {}

    def _score_tests(self, raw: np.ndarray, names: pd.Index) -> Findings:
        found, plain = Findings.blank(len(raw)), self.cleaner.is_plain(raw)
        score, information = np.empty((2, len(raw)))
        # Comparing bytes is several times faster than comparing their floats.
        order = np.array(self.null.order_of_levels(raw)) if plain else np.empty((2, len(raw)), bool)
        # Each lot of candidates reads all of the null model's products, so it is never very small.
        least = 32 if plain and self.null.design_effects is None else 8
        for part in chunks(len(raw), raw.shape[1], max(CACHED_CELLS, least * raw.shape[1])):
            g, found.n_missing[part], found.mean[part] = self.cleaner.numbers(
                raw[part], names[part]
            )
            if not plain:
                order[:, part] = self.null.order_of_levels(g)
            score[part], information[part], found.design_effect[part] = self.null.test(g)
        constant, separated = order
        information[constant] = np.nan
        found.flag[separated] = FLAGS.index("separated")
        found.flag[np.isnan(information)] = FLAGS.index("collinear")
        found.flag[constant] = FLAGS.index("constant")
        found.test[~np.isnan(information)] = TESTS.index("score")
        found.estimate[:] = score / information
        found.std_error[:] = np.sqrt(found.design_effect / information)
        found.statistic[:] = found.estimate / found.std_error
        return found

    def _correct_tails(self, found: Findings, which: Ints, g: Floats) -> None:
        far = np.abs(found.statistic[which]) >= _NORMAL_UP_TO
        if far.any():
            z = found.statistic[which[far]]
            log_p = two_sided_log_p(self.null.scores, g if far.all() else g[far], z)
            found.statistic[which[far]] = np.copysign(special.ndtri_exp(log_p - np.log(2)), z)
            found.test[which[far]] = TESTS.index("saddlepoint")


@dataclass(frozen=True, eq=False)
class FullFits:
    """The null fit on conditioned rows, to which a promising candidate is added."""

    model: Cumulative
    params: Floats
    llf: float
    rows: Rows
    y: Ints
    design: SamplingDesign
    places: Ints  # of these rows among the null model's
    cutoff: float  # the least |z| that earns a full fit

    def record(self, found: Findings, i: int, g: Floats, well_informed: bool) -> None:
        """g is adjusted for the covariates, which changes their slopes and not its own."""
        x = Matrix.side_by_side([Matrix.from_array(g[self.places, None]), self.rows.x])
        rows, model = replace(self.rows, x=x), replace(self.model, n_parallel=x.width)
        # With few carriers, one step from zero can overshoot by far.
        start = np.append(found.estimate[i] if well_informed else 0.0, self.params)
        try:
            solution = fit_rows(
                Coordinates.of(model, rows), rows, self.y, self.design.weights, start
            )
        except (SeparationError, ConvergenceError) as error:
            found.flag[i] = FLAGS.index(
                "separated" if isinstance(error, SeparationError) else "not converged"
            )
            return
        params, covariance = solution.params, solution.covariance()
        # A sandwich of a few carriers' scores is far too small, so those keep their design effect.
        widening = found.design_effect[i]
        if well_informed and self.design.cluster is not None:
            scores = model.scores(params, rows, self.y)
            covariance, widening = sandwich(covariance, scores.take, self.design), 1.0
        elif well_informed:
            root = np.sqrt(max(2 * (solution.llf - self.llf), 0.0))
            found.statistic[i] = np.copysign(root, params[0])
            found.test[i] = TESTS.index("likelihood ratio")
        found.estimate[i], found.refitted[i] = params[0], True
        found.std_error[i] = np.sqrt(widening * covariance.diagonal(slice(1))[0])
