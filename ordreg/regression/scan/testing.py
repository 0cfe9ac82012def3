"""Test each of many candidate columns: a score test for all, and more where it is small."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordreg.data.missing import Missing
from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import serial_blas
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.scan.candidates import Candidates, Cleaner, refuse_codes
from ordreg.regression.scan.saddlepoint import two_sided_log_p
from ordreg.regression.scan.scores import NullModel
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.solve import fit_rows
from ordreg.report.progress import progress

TESTS = ("none", "score", "saddlepoint", "likelihood ratio")
FLAGS = ("", "constant", "collinear", "separated", "not converged")

_NORMAL_UP_TO = 2.0  # |z|; nearer the centre the saddlepoint formula is singular, and not needed
_LEAST_EFFECTIVE_ROWS = 30  # for the likelihood ratio to be chi-square far into the tail
_CACHED_CELLS = 2**18


class Findings(NamedTuple):
    """One entry for each candidate. `test` and `flag` are positions in `TESTS` and `FLAGS`."""

    estimate: Floats
    std_error: Floats
    statistic: Floats  # the normal deviate that has the test's p-value
    test: Ints
    refitted: np.ndarray
    flag: Ints
    n_missing: Floats

    @classmethod
    def blank(cls, count: int) -> "Findings":
        estimate, error, statistic = np.full((3, count), np.nan)
        test, flag = np.zeros((2, count), dtype=np.int8)
        return cls(estimate, error, statistic, test, np.zeros(count, bool), flag, np.zeros(count))


def scan_candidates(
    estimate: CumulativeEstimate, candidates: Candidates, missing: Any, refit: float
) -> Findings:
    """Candidates with a p-value of at most `refit` are fitted in full."""
    findings = Findings.blank(len(candidates.names))

    def record(start: int, answer: tuple[Findings, dict[str, list[Hashable]]]) -> None:
        part, suspects = answer
        refuse_codes(suspects, missing)
        for whole, values in zip(findings, part, strict=True):
            whole[start : start + len(values)] = values
        bar.update(len(part.test))

    with serial_blas, progress(None, "Scanning", len(candidates.names)) as bar:
        scanner = _Scanner.of(estimate, candidates.rows, candidates.missing, refit)
        candidates.each(scanner.block, record)
    return findings


@dataclass(frozen=True, eq=False)
class _Scanner:
    """The null fit on conditioned rows in order of level, and what to do with a block."""

    model: Cumulative
    params: Floats
    llf: float
    rows: Rows
    y: Ints
    weights: Floats | None
    null: NullModel
    cleaner: Cleaner
    refit: float

    @classmethod
    def of(
        cls, estimate: CumulativeEstimate, places: Ints, missing: Missing, refit: float
    ) -> "_Scanner":
        sample, solution, model = estimate.sample, estimate.solution, estimate.family
        order = np.argsort(sample.y, kind="stable")
        rows, y = solution.coordinates.condition(sample.rows, order), sample.y[order]
        weights = None if sample.design.weights is None else sample.design.weights[order]
        repeats = np.ones(len(y)) if weights is None else weights
        null = NullModel.of(model, solution.point, rows, y, repeats)
        cleaner = Cleaner(places[order], repeats, missing)
        return cls(model, solution.point, estimate.llf, rows, y, weights, null, cleaner, refit)

    def block(
        self, block: np.ndarray, names: pd.Index
    ) -> tuple[Findings, dict[str, list[Hashable]]]:
        """The block's findings; or the values in it that look like codes for missing."""
        raw = self.cleaner.fitted_rows(block)
        if suspects := self.cleaner.suspects(raw, names):
            return Findings.blank(0), suspects
        found = self._score_tests(raw, names)
        cutoff = -special.ndtri(self.refit / 2)
        further = np.flatnonzero(np.abs(found.statistic) >= min(_NORMAL_UP_TO, cutoff))
        for part in chunks(len(further), raw.shape[1], 4 * _CACHED_CELLS) if len(further) else ():
            which = further[part]
            g = self.null.adjusted(self.cleaner.numbers(raw[which], names[which])[0])
            self._correct_tails(found, which, g)
            for i, column in zip(which, g, strict=True):
                if abs(found.statistic[i]) >= cutoff and not found.flag[i]:
                    self._fit_in_full(found, i, column)
        infinite = found.flag > 0
        found.estimate[infinite] = found.std_error[infinite] = np.nan
        return found, {}

    def _score_tests(self, raw: np.ndarray, names: pd.Index) -> Findings:
        found, plain = Findings.blank(len(raw)), self.cleaner.is_plain(raw)
        score, variance = np.empty((2, len(raw)))
        # Comparing bytes is several times faster than comparing their floats.
        order = np.array(self.null.order_of_levels(raw)) if plain else np.empty((2, len(raw)), bool)
        for part in chunks(len(raw), raw.shape[1], max(_CACHED_CELLS, 8 * raw.shape[1])):
            g, found.n_missing[part] = self.cleaner.numbers(raw[part], names[part])
            if not plain:
                order[:, part] = self.null.order_of_levels(g)
            score[part], variance[part] = self.null.test(g)
        constant, separated = order
        variance[constant] = np.nan
        found.flag[separated] = FLAGS.index("separated")
        found.flag[np.isnan(variance)] = FLAGS.index("collinear")
        found.flag[constant] = FLAGS.index("constant")
        found.test[~np.isnan(variance)] = TESTS.index("score")
        found.estimate[:], found.std_error[:] = score / variance, variance**-0.5
        found.statistic[:] = score / np.sqrt(variance)
        return found

    def _correct_tails(self, found: Findings, which: Ints, g: Floats) -> None:
        far = np.abs(found.statistic[which]) >= _NORMAL_UP_TO
        if far.any():
            z = found.statistic[which[far]]
            log_p = two_sided_log_p(self.null.scores, g if far.all() else g[far], z)
            found.statistic[which[far]] = np.copysign(special.ndtri_exp(log_p - np.log(2)), z)
            found.test[which[far]] = TESTS.index("saddlepoint")

    def _fit_in_full(self, found: Findings, i: int, g: Floats) -> None:
        """g is adjusted for the covariates, which changes their slopes and not its own."""
        rows = replace(
            self.rows, x=Matrix.side_by_side([Matrix.from_array(g[:, None]), self.rows.x])
        )
        coordinates = Coordinates.of(
            replace(self.model, n_parallel=self.model.n_parallel + 1), rows
        )
        effective = self.null.effective_rows(g[None])[0]
        # With few carriers, one step from zero can overshoot by far.
        first = found.estimate[i] if effective >= _LEAST_EFFECTIVE_ROWS else 0.0
        try:
            solution = fit_rows(
                coordinates, rows, self.y, self.weights, np.append(first, self.params)
            )
        except (SeparationError, ConvergenceError) as error:
            found.flag[i] = FLAGS.index(
                "separated" if isinstance(error, SeparationError) else "not converged"
            )
            return
        found.estimate[i], found.refitted[i] = solution.params[0], True
        found.std_error[i] = np.sqrt(solution.covariance().diagonal(slice(1))[0])
        if effective >= _LEAST_EFFECTIVE_ROWS:
            root = np.sqrt(max(2 * (solution.llf - self.llf), 0.0))
            found.statistic[i] = np.copysign(root, solution.params[0])
            found.test[i] = TESTS.index("likelihood ratio")
