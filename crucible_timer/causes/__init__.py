"""Why a case changed: each kind of cause is one function of the two records' differences."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from crucible_timer.causes import launches, steps, tuning
from crucible_timer.causes.differences import Differences
from crucible_timer.model.record import Function, Profile
from crucible_timer.model.verdicts import Cause
from crucible_timer.phrases import format_seconds

_MOST_CAUSES = 4
_LEAST_HOST_SHARE = 0.3  # of the change; a smaller gain may be the profile's own noise
_LEAST_SHARE = 0.1  # of the leading cause's time


def find_causes(base: Profile, head: Profile, added_s: float, on_host: bool) -> list[Cause]:
    """The causes that two profiles show, the likeliest first.

    `added_s` is the change to explain, and `on_host` says that it may lie on the host.
    """
    sign = -1 if added_s < 0 else 1
    choices, causes = [*tuning.other_choices(base, head, added_s)], []
    if base.record and head.record:
        differences = Differences.between(base, head, added_s)
        causes = [cause for kind in _KINDS for cause in kind(differences)]
        causes = causes or [
            *launches.other_data(differences),
            *launches.unread_code(differences, added_s),
        ]
        # Another choice brings another shape and other code. An edit of the kernel may have too.
        retuned = {choice.subject for choice in choices}
        causes = [c for c in causes if c.subject not in retuned or c.kind not in ("shape", "code")]
        causes += launches.code_of(retuned & tuning.edited_kernels(base, head), differences)
    causes = [*choices, *causes]
    waits = any(cause.kind in ("sync", "recompile") for cause in causes)
    if on_host and not waits:  # a wait shows as time in whichever function waited
        causes += _host(base.functions, head.functions, added_s)
    merged: dict[str, Cause] = {}
    for cause in causes:  # a loop repeats its steps
        earlier_s = merged[cause.text].seconds if cause.text in merged else 0.0
        merged[cause.text] = replace(cause, seconds=cause.seconds + earlier_s)
    ranked = sorted(merged.values(), key=lambda cause: -sign * cause.seconds)
    least_s = _LEAST_SHARE * sign * ranked[0].seconds if ranked else 0.0
    return [c for c in ranked if sign * c.seconds >= least_s or c.seconds == ranked[0].seconds][
        :_MOST_CAUSES
    ]


def _host(base: Sequence[Function], head: Sequence[Function], total_s: float) -> list[Cause]:
    def key(function: Function) -> tuple[str, str]:
        return function.name, function.where.rpartition(":")[0]

    old, new = ({key(function): function for function in side} for side in (base, head))
    added = {
        name: (new[name].seconds if name in new else 0) - (old[name].seconds if name in old else 0)
        for name in old | new
    }
    sign = -1 if total_s < 0 else 1
    most_s = max((sign * added_s for added_s in added.values()), default=0.0)
    if most_s <= _LEAST_HOST_SHARE * abs(total_s):
        return []
    # One that is called back through a library counts in its caller too, so take the innermost.
    near = [name for name, added_s in added.items() if sign * added_s >= 0.8 * most_s]
    larger = new if sign > 0 else old
    name = min(near, key=lambda one: larger[one].seconds)
    function = (old | new)[name]
    before, after = (
        format_seconds(side[name].seconds) if name in side else "nothing" for side in (old, new)
    )
    times = f"{after} on the host, not {before}, under the profiler"
    text = f"{function.name} takes {times} ({function.where})"
    return [Cause("host", text, function.name, function.where, added[name])]


# Of two causes in one step, the earlier here comes first.
_KINDS: tuple[Callable[[Differences], Iterable[Cause]], ...] = (
    *(
        launches.more_input,
        launches.rewrites,
        launches.spills,
        launches.arguments,
        launches.shape,
    ),
    *(launches.registers, launches.code),
    *(steps.waits, steps.copies, steps.kernels, steps.streams),
)
