"""Attributes and hooks that are one slip away from ours, and would silently do nothing."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from crucible_timer.suites.benchmarks.loading import attribute

# One slip away too, but far more likely to be the benchmark's own.
_ORDINARY_WORDS = frozenset(
    {"block", "lock", "flock", "click", "sample", "round", "bounds", "result", "checks", "numbers"}
)
_SHORTEST_CHECKED = 5


def misspellings(benchmark: Any, known: Iterable[str]) -> list[str]:
    unset = [n for n in known if len(n) >= _SHORTEST_CHECKED and attribute(benchmark, n) is None]
    owner = benchmark.name.rpartition(".")[0]
    return [
        f"{owner}: `{name}` has no meaning to crucible-timer; did you mean `{meant}`?"
        for source in benchmark._attr_sources
        for name in dir(source)
        for meant in unset
        if name not in _ORDINARY_WORDS
        and _one_slip_apart(name, meant)
        and not isinstance(getattr(source, name, None), type | ModuleType)
    ]


def _one_slip_apart(typed: str, meant: str) -> bool:
    """A letter added, dropped, changed or swapped with its neighbour."""
    if abs(len(typed) - len(meant)) > 1 or typed == meant or typed.startswith("_"):
        return False
    pairs = enumerate(zip(typed, meant, strict=False))
    at = next((index for index, (one, other) in pairs if one != other), min(len(typed), len(meant)))
    typed, meant = typed[at:], meant[at:]
    swapped = typed[1:2] + typed[:1] + typed[2:]
    return typed[1:] in (meant, meant[1:]) or typed == meant[1:] or swapped == meant
