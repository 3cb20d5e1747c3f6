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
class Share(Generic[Result]):
    """Cases that stay together: a baseline and those held against it, or one case alone."""

    missing: Mapping[str, int]  # for each case, the slots that had no result when the sweep began
    homes: Sequence[str] = ()  # the GPUs of its earlier results, the commonest first
    card: str | None = None
    due: int = 0
    stored: dict[str, int] = field(default_factory=dict)  # by this sweep, for each GPU
    held_back: dict[int, dict[str, Result]] = field(default_factory=dict)
    costs_s: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.due = self.wanted = _union(self.missing.values())

    @property
    def unstored(self) -> int:
        return self.wanted & ~_union(self.stored.values())

    def due_on(self, card: str, cards: Container[str]) -> int:
        """Give the slots that it would have to measure on that GPU.

        A group that moves by choice starts afresh, so that its history stays on one GPU.
        """
        if card == self.card:
            return self.due
        return self.wanted & ~self.stored.get(card, 0) if self.card in cards else self.unstored

    def add(self, slot: int, results: dict[str, Result]) -> dict[int, dict[str, Result]]:
        """Add a slot's results, and return what may be stored now.

        That is nothing until another GPU's results can all be replaced.
        """
        assert self.card is not None
        self.due &= ~(1 << slot)
        self.held_back[slot] = results
        if self.due & ~self.unstored:
            return {}
        ready, self.held_back = self.held_back, {}
        slots = _union(1 << slot for slot in ready)
        self.stored = {card: had & ~slots for card, had in self.stored.items()}
        self.stored[self.card] = self.stored.get(self.card, 0) | slots
        return ready


class Schedule(Generic[Result]):
    def __init__(self, shares: Iterable[Share[Result]]) -> None:
        self.shares = [share for share in shares if share.due]
        self._cards: dict[str, list[Share[Result]]] = {}
        self._overhead_s = 0.0  # of a slot on a GPU, whatever its cases
        self._overheads_s: list[float] = []
        self._next_review = 1

    @property
    def unstored(self) -> int:
        return _union(share.unstored for share in self.shares)

    def use(self, cards: Iterable[str]) -> Counter[tuple[str | None, str]]:
        """Spread the work over these GPUs. Returns how many cases went from where to where."""
        cards = sorted(cards)
        active = [share for share in self.shares if share.due]
        known = min((len(share.costs_s) for share in active), default=0)
        if not cards or (cards == list(self._cards) and known < self._next_review):
            return Counter()
        self._next_review = max(1, 2 * known)
        self._overhead_s = statistics.median(self._overheads_s or [0])
        self._cards = {card: [] for card in cards}
        kept, kept_s = self._split(active, may_move=False)
        fresh, fresh_s = self._split(active, may_move=True)
        moves: Counter[tuple[str | None, str]] = Counter()
        for share, card in (fresh if fresh_s < kept_s * (1 - _WORTHWHILE_GAIN) else kept).items():
            if card != share.card:
                moves[share.card, card] += len(share.missing)
                share.due, share.held_back = share.due_on(card, self._cards), {}
                share.card = card
            self._cards[card].append(share)
        return moves

    def next_for(self, card: str) -> tuple[int, list[str]] | None:
        """The GPU's first slot that is due, and the cases to measure there."""
        due = _union(share.due for share in self._cards.get(card, ()))
        first = (due & -due).bit_length() - 1
        return (first, self.due_at(card, first)) if due else None

    def due_at(self, card: str, slot: int) -> list[str]:
        return [
            name
            for share in self._cards.get(card, ())
            if share.due >> slot & 1
            for name, missing in share.missing.items()
            if missing >> slot & 1
        ]

    def finish(
        self, card: str, slot: int, results: Mapping[str, tuple[Result, float]], duration_s: float
    ) -> list[tuple[int, dict[str, Result]]]:
        """Takes each case's result with its cost in seconds. Returns what to store, by slot."""
        if cases_s := sum(cost_s for _, cost_s in results.values()):
            self._overheads_s.append(max(0, duration_s - cases_s))
        ready: list[tuple[int, dict[str, Result]]] = []
        for share in self._cards.get(card, ()):  # not those that have moved meanwhile
            own = {name: results[name] for name in share.missing if name in results}
            if own and share.due >> slot & 1:
                if cases_s:  # a failed build says nothing of the cost
                    share.costs_s.append(sum(cost_s for _, cost_s in own.values()))
                ready += share.add(slot, {name: pair[0] for name, pair in own.items()}).items()
        return ready

    def _split(
        self, shares: Sequence[Share[Result]], may_move: bool
    ) -> tuple[dict[Share[Result], str], float]:
        """Assign the groups to GPUs, and give the time at which the last GPU ends.

        The longest goes first, each to the GPU that then ends soonest.
        """
        costs_s = {share: statistics.median(share.costs_s) for share in shares if share.costs_s}
        case_s = statistics.median([s / len(share.missing) for share, s in costs_s.items()] or [1])
        costs_s = {share: costs_s.get(share, case_s * len(share.missing)) for share in shares}
        choices = {share: self._choices(share, may_move) for share in shares}
        slots, ends_s = dict.fromkeys(self._cards, 0), dict.fromkeys(self._cards, 0.0)

        def end_with(share: Share[Result], card: str) -> float:
            due = share.due_on(card, self._cards)
            new_slots = (due & ~slots[card]).bit_count()
            return ends_s[card] + costs_s[share] * due.bit_count() + self._overhead_s * new_slots

        placed = {}
        for share in sorted(
            shares, key=lambda one: (len(choices[one]), -costs_s[one] * one.due.bit_count())
        ):
            card = placed[share] = min(choices[share], key=functools.partial(end_with, share))
            ends_s[card] = end_with(share, card)
            slots[card] |= share.due_on(card, self._cards)
        return placed, max(ends_s.values())

    def _choices(self, share: Share[Result], may_move: bool) -> list[str]:
        staying = [] if may_move or share.card is None else [share.card]
        bound = [card for card in (*share.homes, *staying) if card in self._cards]
        return bound[:1] or list(self._cards)
