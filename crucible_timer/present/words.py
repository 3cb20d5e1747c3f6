"""The words and sentences that every output uses for verdicts."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import WORST_FIRST, CaseVerdict, Verdicts
from crucible_timer.present.numbers import format_bound

JUDGED = (Verdict.SLOWER, Verdict.FASTER, Verdict.INCONCLUSIVE, Verdict.SAME)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 3) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def name_in(name: str, env_name: str, environments: int) -> str:
    """A case's name, which needs its environment's only where there are several."""
    return f"{name} [{env_name}]" if environments > 1 else name


def verdict_word(verdict: Verdict, unit: str) -> str:
    """Memory or a count is not slower, only worse."""
    if unit == "seconds" or not verdict.is_change:
        return verdict.value
    return "worse" if verdict is Verdict.SLOWER else "better"


def group_word(case: CaseVerdict) -> str:
    """What cases like this one are called together, as in "3 unchanged"."""
    return "unchanged" if case.verdict is Verdict.SAME else verdict_word(case.verdict, case.unit)


def tally(cases: Iterable[CaseVerdict]) -> str:
    counts = Counter(map(group_word, sorted(cases, key=lambda c: WORST_FIRST.index(c.verdict))))
    return ", ".join(f"{count:,} {word}" for word, count in counts.items())


def could_hide(cases: Iterable[CaseVerdict]) -> str:
    """The largest change that these cases' intervals do not rule out."""
    reach = max(case.reach for case in cases)
    return f"a change of {f'up to {format_bound(reach)}' if reach < math.inf else 'any size'}"


def sides_of(verdicts: Verdicts, base: str, head: str) -> str:
    """`base` and `head` are the two hashes as the output writes them."""
    edits = " with uncommitted edits" if verdicts.working_tree else ""
    how = {True: ", measured paired", False: ", from stored results", None: ""}[verdicts.paired]
    return f"Base {base}, head {head}{edits}{how}"


def left_out(count: int) -> str:
    cure = "give them a `clock`, or use `asv continuous`"
    return f"Left out {counted(count, 'case')} with no clock; {cure}" if count else ""
