"""Which GPU measures which cases, and what each does next. No I/O, so it can be simulated.

A slot is one commit in one environment, numbered in the order of measuring. A set of slots is an
integer with one bit a slot.
"""

import functools
import operator
import statistics
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Result = TypeVar("Result")

# Costs are noisy, and a move has commits measured again, so it must promise this much.
_WORTHWHILE_GAIN = 0.10


def _union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


@dataclass(eq=False)
class CaseGroup(Generic[Result]):
    """Cases that stay together: a baseline and those held against it, or one case alone."""

    missing: Mapping[str, int]  # for each case, the slots that had no result when the sweep began
    earlier_gpus: Sequence[str] = ()  # the GPUs of its earlier results, the commonest first
    gpu: str | None = None
    due: int = 0
    stored: dict[str, int] = field(default_factory=dict)  # by this sweep, for each GPU
    held_back: dict[int, dict[str, Result]] = field(default_factory=dict)
    costs_s: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.due = self.wanted = _union(self.missing.values())

    @property
    def unstored(self) -> int:
        return self.wanted & ~_union(self.stored.values())

    def due_on(self, gpu: str, gpus: Container[str]) -> int:
        """Give the slots that it would have to measure on that GPU.

        A group that moves by choice starts afresh, so that its history stays on one GPU.
        """
        if gpu == self.gpu:
            return self.due
        return self.wanted & ~self.stored.get(gpu, 0) if self.gpu in gpus else self.unstored

    def add(self, slot: int, results: dict[str, Result]) -> dict[int, dict[str, Result]]:
        """Add a slot's results, and return what may be stored now.

        That is nothing until another GPU's results can all be replaced.
        """
        assert self.gpu is not None
        self.due &= ~(1 << slot)
        self.held_back[slot] = results
        if self.due & ~self.unstored:
            return {}
        ready, self.held_back = self.held_back, {}
        slots = _union(1 << slot for slot in ready)
        self.stored = {gpu: had & ~slots for gpu, had in self.stored.items()}
        self.stored[self.gpu] = self.stored.get(self.gpu, 0) | slots
        return ready


class Schedule(Generic[Result]):
    def __init__(self, groups: Iterable[CaseGroup[Result]]) -> None:
        self.groups = [group for group in groups if group.due]
        self._gpus: dict[str, list[CaseGroup[Result]]] = {}
        self._overhead_s = 0.0  # of a slot on a GPU, whatever its cases
        self._overheads_s: list[float] = []
        self._next_review = 1

    @property
    def unstored(self) -> int:
        return _union(group.unstored for group in self.groups)

    def use(self, gpus: Iterable[str]) -> Counter[tuple[str | None, str]]:
        """Spread the work over these GPUs. Returns how many cases went from where to where."""
        gpus = sorted(gpus)
        active = [group for group in self.groups if group.due]
        known = min((len(group.costs_s) for group in active), default=0)
        if not gpus or (gpus == list(self._gpus) and known < self._next_review):
            return Counter()
        self._next_review = max(1, 2 * known)
        self._overhead_s = statistics.median(self._overheads_s or [0])
        self._gpus = {gpu: [] for gpu in gpus}
        kept, kept_s = self._split(active, may_move=False)
        fresh, fresh_s = self._split(active, may_move=True)
        moves: Counter[tuple[str | None, str]] = Counter()
        for group, gpu in (fresh if fresh_s < kept_s * (1 - _WORTHWHILE_GAIN) else kept).items():
            if gpu != group.gpu:
                moves[group.gpu, gpu] += len(group.missing)
                group.due, group.held_back = group.due_on(gpu, self._gpus), {}
                group.gpu = gpu
            self._gpus[gpu].append(group)
        return moves

    def next_for(self, gpu: str) -> tuple[int, list[str]] | None:
        """The GPU's first slot that is due, and the cases to measure there."""
        due = _union(group.due for group in self._gpus.get(gpu, ()))
        first = (due & -due).bit_length() - 1
        return (first, self.due_at(gpu, first)) if due else None

    def due_at(self, gpu: str, slot: int) -> list[str]:
        return [
            name
            for group in self._gpus.get(gpu, ())
            if group.due >> slot & 1
            for name, missing in group.missing.items()
            if missing >> slot & 1
        ]

    def finish(
        self, gpu: str, slot: int, results: Mapping[str, tuple[Result, float]], duration_s: float
    ) -> list[tuple[int, dict[str, Result]]]:
        """Takes each case's result with its cost in seconds. Returns what to store, by slot."""
        if cases_s := sum(cost_s for _, cost_s in results.values()):
            self._overheads_s.append(max(0, duration_s - cases_s))
        ready: list[tuple[int, dict[str, Result]]] = []
        for group in self._gpus.get(gpu, ()):  # not those that have moved meanwhile
            own = {name: results[name] for name in group.missing if name in results}
            if own and group.due >> slot & 1:
                if cases_s:  # a failed build says nothing of the cost
                    group.costs_s.append(sum(cost_s for _, cost_s in own.values()))
                ready += group.add(slot, {name: pair[0] for name, pair in own.items()}).items()
        return ready

    def _split(
        self, groups: Sequence[CaseGroup[Result]], may_move: bool
    ) -> tuple[dict[CaseGroup[Result], str], float]:
        """Assign the groups to GPUs, and give the time at which the last GPU ends.

        The longest goes first, each to the GPU that then ends soonest.
        """
        costs_s = {group: statistics.median(group.costs_s) for group in groups if group.costs_s}
        case_s = statistics.median([s / len(group.missing) for group, s in costs_s.items()] or [1])
        costs_s = {group: costs_s.get(group, case_s * len(group.missing)) for group in groups}
        choices = {group: self._choices(group, may_move) for group in groups}
        slots, ends_s = dict.fromkeys(self._gpus, 0), dict.fromkeys(self._gpus, 0.0)

        def end_with(group: CaseGroup[Result], gpu: str) -> float:
            due = group.due_on(gpu, self._gpus)
            new_slots = (due & ~slots[gpu]).bit_count()
            return ends_s[gpu] + costs_s[group] * due.bit_count() + self._overhead_s * new_slots

        placed = {}
        for group in sorted(
            groups, key=lambda one: (len(choices[one]), -costs_s[one] * one.due.bit_count())
        ):
            gpu = placed[group] = min(choices[group], key=functools.partial(end_with, group))
            ends_s[gpu] = end_with(group, gpu)
            slots[gpu] |= group.due_on(gpu, self._gpus)
        return placed, max(ends_s.values())

    def _choices(self, group: CaseGroup[Result], may_move: bool) -> list[str]:
        staying = [] if may_move or group.gpu is None else [group.gpu]
        bound = [gpu for gpu in (*group.earlier_gpus, *staying) if gpu in self._gpus]
        return bound[:1] or list(self._gpus)
