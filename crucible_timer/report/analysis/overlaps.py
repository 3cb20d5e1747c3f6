"""Joining the changes of one case whose ranges overlap, as on machines with different commits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.results.commits import Span
from crucible_timer.stats.history.steps import Kind

_EXPLAINED_SHARE = 0.5  # of a change's size, since machines see one event at different sizes


def with_joined_spans(changes: Iterable[Change]) -> Iterator[Change]:
    """Give one span to the changes that show one event. They come in no particular order."""
    alike = defaultdict(list)
    for change in changes:
        if change.state is State.BREAK:
            yield change
        else:
            step = change.step
            alike[change.name, step.judgement.verdict, step.worse].append(change)
    joined = [change for some in alike.values() for change in _join(some)]
    # A cost that only one machine shows stays beside whatever moved with it there.
    spans = {_observation(one): one.span for one in joined if one.span != one.own_span}
    for change in joined:
        may_follow = change.series.cost and not change.is_answer and change.span == change.own_span
        if may_follow and (span := spans.get(_observation(change))):
            yield replace(change, span=span, spans_several=True)
        else:
            yield change


def _observation(change: Change) -> object:
    return change.series.track, change.case, change.own_span, change.state


def _join(changes: Sequence[Change]) -> Iterator[Change]:
    steps, wide = _narrow([change for change in changes if change.step.kind is Kind.STEP])
    yield from steps
    drifts = []
    for change in (*wide, *(change for change in changes if change.step.kind is Kind.DRIFT)):
        if host := _explained_by(change, steps):
            yield replace(change, span=host.span, spans_several=True)
        elif change.step.kind is Kind.DRIFT:
            drifts.append(change)
        else:
            yield change
    for some in _narrow(drifts):
        yield from some


def _explained_by(change: Change, steps: Sequence[Change]) -> Change | None:
    """The largest step in a wide change's range, unless the steps there are too small for it."""
    held = set(change.span.measured)
    inside = [one for one in steps if one.state is change.state and held & set(one.span.measured)]
    sizes = {step.span: step.size for step in sorted(inside, key=lambda step: step.size)}
    is_explained = sum(sizes.values()) >= _EXPLAINED_SHARE * change.size
    return max(inside, key=lambda step: step.size, default=None) if is_explained else None


def _narrow(changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
    """Split off the changes that overlap several events, and give the rest their event's span."""
    held = [{commit.hash for commit in change.span.measured} for change in changes]
    holders = defaultdict(list)
    for number, hashes in enumerate(held):
        for hash_ in hashes:
            holders[hash_].append(number)
    overlapping = [
        sorted({number}.union(*(holders[hash_] for hash_ in hashes)))
        for number, hashes in enumerate(held)
    ]
    # A range that overlaps two separate events may hold either or both, and so narrows neither.
    single = {
        number
        for number, others in enumerate(overlapping)
        if set.intersection(*(held[other] for other in others))
    }
    events = {n: [changes[other] for other in overlapping[n] if other in single] for n in single}
    return (
        [replace(changes[n], span=_common_span(events[n])) for n in sorted(single)],
        [change for number, change in enumerate(changes) if number not in single],
    )


def _common_span(changes: Sequence[Change]) -> Span:
    """The range that all of these steps share.

    A drift has no one commit, so it keeps the widest.
    """
    spans = [change.span for change in changes]
    if changes[0].step.kind is Kind.DRIFT:
        return max(spans, key=lambda span: len(span.measured))
    shared = set.intersection(*(set(span.measured) for span in spans))
    first, *_ = common = [commit for commit in spans[0].measured if commit in shared]
    latest_start = min(spans, key=lambda span: span.measured.index(first))
    return replace(latest_start, after=common[-1])
