"""The rule that makes findings of changes, in a check and in a history alike.

The changes are sorted by how grave they are, and those with the same reason make one finding, which
the gravest leads. A check has one pair of commits, so each of its causes is a reason. In a history
the reason is a range of commits, whose finding lists those same causes.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum
from typing import Any, TypeVar

from crucible_timer.model.verdicts import Cause

Item = TypeVar("Item")

_AMOUNT = re.compile(r"\b\d[\d,.]*( (\w?i?B|[nµm]?s)\b)?")


class Gravity(IntEnum):
    """What kind of thing changed, the gravest first."""

    FAILURE = 0
    ANSWER = 1
    AMOUNT = 2  # of time or memory
    COUNT = 3  # one launch more may be a doubling, yet it matters less than the time that it takes

    @classmethod
    def of_cost(cls, name: str, unit: str) -> "Gravity":
        if name == "answer":
            return cls.ANSWER
        return cls.COUNT if unit == name else cls.AMOUNT


def grouped(
    changes: Iterable[Item], order: Callable[[Item], Any], reason: Callable[[Item], Hashable]
) -> list[list[Item]]:
    """The changes of each reason. Both the groups and their members are sorted by `order`."""
    groups = defaultdict(list)
    for change in sorted(changes, key=order):
        groups[reason(change)].append(change)
    return list(groups.values())


def fault_of(cause: Cause) -> Hashable:
    """A key that is equal for the causes that one fault gives in several cases."""
    # These kinds cover several faults of a kernel, which only the wording tells apart.
    fault = _AMOUNT.sub("", cause.text) if cause.kind in ("argument", "input") else cause.kind
    return cause.where, cause.subject, fault
