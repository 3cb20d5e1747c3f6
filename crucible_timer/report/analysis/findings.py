"""The changes of one commit or range, taken together and ranked by what is left of them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from crucible_timer.model.verdicts import Cause
from crucible_timer.present.grouping import Gravity, fault_of, grouped
from crucible_timer.report.analysis.changes import LOSSES, Change, State
from crucible_timer.report.results.commits import Commit, Span
from crucible_timer.report.results.tracks import Track

# As the overview lists them.
_ORDER = (
    *(State.OPEN, State.UNPROVEN, State.BREAK, State.STALE, State.IMPROVED),
    *(State.FIXED, State.ACCEPTED, State.REFUTED, State.RETIRED),
)
_MOST_CAUSES = 3


@dataclass(frozen=True, eq=False)
class HistoryFinding:
    """The changes of one range of commits that are in the same state."""

    changes: Sequence[Change]  # the worst first

    @property
    def lead(self) -> Change:
        return self.changes[0]

    @property
    def state(self) -> State:
        return self.lead.state

    @property
    def span(self) -> Span:
        return self.lead.span

    @property
    def before(self) -> Commit:
        return self.span.before

    @property
    def after(self) -> Commit:
        return self.span.after

    @cached_property
    def cases(self) -> list[str]:
        """The names of its cases, each once, on however many machines and in however many costs."""
        return list(dict.fromkeys(change.case for change in self.changes))

    @cached_property
    def tracks(self) -> list[Track]:
        return list(dict.fromkeys(change.series.track for change in self.changes))

    @cached_property
    def causes(self) -> list[Cause]:
        """The worst case's causes, then the likeliest of each other case that has another."""
        of_lead = set(map(fault_of, self.lead.causes))
        others: dict[Hashable, Cause] = {}
        for cause in (change.causes[0] for change in self.changes if change.causes):
            if fault_of(cause) not in of_lead:
                others.setdefault(fault_of(cause), cause)
        return [*self.lead.causes, *others.values()][:_MOST_CAUSES]

    @cached_property
    def reasons(self) -> list[str]:
        texts = [self.lead.how_answer_changed, *(cause.text for cause in self.causes)]
        return list(filter(None, [*texts, self.lead.why_no_cause]))

    @cached_property
    def alongside(self) -> list[Change]:
        """What else moved in the worst case."""
        lead = self.lead.series
        return [
            change
            for change in self.changes[1:]
            if (change.series.track, change.series.owner) == (lead.track, lead.owner)
        ]


def findings_of(changes: Iterable[Change]) -> list[HistoryFinding]:
    """Group the changes into findings, in the order of the overview."""
    states: dict[Hashable, State] = {}

    def reason(change: Change) -> Hashable:
        state = change.state
        if state is State.BREAK:
            return change.after, change.series.track, change.what_broke
        # A loss that is open on one machine is not listed again for one that has stopped.
        if state in (State.OPEN, State.STALE, State.RETIRED):
            state = states.setdefault((change.case, change.span), state)
        return state, change.span

    findings = map(HistoryFinding, grouped(changes, _within_a_finding, reason))
    return sorted(findings, key=lambda finding: rank_of(finding.lead))


def _weight(change: Change) -> float:
    return change.loss if change.state in LOSSES else change.size


def _within_a_finding(change: Change) -> tuple[object, ...]:
    cost = change.series.cost
    gravity = Gravity.of_cost(cost.name, cost.unit) if cost else Gravity.AMOUNT
    if gravity is Gravity.AMOUNT and change.judgement.ratio is None:  # it has no size to lead by
        gravity = Gravity.COUNT
    fit_to_lead = _ORDER.index(change.state), change.spans_several, not change.has_moved
    return *fit_to_lead, gravity, -_weight(change), change.name


def rank_of(lead: Change) -> tuple[float, ...]:
    """Where a finding with this worst change stands among the others. The least comes first."""
    section, newest_first = _ORDER.index(lead.state), -lead.span.after.date
    if lead.state in (State.FIXED, State.REFUTED, State.BREAK):
        return section, int(not lead.has_moved), newest_first, -lead.size
    return section, int(not lead.is_answer), -_weight(lead), newest_first
