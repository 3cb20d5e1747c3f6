"""The suite of asv benchmarks: the `time_*` functions and the like in `benchmark_dir`."""

import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from asv_runner.benchmarks.mark import SkipNotImplemented

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.suites.benchmarks import listing, loading
from crucible_timer.suites.benchmarks.local_imports import HelperFinder
from crucible_timer.suites.copies import Copies
from crucible_timer.suites.suite import Ending, Entry, Ready, Suite, Visitor
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing.state import global_state
from crucible_timer.timing.workload import NoGpuError

if TYPE_CHECKING:
    from crucible_timer.config import Config

_ASV_BENCHMARK = re.compile(rb"^\s*def (time|timeraw|track|mem|peakmem)_", re.MULTILINE)
_IMPORTING = "importing the benchmark's module (import kernels in setup instead)"


@dataclass(frozen=True)
class BenchmarkSuite(Suite):
    root: Path
    default_clock: str | None
    helpers: HelperFinder | None

    skips = (SkipNotImplemented, NoGpuError)

    def list_benchmarks(self) -> list[Entry]:
        self._find_helpers()
        return listing.list_benchmarks(self.root, self.default_clock)

    def check_benchmarks(self) -> bool:
        self._find_helpers()
        return listing.check_benchmarks(self.root, self.default_clock)

    def run(self, source: str, visitor: Visitor) -> Ending:
        self._find_helpers()
        wanted, only_module = visitor.wanted(), None
        own_folder = Path.cwd() / f"crucible-case-{wanted.slot}"
        for case in wanted.cases:
            module = loading.module_of(self.root, case)
            if only_module not in (None, module) or not visitor.is_fit_for(case):
                return Ending(has_more=True)
            states: list[object] = []
            visitor.visit(
                case, self._set_up(case, wanted.cache_dirs.get(case.name), own_folder, states)
            )
            # An autotuner whose key leaves out the size would give the next case this one's choice.
            if states and (global_state() != states[-1] or visitor.has_tuned):
                return Ending(has_more=True)
            if states and states[0] != states[-1]:
                only_module = module  # what its import set is meant for its own cases alone
        return Ending()

    def import_ahead(self, cases: Sequence[Case]) -> bool:
        self._find_helpers()
        loading.import_module(self.root, self.root.name)
        before = global_state()
        for case in cases:
            loading.import_module(self.root, loading.module_of(self.root, case))
            loading.run_opening_imports(self.root, case.benchmark)
        return global_state() == before

    @contextlib.contextmanager
    def _set_up(
        self, case: Case, cache_dir: Path | None, own_folder: Path, states: list[object]
    ) -> Iterator[Ready]:
        """Import a case's module and set the case up.

        `states` gets the process's settings before and after the module's import.
        """
        try:
            for module in (self.root.name, loading.module_of(self.root, case)):
                loading.import_module(self.root, module)
                states.append(global_state())
        except self.skips:
            raise
        except Exception as error:
            raise CrucibleError(f"{_IMPORTING} raised {explain(error)}") from None
        with contextlib.ExitStack() as stack:
            folder = cache_dir or stack.enter_context(_empty_folder(own_folder))
            stack.enter_context(contextlib.chdir(folder))
            yield stack.enter_context(loading.set_up(self.root, case))

    def sources(self) -> list[Path]:
        return sorted(path for path in self.root.rglob("*.py") if path.is_file())

    def fill_cache(self, case: Case) -> None:
        self._find_helpers()
        loading.fill_cache(self.root, case)

    def _find_helpers(self) -> None:
        if self.helpers:
            self.helpers.install()


@contextlib.contextmanager
def _empty_folder(folder: Path) -> Iterator[Path]:
    """Make an empty folder for the block.

    It is always at one path, since under a new one cuDNN's compiled kernels miss the driver's
    cache.
    """
    shutil.rmtree(folder, ignore_errors=True)  # a crash may have left it
    folder.mkdir(exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def has_benchmarks(folder: Path) -> bool:
    return any(
        _ASV_BENCHMARK.search(file.read_bytes()) for file in folder.rglob("*.py") if file.is_file()
    )


def from_config(config: "Config") -> BenchmarkSuite | None:
    folder, settings = config.benchmark_dir, config.settings
    if config.started_in or (settings.programs and not has_benchmarks(folder)):
        return None
    has_working_tree = (config.folder("repo", ".") / ".git").exists()
    helpers = HelperFinder(Copies.of(config), folder.resolve()) if has_working_tree else None
    return BenchmarkSuite(folder, settings.clock, helpers)
