"""Work on blocks of rows, spread over the cores. Results keep their order, and so their bits."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack, nullcontext
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

# The interpreter's share of each block is serial, so more threads than this gain nothing.
_MOST_THREADS = 4
FEWEST_SHARED = 4  # items, below which threads cost more than they save


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas(ContextDecorator):
    """Hold BLAS to one thread, as a `with` block or a decorator.

    On long, narrow matrices its own threads cost up to three times what they save, and they would
    make the last bits of a result depend on the number of cores.

    The limit is shared by the whole process, and only the thread that set it can safely lift it.
    So the outermost block of one thread sets and lifts it, and other blocks do nothing.

    Our own threads take the place of BLAS's. Starting them costs as much as summing a block of
    rows, so they last until the outermost block ends.
    """

    def __init__(self) -> None:
        self._owner, self._blocks = threading.Lock(), _OpenBlocks()

    def __enter__(self) -> None:
        undo = None
        if self._owner.acquire(blocking=False):
            undo = ExitStack()
            undo.callback(self._owner.release)
            for library in _blas().lib_controllers:
                # A limit of one is the user's own, which may be lifted while this block runs.
                if (count := library.num_threads) > 1:
                    library.set_num_threads(1)
                    undo.callback(library.set_num_threads, count)
        self._blocks.undos.append(undo)

    def __exit__(self, *_: object) -> None:
        if (undo := self._blocks.undos.pop()) is not None:
            undo.close()
        if not self._blocks.undos and (pool := self._blocks.pool) is not None:
            self._blocks.pool = None
            pool.shutdown(cancel_futures=True)

    @property
    def is_open(self) -> bool:
        """Whether this thread is inside a block."""
        return bool(self._blocks.undos)

    def pool(self) -> ThreadPoolExecutor:
        """The threads that help this one. It must be inside a block."""
        if self._blocks.pool is None:
            self._blocks.pool = ThreadPoolExecutor(thread_count() - 1, initializer=self._employ)
        return self._blocks.pool

    def _employ(self) -> None:
        self._blocks.is_helping = True

    @property
    def is_helping(self) -> bool:
        """Whether this thread belongs to another's pool, whose threads already fill the cores."""
        return self._blocks.is_helping


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.undos: list[ExitStack | None] = []
        self.pool: ThreadPoolExecutor | None = None
        self.is_helping = False


serial_blas = _SerialBlas()


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS as BLAS is."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit) if limit.isdigit() else _MOST_THREADS, _MOST_THREADS))


def ordered_map(
    function: Callable[[Item], Value], items: Sequence[Item], least: int = FEWEST_SHARED
) -> Generator[Value, None, None]:
    """`map`, in threads where there are at least `least` items to pay for them."""
    threads = thread_count() if len(items) >= least and not serial_blas.is_helping else 1
    # An interrupt can leave this generator suspended, and it must not keep its caller's block open.
    with nullcontext() if serial_blas.is_open else serial_blas:
        if threads == 1:
            yield from map(function, items)
        else:
            yield from _shared_with(serial_blas.pool(), function, items)


def _shared_with(
    pool: ThreadPoolExecutor, function: Callable[[Item], Value], items: Sequence[Item]
) -> Generator[Value, None, None]:
    """While its next result is not ready, this thread takes items that the pool has not begun."""
    # The copied context carries this thread's np.errstate.
    futures = {i: pool.submit(copy_context().run, function, item) for i, item in enumerate(items)}
    untried = deque(futures)
    try:
        for index in range(len(items)):
            while untried and not futures[index].done():
                spare = untried.popleft()
                if spare >= index and futures[spare].cancel():
                    futures[spare] = _done_here(function, items[spare])
            yield futures.pop(index).result()
    finally:
        for future in futures.values():
            future.cancel()


def _done_here(function: Callable[[Item], Value], item: Item) -> Future[Value]:
    """An error waits its turn, so that the first item to fail is always the one reported."""
    future: Future[Value] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:
        future.set_exception(error)
    return future
