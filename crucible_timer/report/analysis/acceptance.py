"""Which regressions the config's `accepted` entries stand for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from crucible_timer.config import Accepted
from crucible_timer.model.judgement import Verdict
from crucible_timer.patterns import compile_pattern
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.results.commits import Span
from crucible_timer.report.results.history import Series


class Regressions:
    """Each case's regressions, by the span that they share. A case's include its costs'."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self._by_case: dict[str, dict[Span, list[Change]]] = defaultdict(lambda: defaultdict(list))
        for change in changes:
            if change.judgement.verdict is Verdict.SLOWER:
                for name in {change.case, change.name}:
                    self._by_case[name][change.span].append(change)

    def named_by(self, case: str, commit: str) -> list[Change]:
        """The one regression of a case that a commit stands for: the narrowest that holds it."""
        spans = self._by_case.get(case, {})
        holding = [span for span in spans if span.holds(commit)]
        # An entry may be older than the results that narrowed its range.
        holding = holding or [
            span for span in spans if any(change.own_span.holds(commit) for change in spans[span])
        ]
        return spans[min(holding, key=lambda span: len(span.hashes))] if holding else []


def with_acceptance(
    changes: Sequence[Change], entries: Sequence[Accepted], series: Collection[Series]
) -> tuple[list[Change], list[str]]:
    """Mark the accepted changes, and give a message for each entry that matches nothing."""
    regressions, unmatched = Regressions(changes), []
    known = {one.case.name for one in series}
    accepted: dict[int, Accepted] = {}
    for entry in entries:
        # A whole name means that case alone, though it may begin the name of another.
        is_whole_name = entry.benchmark in known
        matches = (
            entry.benchmark.__eq__ if is_whole_name else compile_pattern(entry.benchmark).search
        )
        names = set(filter(matches, known))
        covered = [change for name in names for change in regressions.named_by(name, entry.commit)]
        for change in covered:
            accepted.setdefault(id(change), entry)
        if not names:
            unmatched.append(
                f"The config accepts {entry.commit} for {entry.benchmark!r}, but no case "
                "matches that name."
            )
        elif not covered:
            unmatched.append(
                f"The config accepts {entry.commit}, but no regression matches that entry."
            )
    return [_accepted(change, accepted.get(id(change))) for change in changes], unmatched


def _accepted(change: Change, entry: Accepted | None) -> Change:
    if entry is None:
        return change
    state = State.FIXED if change.state is State.FIXED else State.ACCEPTED
    return replace(change, accepted=entry, state=state)
