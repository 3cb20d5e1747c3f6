"""Two records side by side: the steps that they share, and those that came and went."""

import difflib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

from crucible_timer.model.record import Argument, Kernel, Profile, Step


class TimedStep(NamedTuple):
    step: Step
    seconds: float


class LaunchPair(NamedTuple):
    """One launch on both sides."""

    old: Kernel
    new: Kernel
    step: Step  # the head's
    added_s: float

    def changed_arguments(self) -> list[tuple[Argument, Argument]]:
        """The arguments that differ, each as the base's and the head's.

        Those of one name pair up in order, unless a struct's stray bytes passed for one more.
        """
        groups: dict[str, tuple[list[Argument], list[Argument]]] = defaultdict(lambda: ([], []))
        for side, kernel in enumerate((self.old, self.new)):
            for argument in kernel.arguments:
                groups[argument.name][side].append(argument)
        return [
            (before, after)
            for olds, news in groups.values()
            if len(olds) == len(news)
            for before, after in zip(olds, news, strict=True)
            if before != after
        ]


@dataclass(frozen=True)
class Differences:
    shared: list[tuple[TimedStep, TimedStep]]
    dropped: list[TimedStep]
    added: list[TimedStep]
    unexplained_s: float  # the time gained outside the GPU's steps

    @classmethod
    def between(cls, base: Profile, head: Profile, added_s: float) -> Self:
        old, new = (
            list(map(TimedStep, one.record.steps, one.step_seconds)) if one.record else []
            for one in (base, head)
        )
        old_counts, new_counts = (Counter(step.name for step, _ in side) for side in (old, new))

        def key(step: Step) -> object:
            """What two steps must share to be matched.

            Where a step runs more or less often, its size tells which of them came or went.
            """
            size = step.bytes, step.kernel and (step.kernel.grid, step.kernel.code)
            return step.kind, step.name, old_counts[step.name] != new_counts[step.name] and size

        old_keys, new_keys = ([key(step) for step, _ in side] for side in (old, new))
        shared, dropped, added = [], [], []
        for tag, *ends in difflib.SequenceMatcher(
            None, old_keys, new_keys, autojunk=len(new) > 500
        ).get_opcodes():
            before, after = old[ends[0] : ends[1]], new[ends[2] : ends[3]]
            if tag == "equal":
                shared += list(zip(before, after, strict=True))
            else:
                dropped += before
                added += after
        # A step that has only moved is no new one.
        for moved in list(added):
            twin = next((one for one in dropped if one.step.name == moved.step.name), None)
            if twin and twin.step.kind is moved.step.kind:
                shared.append((twin, moved))
                dropped.remove(twin)
                added.remove(moved)
        return cls(
            shared, dropped, added, added_s - sum(head.step_seconds) + sum(base.step_seconds)
        )

    @property
    def launches(self) -> list[LaunchPair]:
        return [
            LaunchPair(old.step.kernel, new.step.kernel, new.step, new.seconds - old.seconds)
            for old, new in self.shared
            if old.step.kernel and new.step.kernel and old.step.kernel != new.step.kernel
            if old.step.kernel.is_in_graph == new.step.kernel.is_in_graph  # or they read unlike
        ]
