"""Handing the wanted calls of a script to the engine."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from crucible_timer.model.case import Case, case_name
from crucible_timer.model.round import Note
from crucible_timer.suites.scripts.other_timing import OtherTiming
from crucible_timer.suites.scripts.running import Finished
from crucible_timer.suites.scripts.script_cases import case_of, is_chosen, is_in_part
from crucible_timer.suites.scripts.session import Call, CallName
from crucible_timer.suites.suite import Ready, Visitor
from crucible_timer.timing.generators import generators_kept
from crucible_timer.timing.workload import Workload

_MOST_CALLS_FORESEEN = 9  # in one part


class CaseListener:
    def __init__(
        self, visitor: Visitor, notes: tuple[Note, ...], other_timing: OtherTiming | None = None
    ) -> None:
        self._visitor, self._notes = visitor, notes
        self._at_a_case = other_timing.at_a_case if other_timing else contextlib.nullcontext
        self._visited: set[str] = set()  # a script may be run again in this process
        self.has_more = False

    def imports_are_done(self) -> None:
        self._visitor.wanted()

    def is_ours(self) -> bool:
        return self._visitor.is_the_worker()

    def knows_its_cases(self) -> bool:
        return self._first.calls_matching is None

    def wants_part(self, part: CallName) -> bool:
        name = case_name(part.benchmark, part.values)
        if name in self._visitor.wanted().done_parts:
            return False
        if self.knows_its_cases():
            return any(is_in_part(one, name) for one in self._pending_with(part).values())
        calls = (part._replace(number=number) for number in range(1, _MOST_CALLS_FORESEEN + 1))
        return is_chosen(self._first, (name for call in calls for name in _names(call)), part.keys)

    def begin(self, part: CallName | None) -> None:
        self._visitor.begin(part and case_name(part.benchmark, part.values))

    def state_work(self, name: CallName, work: Mapping[str, float]) -> None:
        if not self.knows_its_cases():
            self._visitor.found(replace(case_of(self._first, name), work=work))

    def meet(self, name: CallName, call: Call) -> float | None:
        with self._at_a_case():
            return self._meet(name, call)

    def _meet(self, name: CallName, call: Call) -> float | None:
        wanted, found = self._visitor.wanted(), case_of(self._first, name)
        seconds = wanted.seconds.get(found.name)
        if not (case := self._wanted_case(name, found)):
            return seconds
        if not self._visitor.is_fit_for(case):
            self.has_more = True
            raise Finished
        self._visited.add(found.name)
        with generators_kept():
            seconds = self._visitor.visit(case, self._set_up(call)) or seconds
        if self.knows_its_cases() and len(self._visited) == len(wanted.cases):
            raise Finished
        return seconds

    def _wanted_case(self, name: CallName, found: Case) -> Case | None:
        wanted = self._visitor.wanted()
        if found.name in self._visited:
            return None
        if self.knows_its_cases():
            pending = self._pending_with(name)
            return next((pending[one] for one in _names(name) if one in pending), None)
        self._visitor.found(found)
        is_wanted = wanted.visits and found.name not in wanted.done
        return found if is_wanted and is_chosen(self._first, _names(name), name.keys) else None

    @property
    def _first(self) -> Case:
        return self._visitor.wanted().cases[0]

    def _pending_with(self, name: CallName) -> dict[str, Case]:
        return self._by_values[", ".join(name.values)]

    @functools.cached_property
    def _by_values(self) -> dict[str, dict[str, Case]]:
        found: dict[str, dict[str, Case]] = defaultdict(dict)
        for case in self._visitor.wanted().cases:
            found[", ".join(case.params)][case.name] = case
        return found

    @contextlib.contextmanager
    def _set_up(self, call: Call) -> Iterator[Ready]:
        resets = [lambda: [reset() for reset in call.resets]] if call.resets else []
        with call.context():
            workload = Workload([call.function], resets)
            yield Ready(workload, inputs=call.inputs, restores_inputs=True, notes=self._notes)


def _names(call: CallName) -> list[str]:
    """List the names that a call may get.

    A part's first call has a number only if a second follows.
    """
    numberings = dict.fromkeys((call.number > 1, call.number > 0))
    return [case_name(call.benchmark_name(one), call.values) for one in numberings]
