"""Columns that a fit dropped as collinear, and the new rows whose predictions they would change.

In the fitted rows, each dropped column is a combination of the kept ones. A row in which it is
not, such as one in an empty cell of an interaction, has a prediction that depends on which column
happened to be dropped. The data do not determine it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.terms import Design
from ordreg.errors import DataError
from ordreg.numerics.arrays import Bools, Floats, chunks
from ordreg.numerics.conditioning import Moments


@dataclass(frozen=True, eq=False)
class Aliases:
    design: Design  # with all of its columns
    moments: Moments  # of those columns in the fitted rows
    kept: Bools
    in_scale: bool = False

    @cached_property
    def relations(self) -> Floats:
        """(columns, dropped): the combinations that are constant in the fitted rows."""
        return self.moments.relations(self.kept)

    def undetermined(self, columns: Mapping[str, Column], n_rows: int) -> Bools:
        """Which of these complete rows break a relation by more than rounding would."""
        try:
            matrix = self.design.matrix(columns, n_rows)
        except DataError:  # a dropped term is undefined there
            return np.ones(n_rows, dtype=bool)
        relations, sizes = self.relations, np.abs(self.relations)
        means, deviations = self.moments.means_and_deviations()
        allowed = (1e-6 * deviations + 1e-11 * np.abs(means)) @ sizes
        broken = np.empty(n_rows, dtype=bool)
        for part in chunks(n_rows, matrix.stored_width + relations.shape[1]):
            rows = matrix.take(part)
            entries = None if rows.sparse is None else abs(rows.sparse)
            magnitudes = replace(rows, dense=np.abs(rows.packed()), sparse=entries).dot(sizes)
            gaps = np.abs(rows.dot(relations) - means @ relations)
            broken[part] = (gaps > allowed + 1e-11 * magnitudes).any(axis=1)
        return broken
