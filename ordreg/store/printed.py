"""The records of a parameter table, a table of results and a printed page, each as it stands.

They serve results that take many refits to work out, and so cannot be rebuilt without the rows.
"""

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import Role
from ordreg.numerics.covariance import DenseCovariance
from ordreg.report.document import Document, Facts, Items, Table
from ordreg.store.covariances import read_variance, write_variance
from ordreg.store.values import Pairs, Record, from_record, shaped, to_record

_ROLE = ("heading", "bounds", "interval", "test", "is_threshold", "no_wald_test")


def write_parameters(table: ParameterTable) -> Record:
    return {
        "names": list(table.names),
        "index": _write_index(table.labels),
        "values": table.values,
        "variances": table.covariance.diagonal(),
        "covariance": table.covariance.toarray(),
        "variance": write_variance(table.variance),
        "roles": [to_record(role, _ROLE) | {"count": count} for role, count in table.roles.items()],
    }


def read_parameters(record: Record) -> ParameterTable:
    """Without terms, and without limits of its own."""
    roles = {Role(**from_record(one, _ROLE)): one["count"] for one in record["roles"]}
    size = sum(roles.values())
    variances, matrix = shaped(record["variances"], size), shaped(record["covariance"], size, size)
    return ParameterTable(
        record["names"],
        shaped(record["values"], size),
        DenseCovariance(variances.copy, matrix.copy),
        roles,
        variance=read_variance(record["variance"]),
        index=_read_index(record["index"]),
    )


def write_frame(frame: pd.DataFrame) -> Record:
    """For a frame of numbers."""
    columns = Pairs({name: np.asarray(column) for name, column in frame.items()})
    return {"index": _write_index(frame.index), "columns": columns, "attrs": Pairs(frame.attrs)}


def read_frame(record: Record) -> pd.DataFrame:
    frame = pd.DataFrame(record["columns"], _read_index(record["index"]), copy=True)
    frame.attrs.update(record["attrs"])
    return frame


def _write_index(index: pd.Index) -> Record:
    return {"names": list(index.names), "labels": index.tolist()}


def _read_index(record: Record) -> pd.Index:
    if len(names := record["names"]) > 1:
        return pd.MultiIndex.from_tuples(record["labels"], names=names)
    return pd.Index(record["labels"], name=names[0], dtype=object)


def write_page(document: Document) -> Record:
    return {"title": document.title, "blocks": [_write_block(block) for block in document.blocks]}


def read_page(record: Record) -> Document:
    return Document(record["title"], tuple(map(_read_block, record["blocks"])))


def _write_block(block: object) -> Record:
    match block:
        case Facts():
            return {"facts": [list(pair) for pair in block.pairs]}
        case Items():
            return {"title": block.title, "items": list(block.items)}
        case Table():
            cells = {"header": list(block.header), "rows": [list(row) for row in block.rows]}
            return {"title": block.title, **cells, "n_labels": block.labels}
    assert isinstance(block, str)
    return {"paragraph": block}


def _read_block(record: Record) -> Table | Facts | Items | str:
    if "facts" in record:
        return Facts(tuple(map(tuple, record["facts"])))
    if "items" in record:
        return Items(record["title"], tuple(record["items"]))
    if "rows" in record:
        rows = tuple(map(tuple, record["rows"]))
        return Table(tuple(record["header"]), rows, record["n_labels"], record["title"])
    return record["paragraph"]
