"""Work on the pieces of a Dask collection where they lie. Dask loads only once one is seen."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.frames import Frame, require_column
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.conditioning import spread_sample

_FAN_IN = 8
_GOLDEN = (1 + 5**0.5) / 2  # whose multiples have evenly spread fractions


def dask_names(data: Any) -> tuple[str, ...]:
    """The columns of a Dask DataFrame. Any other collection is refused."""
    if not isinstance(getattr(data, "_meta", None), pd.DataFrame):
        raise DataError(f"The data must be a Dask DataFrame, not a Dask {type(data).__name__}.")
    return tuple(map(str, data.columns))


def dask_columns(data: Any, wanted: Sequence[str]) -> Any:
    """Some columns of a Dask DataFrame, so that the others are never read."""
    names = dask_names(data)
    for name in wanted:
        require_column(name, names)
    return data[[data.columns[names.index(name)] for name in dict.fromkeys(wanted)]]


def partition_frame(partition: pd.DataFrame) -> Frame:
    """One partition, without the checks that only a whole frame can be judged by."""
    return Frame(partition, tuple(map(str, partition.columns)), partition.index)


class _Piece(NamedTuple):
    number: int | None  # for errors to name, if that helps
    source: Any  # a delayed value
    done: int = 0  # the steps that it has been through


@dataclass(frozen=True, eq=False)
class Partitions:
    """Lazy pieces, in order. A piece without rows is None, and no function sees it.

    An `OrdregError` travels as a piece's value and is raised on the client. Raised on a worker,
    it would fill the log, and which of several came first would depend on timing.
    """

    pieces: tuple[_Piece, ...]
    steps: tuple[Callable[[Any], Any], ...] = ()

    @classmethod
    def of(cls, data: Any, wanted: Sequence[str]) -> "Partitions":
        """The `Frame`s of some columns of a Dask DataFrame."""
        sources = dask_columns(data, wanted).to_delayed()
        return cls.of_delayed(sources, numbered=len(sources) > 1).then(_frame_if_any)

    @classmethod
    def of_delayed(cls, sources: Iterable[Any], *, numbered: bool = False) -> "Partitions":
        return cls(tuple(_Piece(i if numbered else None, one) for i, one in enumerate(sources)))

    def __len__(self) -> int:
        return len(self.pieces)

    def then(self, function: Callable[[Any], Any]) -> "Partitions":
        """The function's value on each piece, not yet computed."""
        return replace(self, steps=(*self.steps, function))

    def some(self, count: int) -> "Partitions":
        """About evenly spaced pieces."""
        chosen = spread_sample(len(self), min(count, len(self)))
        return replace(self, pieces=tuple(self.pieces[i] for i in chosen))

    def stages(self, least: int) -> Iterator["Partitions"]:
        """All the pieces in groups, each spread evenly and as large as those before it together."""
        order = np.argsort(np.arange(len(self)) * _GOLDEN % 1)
        doublings = max(0, int(np.log2(len(self) / least)))
        for chosen in np.split(order, len(self) >> np.arange(doublings, 0, -1)):
            yield replace(self, pieces=tuple(self.pieces[i] for i in np.sort(chosen)))

    def total(self, function: Callable[[Any], Any], add: Callable[[Any, Any], Any]) -> Any:
        """The function's values, added on the workers in a fixed order. None if there are none."""
        import dask

        level, join = self.then(function)._tasks(), dask.delayed(partial(_join, add))
        while len(level) > 1:
            level = [join(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        value = level[0].compute() if level else None
        if isinstance(value, OrdregError):
            raise value
        return value

    def kept(self, count: int) -> "Partitions":
        """The same pieces, with the first `count` computed once and held by the workers."""
        import dask

        held = zip(self.pieces, dask.persist(*self._tasks()[:count]), strict=False)
        pieces = (_Piece(piece.number, value, len(self.steps)) for piece, value in held)
        return replace(self, pieces=(*pieces, *self.pieces[count:]))

    def each(self, done: Callable[[int, Any], None]) -> None:
        """Compute all pieces together, and report each one's position and value as it ends."""
        import dask
        from dask.callbacks import Callback

        tasks = self._tasks()
        position = {task.key: i for i, task in enumerate(tasks)}

        def report(key: Any, value: Any, *_: Any) -> None:
            if isinstance(value, OrdregError):
                raise value
            if key in position:
                done(position.pop(key), value)

        if (client := current_client()) is None:
            with Callback(posttask=report):
                values = dask.compute(*tasks)
            for key, i in list(position.items()):  # a scheduler may rename tasks or call no hooks
                report(key, values[i])
            return
        from distributed import as_completed

        for future, value in as_completed(client.compute(tasks), with_results=True):
            report(future.key, value)

    def _tasks(self) -> list[Any]:
        """One task takes a piece through all its steps, so no value between them is ever moved."""
        import dask

        # As a task of their own, the functions and all that they hold are serialised once.
        shared, run = dask.delayed(_Steps(self.steps), traverse=False), dask.delayed(_run)
        return [run(shared, piece.done, piece.number, piece.source) for piece in self.pieces]


def add_each(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    """Add entry by entry, for `Partitions.total`."""
    return [a + b for a, b in zip(first, second, strict=True)]


def current_client() -> Any:
    """The `distributed.Client` that Dask would compute with, or None for a local scheduler."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def cluster_memory() -> float:
    """The bytes that the workers may use together. Zero without a cluster or a limit."""
    client = current_client()
    if client is None:
        return 0.0
    info = client.scheduler_info()
    # Recent versions list only a few workers, and give the total beside them.
    listed = sum(worker["memory_limit"] or 0 for worker in info["workers"].values())
    return float(info.get("total_memory", listed))


class _Steps:
    """Functions on pieces. It is no dataclass, since Dask would search one for collections."""

    def __init__(self, functions: Sequence[Callable[[Any], Any]]) -> None:
        self.functions = functions


def _run(steps: _Steps, done: int, number: int | None, piece: Any) -> Any:
    for function in steps.functions[done:]:
        if piece is None or isinstance(piece, OrdregError):
            break
        try:
            piece = function(piece)
        except OrdregError as error:
            # Counts of rows in the message are those of this partition.
            return type(error)(str(error) if number is None else f"In partition {number}: {error}")
    return piece


def _join(add: Callable[[Any, Any], Any], *values: Any) -> Any:
    present = [value for value in values if value is not None]
    errors = [value for value in present if isinstance(value, OrdregError)]
    try:
        return errors[0] if errors else reduce(add, present) if present else None
    except OrdregError as error:
        return error


def _frame_if_any(partition: pd.DataFrame) -> Frame | None:
    return partition_frame(partition) if len(partition) else None
