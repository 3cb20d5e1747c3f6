"""What the runs of a script say about its cases, once every side has come to its end."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from crucible_timer.engine.case_run import CaseRun
from crucible_timer.engine.side_state import Runs, SideState, source_of
from crucible_timer.engine.workers.messages import Stopped
from crucible_timer.errors import NothingToMeasureError
from crucible_timer.model.case import Case
from crucible_timer.model.program import PROGRAM_SUITE, PROGRAM_VERSION
from crucible_timer.model.result import Status
from crucible_timer.model.round import Note
from crucible_timer.patterns import compile_patterns
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.scripts.script_cases import is_in_part, numbered
from crucible_timer.suites.tracebacks import kind_of

_log = logging.getLogger(__name__)
_UNPAIRED = "cannot be paired, since only their order tells them apart and one side has more"
_NOW_AND_THEN = "In other runs it got through, and the base never failed so"


def why_unreached(side: SideState, case: Case, fatal_crash: str | None) -> Stopped:
    parts = side.runs[source_of(case)].crashed_parts
    if why := next((parts[part] for part in parts if is_in_part(case, part)), fatal_crash):
        return Stopped(Status.FAILED, why)
    return Stopped(Status.SKIPPED, side.suite(case.suite).why_absent(case))


def settle_listing(own: Case, runs: Sequence[CaseRun], sides: Sequence[SideState]) -> None:
    """Stop the cases that a side lacks or that cannot be paired, and give each its lasting name."""
    listings = [side.runs[source_of(own)] for side in sides]
    counts = [Counter(case.namesake for case in one.calls.values()) for one in listings]
    names = numbered([case for one in listings for case in one.calls.values()])
    for run in runs:
        case, in_base = run.case, counts[0][run.case.namesake]
        for state, side, listing, count in zip(run.states, sides, listings, counts, strict=True):
            is_whole = not (listing.failure or listings[0].failure)
            if state.stopped:
                continue
            if is_whole and 0 < in_base != count[case.namesake] > 0:
                why = f"the calls named {case.namesake} {_UNPAIRED}"
                state.stopped = Stopped(Status.FAILED, why)
            elif case.name not in listing.calls:
                state.stopped = why_unreached(side, case, listing.fatal_crash)
            else:
                state.work = listing.calls[case.name].work
            run.is_settled &= not state.stopped
        run.rename(replace(case, benchmark=names[case.name].benchmark))


def failures_of(own: Case, sides: Sequence[SideState], has_cases: bool) -> dict[int, str]:
    """By side: why the script as a whole fails there, if it does at any but the base.

    A crash that the script gets past in another run is the side's fault unless the base has it too.
    """
    base, *others = (side.runs[source_of(own)] for side in sides)
    patterns = compile_patterns(own.calls_matching or ())
    is_chosen = not patterns or any(pattern.search(own.name) for pattern in patterns)
    failures = {}
    for index, (side, runs) in enumerate(zip(sides, (base, *others), strict=True)):
        if side.build_error and not has_cases:
            failures[index] = str(side.build_error)
        # -b leaves out only an old failure, after cases that can be judged.
        elif runs.failure and (is_chosen or not runs.calls or (index and not base.failure)):
            failures[index] = runs.failure
        elif index and not runs.failure and (why := _unshared(runs.crashes, base.crashes)):
            failures[index] = why
    return failures if failures.keys() - {0} or not others else {}


def as_program(own: Case, sides: Sequence[SideState], has_cases: bool) -> Case | None:
    """The script as a whole, if it times more than its cases and -b has not picked among those."""
    listings = [side.runs[source_of(own)] for side in sides]
    if listings[-1].failure or (has_cases and own.calls_matching):
        return None
    times_more = any(listing.times_more for listing in listings)
    return replace(own, suite=PROGRAM_SUITE, version=PROGRAM_VERSION) if times_more else None


def blame_crashes(run: CaseRun, sides: Sequence[SideState]) -> None:
    """Decide whether a case fails that crashed after other cases and then ran alone."""
    excuses = [run.states[0].crash or ""]
    for state, side in zip(run.states, sides, strict=True):
        listing = side.runs[source_of(run.case)]
        if listing.crashes and not listing.failure:
            headline = listing.crashes[0].partition("\n")[0]
            text = f"its script dies now and then, and was run again: {headline:.120}"
            state.notes = (Note("script_dies_at_times", text),)
        why = _unshared([state.crash] if state.crash else [], excuses)
        if side.has_base and why and not state.stopped:
            state.stopped, run.is_settled = Stopped(Status.FAILED, why), False


def say_what_is_missing(suite: ScriptSuite, heads: Mapping[Case, Runs]) -> None:
    if any(runs.failure for runs in heads.values()):
        return
    for timer in suite.timers:
        if not any(timer in runs.timers for runs in heads.values()):
            _log.warning(f'{timer} is listed in "timers", but no script imports or defines it')
    idle = [
        own
        for own, runs in heads.items()
        if not (runs.calls or runs.times_more or own.calls_matching)
    ]
    for own in idle:
        _log.warning(suite.why_idle(own.source, heads[own].output))
    if suite.is_named_by_flags and 0 < len(idle) < len(heads):
        raise NothingToMeasureError(
            f"{idle[0].source} has no case; leave it out to check the others"
        )


def _unshared(crashes: Sequence[str], at_the_base: Sequence[str]) -> str | None:
    known = set(map(kind_of, at_the_base))
    return next((f"{why}\n  {_NOW_AND_THEN}" for why in crashes if kind_of(why) not in known), None)
