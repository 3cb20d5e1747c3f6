"""The words and sentences that every output uses for verdicts."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Sized

from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.labels import Named, labels_of
from crucible_timer.model.verdicts import WORST_FIRST, CaseVerdict, Verdicts
from crucible_timer.phrases import counted, format_bound, format_throughput, some_of

UNCHECKED_GAIN = "faster, answer not checked"
_MOST_DIFFERENCES = 8
_WIDEST_SHARED = 72
# These make a case unchanged whatever its interval is, if it has one.
_NEED_NO_INTERVAL = (
    Reason.SAME_WORK,
    Reason.SAME_LAUNCHES,
    Reason.NEGLIGIBLE,
    Reason.EXACTLY_WITHIN,
    Reason.ONLY_THE_BENCHMARK,
)


def name_in(name: str, env_name: str, environments: int) -> str:
    """A case's name, which needs its environment's only where there are several."""
    return f"{name} [{env_name}]" if environments > 1 else name


def verdict_word(verdict: Verdict, unit: str) -> str:
    """The word for a verdict. Memory or a count is not slower, only worse."""
    if unit == "seconds" or not verdict.is_change:
        return verdict.value
    return "worse" if verdict is Verdict.SLOWER else "better"


def group_word(case: CaseVerdict) -> str:
    """What cases like this one are called together, as in "3 unchanged"."""
    return "unchanged" if case.verdict is Verdict.SAME else verdict_word(case.verdict, case.unit)


def tally(cases: Iterable[CaseVerdict]) -> str:
    cases = sorted(cases, key=lambda case: WORST_FIRST.index(case.verdict))
    counts = Counter(map(group_word, cases))
    others = Counter("answer changed" for case in cases if case.answer == "changed")
    for case in cases:
        worse = [name for name in case.costs if case.is_worse_in(name)]
        worse = [name for name in worse if not case.follows_its_time(name)]
        others.update(f"{name.replace('_', ' ')} worse" for name in worse)
    verdicts = ", ".join(f"{count:,} {word}" for word, count in counts.items())
    return "; ".join([verdicts, *(f"{what} in {count:,}" for what, count in others.items())])


def answers_checked(cases: Iterable[CaseVerdict]) -> str:
    """How many answers agree, of the timed calls that ran on both sides."""
    cases = [
        case
        for case in cases
        if case.is_timed and (case.verdict.is_compared or case.answer == "changed")
    ]
    answers = Counter(case.answer for case in cases)
    if answers["changed"] == len(cases):
        return ""
    if answers["unknown"] == len(cases):
        # A file that gives no reason does not say whether it tried.
        return "No answer was checked" if any(case.answer_text for case in cases) else ""
    if answers["same"] == len(cases):
        return f"Answers agree in all {len(cases):,}" if len(cases) > 1 else "The answer agrees"
    gains = sum(case.is_unchecked_gain for case in cases)
    unchecked = f"; {gains:,} {UNCHECKED_GAIN}" if gains else ""
    if answers["unknown"] > gains:
        unchecked = f" ({answers['unknown']:,} not checked){unchecked}"
    return f"Answers agree in {answers['same']:,} of {len(cases):,}{unchecked}"


def cost_words(name: str) -> str:
    return {"peak_memory": "peak memory in torch's GPU allocator"}.get(name, name.replace("_", " "))


def judged_by_interval(cases: Iterable[CaseVerdict]) -> list[CaseVerdict]:
    """The cases that count towards a bound on the change that could have gone unseen."""
    return [case for case in cases if case.reason not in _NEED_NO_INTERVAL]


def could_hide(cases: Iterable[CaseVerdict]) -> str:
    """The largest change that these cases' intervals do not rule out."""
    reach = max(case.reach for case in cases)
    return f"a change of {f'up to {format_bound(reach)}' if reach < math.inf else 'any size'}"


def sides_of(verdicts: Verdicts, base: str, head: str) -> str:
    """Say what was compared, and how. `base` and `head` are the hashes as they are to be shown."""
    edits = " with uncommitted edits" if verdicts.working_tree else ""
    how = {True: ", measured paired", False: ", from stored results", None: ""}[verdicts.paired]
    if verdicts.environments and verdicts.environments.one_commit:
        return f"Both sides are {head}{edits}{how}"
    return f"Base {base}, head {head}{edits}{how}"


def environments_of(verdicts: Verdicts, quote: Callable[[str], str]) -> str:
    """Say how the environments differ, if a side was given another."""
    if not verdicts.environments:
        return ""
    named = some_of([quote(text) for text in verdicts.environments.differences], _MOST_DIFFERENCES)
    return f"The environments differ in {named or 'no package and no variable'}"


def shared_by(
    cases: Iterable[Named], quote: Callable[[str], str], patterns: Sequence[str] = ()
) -> str:
    """A sentence with the parameters that the labels leave out because every case has them."""
    return every_case_has(labels_of(cases).shared, quote, patterns)


def every_case_has(
    shared: Sequence[str], quote: Callable[[str], str], patterns: Sequence[str] = ()
) -> str:
    """One line, with the parameters that -b names, the shortest others, and a count of the rest."""
    shown, named = list(shared), set(re.findall(r"[\w.=]+", " ".join(patterns)))

    def is_named(parameter: str) -> bool:
        return not named.isdisjoint((parameter, parameter.rpartition("=")[2]))

    shown.sort(key=is_named, reverse=True)
    while len(", ".join(shown)) > _WIDEST_SHARED:
        shown.remove(max(reversed(shown), key=lambda one: (not is_named(one), len(one))))
    if not shown:
        return ""
    more = len(shared) - len(shown)
    return f"Every case has {quote(', '.join(shown))}" + (f" and {more:,} more" if more else "")


def the_limit(cases: Iterable[CaseVerdict]) -> str:
    """What "41% of the limit" is a share of. Empty where no case has such a share."""
    limits = [case.head.limit_bytes_per_s or 0.0 for case in cases if case.head]
    rate = format_throughput(1, max(limits, default=None), None)
    return f"The limit is {rate}, as a copy on this GPU measures it." if rate else ""


def left_out(count: int) -> str:
    hint = "give them a `clock`, or use `asv continuous`"
    return f"Left out {counted(count, 'case')} with no clock; {hint}" if count else ""


def findings_in(findings: Sized, cases: Sized) -> str:
    return f"{counted(len(findings), 'finding')} in {counted(len(cases), 'case')}"


def unfinished(verdicts: Verdicts) -> str:
    return f"it was interrupted with {counted(verdicts.unfinished, 'case')} still to judge"
