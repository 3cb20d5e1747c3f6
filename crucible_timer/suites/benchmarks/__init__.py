"""The suite of asv benchmarks: the `time_*` functions and the like in `benchmark_dir`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crucible_timer.model.case import Case
from crucible_timer.suites.benchmarks import listing, loading
from crucible_timer.suites.benchmarks.helpers import HelperFinder
from crucible_timer.suites.benchmarks.opening_imports import run_opening_imports
from crucible_timer.suites.copies import Copies
from crucible_timer.suites.suite import Entry, Suite, Visitor
from crucible_timer.timing.state import global_state

if TYPE_CHECKING:
    from crucible_timer.config import Config

_ASV_BENCHMARK = re.compile(rb"^\s*def (time|timeraw|track|mem|peakmem)_", re.MULTILINE)
_IMPORTING = "importing the benchmark's module (import kernels in setup instead)"


@dataclass(frozen=True)
class BenchmarkSuite(Suite):
    root: Path
    default_clock: str | None
    helpers: HelperFinder | None

    def list_benchmarks(self) -> list[Entry]:
        self._find_helpers()
        return listing.list_benchmarks(self.root, self.default_clock)

    def check_benchmarks(self) -> bool:
        self._find_helpers()
        return listing.check_benchmarks(self.root, self.default_clock)

    def run(self, cases: Sequence[Case], visitor: Visitor) -> None:
        self._find_helpers()
        only_module = None
        for case in cases:
            module = loading.module_of(self.root, case)
            if only_module not in (None, module) or not visitor.wants(case):
                continue
            with visitor.preparing(case, _IMPORTING):
                loading.import_module(self.root, self.root.name)
                before_import = global_state()
                loading.import_module(self.root, module)
            if global_state() != before_import:
                only_module = module  # what its import set is meant for its own cases alone
            visitor.visit(case, loading.set_up(self.root, case))

    def import_ahead(self, cases: Sequence[Case]) -> None:
        self._find_helpers()
        for module in (self.root.name, *(loading.module_of(self.root, case) for case in cases)):
            loading.import_module(self.root, module)
        for name in dict.fromkeys(case.benchmark for case in cases):
            if setup := loading.first_setup(self.root, name):
                run_opening_imports(setup)

    def sources(self) -> list[Path]:
        return sorted(path for path in self.root.rglob("*.py") if path.is_file())

    def fill_cache(self, case: Case) -> None:
        self._find_helpers()
        loading.fill_cache(self.root, case)

    def _find_helpers(self) -> None:
        if self.helpers:
            self.helpers.install()


def has_benchmarks(folder: Path) -> bool:
    return any(
        _ASV_BENCHMARK.search(file.read_bytes()) for file in folder.rglob("*.py") if file.is_file()
    )


def from_config(config: "Config") -> BenchmarkSuite | None:
    folder, settings = config.benchmark_dir, config.settings
    if config.started_in or ((settings.scripts or settings.pytest) and not has_benchmarks(folder)):
        return None
    has_working_tree = (config.folder("repo", ".") / ".git").exists()
    helpers = HelperFinder(Copies.of(config), folder.resolve()) if has_working_tree else None
    return BenchmarkSuite(folder, settings.clock, helpers)
