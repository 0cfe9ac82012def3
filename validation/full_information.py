"""Measure the rectangle probabilities and the full-information fit.

python validation/full_information.py rectangles | lattice | coverage
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, logsumexp

import ordreg
from ordreg.latent.correlations.full_information import joint_patterns, starting_point
from ordreg.latent.correlations.joint_fit import JointSearch
from ordreg.latent.correlations.pairwise import fit_pairwise
from ordreg.latent.items import read_items
from ordreg.numerics.normal.rectangle import log_rectangles
from ordreg.sampling.plan import SamplingPlan

FIVE = [-1.2, -0.4, 0.4, 1.2]


def correlation_of(loadings):
    matrix = loadings @ loadings.T
    np.fill_diagonal(matrix, 1)
    return matrix


def by_factors(lower, upper, loadings):
    """log p by the trapezoid rule over two factors, given which the variables are independent."""
    unique = np.sqrt(1 - (loadings**2).sum(axis=1))[:, None]
    step = unique.min() / 2.5
    axis = np.arange(-11, 11, step)
    grid = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
    prior, centre = np.log(step**2 / (2 * np.pi)) - (grid**2).sum(axis=0) / 2, loadings @ grid
    result = []
    for low, high in zip(lower, upper, strict=True):
        a, b = (low[:, None] - centre) / unique, (high[:, None] - centre) / unique
        far, near = log_ndtr(np.where(a > 0, [-b, -a], [a, b]))
        result.append(logsumexp(prior + (near + np.log(-np.expm1(far - near))).sum(axis=0)))
    return np.array(result)


def rectangles():
    """Rows drawn from the model, and rows with every level as likely, which reach the far tails."""
    rng = np.random.default_rng(1)
    print("variables  rows     median error  largest error  smallest p")
    for d in (3, 4, 5, 6, 8, 12):
        found = {"drawn": [], "uniform": []}
        for share in (0.3, 0.6, 0.9, 0.98) if d <= 4 else (0.3, 0.6, 0.9):
            for inner in ([0.5], [2.3], FIVE):
                angle = rng.uniform(0, np.pi, d)
                loadings = np.sqrt(share) * np.column_stack([np.cos(angle), np.sin(angle)])
                matrix, cuts = correlation_of(loadings), np.array([-np.inf, *inner, np.inf])
                shift = rng.normal(0, 0.2, (20, d))
                latent = rng.multivariate_normal(np.zeros(d), matrix, 20)
                drawn = np.searchsorted(inner, latent - shift)
                uniform = rng.integers(0, len(inner) + 1, (20, d))
                for rows, codes in zip(found.values(), (drawn, uniform), strict=True):
                    limits = cuts[codes] + shift, cuts[codes + 1] + shift
                    exact = by_factors(*limits, loadings)
                    rows.extend(zip(log_rectangles(*limits, matrix, 0).log_p, exact, strict=True))
        for name, rows in found.items():
            ours, exact = np.transpose(rows)
            error, least = np.abs(ours - exact), exact.min() / np.log(10)
            print(f"{d:9}  {name:7}  {np.median(error):12.0e}  {error.max():13.0e}  1e{least:.0f}")


def questionnaire(rng, n, d, cuts, skip=False):
    """Items on one factor. With `skip`, the lowest two answers to the first skip the second."""
    matrix = correlation_of(np.linspace(0.85, 0.6, d)[:, None])
    codes = np.searchsorted(cuts, rng.multivariate_normal(np.zeros(d), matrix, n)).astype(float)
    if skip:
        codes[codes[:, 0] < 2, 1] = np.nan
    return pd.DataFrame(codes).add_prefix("q"), matrix


def lattice():
    """The default fit against one with eight times the points."""
    rng = np.random.default_rng(2)
    print("variables  levels  rows    estimates (in errors)  errors (relative)  log-likelihood")
    cases = [(d, FIVE, 1500) for d in (5, 8, 12)] + [(6, [0.8], 20_000), (7, FIVE, 100_000)]
    for d, cuts, n in cases:
        answers = questionnaire(rng, n, d, cuts, len(cuts) > 1)[0]
        items = read_items(answers, True, None, None, None, SamplingPlan())
        data, _, order, _ = joint_patterns(items)
        usual = JointSearch(data).fit(starting_point(data, fit_pairwise(items), order))
        fine = JointSearch(data, effort=8).fit(usual.point)
        se = np.sqrt(fine.covariance.diagonal())
        print(
            f"{d:9}  {len(cuts) + 1:6}  {n:6}"
            f"  {np.abs((usual.point - fine.point) / se).max():21.3f}"
            f"  {np.abs(np.sqrt(usual.covariance.diagonal()) / se - 1).max():17.3f}"
            f"  {abs(usual.llf - fine.llf):14.3f}"
        )


def coverage():
    """95% intervals under a skip pattern: for the skipped pair, and over all pairs."""
    rng = np.random.default_rng(3)
    warnings.simplefilter("error", ordreg.OrdregWarning)
    print("variables  rows  samples  method    bias of skipped pair  its coverage  all pairs")
    for d, n, samples in ((3, 1000, 1000), (5, 500, 200)):
        found = {"pairwise": [], "fiml": []}
        for _ in range(samples):
            data, matrix = questionnaire(rng, n, d, FIVE, skip=True)
            truth = matrix[np.triu_indices(d, 1)]
            for method, rows in found.items():
                table = ordreg.correlations(data, method=method).tidy()
                covered = (table.conf_low <= truth) & (truth <= table.conf_high)
                rows.append([table.estimate.iloc[0] - truth[0], covered.iloc[0], covered.mean()])
        for method, rows in found.items():
            bias, own, overall = np.mean(rows, axis=0)
            print(
                f"{d:9}  {n:4}  {samples:7}  {method:8}  {bias:20.3f}  {own:12.3f}  {overall:9.3f}"
            )


if __name__ == "__main__":
    studies = {"rectangles": rectangles, "lattice": lattice, "coverage": coverage}
    for name in sys.argv[1:] or studies:
        studies[name]()
