"""Exploratory factor analysis, against GPArotation and lavaan."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sem_support import ITEMS, complete, simulated
from support import finite_differences, reference

import ordreg
from ordreg.latent.sem import parallel
from ordreg.latent.sem.efa_result import unrotated_loadings
from ordreg.latent.sem.rotation import CRITERIA, Rotation, rotated

FROZEN = reference("sem")["efa"]
TWO = np.kron(np.eye(2), [[0.7], [0.6], [0.75], [0.65]])


@cache
def explored():
    return ordreg.efa(complete()[ITEMS], robust=False)


def matching(ours, theirs):
    """The signed permutation that takes their factors to ours."""
    return np.rint(np.linalg.lstsq(np.array(theirs), ours.to_numpy(), rcond=None)[0])


@pytest.mark.parametrize("rotation", CRITERIA)
def test_rotations(rotation):
    options = {"estimator": "uls", "normalize": rotation == "varimax"}
    ours, frozen = ordreg.efa(complete()[ITEMS], 5, rotation, **options), FROZEN[rotation]
    turn = matching(ours.loadings, frozen["loadings"])
    assert_allclose(ours.loadings, frozen["loadings"] @ turn, atol=1e-4)
    assert_allclose(
        ours.factor_correlations, turn.T @ (frozen["phi"] or np.eye(5)) @ turn, atol=1e-4
    )
    assert_allclose(ours.communalities, FROZEN["communalities"], atol=1e-4)
    assert_allclose(ours.explained.sum(), ours.communalities.mean())
    assert ours.explained.is_monotonic_decreasing and (ours.loadings.sum() > 0).all()


def test_errors_and_indices_are_lavaans():
    ours, frozen = explored(), FROZEN["lavaan"]
    assert ours.n_factors == 5
    turn = matching(ours.loadings, frozen["loadings"])
    assert_allclose(ours.loadings, frozen["loadings"] @ turn, atol=1e-4)
    assert_allclose(ours.params[:125], ours.loadings.T.stack())
    # lavaan's own two methods are up to 13% apart. The next test shows that our Jacobian is exact.
    assert_allclose(ours.bse[:125], (frozen["se"] @ np.abs(turn)).T.ravel(), rtol=0.03)
    names = ["chisq", "df", "cfi", "rmsea"]
    assert_allclose(ours.fit_indices[names], [frozen["indices"][x] for x in names], rtol=1e-4)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("name", CRITERIA)
def test_the_rotations_jacobian(name, normalize):
    method = Rotation(CRITERIA[name], normalize)
    unrotated = TWO[1:] + np.random.default_rng(0).normal(0, 0.1, (7, 2))

    def solution(flat):
        moved = flat.reshape(7, 2)
        return rotated(moved, method.best(moved, 1, np.random.default_rng(0))[0])

    jacobian = method.jacobian(unrotated, method.best(unrotated, 1, np.random.default_rng(0))[0])
    assert_allclose(jacobian, finite_differences(solution, unrotated.ravel()), atol=1e-5)


def test_continuous_items_are_standardised_with_their_errors():
    data = complete()[["total", "C4", "C5", "drive", "E1"]].assign(total=lambda d: 1000 * d.total)
    found = ordreg.efa(data, 1)
    confirmed = ordreg.sem("F1 =~ C4 + total + C5 + drive + E1", data).standardized()
    assert_allclose(
        found.tidy().iloc[:, :2], confirmed.loc[found.params.index].iloc[:, :2], atol=1e-6
    )
    assert_allclose(found.communalities, found.params**2)
    assert list(found.loadings.index) == list(data)
    assert unrotated_loadings(found._estimate)[1].shape[0] == 5


def test_item_order_and_seed_do_not_matter():
    data = simulated(TWO, 500, correlation=0.3)[0]
    first, second = (
        ordreg.efa(data, 2, "geomin"),
        ordreg.efa(data.iloc[:, ::-1], 2, "geomin", seed=5),
    )
    assert_allclose(
        first.tidy().sort_index().iloc[:, :2], second.tidy().sort_index().iloc[:, :2], atol=1e-5
    )


def test_scores_and_syntax_lead_to_the_confirmatory_model():
    data, factors = simulated(TWO, 800, correlation=0.3)
    found = ordreg.efa(data.to_numpy()[:, :8])
    assert found.n_factors == 2
    confirmed = ordreg.sem(found.syntax(), data.set_axis(list("01234567"), axis=1))
    assert (confirmed.loadings != 0).sum().tolist() == [4, 4]
    assert found.scores().corrwith(confirmed.scores()).min() > 0.97
    assert np.corrcoef(found.scores()[["F1", "F2"]].T, factors.T)[:2, 2:].max(axis=1).min() > 0.8


def test_both_ways_to_the_eigenvalues_of_chance_agree(monkeypatch):
    sample = ordreg.efa(simulated(TWO, 400)[0], 2)._estimate.sample
    found = []
    for limit in (0, 1):
        monkeypatch.setattr(parallel, "_NEARLY_NORMAL", limit)
        found.append(parallel.random_eigenvalues(sample, np.random.default_rng(0)))
    assert found[0][0] > 1.25
    assert_allclose(*found, atol=0.04)


def test_refusals():
    data = simulated(TWO, 500)[0]
    with pytest.raises(ordreg.DataError, match="8 items identify at most 4 of the 5"):
        ordreg.efa(data, 5)
    with pytest.raises(ordreg.DataError, match="finds no factor"):
        ordreg.efa(simulated([0.0] * 6, 1000)[0])
    with pytest.raises(ordreg.OrdregError, match="Unknown rotation 'promax'"):
        ordreg.efa(data, 2, "promax")
    with pytest.raises(ordreg.OrdregError, match="EfaResult"):
        ordreg.pool([explored(), explored()])
