"""The options that a benchmark or the config may set, and what each accepts.

Workers import this, so it needs only the standard library.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import L2_MODES
from crucible_timer.timing.clocks import CLOCKS


class _Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    expected: str


def _one_of(choices: tuple[str, ...]) -> _Rule:
    return _Rule(lambda value: value in choices, "one of " + ", ".join(map(repr, choices)))


def _whole(most: int) -> _Rule:
    return _Rule(
        lambda value: type(value) is int and 1 <= value <= most,
        f"a whole number from 1 to {most:,}",
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


_FRACTION = _Rule(
    lambda value: _is_number(value) and 0 <= value < 1, "a fraction below 1, such as 0.02 for 2%"
)
_SECONDS = _Rule(lambda value: _is_number(value) and 0 <= value < math.inf, "a number of seconds")
_SWITCH = _Rule(lambda value: isinstance(value, bool), "true or false")

_RULES = {
    "clock": _one_of(CLOCKS),
    "l2": _one_of(L2_MODES),
    "copies": _whole(1_000),
    "isolate": _SWITCH,
    "compare_answer": _SWITCH,
    "rounds": _whole(1_000),
    "max_rounds": _whole(1_000),
    "samples": _whole(100_000),
    "min_effect": _FRACTION,
    "margin": _FRACTION,
    "tolerance": _FRACTION,
    "number": _whole(10**9),
    "warmup_time": _SECONDS,
    "sample_time": _SECONDS,
}
OPTION_NAMES = tuple(_RULES)


def check_option(name: str, value: Any, where: str) -> None:
    rule = _RULES[name]
    if not rule.accepts(value):
        raise CrucibleError(f"{where}: {name} is {value!r:.60}, but must be {rule.expected}")
