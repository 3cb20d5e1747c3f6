"""What to do about a finding, ready to copy."""

import contextlib
import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from crucible_timer.errors import CrucibleError
from crucible_timer.model.labels import LONGEST_NAME
from crucible_timer.patterns import case_filter, pattern_for
from crucible_timer.report.analysis.acceptance import Regressions
from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.pages.case_labels import CaseLabels

_ACCEPTABLE = (State.OPEN, State.STALE)
# What a context or asv notes beside the packages. pip cannot change these.
_NO_PACKAGES = {"driver", "cuda", "python", "cpu", "os", "arch", "num_cpu", "gpu"}
_PACKAGE = re.compile(r"(?:pip\+)?([A-Za-z0-9][\w.-]*)", re.ASCII)
_VERSION = re.compile(r"\d[\w.+!]*", re.ASCII)


class NextStep(NamedTuple):
    """A command or a config entry to copy, and what it is for."""

    purpose: str
    text: str


class NextSteps:
    """Suggests how to confirm, narrow down or accept each finding."""

    def __init__(self, analysis: Analysis, labels: CaseLabels) -> None:
        self._labels = labels
        self._regressions = Regressions(analysis.changes)
        self._cases: dict[str, set[str]] = defaultdict(set)  # by benchmark
        for series in analysis.history.series:
            self._cases[series.owner.benchmark].add(series.owner.name)

    def of(self, changes: Sequence[Change]) -> list[NextStep]:
        """The next steps for a finding's changes, or for some of them, given the worst first."""
        lead = changes[0]
        if lead.state is State.BREAK:
            return [step_for_break(lead)] if lead.has_moved else []
        if lead.state is State.UNPROVEN:
            return [NextStep("Measure both commits on one GPU", "crucible-timer confirm")]
        if lead.state not in _ACCEPTABLE:
            return []
        span = lead.told_span
        arguments = f"{span.before.short} {span.after.short} {self._short_selection(lead)}"
        # bisect follows what the benchmark itself measures.
        if span.count == 1 or lead.series.cost:
            again = " again" if lead.confirmation else ""
            measure = NextStep(
                f"Measure the two commits paired{again}", f"crucible-timer check {arguments}"
            )
        else:
            measure = NextStep("Find the commit", f"crucible-timer bisect {arguments}")
        purpose = 'Or accept it: add this to the list "accepted", inside "crucible" in the config'
        return [measure, NextStep(purpose, self._entry(changes))]

    def _short_selection(self, change: Change) -> str:
        """By the case's label, if it has one that -b understands."""
        label, names = self._labels.of_owner(change.series), change.series.benchmark.param_names
        with contextlib.suppress(CrucibleError):
            if label != change.case and case_filter([label])(change.case, names):
                return f"-b {shlex.quote(label)}"
        return _selection(change)

    def _entry(self, changes: Sequence[Change]) -> str:
        """An entry of `accepted` for these cases, whose commit stands for this loss in each."""
        span, cases = changes[0].span, {change.case for change in changes}

        def is_unambiguous(commit: str) -> bool:
            named = (self._regressions.named_by(case, commit) for case in cases)
            return all(change.span == span for some in named for change in some)

        commit = next(filter(is_unambiguous, reversed(span.hashes)), span.after.hash)
        benchmark = changes[0].case if len(cases) == 1 else self._pattern(changes)
        entry = {"commit": commit[:8], "reason": "why it is worth it", "benchmark": benchmark}
        return json.dumps(entry, ensure_ascii=False)

    def _pattern(self, changes: Sequence[Change]) -> str:
        """A pattern for these cases, in which a benchmark's name stands for all of its own."""
        cases = {change.case: change.series.owner for change in changes}
        benchmarks = {case.benchmark for case in cases.values() if case.params}
        whole = sorted(name for name in benchmarks if self._cases[name] <= cases.keys())
        rest = sorted(name for name, case in cases.items() if case.benchmark not in whole)
        patterns = [pattern_for(whole).removesuffix("$") + r"(\(.*\))?$"] if whole else []
        return "|".join(patterns + ([_compact_pattern(rest)] if rest else []))


def _compact_pattern(names: list[str]) -> str:
    """A script's names share hundreds of characters, which are said once."""
    shared = os.path.commonprefix(names)  # noqa: RUF071 - they are no paths
    if len(names) == 1 or len(shared) <= LONGEST_NAME:
        return pattern_for(names)
    endings = pattern_for([name.removeprefix(shared) for name in names])
    return pattern_for([shared]).removesuffix("$") + endings.removeprefix("^")


def step_for_break(change: Change) -> NextStep:
    """The check that tells whether the commits or the environment made a move at a break."""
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
    return "-b " + shlex.quote(pattern_for([change.case]).replace("'", "."))
