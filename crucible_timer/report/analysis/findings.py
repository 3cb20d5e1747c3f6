"""The changes of one commit or range, taken together and ranked by what is left of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from crucible_timer.model.verdicts import Cause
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
        """A case counts once, on however many machines and in however many costs it moved."""
        return list(dict.fromkeys(change.case for change in self.changes))

    @cached_property
    def tracks(self) -> list[Track]:
        return list(dict.fromkeys(change.series.track for change in self.changes))

    @cached_property
    def causes(self) -> list[Cause]:
        """The worst case's, then the likeliest of each other case that has another."""
        distinct = {(one.kind, one.where, one.subject): one for one in self.lead.causes[::-1]}
        causes = list(self.lead.causes)
        for cause in (change.causes[0] for change in self.changes if change.causes):
            if distinct.setdefault((cause.kind, cause.where, cause.subject), cause) is cause:
                causes += [] if cause in causes else [cause]
        return causes[:_MOST_CAUSES]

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
    groups: dict[object, list[Change]] = defaultdict(list)
    states: dict[object, State] = {}
    for change in sorted(changes, key=_within_a_finding):
        state = change.state
        if state is State.BREAK:
            groups[change.after, change.series.track, change.what_broke].append(change)
            continue
        # A loss that is open on one machine is not listed again for one that has stopped.
        if state in (State.OPEN, State.STALE, State.RETIRED):
            state = states.setdefault((change.case, change.span), state)
        groups[state, change.span].append(change)
    return sorted(map(HistoryFinding, groups.values()), key=lambda finding: rank_of(finding.lead))


def _weight(change: Change) -> float:
    return change.loss if change.state in LOSSES else change.size


def _within_a_finding(change: Change) -> tuple[object, ...]:
    """One launch more may be a doubling, yet it matters less than the time that it takes."""
    cost = change.series.cost
    is_a_count = bool(cost and cost.unit == cost.name)
    is_minor = is_a_count or change.judgement.ratio is None
    fit_to_lead = _ORDER.index(change.state), change.spans_several, not change.has_moved
    return *fit_to_lead, not change.is_answer, is_minor, -_weight(change), change.name


def rank_of(lead: Change) -> tuple[float, ...]:
    """Where a finding with this worst change stands among the others. The least comes first."""
    section, newest_first = _ORDER.index(lead.state), -lead.span.after.date
    if lead.state in (State.FIXED, State.REFUTED, State.BREAK):
        return section, int(not lead.has_moved), newest_first, -lead.size
    return section, int(not lead.is_answer), -_weight(lead), newest_first
