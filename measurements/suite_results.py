"""The suite's newest run in a results folder, with each case beside its baseline."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import case_name
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.store.catalog import Catalog, read_catalog
from crucible_timer.store.runs import Run, read_run, results_files


@dataclass(frozen=True)
class Pair:
    benchmark: str
    params: tuple[str, ...]  # reprs
    case: CaseResult
    baseline: CaseResult


@dataclass(frozen=True)
class SuiteRun:
    run: Run
    catalog: Catalog

    @classmethod
    def newest(cls, results_dir: Path) -> "SuiteRun":
        catalog = read_catalog(results_dir)
        runs = [read_run(path, catalog) for path in results_files(results_dir)]
        if not runs:
            raise CrucibleError(f"{results_dir} holds no results; make some with `asv run HEAD^!`")
        return cls(max(runs, key=lambda run: (run.date, run.started_at)), catalog)

    def measured(self, benchmark: str) -> dict[tuple[str, ...], CaseResult]:
        """The cases that have a value, by their parameters."""
        return {
            params: case
            for params in itertools.product(*self.run.axes.get(benchmark, ()))
            if (case := self.run.cases.get(case_name(benchmark, params)))
            and case.status is Status.OK
        }

    def pairs(self) -> Iterator[Pair]:
        for name, benchmark in sorted(self.catalog.items()):
            cases = self.measured(name)
            for params, case in cases.items():
                other = tuple(map(benchmark.baseline.get, benchmark.param_names, params))
                if other != params and other in cases:
                    yield Pair(name, params, case, cases[other])

    @property
    def hardware(self) -> str:
        facts = next((case.facts for case in self.run.cases.values() if case.facts), None)
        if facts is None:
            return self.run.machine
        context = facts.context
        parts = [
            context.gpu or "no GPU",
            context.driver and f"driver {context.driver}",
            context.cpu,
        ]
        parts += [f"{library} {version}" for library, version in context.versions.items()]
        return ", ".join(filter(None, parts))
