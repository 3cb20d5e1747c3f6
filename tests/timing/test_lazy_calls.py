import asyncio
import gc
import warnings

import pytest

from crucible_timer import CannotTimeError, measure
from crucible_timer.timing.workload import Workload


async def coroutine():
    return 7


def generator():
    yield 7


async def async_generator():
    yield 7


def drops_a_coroutine():
    coroutine()


@pytest.mark.parametrize("action", ["always", "ignore", "error"])
@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: coroutine(), r"returns a coroutine.*asyncio\.run"),
        (lambda: [coroutine(), coroutine()], "returns a coroutine"),
        (lambda: (n for n in range(3)), r"returns a generator.*list\("),
        (lambda: {"rows": generator()}, "returns a generator"),
        (lambda: async_generator(), "returns an async generator.*async for"),
        (drops_a_coroutine, r"'coroutine' was never awaited.*asyncio\.run"),
    ],
)
def test_work_that_was_never_started_is_refused_without_a_warning(call, said, action):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter(action)
        with pytest.raises(CannotTimeError, match=said):
            measure(call, clock="host")
        gc.collect(0)
    assert shown == []


def test_a_lazy_reset_is_refused():
    with pytest.raises(CannotTimeError, match="returns a generator"):
        Workload([list], [generator]).call_once()


def test_work_that_was_run_passes():
    def started():
        rows = generator()
        return next(rows), rows

    assert Workload([lambda: asyncio.run(coroutine())]).call_once() == 7
    assert Workload([started]).call_once()[0] == 7


def test_other_warnings_are_still_shown():
    with pytest.warns(RuntimeWarning, match="overflow"):
        Workload([lambda: warnings.warn("overflow", RuntimeWarning, stacklevel=1)]).call_once()
