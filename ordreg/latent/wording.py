"""The words that the summaries and messages of all latent models share."""

from collections.abc import Hashable, Sequence

from ordreg.data.columns import Column
from ordreg.sampling.variance import VarianceMethod

NO_INTERVAL = (
    "The one-sided interval at a boundary rests on the likelihood, so a design gives none."
)


def design_facts(variance: VarianceMethod, subpop: str) -> list[tuple[str, str]]:
    """The lines of a summary that describe the design."""
    facts = ("Subpopulation", subpop), ("Standard errors", variance.text)
    return [(name, text) for name, text in facts if text]


def likelihood_fact(variance: VarianceMethod, llf: float) -> tuple[str, str]:
    return "Log-likelihood" if variance.has_likelihood else "Log pseudo-likelihood", f"{llf:.3f}"


def invalid(what: str, reason: str) -> str:
    """A sentence that rules out something which rests on the likelihood."""
    return f"Because of the {reason.removeprefix('a ')}, {what} would be invalid."


def level_order(levels: Sequence[Hashable]) -> str:
    """`low < mid < high`, without the middle of a long scale."""
    return " < ".join(map(str, levels if len(levels) <= 12 else (*levels[:3], "...", levels[-1])))


def scale_facts(columns: Sequence[Column], most: int) -> list[tuple[str, str]]:
    """A line of a summary for each set of levels, which names at `most` so many of its columns."""
    scales: dict[tuple[Hashable, ...], list[str]] = {}
    for column in columns:
        scales.setdefault(column.labels, []).append(column.name)
    facts = []
    for levels, names in scales.items():
        shown = first_few(names, most, ", ")
        facts.append(
            ("Ordinal", f"{shown} ({level_order(levels)})") if levels else ("Continuous", shown)
        )
    return facts


def first_few(texts: Sequence[str], most: int = 4, separator: str = "; ") -> str:
    """`a; b; and 3 more`."""
    rest = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return separator.join([*texts[:most], *rest])
