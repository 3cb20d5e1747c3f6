"""The verdict on a case whose two sides may not have done the same work.

Where a commit edits the benchmark, the base's benchmark is also run on the head's project.
"""

from dataclasses import replace
from typing import NamedTuple

from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.round import Note
from crucible_timer.model.verdicts import FAIL_ON_NAMES, AnswerVerdict, JudgedPair
from crucible_timer.phrases import format_change
from crucible_timer.stats.answers import unknown
from crucible_timer.stats.costs import judge_costs


class Compared(NamedTuple):
    """One side against the base."""

    pair: JudgedPair
    answer: AnswerVerdict
    other_inputs: str = ""  # how an input's shape or dtype differs

    @property
    def verdict(self) -> Verdict:
        return self.pair.judgement.verdict

    def is_worse(self) -> bool:
        base, head, _ = self.pair
        if not (self.verdict.is_compared and base and head):
            return False
        costs = [cost for name, cost in judge_costs(base, head).items() if name in FAIL_ON_NAMES]
        is_broken = self.answer.verdict == "changed"
        return (
            is_broken or self.verdict is Verdict.SLOWER or any(c.verdict == "worse" for c in costs)
        )

    def noting(self, text: str) -> "Compared":
        if not ((head := self.pair.head) and head.facts):
            return self
        facts = replace(head.facts, notes=(*head.facts.notes, Note("benchmark_edited", text)))
        return self._replace(pair=self.pair._replace(head=replace(head, facts=facts)))

    def judged(self, verdict: Verdict, reason: Reason) -> "Compared":
        return self._replace(pair=self.pair._replace(judgement=Judgement(verdict, reason)))


def never_faster_on_other_inputs(own: Compared) -> Compared:
    if not own.other_inputs:
        return own
    own = own.noting(f"its inputs differ: {own.other_inputs}")
    is_faster = own.verdict is Verdict.FASTER
    return own.judged(Verdict.INCOMPARABLE, Reason.INPUTS_CHANGED) if is_faster else own


def under_either_benchmark(
    own: Compared, crossed: Compared | None, kernel_is_in_the_edit: bool
) -> Compared:
    """The verdict where the head edited the benchmark: worse under either is worse.

    `crossed` is the base's benchmark on the head's project, unless that is unchanged.
    """
    if own.other_inputs:
        own = own._replace(answer=unknown("the edited benchmark gives it other inputs"))
    has_run = crossed is not None and crossed.verdict.is_compared
    if own.verdict is Verdict.FAILED:
        return own
    if crossed and has_run and crossed.is_worse():
        return crossed.noting(_BY_THE_BASES)
    is_other_work = bool(own.other_inputs) or own.pair.judgement.reason is Reason.GONE
    if own.is_worse():
        return never_faster_on_other_inputs(own)
    if kernel_is_in_the_edit or (crossed and not has_run):
        own = never_faster_on_other_inputs(own)
        if own.other_inputs and own.verdict.is_compared:
            return own.judged(Verdict.INCOMPARABLE, Reason.INPUTS_CHANGED)
        has_failed = crossed and crossed.verdict is Verdict.FAILED
        return own.noting("the base's benchmark fails at the head") if has_failed else own
    if not (is_other_work or own.verdict is Verdict.FASTER):
        return (
            own._replace(answer=crossed.answer) if crossed and own.answer.verdict != "same" else own
        )
    ratio = own.pair.judgement.ratio
    shown = f"; the edited one shows {format_change(ratio)}" if ratio else ""
    if crossed:
        return crossed.noting(_BY_THE_BASES + shown)
    if own.verdict is not Verdict.FASTER:
        return never_faster_on_other_inputs(own)
    own = own.noting(f"only the benchmark was edited{shown}")
    return own.judged(Verdict.SAME, Reason.ONLY_THE_BENCHMARK)


_BY_THE_BASES = "measured with the base's benchmark on both sides"
