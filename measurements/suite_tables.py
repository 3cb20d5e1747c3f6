"""Print the suite's tables in Markdown, from the newest run in a results folder."""

import argparse
import ast
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.model.result import CaseResult
from crucible_timer.phrases import format_seconds, format_throughput
from crucible_timer.stats.baseline import AgainstBaseline, against_baseline
from measurements.suite_results import Pair, SuiteRun

ADD_SIZES = {str(size) for size in (2**12, 1_000_003, 2**24, 2**29)}  # the plot has the rest
CACHE_CLASSES = ("Hot", "Flushed", "Rotating")
ROUTES = ("triton", "bindings", "graph")


def tables(suite: SuiteRun) -> Iterator[str]:
    statuses = Counter(case.status.value for case in suite.run.cases.values())
    counts = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    yield f"Commit {suite.run.commit[:8]} on {suite.hardware}. Cases: {counts}."
    yield from _table(
        ["Benchmark", "Case", "Time", "Throughput", "torch", "Speed over torch's (99% interval)"],
        _kernel_rows(suite),
    )
    yield from _table(["MiB", *CACHE_CLASSES], _cache_rows(suite))
    yield from _table(["Launch", *ROUTES, "torch"], _launch_rows(suite))
    yield from _table(["Call", "C++", "Python", "Overhead (99% interval)"], _driver_rows(suite))


def _kernel_rows(suite: SuiteRun) -> Iterator[list[str]]:
    for pair in suite.pairs():
        if "provider" not in suite.catalog[pair.benchmark].baseline:
            continue
        if pair.benchmark.startswith("add.") and pair.params[0] not in ADD_SIZES:
            continue
        facts = pair.case.facts
        assert pair.case.value is not None
        yield [
            pair.benchmark.rpartition(".")[0],
            " ".join(map(_plain, pair.params)),
            _time(pair.case),
            format_throughput(pair.case.value, facts.bytes_moved, facts.flops) if facts else "",
            _time(pair.baseline),
            _speed(_against(pair)),
        ]


def _cache_rows(suite: SuiteRun) -> Iterator[list[str]]:
    columns = [suite.measured(f"cache.{name}.time_negate") for name in CACHE_CLASSES]
    for params in columns[0]:
        yield [*params, *(_time(column.get(params)) for column in columns)]


def _launch_rows(suite: SuiteRun) -> Iterator[list[str]]:
    cases = suite.measured("launch.Launch.time_launch")
    for count in dict.fromkeys(count for count, _ in cases):
        yield [f"{count} arguments", *(_time(cases.get((count, repr(r)))) for r in ROUTES), ""]
    for case in suite.measured("launch.SmallTorchOperation.time_add").values():
        yield ["`x + y`", *[""] * len(ROUTES), _time(case)]


def _driver_rows(suite: SuiteRun) -> Iterator[list[str]]:
    for pair in suite.pairs():
        if pair.benchmark.startswith("driver."):
            call = f"`{_plain(pair.params[0])}`"
            yield [call, _time(pair.baseline), _time(pair.case), _overhead(_against(pair))]


def _speed(against: AgainstBaseline) -> str:
    value, low, high = (f"{number:.2f}" for number in against.speedup)
    if against.weakness:
        return f"{value} (no interval: {against.weakness.value})"
    return f"{value} ({low} to {high})"


def _overhead(against: AgainstBaseline) -> str:
    value, low, high = map(format_seconds, against.difference)
    if against.weakness:
        return f"{value} (no interval: {against.weakness.value})"
    return f"{value if against.distinguishable else 'not distinguishable'} ({low} to {high})"


def _against(pair: Pair) -> AgainstBaseline:
    against = against_baseline(pair.case, pair.baseline)
    assert against is not None  # both have a value
    return against


def _time(case: CaseResult | None) -> str:
    if case is None or case.value is None:
        return ""
    labels = case.facts.labels if case.facts else []
    # The tables' subjects already imply these two.
    labels = [label for label in labels if label != "host clock" and "warm L2" not in label]
    return format_seconds(case.value) + "".join(f" ({label})" for label in labels)


def _plain(param: str) -> str:
    value = ast.literal_eval(param)
    return "×".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Nothing where there are no rows."""
    if body := list(rows):
        lines = [heading, ["---"] * len(heading), *body]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=Path(".asv/results"))
    try:
        print(*tables(SuiteRun.newest(parser.parse_args().results)), sep="\n\n")
    except CrucibleError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
