"""A commit's page: its findings, and every case against the result before it."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crucible_timer.model.result import Status
from crucible_timer.phrases import counted
from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.analysis.findings import HistoryFinding, findings_of
from crucible_timer.report.analysis.neighbours import NeighbourField, Neighbours
from crucible_timer.report.pages.formats import pack
from crucible_timer.report.pages.shared import Pages, commit_url
from crucible_timer.report.results.commits import Commit
from crucible_timer.report.results.points import FLOOR, Condition
from crucible_timer.report.results.tracks import Track

_TAGS = {
    State.OPEN: "{} worse",
    State.UNPROVEN: "{} unproven",
    State.STALE: "{} worse when last measured",
    State.IMPROVED: "{} better",
    State.FIXED: "{} worse for a while",
    State.ACCEPTED: "{} worse, accepted",
    State.RETIRED: "{} worse, since removed",
}


class Section(NamedTuple):
    """One commit on one track."""

    track: Track
    host: str
    before: Commit | None
    setup: list[tuple[str, str, str]]  # a heading, what it was before, what it is now
    cells: str  # packed


def write_commit_pages(pages: Pages) -> None:
    history = pages.analysis.history
    neighbours = Neighbours(pages.analysis)
    sections: dict[Commit, list[Section]] = defaultdict(list)
    for track in pages.tracks:
        for commit, section in _sections(pages, track, neighbours):
            sections[commit].append(section)
    findings: dict[Commit, list[HistoryFinding]] = defaultdict(list)
    elsewhere: dict[Commit, dict[Commit, None]] = defaultdict(dict)
    for finding in pages.analysis.findings:
        findings[finding.after].append(finding)
        for change in finding.changes:
            if change.after != finding.after:
                elsewhere[change.after][finding.after] = None
    fixes, broken = _fixes(pages.analysis), _broken(pages.analysis)

    ordered = list(history.commits.values())
    for older, commit, newer in zip([None, *ordered], ordered, [*ordered[1:], None], strict=False):
        pages.render(
            "commit.html",
            commit_url(commit),
            commit=commit,
            older=older,
            newer=newer,
            sections=sections.pop(commit, ()),
            findings=findings.get(commit, ()),
            elsewhere=list(elsewhere.get(commit, ())),
            fixed=findings_of(fixes.get(commit, ())),
        )
    tags = {one: _tags(findings[one], fixes.get(one, ()), broken.get(one, ())) for one in ordered}
    pages.render("commits.html", "commits.html", commits=ordered[::-1], tags=tags)


def _fixes(analysis: Analysis) -> dict[Commit, list[Change]]:
    """The regressions that each commit undid. One that only faded away is to no commit's credit."""
    gains = {(change.series, change.after) for change in analysis.in_state(State.IMPROVED)}
    fixes = defaultdict(list)
    for change in analysis.in_state(State.FIXED):
        if change.fixed_at and (change.series, change.fixed_at) in gains:
            fixes[change.fixed_at].append(change)
    return fixes


def _broken(analysis: Analysis) -> dict[Commit, set[str]]:
    """The cases that stopped giving a value at each commit, whether or not they work again."""
    points, broken = analysis.history.points, defaultdict(set)
    has_failed = np.array([c.status in (Status.FAILED, Status.INVALID) for c in points.conditions])
    failing = set(analysis.failing)
    for series in (one for one in analysis.history.series if not one.cost):
        on_branch = np.flatnonzero(~series.off_branch)
        table = points.table[series.rows[on_branch]]
        works, fails = np.isfinite(table["value"]), has_failed[table["condition"]]
        if series in failing:  # also where it now declines to run
            fails[np.flatnonzero(works).max(initial=-1) + 1 :] = True
        on_branch, works = on_branch[works | fails], works[works | fails]
        for index in on_branch[1:][works[:-1] & ~works[1:]]:
            broken[series.commit(index)].add(series.case.name)
    return broken


def _tags(
    findings: Sequence[HistoryFinding], fixed: Sequence[Change], broken: Collection[str]
) -> list[tuple[str, str]]:
    cases = defaultdict(set)
    for finding in findings:
        cases[finding.state].update(finding.cases)
    tags: list[tuple[str, str]] = [
        (state, _TAGS[state].format(counted(len(names), "case")))
        for state, names in cases.items()
        if state in _TAGS
    ]
    if names := {change.case for change in fixed}:
        tags.append((State.IMPROVED, f"fixed {counted(len(names), 'case')}"))
    if broken:
        tags.insert(0, ("failing", f"broke {counted(len(broken), 'case')}"))
    breaks = (finding.lead.what_broke for finding in findings if finding.state is State.BREAK)
    return tags + [(State.BREAK, what) for what in dict.fromkeys(breaks)]


def _sections(
    pages: Pages, track: Track, neighbours: Neighbours
) -> Iterator[tuple[Commit, Section]]:
    @functools.cache
    def setup(numbers: frozenset[float]) -> dict[str, str]:
        return _setup([pages.points.conditions[int(number)] for number in numbers if number >= 0])

    cells = neighbours.cells(track)
    order = np.argsort(cells[NeighbourField.PLACE], kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(cells[NeighbourField.PLACE][order])) + 1):
        part = cells[:, indices]
        run = pages.points.runs[int(part[NeighbourField.RUN, 0])]
        before = int(part[NeighbourField.PLACE_BEFORE].max())
        of_cases = part[:, part[NeighbourField.SERIES] < neighbours.case_count]
        was, now = (
            setup(frozenset(of_cases[row].tolist()))
            for row in (NeighbourField.CONDITION_BEFORE, NeighbourField.CONDITION)
        )
        rows = [(key, was.get(key, ""), now[key]) for key in now]
        rows = rows or [(key, value, value) for key, value in run.params.items()]
        commits = track.line.commits
        yield (
            commits[int(part[NeighbourField.PLACE, 0])],
            Section(
                track,
                run.machine,
                commits[before] if before >= 0 else None,
                rows,
                pack(part[: NeighbourField.PLACE]),
            ),
        )


def _setup(conditions: Sequence[Condition]) -> dict[str, str]:
    values = defaultdict(set)
    for condition in conditions:
        for key, value in condition.setup.items():
            values[key].add(value)
    values.pop(FLOOR, None)  # each process has its own, which would pass for a change
    return {key: ", ".join(sorted(some)) for key, some in values.items()}
