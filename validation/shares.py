"""Coverage of the intervals of `shares`, in the stratified two-stage samples of surveys.py.

    python validation/shares.py [repeats]

The lowest 2% of the population's x make a rare level, which a small group's sample often lacks.
"""

import sys

import numpy as np
from surveys import DESIGNS, draw, population

import ordreg


def coverage(people, survey, repeats, rng):
    """The share of 95% intervals that cover: (everyone and the minority, y and the rare level)."""
    groups = (people, people[people["minority"]])
    truth = [[*np.bincount(one["y"]) / len(one), one["rare"].mean()] for one in groups]
    covered, options = [], {"survey": survey, "levels": {"rare": [0, 1]}}
    for _ in range(repeats):
        sample = draw(rng, people)
        tables = (
            ordreg.shares(sample, ["y", "rare"], subpop=subpop, **options).table.drop(index=4)
            for subpop in (None, "minority")
        )
        low, high = np.array([t[["conf_low", "conf_high"]] for t in tables]).transpose(2, 0, 1)
        covered.append((low <= truth) & (truth <= high))
    rates = np.mean(covered, axis=0)
    return np.column_stack([rates[:, :4].mean(axis=1), rates[:, 4]])


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 500
    rng = np.random.default_rng(0)
    people = population(rng)
    people["rare"] = (people["x"] < people["x"].quantile(0.02)).astype(int)
    print("| design | rows | four common levels | a level of 2% |\n|---|---|--:|--:|")
    for name, survey in DESIGNS.items():
        for rows, rates in zip(
            ("all", "subpopulation"), coverage(people, survey, repeats, rng), strict=True
        ):
            print(f"| {name} | {rows} | {' | '.join(f'{x:.1%}' for x in rates)} |", flush=True)
