"""The `gpu` marker and the `crucible` fixture.

pytest loads this in every run, so it imports nothing more until a test uses one of them.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from crucible_timer.timing.summaries import Comparison

Call = Callable[[], object]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU, and is skipped without one")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


class SpeedAssertions:
    """Further options go to `crucible_timer.compare`."""

    def assert_faster(
        self, candidate: Call, baseline: Call, *, by: float = 1.02, **options: Any
    ) -> "Comparison":
        """Pass only if the whole interval of the speedup lies above `by`."""
        __tracebackhide__ = True
        if not by >= 1:
            raise ValueError(f"by is {by!r}, but must be a speedup of 1 or more, such as 1.5")
        result = _valid_comparison(candidate, baseline, options)
        if result.speedup_ci_lo <= by:
            raise AssertionError(f"not shown to be over {by:g}× as fast: {result}")
        return result

    def assert_not_slower(
        self, candidate: Call, baseline: Call, *, tolerance: float = 0.02, **options: Any
    ) -> "Comparison":
        """Fail only if the whole interval shows a slowdown of more than `tolerance`."""
        __tracebackhide__ = True
        if not 0 <= tolerance < 1:
            raise ValueError(f"tolerance is {tolerance!r}, but must be a fraction, such as 0.02")
        result = _valid_comparison(candidate, baseline, options)
        if result.speedup_ci_hi < 1 / (1 + tolerance):
            raise AssertionError(f"slower by more than {100 * tolerance:g}%: {result}")
        return result


def _valid_comparison(candidate: Call, baseline: Call, options: dict[str, Any]) -> "Comparison":
    __tracebackhide__ = True
    from crucible_timer.library import compare
    from crucible_timer.timing.workload import NoGpuError

    try:
        result = compare(candidate, baseline, **options)
    except NoGpuError as error:
        pytest.skip(str(error))
    if not result.is_performance_valid:
        pytest.skip(f"no verdict: {result}")
    return result


@pytest.fixture
def crucible() -> SpeedAssertions:
    """Assert that one call is faster, or not slower, than another. Skips on tier C."""
    return SpeedAssertions()
