"""From the entries of benchmarks.json to the cases that workers run."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from crucible_timer.config import Config
from crucible_timer.model.case import VALUE, Budget, Case, CaseName, Method, Thresholds
from crucible_timer.options import OPTION_NAMES, check_option
from crucible_timer.patterns import case_filter
from crucible_timer.store.asv_file import cases_of
from crucible_timer.store.catalog import higher_is_better, parse_benchmark
from crucible_timer.suites.suite import Entry

_QUICK_SAMPLES = 5
_DEFAULT_TIMEOUT_S = 60.0


@dataclass(frozen=True)
class Selection:
    entries: Mapping[str, Entry]  # by the benchmark's name
    chosen: Sequence[CaseName]

    @classmethod
    def matching(cls, entries: Iterable[Entry], patterns: Sequence[str] = ()) -> Self:
        by_name = {entry["name"]: entry for entry in entries}
        is_chosen = case_filter(patterns)
        chosen = [
            case
            for name, entry in sorted(by_name.items())
            for case in cases_of(name, tuple(map(tuple, entry["params"])))
            if entry.get("is_required")
            or "calls_matching" in entry
            or is_chosen(case.name, entry.get("param_names", ()))
        ]
        return cls(by_name, chosen)

    @property
    def without_clock(self) -> list[CaseName]:
        """The chosen cases that have no clock, which only asv's own timer can run."""
        return [case for case in self.chosen if "clock" not in self.entries[case.benchmark]]

    @property
    def has_scripts(self) -> bool:
        return any("source" in entry for entry in self.entries.values())

    def with_values(self) -> Self:
        """Give `track_*` benchmarks and the like a clock, so they are measured in rounds too."""
        values = {
            name: {**entry, "clock": VALUE, "suite": "benchmarks"}
            for name, entry in self.entries.items()
            if parse_benchmark(name, entry).returns_its_value
        }
        return replace(self, entries={**self.entries, **values})

    def cases(
        self, config: Config, overrides: Mapping[str, Any] | None = None, quick: bool = False
    ) -> list[Case]:
        """Make the chosen cases that have a clock. `overrides` are asv's -a attributes."""
        timeout_s = config.asv.get("default_benchmark_timeout") or _DEFAULT_TIMEOUT_S
        cases = []
        for benchmark, some in itertools.groupby(self.chosen, lambda case: case.benchmark):
            if "clock" not in (entry := self.entries[benchmark]):
                continue
            stated = {key: value for key, value in entry.items() if value is not None}
            options = {"timeout": timeout_s} | vars(config.settings) | stated
            options |= _as_options(overrides or {})
            if quick:
                samples = min(options["samples"], _QUICK_SAMPLES)
                options |= {"rounds": 1, "max_rounds": 1, "samples": samples}
            first, described = _case(entry, options, quick), parse_benchmark(benchmark, entry)
            is_value = entry["clock"] == VALUE
            cases += [
                replace(
                    first,
                    params=case.params,
                    baseline=described.baseline_of(case.params),
                    unit=described.unit if is_value else first.unit,
                    higher_is_better=is_value
                    and higher_is_better(described, case.name, config.settings),
                )
                for case in some
            ]
        return cases


def _as_options(attributes: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(attributes)
    if type(repeat := options.pop("repeat", None)) is tuple:
        repeat = repeat[1]
    options |= {"samples": repeat} if repeat else {}
    if not options.get("number", 1):
        del options["number"]
    for name in options.keys() & OPTION_NAMES:
        check_option(name, options[name], "-a")
    return options


def _case(entry: Entry, options: Mapping[str, Any], quick: bool) -> Case:
    method = Method(
        clock=entry["clock"],
        l2=options.get("l2", "flush"),
        samples=options["samples"],
        quick=quick,
        warmup_s=options.get("warmup_time"),
        sample_time_s=options.get("sample_time"),
        loops=options.get("number"),
    )
    rounds, thresholds = options["rounds"], Thresholds(options["min_effect"], options["margin"])
    return Case(
        suite=entry["suite"],
        benchmark=entry["name"],
        params=(),
        version=entry["version"],
        method=method,
        budget=Budget(rounds, max(rounds, options["max_rounds"]), thresholds),
        timeout_s=options["timeout"],
        source=entry.get("source", ""),
        copies=options.get("copies", 1),
        isolate=options["isolate"],
        compare_answer=options.get("compare_answer", True),
        tolerance=options.get("tolerance"),
        param_names=tuple(entry.get("param_names", ())),
        calls_matching=entry.get("calls_matching"),
        has_check=entry.get("has_check", False),
        setup_cache_key=entry.get("setup_cache_key"),
        setup_cache_timeout_s=entry.get("setup_cache_timeout"),
        cpu_affinity=tuple(options.get("cpu_affinity", ())) or None,
    )
