"""The cause that an autotuner chose otherwise."""

from collections.abc import Iterator

from crucible_timer.model.record import Profile, Tuning
from crucible_timer.model.verdicts import Cause


def other_choices(base: Profile, head: Profile, added_s: float) -> Iterator[Cause]:
    for kernel in dict.fromkeys(one.kernel for one in head.tunings):
        olds, news = (
            [one for one in side.tunings if one.kernel == kernel] for side in (base, head)
        )
        for old, new in zip(olds, news, strict=False):
            if old.choice != new.choice:
                seconds = (
                    _seconds(head, kernel) - _seconds(base, kernel) if head.record else added_s
                )
                place = f" ({new.where})" if new.where else ""
                yield Cause("tuning", _text(old, new) + place, kernel, new.where, seconds)


def edited_kernels(base: Profile, head: Profile) -> set[str]:
    before = {(one.kernel, one.code) for one in base.tunings}
    return {one.kernel for one in head.tunings if (one.kernel, one.code) not in before}


def _text(old: Tuning, new: Tuning) -> str:
    before, after = old.choice.split(", "), new.choice.split(", ")
    now = ", ".join(part for part in after if part not in before) or new.choice
    then = ", ".join(part for part in before if part not in after) or old.choice
    if old.code != new.code:
        return f"the code of {new.kernel} changed, and its autotuner chose {now}, not {then}"
    why = "from other candidates" if old.candidates != new.candidates else "for other arguments"
    return f"the autotuner of {new.kernel} chose {now}, not {then}, {why}"


def _seconds(profile: Profile, kernel: str) -> float:
    steps = zip(profile.record.steps if profile.record else (), profile.step_seconds, strict=True)
    return sum(seconds for step, seconds in steps if step.name == kernel)
