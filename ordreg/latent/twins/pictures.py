"""What the plots of a twin model show. `report.plots` draws them."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.latent.twins.components import COMPONENT_NAMES
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.parameters import FACTOR, LOADINGS, SPECIFIC, share_owners
from ordreg.numerics.arrays import Floats
from ordreg.numerics.correlation import correlations_of
from ordreg.report.document import coverage
from ordreg.report.plots.path_diagram import Diagram
from ordreg.report.plots.shares import plot_share_curves, plot_shares
from ordreg.report.words import Words

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

_MOST_CORRELATED = 6  # traits whose correlations can be drawn
_SPECIFIC_GAP = 0.62  # between a trait's own components; traits lie 2 apart


def shares(table: pd.DataFrame, trait: str, alpha: float, ax: "Axes | None", labels: Any) -> "Axes":
    """From a table like `components`."""
    words, whose = Words.of(labels), table.index.names[0]
    tables = {words.variable(trait): table}
    if table.index.nlevels > 1:
        keys = table.index.get_level_values(0).unique()
        names = [words.variable(k) if whose == "trait" else words.level(whose, k) for k in keys]
        tables = {name: table.loc[key] for name, key in zip(names, keys, strict=True)}
    return plot_shares(tables, COMPONENT_NAMES, alpha, ax)


def curves(
    table: pd.DataFrame,
    trait: str,
    standardized: bool,
    alpha: float,
    ax: "Axes | None",
    labels: Any,
) -> "Axes":
    """From a table like `components_at`."""
    words, what = Words.of(labels), "Share of variance" if standardized else "Variance"
    ax = plot_share_curves(
        table, COMPONENT_NAMES, words.variable(table.index.names[0]), words.variable(trait), ax
    )
    ax.set_ylabel(f"{what}, with {coverage(alpha)} interval")
    ax.set_ylim(0, 1 if standardized else None)
    return ax


def path_diagram(estimate: TwinEstimate, ax: "Axes | None", labels: Any) -> "Axes":
    words = Words.of(labels)
    keys = share_owners(estimate.sample, estimate.fit)[0]
    letters = estimate.spec.letters
    names, diagram = [words.variable(key) for key in keys], Diagram()
    if estimate.spec.sex_limitation:
        names = [f"{words.variable(estimate.sample.names[0])}, {name}" for name in names]
    if estimate.spec.structure != "correlated":
        _pathways(diagram, estimate, names)
        return diagram.draw(ax)
    if len(keys) > _MOST_CORRELATED:
        raise OrdregError(
            f"A diagram of correlated factors has room for {_MOST_CORRELATED} traits, not "
            f"{len(keys)}. Use correlation_matrix(), or a pathway model."
        )
    parts = estimate.shares(estimate.fit.components)
    if len(keys) == 1:
        _above(diagram, diagram.box(names[0], 0, 0), letters, parts[0])
        return diagram.draw(ax)
    with np.errstate(all="ignore"):
        correlations = correlations_of(estimate.fit.components)
    for m, letter in enumerate(letters):  # one band for each component, from the top
        y, factors = -m * (2.5 + 0.5 * len(keys)), []
        for t, name in enumerate(names):
            factors.append(diagram.circle(letter, 2 * t, y + 1.5, m))
            diagram.arrow(factors[-1], diagram.box(name, 2 * t, y), _path(parts[t, m]))
        for s, t in combinations(range(len(keys)), 2):
            never_shared = letter == "E" and estimate.spec.sex_limitation
            if min(parts[s, m], parts[t, m]) > 0 and not never_shared:
                diagram.arc(factors[s], factors[t], f"{correlations[m, s, t]:.2f}")
    return diagram.draw(ax)


def _path(share: float) -> str:
    """A negative variance has no path, and is shown as it is."""
    return f"{np.sqrt(share):.2f}" if share >= 0 else f"variance {share:.2f}"


def _above(diagram: Diagram, node: int, letters: str, parts: Floats) -> None:
    """Components over the variable whose variance they make up."""
    x, y = diagram.place(node)
    for m, letter in enumerate(letters):
        factor = diagram.circle(letter, x + 1.3 * (m - (len(letters) - 1) / 2), y + 1.7, m)
        diagram.arrow(factor, node, _path(parts[m]))


def _pathways(diagram: Diagram, estimate: TwinEstimate, names: list[str]) -> None:
    table, letters = estimate.parameters, estimate.spec.letters
    loadings, specific = (
        table.values[table.spans[r]].reshape(len(names), -1) for r in (LOADINGS, SPECIFIC)
    )
    step = max(2.0, _SPECIFIC_GAP * len(letters) + 0.3)
    boxes = [diagram.box(name, step * t, 0) for t, name in enumerate(names)]
    width = step * (len(names) - 1)
    height = 2.0 + 0.12 * width
    if FACTOR in table.spans:
        factors = [diagram.circle("F", width / 2, height)]
        _above(diagram, factors[0], letters, table.values[table.spans[FACTOR]])
    else:
        places = width * (np.arange(len(letters)) + 0.5) / len(letters)
        factors = [diagram.circle(x, places[m], height + 0.6, m) for m, x in enumerate(letters)]
    for t, box in enumerate(boxes):
        for m, factor in enumerate(factors):
            diagram.arrow(
                factor, box, f"{loadings[t, m]:.2f}", 0.55 if len(factors) == 1 else 0.8 - 0.13 * m
            )
        for m, letter in enumerate(letters):
            x = step * t + _SPECIFIC_GAP * (m - (len(letters) - 1) / 2)
            diagram.arrow(
                diagram.circle(letter, x, -1.6, m, small=True), box, _path(specific[t, m]), 0.4
            )
