"""Data that the tests of twin models share."""

import numpy as np
import pandas as pd
from support import reference

import ordreg

# Rijsdijk and van Baal's simulated tables, from the Boulder twin workshop of 2004: MZ, then DZ.
BINARY = [[508, 48], [35, 34]], [[497, 59], [49, 20]]
THREE = [[80, 58, 1], [68, 302, 47], [1, 34, 34]], [[63, 74, 2], [71, 289, 57], [4, 45, 20]]


def fit(formula, data, *args, **options):
    return ordreg.twin(formula, data, "pair", "zygosity", *args, **options)


def rows_of(tables):
    """One pair for each cell, with its count in `n`."""
    cells = [
        (zygosity, i, j, count)
        for zygosity, table in zip(("MZ", "DZ"), tables, strict=True)
        for (i, j), count in np.ndenumerate(table)
        if count > 0
    ]
    return long(pd.DataFrame(cells, columns=["zygosity", "y_1", "y_2", "n"]), ["y"])


def long(wide, stubs):
    wide = wide.assign(pair=range(len(wide)))
    return pd.wide_to_long(wide, stubs, i="pair", j="twin", sep="_").reset_index()


def frozen_rows(name, stubs):
    """The simulated pairs that OpenMx was given."""
    return long(pd.DataFrame(reference("twins")[name]), stubs)


SUFFIXES = ("_1", "_2")
GROUPS = {"MZF": "FF", "MZM": "MM", "DZF": "FF", "DZM": "MM", "DOS": "MF"}
LABELS = {"mz": ["MZF", "MZM"], "dz": ["DZF", "DZM", "DOS"]}


def wide_fit(formula, data, *args, people=2, **options):
    """A fit to the families of `simulate_families`."""
    suffixes = [f"_{k + 1}" for k in range(people)]
    return ordreg.twin(
        formula, data, None, "zygosity", *args, suffixes=suffixes, **LABELS | options
    )


def simulate_families(n, paths, seed=0, *, people=2, cuts=None, rg=1.0, shared_moderator=True):
    """One row a family, in five groups, with the columns `y_1` or `y0_1`, `sex_1`, `m_1` and so on.

    `paths` has each component's loadings on its independent factors: a number, a matrix (traits,
    factors), or a function of the people's `male` and moderator `m` that gives numbers. `cuts` has
    each trait's thresholds, or None for a continuous one.
    """
    random = np.random.default_rng(seed)
    zygosity = np.resize(list(GROUPS), n)
    male = random.random((n, people)) < 0.5
    male[:, :2] = [[sex == "M" for sex in GROUPS[label]] for label in zygosity]
    mz, is_twin = np.char.startswith(zygosity, "MZ"), np.arange(people) < 2
    twins = np.outer(is_twin, is_twin)
    genes = np.where(twins & mz[:, None, None], 1, 0.5)
    genes = genes * np.where(male[:, :, None] == male[:, None], 1, rg)
    kinships = {"A": genes, "C": 1 + 0 * genes, "T": twins + 0 * genes, "E": 0 * genes}

    def draw(letter, factors):
        matrices = np.where(np.eye(people), 1 + 1e-12, kinships[letter])
        return np.linalg.cholesky(matrices) @ random.normal(size=(n, people, factors))

    m = draw("C", 1) if shared_moderator else (draw("A", 1) + draw("E", 1)) / np.sqrt(2)
    y = 0
    for letter, path in paths.items():
        if callable(path):
            y = y + path(male[..., None], m) * draw(letter, 1)
        else:
            y = y + draw(letter, np.atleast_2d(path).shape[1]) @ np.atleast_2d(path).T
    columns = {"zygosity": zygosity}
    for k in range(people):
        columns |= {
            f"sex_{k + 1}": np.where(male[:, k], "M", "F"),
            f"m_{k + 1}": m[:, k, 0].round(2),
        }
        for t, own in enumerate(cuts or [None] * y.shape[2]):
            name = f"y{t if y.shape[2] > 1 else ''}_{k + 1}"
            columns[name] = y[:, k, t].round(3) if own is None else np.searchsorted(own, y[:, k, t])
    return pd.DataFrame(columns)


def ace(a, c, t=0.0):
    """The paths of these shares."""
    return dict(zip("ACTE", np.sqrt([a, c, t, 1 - a - c - t]), strict=True))


def common_pathway(loadings, factor=(0.5, 0.2, 0.3), specific=(0.35, 0.2, 0.45)):
    loadings = np.array(loadings)
    return {
        letter: np.column_stack([np.sqrt(f) * loadings, np.diag(np.sqrt(s * (1 - loadings**2)))])
        for letter, f, s in zip("ACE", factor, specific, strict=True)
    }
