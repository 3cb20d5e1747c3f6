"""The two uses of a script's run: listing its cases, and handing the wanted ones to the engine."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

from crucible_timer.model.case import Case, case_name
from crucible_timer.model.round import Note
from crucible_timer.suites.scripts.inputs import find_overwritten, generators_kept
from crucible_timer.suites.scripts.running import Death, Finished
from crucible_timer.suites.scripts.session import Call, Found
from crucible_timer.suites.suite import Ready, Visitor
from crucible_timer.timing import sampler
from crucible_timer.timing.clocks import fresh_process_for
from crucible_timer.timing.workload import Workload

_MOST_CALLS_FORESEEN = 9  # in one part


def may_match(patterns: Sequence[str], part: Found) -> bool:
    names = [
        case_name(part._replace(number=number).benchmark_name(number > 0), part.values)
        for number in range(_MOST_CALLS_FORESEEN + 1)
    ]
    return not patterns or any(re.search(p, n) for p in patterns for n in names)


class Listing:
    """It passes over the parts that no pattern could match."""

    wants_cases = False

    def __init__(self, patterns: Sequence[str], tell: Callable[[Found], object]) -> None:
        self._patterns, self._tell = patterns, tell

    def wants_part(self, part: Found) -> bool:
        return may_match(self._patterns, part)

    def meet(self, found: Found, call: Call) -> None:
        self._tell(found)


class Visiting:
    wants_cases = True

    def __init__(self, cases: Sequence[Case], visitor: Visitor, notes: tuple[Note, ...]) -> None:
        self._visitor, self._notes = visitor, notes
        self._pending = {(case.benchmark, ", ".join(case.params)): case for case in cases}
        self._has_visited = self.has_finished = False

    def wants_part(self, part: Found) -> bool:
        return bool(self._cases_in(part))

    def _cases_in(self, part: Found) -> list[Case]:
        wanted = ", ".join(part.values)
        own = re.compile(rf"{re.escape(part.benchmark)}(\.[a-z]\w*)*")
        return [
            case
            for (benchmark, values), case in self._pending.items()
            if values == wanted and own.fullmatch(benchmark)
        ]

    def meet(self, found: Found, call: Call) -> None:
        # A part's only call has no number in its name.
        for is_numbered in {found.number > 1, found.number > 0}:
            key = found.benchmark_name(is_numbered), ", ".join(found.values)
            if case := self._pending.pop(key, None):
                self._has_visited = True
                with generators_kept():
                    self._visitor.visit(case, self._set_up(case, call, Path.cwd()))
                if not any(map(self._visitor.wants, self._pending.values())):
                    self.has_finished = True
                    raise Finished

    @contextlib.contextmanager
    def _set_up(self, case: Case, call: Call, folder: Path) -> Iterator[Ready]:
        def workload_with(resets: Sequence[Callable[[], object]]) -> Workload:
            return Workload([call.function], [lambda: [one() for one in resets]] if resets else [])

        with contextlib.chdir(folder), call.context():
            inputs, notes = (call.function, call.inputs), self._notes
            restores: list[Callable[[], None]] = []
            if not fresh_process_for(case.method.clock):
                restores, drift = find_overwritten(workload_with(call.resets), inputs)
                notes += drift
                sampler.release_memory()
            yield Ready(workload_with([*restores, *call.resets]), inputs=inputs, notes=notes)
            for restore in restores:  # as the script finds them where this case is passed over
                restore()

    def settle(self, death: Death | None, why_absent: Callable[[Case], str]) -> None:
        """For the cases that the run did not reach."""
        cases = list(self._pending.values())
        if not death:
            for case in cases:
                self._visitor.visit(case, skipping(why_absent(case)))
        elif not self._has_visited:  # otherwise our calls may be at fault, and a new worker tries
            self._visitor.fail((death.part and self._cases_in(death.part)) or cases, death.why)


@contextlib.contextmanager
def skipping(why: str) -> Iterator[Ready]:
    raise SkipNotImplemented(why)
    yield
