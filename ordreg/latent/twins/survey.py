"""The sampling design of twins, whose unit is the pair with any siblings."""

from dataclasses import replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.errors import DataError
from ordreg.latent.design_columns import DesignColumns
from ordreg.latent.twins.relatives import Relatives, one_per_family
from ordreg.latent.twins.sample import ZYGOSITIES
from ordreg.numerics.arrays import Bools, Ints
from ordreg.sampling.design import SamplingDesign


def roles_of_families(sampling: DesignColumns, relatives: Relatives) -> dict[str, Column]:
    """The design's columns with one row a family. The subpopulation, of people, is left out."""
    roles = {}
    for role, column in sampling.roles.items():
        if role == "subpop":
            continue
        what = f"{column.name!r}, though a design takes the pair as its unit"
        values = one_per_family(
            relatives.ids, np.where(column.missing(), np.nan, column.values), what
        )
        if not column.is_numeric:
            values = np.nan_to_num(values, nan=-1).astype(np.intp)
        roles[role] = replace(column, values=values)
    return roles


def members(sampling: DesignColumns | None, n_rows: int) -> Bools:
    """Which people lie in the subpopulation."""
    if sampling is None or "subpop" not in sampling.roles:
        return np.ones(n_rows, dtype=bool)
    return np.asarray(sampling.roles["subpop"].values == 1)


def design_of_families(
    sampling: DesignColumns,
    roles: dict[str, Column],
    relatives: Relatives,
    used: Ints,
    counted: bool,
) -> SamplingDesign:
    """From all families, and the positions of those in use. `counted` says if they have counts."""
    if counted:
        roles = {**roles, "freq_weights": Column("freq_weights", "number", relatives.weight)}
    design = sampling.plan.design(len(relatives.dz), roles, used)
    if design.cluster is None:
        return design
    for dz, zygosity in enumerate(ZYGOSITIES):
        if len(np.unique(design.cluster[relatives.dz[used] == dz])) == 1:
            raise DataError(
                f"The {zygosity} pairs lie in only one cluster; standard errors need several."
            )
    return design
