"""From the calls that a script made to benchmarks as asv describes them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from crucible_timer.suites.scripts.session import Found
from crucible_timer.suites.suite import Entry

_Row = tuple[str, ...]


def entries_of(calls: Iterable[Found]) -> list[Entry]:
    calls = list(dict.fromkeys(calls))
    several = {(one.benchmark, one.values) for one in calls if one.number > 1}
    benchmarks = defaultdict(list)
    for one in calls:
        benchmarks[one.benchmark_name((one.benchmark, one.values) in several)].append(one)
    return [
        {"name": name, **_axes(some), **dict(some[0].options)} for name, some in benchmarks.items()
    ]


def unpaired(base: Sequence[Found], head: Sequence[Found]) -> list[Found]:
    """Calls that only their order tells apart, where one side has more of them."""
    before, after = (Counter(map(Found.unnumbered, set(calls))) for calls in (base, head))
    unequal = {key for key in before.keys() & after.keys() if before[key] != after[key]}
    return [one for one in (*head, *base) if one.unnumbered() in unequal]


def _axes(calls: Sequence[Found]) -> Entry:
    """asv takes every combination of the axes, so parameters that vary together share one.

    However they are grouped, the cases' names are the same.
    """
    keys, rows = calls[0].keys, list(dict.fromkeys(one.values for one in calls))
    if any(one.keys != keys for one in calls):
        keys, rows = ("case",), [(", ".join(row),) for row in rows]
    names, axes = [], []
    while keys:
        width = next(width for width in range(1, len(keys) + 1) if _splits_at(rows, width))
        names.append(", ".join(keys[:width]))
        axes.append(list(dict.fromkeys(", ".join(row[:width]) for row in rows)))
        keys, rows = keys[width:], list(dict.fromkeys(row[width:] for row in rows))
    return {"param_names": names, "params": axes}


def _splits_at(rows: Sequence[_Row], width: int) -> bool:
    return len({row[:width] for row in rows}) * len({row[width:] for row in rows}) == len(rows)
