"""Did this commit make my GPU kernel slower?"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crucible_timer.library import compare, measure
    from crucible_timer.stats.rule import judge
    from crucible_timer.timing.workload import CannotTimeError

__all__ = ["CannotTimeError", "compare", "judge", "measure"]

# Imported on first use: workers load this package where there is no NumPy.
_HOMES = {
    "CannotTimeError": "timing.workload",
    "compare": "library",
    "judge": "stats.rule",
    "measure": "library",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
