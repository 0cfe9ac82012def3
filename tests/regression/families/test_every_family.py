"""Each family against finite differences, and the properties that any of them must have."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import LINKS, finite_differences

import ordreg
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Shape
from ordreg.regression.families.choice import choose_family
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood

MODELS = {
    "cumulative": {},
    "adjacent": {"family": "adjacent"},
    "adjacent, partial": {"family": "adjacent", "nonparallel": "g"},
    "adjacent, equidistant": {"family": "adjacent", "thresholds": "equidistant"},
    "continuation, partial": {"family": "continuation", "nonparallel": "g"},
    "backward, partial": {"family": "continuation", "direction": "backward", "nonparallel": "g"},
    **{
        f"{direction} {link}": {"family": "continuation", "link": link, "direction": direction}
        for link in LINKS
        for direction in ("forward", "backward")
    },
    "stereotype": {"family": "stereotype"},
}
every_model = pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)


def simulated(n=300):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=n), "u": rng.normal(size=n)})
    data["g"], data["n"] = rng.choice(list("abc"), n), rng.integers(1, 4, n)
    latent = data.x - 0.5 * data.u + (data.g == "b") + rng.logistic(size=n)
    return data.assign(y=np.digitize(latent, [-1.5, -0.3, 0.7, 2]))


DATA, FORMULA = simulated(), "y ~ x + u + g"


def at_random(options, wide):
    """A likelihood with weights, an offset where the family takes one, and a point in it."""
    rng, n, options = np.random.default_rng(1), 120, dict(options)
    x, w = (Matrix.from_array(rng.normal(1, 2, (n, width))) for width in (2, 2))
    if wide:
        factor = Matrix.from_entries(rng.integers(9, size=(n, 1)), rng.normal(size=(n, 1)), 9)
        x, w = Matrix.side_by_side([factor, x]), factor.times_rows(rng.normal(size=n))
    w = w if options.pop("nonparallel", None) else Matrix.empty(n)
    family = choose_family(**options)(Shape(5, x.width, w.width))
    rows = Rows(x, w, Matrix.empty(n), rng.normal(size=n) if "offset" in family.options else None)
    y, weights = rng.permutation(n) % 5, rng.uniform(0.5, 2, n)
    likelihood = Likelihood.of(Coordinates.of(family, rows), rows, y, weights)
    point, count = likelihood.marginal_start(), likelihood.coordinates.layout.n_coefficients
    point[:count] += 0.2 * rng.normal(size=count)
    return likelihood, point, rows, y, weights


@every_model
@pytest.mark.parametrize("wide", [False, True])
def test_derivatives(options, wide):
    likelihood, point, rows, y, weights = at_random(options, wide)
    coordinates, family = likelihood.coordinates, likelihood.family
    here, params = likelihood.evaluate(point), coordinates.natural(point)

    def check(exact, function, at=params):
        assert_allclose(exact, finite_differences(function, at, 1e-6), rtol=1e-6, atol=1e-6)

    check(here.gradient, lambda p: likelihood.evaluate(p).value, point)
    check(-here.information.toarray(), lambda p: likelihood.evaluate(p).gradient, point)
    check(coordinates.directions(point, np.eye(len(point))), coordinates.natural, point)
    assert_allclose(coordinates.point(params), point, atol=1e-12)

    p, log_p = family.probabilities(params, rows), family.log_probabilities(params, rows, y)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(np.log(p[np.arange(len(y)), y]), log_p, atol=1e-9)
    assert weights @ log_p == pytest.approx(here.value, rel=1e-10)
    check(family.scores(params, rows, y).toarray(), lambda b: family.log_probabilities(b, rows, y))

    cuts, signs = np.column_stack([y % 4, (y + 1) % 4]), np.tile([1.0, -0.5], (len(y), 1))
    check(
        family.gradient(params, rows, cuts, signs).toarray(),
        lambda b: (signs * np.take_along_axis(family.cumulative(b, rows), cuts, 1)).sum(axis=1),
    )
    totals = family.totals(params, rows, weights)
    gradient = np.hstack([totals.head, np.diag(totals.own)]) if len(totals.own) else totals.head
    check(gradient, lambda b: weights @ family.cumulative(b, rows))
    check(
        family.predictor_gradient(rows, np.zeros(len(y), dtype=int)).toarray(),
        lambda b: family.linear_predictor(b, rows).reshape(len(y), -1)[:, 0],
    )


@every_model
def test_information_in_the_cuts_is_the_variance_of_their_scores(options):
    likelihood, point, rows, *_ = at_random(options, False)
    family, params = likelihood.family, likelihood.coordinates.natural(point)
    stated, found = np.zeros((2, 4, 4, len(rows)))
    for level, p in enumerate(family.probabilities(params, rows).T):
        y = np.full(len(rows), level)
        scores = family.cut_scores(params, rows, y)
        found += p * scores[:, None] * scores
        for j, k, values in family.cut_information(params, rows, y):
            stated[j, k] += p * values
    upper = np.triu_indices(4)
    assert_allclose(stated[upper], found[upper], atol=1e-9)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "stereotype"])
def test_derivatives_in_a_random_effect(name):
    likelihood, point, *_ = at_random(MODELS[name], False)
    [block] = likelihood.blocks.blocks
    shifted = likelihood.family.shifted(likelihood.coordinates.expand(point), block)
    shift = np.random.default_rng(0).normal(size=(3, len(block.rows)))
    here, up, down = (shifted.at(shift + h) for h in (0, 1e-6, -1e-6))
    assert_allclose(-here.gradient.sum(axis=0), (up.log_p - down.log_p) / 2e-6, 1e-5, 1e-6)
    assert_allclose(here.with_shift, (up.gradient - down.gradient) / 2e-6, 1e-4, 1e-5)
    assert_allclose(shifted.at(shift[1]).log_p, here.log_p[1])


def assert_same(first, second):
    assert first.llf == pytest.approx(second.llf, abs=1e-8)
    assert_allclose(first.params, second.params, atol=1e-7)
    assert_allclose(first.bse, second.bse, rtol=1e-6)


@every_model
def test_properties(options):
    m = ordreg.fit(FORMULA, DATA, **options)
    assert_same(m, ordreg.fit(FORMULA, DATA.sample(frac=1, random_state=0), **options))
    assert_same(
        ordreg.fit(FORMULA, DATA, freq_weights="n", **options),
        ordreg.fit(FORMULA, DATA.loc[DATA.index.repeat(DATA.n)], **options),
    )
    moved = ordreg.fit("y ~ g + u + x", DATA.assign(x=1e4 + 50 * DATA.x), **options)
    assert_allclose(moved.predict(), m.predict(), atol=1e-8)
    assert 50 * moved.bse["x"] == pytest.approx(m.bse["x"], rel=1e-6)
    assert m.params["x"] > 0 > m.params["u"]

    # Reversing the levels of a continuation ratio gives the model of the other direction.
    if options.get("family") == "continuation":
        backward = options.get("direction") == "backward"
        options = {**options, "direction": "forward" if backward else "backward"}
    reverse = ordreg.fit(FORMULA, DATA, levels=[4, 3, 2, 1, 0], **options)
    assert_allclose(reverse.predict().iloc[:, ::-1], m.predict(), atol=1e-8)
    assert_allclose(reverse.slopes, -m.slopes, atol=1e-7)


@every_model
def test_influence_is_near_the_refit(options):
    m = ordreg.fit(FORMULA, DATA, **options)
    changes = m.influence()
    row = changes["x"].abs().idxmax()
    exact = m.params - ordreg.fit(FORMULA, DATA.drop(index=row), **options).params
    assert_allclose(changes.loc[row] / m.bse, exact / m.bse, atol=0.06)
    assert abs(exact["x"] / m.bse["x"]) > 0.15


@every_model
def test_separation_is_named(options):
    data = DATA.assign(top=1.0 * ((DATA.y == 4) & (DATA.index % 4 == 0)))
    with pytest.raises(ordreg.SeparationError, match="separated by 'top':") as caught:
        ordreg.fit("y ~ x + g + top", data, **options)
    assert ("firth" in str(caught.value)) == ("family" not in options)


@every_model
def test_far_rows_keep_finite_probabilities(options):
    m = ordreg.fit(FORMULA, DATA, **options)
    far = pd.DataFrame({"x": [-3000.0, 3000.0], "u": 0.0, "g": "a"})
    table = m.predict_interval(far)
    assert np.isfinite(table[["estimate", "std_error"]]).all(axis=None)
    assert_allclose(table["estimate"].to_numpy()[[0, -1]], 1, atol=2e-3)
