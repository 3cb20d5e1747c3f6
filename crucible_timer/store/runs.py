"""A run: what one machine measured at one commit in one environment."""

import math
import os
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.model.amounts import LARGEST, SMALLEST
from crucible_timer.model.case import Benchmark
from crucible_timer.model.result import CaseResult, Cost, Status
from crucible_timer.store.asv_file import Axes, StoredRow, cases_of, read_asv_file
from crucible_timer.store.catalog import CATALOG_NAME, Catalog, read_catalog
from crucible_timer.store.details import CaseDetails, read_details

_NOT_RESULTS = (CATALOG_NAME, "machine.json")
_HASH_IN_NAME = re.compile("(?:^|[-_.])([0-9a-f]{7,64})(?=[-_.])")


@dataclass(frozen=True)
class Run:
    path: Path
    commit: str
    machine: str
    env_name: str
    date: int  # of the commit, in milliseconds since 1970
    started_at: float  # of the last measurement, likewise; 0 where the file does not say
    params: Mapping[str, str]  # asv's facts about the machine and the environment
    axes: Mapping[str, Axes]  # each benchmark's parameter values, as reprs
    cases: Mapping[str, CaseResult]


def read_run(
    path: Path, catalog: Catalog | None = None, details: Mapping[str, CaseDetails] | None = None
) -> Run:
    """Read a results file.

    The folder's `catalog` and the file's `details` are read too, unless they are given.
    """
    stored = read_asv_file(path)
    if catalog is None:
        catalog = read_catalog(path.absolute().parent.parent)
    if details is None:
        details = read_details(path, with_samples=False)
    cases: dict[str, CaseResult] = {}
    for row in stored.rows:
        cases.update(_cases(row, catalog.get(row.benchmark), details))
    return Run(
        path=path,
        commit=stored.commit,
        machine=stored.machine,
        env_name=stored.env_name,
        date=stored.date,
        started_at=max((row.started_at for row in stored.rows), default=0),
        params=stored.params,
        axes={row.benchmark: row.axes for row in stored.rows},
        cases=cases,
    )


def results_files(results_dir: Path) -> list[Path]:
    """List every file that should hold a run, whatever it and its folder are called."""
    return sorted(
        Path(folder, name)
        for folder, _, names in os.walk(results_dir)
        for name in names
        if name.endswith(".json") and name not in _NOT_RESULTS and not name.startswith(".")
    )


def find_runs(results_dir: Path, commit: str) -> list[Run]:
    """Read the runs of a commit, given by its hash or a prefix, in order of measurement."""
    commit = commit.lower()
    catalog = read_catalog(results_dir)
    runs = []
    for path in results_files(results_dir):
        hashes = _HASH_IN_NAME.findall(path.name)
        is_named = any(short.startswith(commit) or commit.startswith(short) for short in hashes)
        if is_named or (not _is_named_by_asv(path) and _holds(path, commit)):
            runs.append(read_run(path, catalog))
    runs = [run for run in runs if run.commit.startswith(commit)]
    commits = sorted({run.commit for run in runs})
    if len(commits) > 1:
        raise CrucibleError(f"{commit} could be {' or '.join(commits[:3])}; give more digits")
    return sorted(runs, key=lambda run: run.started_at)


def _is_named_by_asv(path: Path) -> bool:
    """Whether the name begins with a short hash. Eight digits alone may as well be a date."""
    return bool(re.match(r"(?!20\d\d[01]\d[0-3]\d)[0-9a-f]{8}-", path.name))


def _holds(path: Path, commit: str) -> bool:
    try:
        return read_asv_file(path).commit.startswith(commit)
    except CrucibleError:  # nothing ties this file to the commit, so it must not stop the search
        return False


def _cases(
    row: StoredRow, benchmark: Benchmark | None, details: Mapping[str, CaseDetails]
) -> Iterator[tuple[str, CaseResult]]:
    cases = cases_of(row.benchmark, row.axes)
    version = row.version
    entries = [
        entry if (entry := details.get(name)) and entry.version == version else None
        for name, _, _ in cases
    ]
    has_details = any(entries)
    # Stock asv's samples share a process, so they are not rounds.
    has_clock = has_details or bool(benchmark and benchmark.clock and benchmark.version == version)
    is_time = has_clock or row.benchmark.rpartition(".")[2].startswith(("time_", "timeraw_"))
    least, ok = SMALLEST if is_time else -LARGEST, Status.OK
    numbers = map(_numbers, (row.values, row.lows, row.highs))
    columns = zip(cases, entries, row.values, row.samples, *numbers, strict=True)
    for (name, _, _), entry, stored, samples, value, low, high in columns:
        if least < value < LARGEST:
            costs: Sequence[Cost] = ()
            facts, answer = None, ""
            if entry and entry.value == value:
                facts, costs, answer = entry.facts, entry.costs, entry.answer
            ci = (low, high) if -LARGEST < low <= high < LARGEST else None
            rounds = _rounds(samples) if has_clock else ()
            if has_clock and samples and not rounds:  # the value was not made from these
                yield name, CaseResult(Status.INVALID, version=version)
            else:
                yield name, CaseResult(ok, value, ci, rounds, version, facts, costs, None, answer)
            continue
        status = _status_without_value(stored)
        if status is Status.SKIPPED and has_details and entry is None:
            continue  # left out by -b, which asv stores as it does a skip
        explains = entry and entry.value is None and status is not Status.INVALID
        facts = entry.facts if entry and explains else None
        yield name, CaseResult(status, version=version, facts=facts)


def _numbers(column: Sequence[Any]) -> Sequence[float]:
    """Convert a column to floats, with NaN for whatever is no number."""
    try:
        return array("d", column)
    except (TypeError, OverflowError):
        return [
            float(one) if isinstance(one, int | float) and abs(one) < LARGEST else math.nan
            for one in column
        ]


def _status_without_value(stored: Any) -> Status:
    if stored is None:
        return Status.FAILED
    return Status.SKIPPED if isinstance(stored, float) and math.isnan(stored) else Status.INVALID


def _rounds(samples: Any) -> Sequence[float]:
    try:
        return tuple(samples) if sum(samples) < LARGEST and min(samples) > SMALLEST else ()
    except (TypeError, ValueError, OverflowError):
        return ()


def with_profiles(run: Run) -> Run:
    """Add the profiles to a run.

    They are bulky, so they are read only for the runs whose causes are wanted.
    """
    details = read_details(run.path)
    cases = {
        name: replace(result, profile=details[name].profile)
        if result.facts and name in details
        else result
        for name, result in run.cases.items()
    }
    return replace(run, cases=cases)
