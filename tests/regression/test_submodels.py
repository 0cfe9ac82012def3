"""A term's test where the fit has dropped collinear columns of other terms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordreg

pytestmark = pytest.mark.filterwarnings("ignore::ordreg.OrdregWarning")

RNG = np.random.default_rng(2)
DATA = pd.DataFrame({"town": RNG.choice(list("abcde"), 900), "x": RNG.normal(size=900)})
DATA["size"] = DATA["town"].map(dict(zip("abcde", [1.0, 4.0, 2.5, 7.0, 3.0], strict=True)))
DATA["y"] = pd.qcut(DATA["x"] + 0.2 * DATA["size"] + RNG.logistic(size=900), 4, labels=False)


@pytest.mark.parametrize(
    ("entry", "options"),
    [
        (ordreg.fit, {}),
        (ordreg.fit, {"robust": True}),
        (ordreg.fit, {"nonparallel": "size"}),
        (ordreg.fit, {"nonparallel": True, "robust": True}),
        (ordreg.fit, {"nonparallel": True, "thresholds": "equidistant"}),
        (ordreg.multinomial, {}),
        (ordreg.multinomial, {"robust": True}),
    ],
)
def test_a_terms_test_is_its_comparison_in_any_order(entry, options):
    smaller = entry("y ~ x + size", DATA, **options)
    for terms in itertools.permutations(["x", "size", "town"]):
        m = entry("y ~ " + " + ".join(terms), DATA, **options)
        columns = ["statistic", "df"]
        expected = ordreg.compare(smaller, m)[columns].iloc[1]
        assert_allclose(m.anova().loc["town", columns].astype(float), expected, rtol=1e-6)


def test_a_term_that_others_determine_has_no_test():
    row = ordreg.fit("y ~ size + town", DATA).anova().loc["size"]
    assert row["df"] == 0 and np.isnan(row["p_value"])
