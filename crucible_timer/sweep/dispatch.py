"""Keeping every GPU busy, and storing what comes back."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured, Status
from crucible_timer.phrases import some_of
from crucible_timer.store.confirmations import Confirmation
from crucible_timer.sweep.assignment import GpuAssignment
from crucible_timer.sweep.plan import Schedule
from crucible_timer.sweep.requests import Done, Failure, Lost, Measure

# A commit and an environment's name.
Slot = tuple[str, str]
# Or a commit that takes its worker down would take them all. Dask cannot count these losses, as
# each task is bound to one worker.
_MOST_LOSSES = 3


@dataclass
class SweepOutcome:
    stored: Counter[Status] = field(default_factory=Counter)
    unmeasured: set[str] = field(default_factory=set)  # commits that lack some result


class Dispatcher:
    def __init__(
        self,
        assignment: GpuAssignment,
        plan: Schedule[Measured | None],  # None for a case that is given up
        runs: Sequence[Sequence[Slot]],  # their slots are numbered in this order
        cases: Sequence[Case],
        store: Callable[[Slot, Mapping[str, Measured]], None],
        store_proofs: Callable[[Sequence[Confirmation]], None],
        say: Callable[[str], None],
    ) -> None:
        self._assignment, self._plan = assignment, plan
        self._store, self._store_proofs, self._say = store, store_proofs, say
        self._slots = [slot for run in runs for slot in run]
        self._numbers = {slot: number for number, slot in enumerate(self._slots)}
        self._runs = {slot: run for run in runs for slot in run}
        self._cases = {case.name: case for case in cases}
        self._unsaved: dict[int, dict[str, Measured]] = {}
        self._incomplete = plan.unstored
        self._losses: Counter[tuple[int, str]] = Counter()
        self._statuses: dict[int, dict[str, Status]] = {}
        self._outcome = SweepOutcome()

    def run(self) -> SweepOutcome:
        try:
            while self._plan.unstored:
                self._hand_out()
                # One file a turn: while GPUs are served, results for the others pile up, and
                # those of one commit then cost one write.
                self._save(1)
                for worker, request, answer in self._assignment.poll(wait=not self._unsaved):
                    assert isinstance(request, Measure)
                    self._take(worker.gpu, request, answer)
        finally:
            self._save(len(self._unsaved))
        for statuses in self._statuses.values():
            self._outcome.stored.update(statuses.values())
        return self._outcome

    def _hand_out(self) -> None:
        gpus = self._assignment.gpus
        self._tell(self._plan.use(gpus))
        for gpu, worker in gpus.items():
            if not worker.request and (work := self._plan.next_for(gpu)):
                slot, names = self._slots[work[0]], work[1]
                commits = tuple(
                    other[0]
                    for other in self._runs[slot]
                    if self._plan.due_at(gpu, self._numbers[other]) == names
                )
                cases = tuple(self._cases[name] for name in names)
                self._assignment.pool.ask(worker, Measure(commits, slot[1], cases))

    def _tell(self, moves: Counter[tuple[str | None, str]]) -> None:
        gpus = self._assignment.gpus
        by_choice = sum(count for (old, _), count in moves.items() if old in gpus)
        if by_choice:
            self._say(f"Cases moved for balance, each to be measured anew: {by_choice}")
        for (old, new), count in moves.items():
            if old and old not in gpus:
                self._say(f"Cases moved from {old} to {new}: {count}")
        if moves and (idle := sum(not self._plan.next_for(gpu) for gpu in gpus)):
            self._say(
                f"Idle GPUs: {idle} of {len(gpus)}, as a case stays with its "
                "baseline, and on the GPU of its earlier results"
            )

    def _take(self, gpu: str, request: Measure, answer: object) -> None:
        slots = [(commit, request.env_name) for commit in request.commits]
        if isinstance(answer, Done):
            self._store_proofs(answer.proofs)
            for commit, measured in answer.measured.items():
                results = {name: (one, one.duration_s) for name, one in measured.items()}
                duration_s = answer.duration_s / len(answer.measured)
                self._finish(gpu, (commit, request.env_name), results, duration_s)
        elif len(slots) > 1:  # one by one, they show which is at fault
            self._runs |= {slot: [slot] for slot in slots}
        else:
            self._take_failure(gpu, slots[0], [case.name for case in request.cases], answer)

    def _take_failure(self, gpu: str, slot: Slot, names: Sequence[str], answer: object) -> None:
        number = self._numbers[slot]
        if isinstance(answer, Lost):
            self._losses.update((number, name) for name in names)
            if max(self._losses[number, name] for name in names) < _MOST_LOSSES:
                return
            answer = Failure(f"{_MOST_LOSSES} workers were lost while measuring it")
        assert isinstance(answer, Failure)
        self._say(f"commit {slot[0][:8]}: not measured on {gpu}: {answer.why}")
        self._outcome.unmeasured.add(slot[0])
        self._finish(gpu, slot, dict.fromkeys(names, (None, 0)), 0)

    def _finish(
        self,
        gpu: str,
        slot: Slot,
        results: Mapping[str, tuple[Measured | None, float]],
        duration_s: float,
    ) -> None:
        for number, ready in self._plan.finish(gpu, self._numbers[slot], results, duration_s):
            self._unsaved.setdefault(number, {}).update({n: m for n, m in ready.items() if m})

    def _save(self, most: int) -> None:
        for number in list(itertools.islice(self._unsaved, most)):
            commit, measured = self._slots[number][0], self._unsaved[number]
            if measured:
                self._store(self._slots[number], measured)
            del self._unsaved[number]
            statuses = self._statuses.setdefault(number, {})
            statuses.update({name: one.result.status for name, one in measured.items()})
            for line in _failures(measured):
                self._say(f"commit {commit[:8]}: {line}")
            if (self._incomplete & ~self._plan.unstored) >> number & 1:
                self._incomplete &= ~(1 << number)
                done = len(self._slots) - self._incomplete.bit_count()
                self._say(f"commit {commit[:8]} done ({done}/{len(self._slots)})")


def _failures(measured: Mapping[str, Measured]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, one in sorted(measured.items()):
        if one.result.status is Status.FAILED and one.result.facts:
            names.setdefault((one.result.facts.why or "").partition("\n")[0], []).append(name)
    return [f"{some_of(some, 1)} failed: {why}" for why, some in names.items()]
