"""What to do about a finding, ready to copy."""

import bisect
import json
import re
import shlex
from typing import NamedTuple

from crucible_timer.patterns import pattern_for
from crucible_timer.report.analysis import Analysis
from crucible_timer.report.changes import Change, State
from crucible_timer.report.findings import Finding

_ACCEPTABLE = (State.OPEN, State.STALE)
# What a context or asv notes beside the packages. pip cannot change these.
_NO_PACKAGES = {"driver", "cuda", "python", "cpu", "os", "arch", "num_cpu", "gpu"}
_PACKAGE = re.compile(r"(?:pip\+)?([A-Za-z0-9][\w.-]*)", re.ASCII)
_VERSION = re.compile(r"\d[\w.+!]*", re.ASCII)


class NextStep(NamedTuple):
    purpose: str
    text: str


class NextSteps:
    def __init__(self, analysis: Analysis) -> None:
        self._places = {hash_: place for place, hash_ in enumerate(analysis.history.commits)}
        losses = analysis.in_state(*_ACCEPTABLE)
        self._starts = sorted(self._places[change.before.hash] for change in losses)
        self._ends = sorted(self._places[change.after.hash] for change in losses)

    def of(self, finding: Finding) -> list[NextStep]:
        lead = finding.lead
        if finding.state is State.BREAK:
            return [settling(lead)] if lead.has_moved else []
        if finding.state is State.UNPROVEN:
            return [NextStep("Measure both commits on one card", "crucible-timer confirm")]
        if finding.state not in _ACCEPTABLE:
            return []
        arguments = f"{lead.before.short} {lead.after.short} {_selection(lead)}"
        # bisect follows what the benchmark itself measures.
        if lead.suspects == 1 or lead.series.cost:
            measure = NextStep(
                "Measure the two commits paired", f"crucible-timer check {arguments}"
            )
        else:
            measure = NextStep("Find the commit", f"crucible-timer bisect {arguments}")
        return [measure, NextStep('Or add this to "accepted" in the config', self._entry(finding))]

    def _entry(self, finding: Finding) -> str:
        """It accepts this finding's cases, and no other loss whose range holds the commit."""
        entry, place = {"commit": finding.after.short}, self._places[finding.after.hash]
        holding = bisect.bisect_left(self._starts, place) - bisect.bisect_left(self._ends, place)
        if len(finding.cases) == 1:
            entry["benchmark"] = finding.cases[0]
        elif holding > len(finding.changes):
            entry["benchmark"] = pattern_for(finding.cases)
        return json.dumps({**entry, "reason": "why it is worth it"}, ensure_ascii=False)


def settling(change: Change) -> NextStep:
    """For a move at a break, which the commits or the environment may have made."""
    packages = [
        (name[1], old, new)
        for part, old, new in change.environment_changes
        if part.lower() not in _NO_PACKAGES and (name := _PACKAGE.fullmatch(part))
        if _VERSION.fullmatch(old) and _VERSION.fullmatch(new)
    ]
    before, after, selection = change.before.short, change.after.short, _selection(change)
    if not packages:
        return NextStep(
            "Measure both commits in one environment. If they agree, the environment did it",
            f"crucible-timer check {before} {after} {selection}",
        )
    flags = [f"--base-with {shlex.quote(f'{name}=={old}')}" for name, old, _ in packages]
    flags += [f"--head-with {shlex.quote(f'{name}=={new}')}" for name, _, new in packages]
    return NextStep(
        "Measure one commit with both versions. If they differ, the upgrade did it",
        f"crucible-timer check {after} {after} {' '.join(flags)} {selection}",
    )


def _selection(change: Change) -> str:
    # A quote would need five characters to pass the shell.
    return "-b " + shlex.quote(pattern_for([change.series.owner.name]).replace("'", "."))
