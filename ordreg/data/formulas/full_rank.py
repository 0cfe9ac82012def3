"""Which factors of each term lose a column, so that no column repeats what earlier ones span.

With a column for every level, a factor spans a constant as well as its contrasts. So the term a:b
of two factors spans four parts: the constant, a, b, and their interaction. Each term gets the
parts that no earlier term has spanned. Where it gets a part both with and without a factor, the
two are joined by giving that factor all of its columns. R and patsy code their terms alike.
"""

from functools import lru_cache
from itertools import combinations

Piece = dict[str, bool]
"""A product of factors: whether each, by its label, loses a column."""


@lru_cache(maxsize=64)
def full_rank_pieces(
    terms: tuple[tuple[str, ...], ...], spanning: frozenset[str], constant: bool = True
) -> list[list[Piece]]:
    """Each term's pieces. `spanning` names the factors whose columns add up to a constant.

    `constant` says that the model has one already, as it has in its thresholds.
    """
    spanned: set[frozenset[str]] = {frozenset()} if constant else set()
    found = []
    for term in terms:
        optional = [label for label in term if label in spanning]
        pieces: list[Piece] = []
        for size in range(len(optional) + 1):
            for chosen in combinations(optional, size):
                part = {x: x in chosen for x in term if x in chosen or x not in spanning}
                if frozenset(part) not in spanned:
                    spanned.add(frozenset(part))
                    _add(pieces, part)
        found.append(pieces)
    return found


def _add(pieces: list[Piece], new: Piece) -> None:
    """Add a piece, joined to any that is the same but for lacking one factor's contrasts."""
    for old in pieces:
        small, large = sorted((old, new), key=len)
        extra = large.items() - small.items()
        if len(large) == len(small) + 1 and len(extra) == 1:
            [(label, loses_column)] = extra
            if loses_column:
                pieces.remove(old)
                _add(pieces, {**large, label: False})
                return
    pieces.append(new)
