import threading
import time

import numpy as np
import pytest

from ordreg.numerics import threads
from ordreg.numerics.threads import ordered_map, serial_blas


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)


def test_each_item_is_done_once_and_in_order():
    done = []

    def square(item):
        time.sleep(0.001 * (item % 3))
        done.append((item, threading.get_ident()))
        return item**2

    assert list(ordered_map(square, range(50))) == [item**2 for item in range(50)]
    items, workers = zip(*done, strict=True)
    assert sorted(items) == list(range(50))
    assert threading.get_ident() in workers and len(set(workers)) > 1


def test_the_first_item_to_fail_is_reported():
    def fail(item):
        time.sleep(0.05 if item == 1 else 0.001)
        if item:
            raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match=r"item 1$"):
        list(ordered_map(fail, range(8)))


def test_maps_nest_and_leave_no_threads_behind():
    before = set(threading.enumerate())
    with serial_blas:
        sums = list(ordered_map(lambda n: sum(ordered_map(abs, range(n))), range(4, 12)))
    assert sums == [n * (n - 1) // 2 for n in range(4, 12)]
    assert set(threading.enumerate()) <= before


def test_a_closed_map_drops_the_remaining_items():
    done = []
    values = ordered_map(lambda item: (time.sleep(0.005), done.append(item)), range(1000))
    next(values)
    values.close()
    assert len(done) < 1000


def test_an_interrupted_map_does_not_outlast_its_block():
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt), serial_blas:
        values = ordered_map(abs, range(50))
        next(values)
        raise KeyboardInterrupt
    assert not serial_blas.is_open
    assert threading.active_count() == before


def test_a_map_within_a_helping_thread_starts_no_more_threads():
    def identity(_):
        time.sleep(0.001)
        return threading.get_ident()

    inner = ordered_map(lambda _: set(ordered_map(identity, range(8))), range(12))
    assert len(set().union(*inner)) <= 3


def test_helping_threads_treat_numerical_errors_as_the_caller_does():
    def treatment(_):
        time.sleep(0.001)
        return np.geterr()["over"]

    with np.errstate(over="raise"):
        assert set(ordered_map(treatment, range(12))) == {"raise"}
