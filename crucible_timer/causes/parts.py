"""Which of a program's launches are one case, and the record of each such case."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median

from crucible_timer.model.program import Part, ProgramRun, Variant
from crucible_timer.model.record import Profile, Record, Step, StepKind

Sides = Sequence[Sequence[ProgramRun]]  # each side's rounds, the base's first

_LEAST_SHARE_OF_A_SIZE = 0.001  # of the program's GPU time, for it to split a kernel


def parts_of(sides: Sides, margin: float, to_store: bool = False) -> list[Part]:
    """Divide a program's launches into cases: one a kernel, and one for those that replaced others.

    A result that is stored must not depend on the other sides, so it is one kernel's, whole.
    """
    own = [_by_name(rounds) for rounds in sides]
    parts, moved = [], {}
    for name in dict.fromkeys(name for one in own for name in one):
        variants = tuple(tuple(one.get(name, ())) for one in own)
        counts = [
            {count_of(run, some) for run in rounds}
            for rounds, some in zip(sides, variants, strict=True)
        ]
        if any(len(one) > 1 for one in counts) and (all(variants) or to_store):
            parts.append(Part(name, (), variants, is_per_launch=True))
        elif to_store:
            parts.append(Part(name, (), variants))
        elif all(one == counts[0] for one in counts):
            parts += _by_size(Part(name, (), variants), sides, margin)
        else:
            kept = tuple(
                one for one in variants[0] if len({_usual(rounds, one) for rounds in sides}) == 1
            )
            parts += [Part(name, (), (kept,) * len(sides))] if kept else []
            moved[name] = [[one for one in some if one not in kept] for some in variants]
    taken = {part.kernel for part in parts}
    for group in _replacing_each_other(moved, sides):
        variants = tuple(
            tuple(one for name in group for one in moved[name][side]) for side in range(len(sides))
        )
        added = {
            name: seconds_of(sides[-1][0], moved[name][-1])
            - seconds_of(sides[0][0], moved[name][0])
            for name in group
        }
        name = (max if max(added.values()) > 0 else min)(group, key=added.__getitem__)
        parts.append(Part(name, ("[launches that came or went]",) * (name in taken), variants))
    return parts


def count_of(run: ProgramRun, variants: Iterable[Variant]) -> int:
    return sum(run.launches[one] for one in variants)


def seconds_of(run: ProgramRun, variants: Iterable[Variant]) -> float:
    return sum(run.nanoseconds[one] for one in variants) / 1e9


def profiles_of(part: Part, sides: Sides, surveys: Sequence[ProgramRun]) -> list[Profile]:
    """A step for each size of each kernel, and one for the launches that another side lacks."""
    profiles = []
    for side, (rounds, survey) in enumerate(zip(sides, surveys, strict=True)):
        other = 0 if side else -1
        lines, others_lines = lines_by_variant(survey), lines_by_variant(surveys[other])
        counts, others_counts = (
            _counts_by_name(sides[one], part.variants[one]) for one in (side, other)
        )
        timed = []
        for variant in part.variants[side]:
            seconds = median(seconds_of(run, [variant]) for run in rounds)
            count, shared = _usual(rounds, variant), _usual(sides[other], variant)
            places = lines[variant.as_called]
            is_matched = part.is_per_launch or counts[variant.name] == others_counts[variant.name]
            if not is_matched and count > shared:
                new_line = busier_line(places, others_lines[variant.as_called])
                extra = _step(variant, survey, new_line), seconds * (1 - shared / count)
                timed += [(_step(variant, survey, busier_line(places)), seconds - extra[1])] * bool(
                    shared
                )
                timed.append(extra)
            else:
                timed.append((_step(variant, survey, busier_line(places)), seconds))
        steps = tuple(step for step, _ in timed)
        profiles.append(Profile(Record(steps), tuple(seconds for _, seconds in timed)))
    return profiles


def lines_by_variant(survey: ProgramRun) -> dict[Variant, Counter[str]]:
    lines: dict[Variant, Counter[str]] = defaultdict(Counter)
    for (variant, where), count in survey.lines.items():
        lines[variant][where] = count
    return lines


def busier_line(own: Counter[str], others: Counter[str] | None = None) -> str:
    """The line with most launches that the other side lacks, whose lines may have shifted."""
    own, others = own - (others or Counter()), (others or Counter()) - own
    for where, count in others.items():
        file = where.rpartition(":")[0]
        twins = [one for one in own if own[one] == count and one.rpartition(":")[0] == file]
        if twins:
            del own[min(twins, key=lambda one: abs(_number(one) - _number(where)))]
    return max(own, key=own.__getitem__, default="")


def _number(where: str) -> int:
    return int(where.rpartition(":")[2] or 0)


def _step(variant: Variant, survey: ProgramRun, where: str) -> Step:
    if variant.kind is StepKind.LAUNCH:
        return Step(variant.kind, variant.name, kernel=survey.kernels.get(variant), where=where)
    name = variant.name.removeprefix("copy ")
    return Step(variant.kind, name, bytes=sum(variant.size), where=where)


def _by_name(rounds: Sequence[ProgramRun]) -> dict[str, list[Variant]]:
    names = defaultdict(list)
    for variant in dict.fromkeys(variant for run in rounds for variant in run.launches):
        names[variant.name].append(variant)
    return names


def _usual(rounds: Sequence[ProgramRun], variant: Variant) -> float:
    return median(run.launches[variant] for run in rounds)


def _counts_by_name(rounds: Sequence[ProgramRun], variants: Iterable[Variant]) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float)
    for variant in variants:
        counts[variant.name] += _usual(rounds, variant)
    return counts


def _by_size(part: Part, sides: Sides, margin: float) -> list[Part]:
    """A part for each size, where the sizes pair up in order and did not all move alike."""
    if all(set(some) == set(part.variants[0]) for some in part.variants):
        part = part._replace(variants=(part.variants[0],) * len(sides))
    counts = {
        tuple(_usual(rounds, one) for one in some)
        for rounds, some in zip(sides, part.variants, strict=True)
    }
    if len(counts) > 1:
        return [part]
    sizes, least_s = list(zip(*part.variants, strict=True)), sides[0][0].gpu_s
    times = [
        [[seconds_of(run, [size[side]]) for run in sides[side]] for side in (0, -1)]
        for size in sizes
    ]
    # The ratios that each size's rounds allow, so that noise splits nothing.
    spans = [
        (min(new) / max(old), max(new) / min(old))
        for old, new in times
        if min(old) > 0 and max(*old, *new) >= _LEAST_SHARE_OF_A_SIZE * least_s
    ]
    if not spans or max(low for low, _ in spans) <= (1 + margin) * min(high for _, high in spans):
        return [part]
    labels = [_label(size[0]) for size in sizes]
    return [
        Part(
            part.kernel,
            (label,),
            tuple(zip(*itertools.compress(sizes, map(label.__eq__, labels)), strict=True)),
        )
        for label in dict.fromkeys(labels)
    ]


def _label(variant: Variant) -> str:
    unit = "blocks" if variant.kind is StepKind.LAUNCH else "bytes"
    return f"{unit}={math.prod(variant.size[:3])}" if variant.size else "other sizes"


def _replacing_each_other(names: Collection[str], sides: Sides) -> list[list[str]]:
    """Launches that came belong with those that went from the same place in the sequence."""
    groups = {name: [name] for name in names}
    base, replaced = sides[0][0].successions, set[str]()
    for other in (rounds[0].successions for rounds in sides[1:]):
        came, went = (
            [pair for pair, count in some.items() if count > 0]
            for some in (other - base, base - other)
        )
        counts = Counter[str]()
        for sign, successions in ((1, other), (-1, base)):
            for (_, name), count in successions.items():
                counts[name] += sign * count
        links = [
            (new[end], old[end])
            for new, old in itertools.product(came, went)
            for end in (0, 1)
            if new[1 - end] == old[1 - end] and counts[new[end]] > 0 > counts[old[end]]
        ]
        # So do those in the middle of a row of launches that is replaced.
        rows = [(one, two) for one, two in came if counts[one] > 0 < counts[two]]
        rows += [(one, two) for one, two in went if counts[one] < 0 > counts[two]]
        replaced.update(name for link in links for name in link)
        for one, two in links + rows:
            if one in groups and two in groups and groups[one] is not groups[two]:
                joined = groups[one] + groups[two]
                groups |= dict.fromkeys(joined, joined)
    kept = {name: [name] if replaced.isdisjoint(group) else group for name, group in groups.items()}
    return list({id(group): group for group in kept.values()}.values())
