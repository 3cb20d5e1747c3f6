"""Keeping every card busy, and storing what comes back."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured, Status
from crucible_timer.phrases import some_of
from crucible_timer.sweep.messages import Done, Lost, Measure, Trouble
from crucible_timer.sweep.plan import Schedule
from crucible_timer.sweep.roster import Roster

# A commit and an environment's name.
Slot = tuple[str, str]
# Or a commit that takes its worker down would take them all. Dask cannot count these losses, as
# each task is bound to one worker.
_MOST_LOSSES = 3


@dataclass
class Outcome:
    stored: Counter[Status] = field(default_factory=Counter)
    unmeasured: set[str] = field(default_factory=set)  # commits that lack some result


class Dispatcher:
    def __init__(
        self,
        roster: Roster,
        plan: Schedule[Measured | None],  # None for a case that is given up
        slots: Sequence[Slot],
        cases: Sequence[Case],
        store: Callable[[Slot, Mapping[str, Measured]], None],
        say: Callable[[str], None],
    ) -> None:
        self._roster, self._plan, self._slots = roster, plan, slots
        self._store, self._say = store, say
        self._numbers = {slot: number for number, slot in enumerate(slots)}
        self._cases = {case.name: case for case in cases}
        self._unsaved: dict[int, dict[str, Measured]] = {}
        self._incomplete = plan.unstored
        self._losses: Counter[tuple[int, str]] = Counter()
        self._statuses: dict[int, dict[str, Status]] = {}
        self._outcome = Outcome()

    def run(self) -> Outcome:
        try:
            while self._plan.unstored:
                self._hand_out()
                # One file a turn: while cards are served, results for the others pile up, and
                # those of one commit then cost one write.
                self._save(1)
                for member, request, answer in self._roster.poll(wait=not self._unsaved):
                    assert isinstance(request, Measure)
                    self._take(member.card, request, answer)
        finally:
            self._save(len(self._unsaved))
        for statuses in self._statuses.values():
            self._outcome.stored.update(statuses.values())
        return self._outcome

    def _hand_out(self) -> None:
        cards = self._roster.cards
        self._tell(self._plan.use(cards))
        for card, member in cards.items():
            if not member.request and (work := self._plan.next_for(card)):
                cases = tuple(self._cases[name] for name in work[1])
                self._roster.crew.ask(member, Measure(*self._slots[work[0]], cases))

    def _tell(self, moves: Counter[tuple[str | None, str]]) -> None:
        cards = self._roster.cards
        by_choice = sum(count for (old, _), count in moves.items() if old in cards)
        if by_choice:
            self._say(f"Cases moved for balance, each to be measured anew: {by_choice}")
        for (old, new), count in moves.items():
            if old and old not in cards:
                self._say(f"Cases moved from {old} to {new}: {count}")
        if moves and (idle := sum(not self._plan.next_for(card) for card in cards)):
            self._say(
                f"Idle cards: {idle} of {len(cards)}, as a case stays with its "
                "baseline, and on the card of its earlier results"
            )

    def _take(self, card: str, request: Measure, answer: object) -> None:
        number = self._numbers[request.commit, request.env_name]
        names = [case.name for case in request.cases]
        if isinstance(answer, Lost):
            self._losses.update((number, name) for name in names)
            if max(self._losses[number, name] for name in names) < _MOST_LOSSES:
                return
            answer = Trouble(f"{_MOST_LOSSES} workers were lost while measuring it")
        results: dict[str, tuple[Measured | None, float]]
        if isinstance(answer, Done):
            results = {name: (one, one.duration_s) for name, one in answer.measured.items()}
            duration_s = answer.duration_s
        else:
            assert isinstance(answer, Trouble)
            self._say(f"commit {request.commit[:8]}: not measured on {card}: {answer.why}")
            self._outcome.unmeasured.add(request.commit)
            results, duration_s = dict.fromkeys(names, (None, 0)), 0
        for slot, ready in self._plan.finish(card, number, results, duration_s):
            self._unsaved.setdefault(slot, {}).update({n: m for n, m in ready.items() if m})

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
