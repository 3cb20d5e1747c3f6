"""What happens once a side, before any round: every case is checked, audited and recorded."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from crucible_timer.engine import steps
from crucible_timer.engine.deaths import blame_deaths
from crucible_timer.engine.inductor import share_inductor_choices
from crucible_timer.engine.instructions import instruction_mixes, with_mixes
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.pool import MOST_OF_UNKNOWN_SIZE, Assignment, pool_size, run_assignments
from crucible_timer.engine.tally import Tally
from crucible_timer.model.record import MachineCode
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.stats.answers import judge_answers, judge_repeated_answers

_CASES_A_WORKER = 12
_MOST_SHARES = 4


def survey(sides: Sequence[Measurement], names: Collection[str]) -> None:
    due = [Assignment(side, side.prepare(names)) for side in sides]
    if not any(one.tallies for one in due):
        return
    size = min(pool_size(sides, ()), MOST_OF_UNKNOWN_SIZE)
    longest = max(len(one.tallies) for one in due)
    sources = len({tally.case.source for one in due for tally in one.tallies})
    room = size // (len(sides) * sources)
    shares = max(min(-(-longest // _CASES_A_WORKER), _MOST_SHARES, room), 1)
    parts = [
        Assignment(one.measurement, one.tallies[n::shares]) for n in range(shares) for one in due
    ]
    run_assignments(steps.survey, parts, size)
    if size > pool_size(sides, ()) == 1:  # the sides have turned out to share compiled code
        for tally in (tally for one in due for tally in one.tallies):
            tally.surveyed = tally.stopped = None
        run_assignments(steps.survey, due, 1)
    blame_deaths(sides)
    share_inductor_choices(sides)
    fresh = {tally.case.name for one in due for tally in one.tallies}
    groups = [[side.tallies[name] for side in sides] for name in fresh]
    for tallies in groups:
        treat_alike(tallies)
    _disassemble(groups)


def treat_alike(tallies: Sequence[Tally]) -> None:
    """One case's sides get the same streams and company, as each moves a reading a little."""
    alone = any(tally.alone for tally in tallies)
    streams = min((t.surveyed.audit.spare_streams for t in tallies if t.surveyed), default=0)
    for tally in tallies:
        tally.alone = alone
        if tally.surveyed:
            audit = replace(tally.surveyed.audit, spare_streams=streams)
            tally.surveyed = replace(tally.surveyed, audit=audit)


def compare_answers(sides: Sequence[Measurement], names: Iterable[str]) -> dict[str, AnswerVerdict]:
    """Where the two sides differ, each answers again, to show whether it agrees with itself."""
    first = {
        name: [surveyed.answer if surveyed else None for surveyed in found]
        for name in names
        for found in [[side.tallies[name].surveyed for side in sides]]
    }
    verdicts = {name: judge_answers(*answers) for name, answers in first.items()}
    differing = [name for name, verdict in verdicts.items() if verdict.verdict == "changed"]
    again = [Assignment(side, side.running(differing)) for side in sides]
    run_assignments(steps.answer_again, again, pool_size(sides, differing))
    for name in differing:
        second = [side.tallies[name].second_answer for side in sides]
        verdicts[name] = judge_repeated_answers(first[name], second)
    blame_deaths(sides)  # only now, since the base's further runs leave it with no answer
    return verdicts


def _disassemble(groups: Iterable[Sequence[Tally]]) -> None:
    """It is slow, so not the code that both sides have."""
    wanted: dict[str, MachineCode] = {}
    surveyed = [[(t, t.surveyed) for t in tallies if t.surveyed] for tallies in groups]
    for group in surveyed:
        for _, found in group:
            for digest, text in found.machine_code.items():
                if len(group) == 1 or any(digest not in other.machine_code for _, other in group):
                    wanted[digest] = text
    mixes = instruction_mixes(wanted)
    for tally, found in itertools.chain.from_iterable(surveyed):
        profile = found.profile
        if profile and profile.record:
            profile = replace(profile, record=with_mixes(profile.record, mixes))
        tally.surveyed = replace(found, profile=profile)
