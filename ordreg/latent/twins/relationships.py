"""Covariances that are free for each kind of relative, as in the saturated model."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ordreg.latent.twins.components import LinearComponents
from ordreg.latent.twins.families import N_TWINS, Families, Kinds
from ordreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Relationships(LinearComponents):
    """One matrix over the traits for each class of person, and for each class of two relatives."""

    by_person: bool = False  # whether each group's first and second twins, and siblings, differ
    classes: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))  # that were observed

    def weights(self, kinds: Kinds) -> Floats:
        classes = _classes(kinds.group, kinds.sex, self.by_person)
        weights = classes[..., None] == self.classes
        # A class of person that never occurs still needs a variance. The first class is a person's.
        weights[..., 0] |= np.eye(classes.shape[1], dtype=bool) & ~weights.any(axis=-1)
        return weights.astype(float)


def _classes(group: Ints, sex: Ints, by_person: bool) -> Ints:
    """A code (n, people, people) for each person and each two: negative for a person.

    Two people who are not both twins get the sum of their sexes: 0, 1 or 2. The first twin of group
    g with the second gets 3 + 2g, and the second with the first 4 + 2g.
    """
    person = np.arange(sex.shape[1])
    is_twin = person < N_TWINS
    twin = np.where(is_twin, 2 * group[:, None] + person, -1)
    own = np.where(is_twin, -3 - twin, -1 - sex) if by_person else np.full(sex.shape, -1)
    siblings = sex[:, :, None] + sex[:, None, :]
    between = np.where(is_twin[:, None] & is_twin, 3 + twin[:, :, None], siblings)
    return np.where(np.eye(len(person), dtype=bool), own[:, :, None], between)


def free_relationships(families: Families, *, by_person: bool, symmetric: bool) -> Relationships:
    """`symmetric` says that one twin's x goes with the other's y as their y and x do."""
    together = families.present[:, :, None] & families.present[:, None, :]
    classes = np.unique(_classes(families.group, families.sex, by_person)[together])
    n_traits, ordinal = len(families.sizes), np.array(families.sizes) > 0
    entries: list[list[tuple[int, int, int]]] = []  # the cells that each parameter fills
    for m, code in enumerate(classes.tolist()):
        for s, t in product(range(n_traits), repeat=2):
            if code < 3 and s <= t and not (code < 0 and s == t and ordinal[s]):
                entries.append([(m, s, t), (m, t, s)])
            elif code >= 3 and code % 2 and (s <= t or not symmetric):
                mirrored = [(m, t, s), (m + 1, s, t)] if symmetric else []
                entries.append([(m, s, t), (m + 1, t, s), *mirrored])
    affine = np.zeros((len(classes), n_traits, n_traits, 1 + len(entries)))
    affine[classes < 0, ..., 0] = np.diag(ordinal)
    for k, cells in enumerate(entries, start=1):
        affine[*np.transpose(cells), k] = 1
    return Relationships("", affine, False, by_person, classes)
