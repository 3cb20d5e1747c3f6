"""From the calls that a script makes to cases, and from those to benchmarks as asv lists them."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from crucible_timer.model.case import Case, case_name
from crucible_timer.patterns import case_filter
from crucible_timer.suites.scripts.session import CallName
from crucible_timer.suites.suite import Entry

_Row = tuple[str, ...]
_SUFFIXES = r"(\.[a-z]\w*)*"  # a call's number and options
_filter_for = functools.cache(case_filter)


def case_of(own: Case, call: CallName) -> Case:
    """Make the case for a call.

    A part's first call has no number until `numbered` has seen a second.
    """
    return replace(
        own,
        benchmark=call.benchmark_name(is_numbered=call.number > 1),
        params=call.values,
        param_names=call.keys,
        method=replace(own.method, **dict(call.options)),
        namesake=case_name(*call.unnumbered()),
        calls_matching=None,
    )


def numbered(cases: Sequence[Case]) -> dict[str, Case]:
    """Number the first call of each part that has a second. The cases are by their former names."""
    parts = defaultdict(list)
    for case in cases:
        if found := re.fullmatch(rf"(.*)\.call2{_SUFFIXES}", case.benchmark):
            parts[case.params].append(found[1])
    renamed = {case.name: case for case in cases}
    for case in cases:
        for part in parts[case.params]:
            if found := re.fullmatch(
                rf"{re.escape(part)}(?!\.call\d)({_SUFFIXES})", case.benchmark
            ):
                renamed[case.name] = replace(case, benchmark=f"{part}.call1{found[1]}")
    return renamed


def is_chosen(own: Case, names: Iterable[str], param_names: Sequence[str]) -> bool:
    """Whether -b matches any of these."""
    return any(_filter_for(own.calls_matching or ())(name, param_names) for name in names)


def is_in_part(case: Case, part: str) -> bool:
    values = case_name("", case.params)
    benchmark = re.escape(part.removesuffix(values))
    return part.endswith(values) and bool(re.fullmatch(benchmark + _SUFFIXES, case.benchmark))


def entries_of(cases: Sequence[Case]) -> list[Entry]:
    benchmarks = defaultdict(list)
    for case in numbered(cases).values():
        benchmarks[case.benchmark].append(case)
    return [
        {"name": name, **_axes(some), "clock": some[0].method.clock}
        | ({"l2": "warm"} if some[0].method.l2 == "warm" else {})
        for name, some in benchmarks.items()
    ]


def _axes(calls: Sequence[Case]) -> Entry:
    """Arrange the calls' parameters in axes.

    asv takes every combination of the axes, so parameters that vary together share one. However
    they are grouped, the cases' names are the same.
    """
    keys, rows = calls[0].param_names, list(dict.fromkeys(one.params for one in calls))
    if any(one.param_names != keys for one in calls):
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
