"""What a summary says of a fit's random terms."""

import numpy as np

from ordreg.errors import in_words, plural
from ordreg.regression.families.base import Wording
from ordreg.regression.inference.summary import INTEGRATION, given_groups
from ordreg.regression.mixed.likelihood import FEWEST_FOR_LOUIS
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.solve import LADDERS, MixedSolution, is_coarse
from ordreg.regression.mixed.weights import scaling_note
from ordreg.regression.sample import Sample

_SMALL_GROUP = 8  # observations for each effect, below which the Laplace approximation errs


def mixed_wording(
    fixed: Wording, sample: Sample, problem: MixedProblem, solution: MixedSolution
) -> Wording:
    variant, reading = fixed.variant, fixed.reading
    if problem.quadrature is not None:
        variant += f", {plural(problem.quadrature, 'node')}"
    if reading:
        reading += f" {given_groups(grouping.name for grouping in problem.groupings)}"
    what = (
        "a random intercept" if solution.coordinates.random.is_one_intercept else "random effects"
    )
    facts = ("Groups", _groups(sample, problem)), (INTEGRATION, _rule(problem, solution))
    return fixed._replace(
        title=f"{fixed.title} with {what}",
        variant=variant,
        reading=reading,
        facts=(*fixed.facts, *facts),
    )


def _groups(sample: Sample, problem: MixedProblem) -> str:
    parts = []
    for grouping, groups in zip(problem.groupings, problem.data.groups, strict=True):
        sizes = np.bincount(groups, sample.design.frequency)
        span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
        parts.append(f"{len(sizes):,} in {grouping.name}, of {span} observations each")
    return "; ".join(parts)


def _rule(problem: MixedProblem, solution: MixedSolution) -> str:
    if solution.nodes > 1:
        each = " for each effect" if problem.depth > 1 else ""
        return f"adaptive Gauss-Hermite, {solution.nodes} nodes{each}"
    if problem.no_quadrature:
        return f"Laplace approximation, since {problem.no_quadrature}"
    return "Laplace approximation"


def cautions(solution: MixedSolution) -> list[str]:
    if not solution.unsettled:
        return []
    return [
        "The quadrature reached its limit of nodes before the figures were seen to settle, so they "
        "may be off by more than 0.05 standard errors. That happens with very large random "
        "effects, or with very large outer groups."
    ]


def notes(sample: Sample, problem: MixedProblem, solution: MixedSolution) -> list[str]:
    found = [*_boundary_notes(solution), *scaling_note(sample, problem.data)]
    if sample.description.variance.few_clusters:
        found.append(
            "With so few groups, the standard errors of group-level terms are uncertain and a "
            "little too small. The df of tests and intervals allow for both."
        )
    if problem.no_quadrature:
        return found + _small_group_notes(sample, problem)
    if problem.quadrature is not None:
        finer = max(2 * solution.nodes + 1, FEWEST_FOR_LOUIS, LADDERS[problem.depth][1])
        finer = min(finer, LADDERS[problem.depth][-1])
        if is_coarse(problem.likelihood(solution.coordinates, finer), solution):
            found.append(
                f"More nodes than quadrature={problem.quadrature} would change the figures."
            )
    return found


def _small_group_notes(sample: Sample, problem: MixedProblem) -> list[str]:
    small = [
        grouping.name
        for grouping, count in zip(problem.groupings, problem.data.n_groups, strict=True)
        if sample.description.nobs < _SMALL_GROUP * count * len(grouping.effects)
    ]
    if not small:
        return []
    return [
        f"The groups of {in_words(small)} have few observations for each effect, so the Laplace "
        "approximation tends to make their standard deviations too small."
    ]


def _boundary_notes(solution: MixedSolution) -> list[str]:
    coordinates, random = solution.coordinates, solution.coordinates.random
    if solution.is_zero:
        what = "the standard deviation is" if random.size == 1 else "the standard deviations are"
        found = [
            f"The groups differ no more than chance would make them, so {what} estimated as zero, "
            "and the other estimates are those of the fit without random terms."
        ]
        if random.size > len(random.effects):
            found.append("Effects that do not vary have no correlation; it is shown as 0.")
        return found
    values = coordinates.components(solution.point)
    factor = coordinates.factor(solution.point)
    found = []
    for one in random.sets:
        grouping = random.groupings[random.grouping_of[one.start]]
        names = in_words(effect.name for effect in random.effects[one])
        rank, size = np.count_nonzero(factor[one, one].any(axis=0)), one.stop - one.start
        if not rank:
            found.append(
                f"In {names}, the groups of {grouping.name} differ no more than chance would make "
                "them, so that variation is estimated as zero."
                + (" There is then no correlation; it is shown as 0." if size > 1 else "")
            )
        elif rank < size == 2:
            [sign] = values[(random.entries[0] == one.stop - 1) & (random.entries[1] == one.start)]
            found.append(
                f"The correlation of {names} over {grouping.name} is estimated as {sign:+.0f}: the "
                "groups differ along one line only. That is a valid maximum, and its interval "
                "shows how far from it the truth may lie."
            )
        elif rank < size:
            found.append(
                f"The effects {names} of {grouping.name} are estimated to vary in only "
                f"{plural(rank, 'direction')}, so some are exact combinations of the others. That "
                "is a valid maximum; random_tests() shows which effects the data support."
            )
    return found
