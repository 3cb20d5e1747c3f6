"""The report for programs: changes.json, the feed and the badge."""

import json
from typing import Any

from crucible_timer.model.codec import to_document
from crucible_timer.model.judgement import Verdict
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.analysis.findings import HistoryFinding
from crucible_timer.report.pages.formats import format_moment
from crucible_timer.report.pages.next_steps import step_for_break
from crucible_timer.report.pages.shared import Pages

FORMAT = 1
_MOST_FEED_ENTRIES = 200


def write_summaries(pages: Pages) -> None:
    _write_changes(pages)
    regressions = [c for c in pages.analysis.changes if c.judgement.verdict is Verdict.SLOWER]
    newest = sorted(regressions, key=lambda change: -change.after.date)[:_MOST_FEED_ENTRIES]
    pages.render("feed.xml", "feed.xml", entries=newest)
    pages.render("badge.svg", "badge.svg")


def _write_changes(pages: Pages) -> None:
    analysis = pages.analysis
    document = {
        "format": FORMAT,
        "cases": analysis.cases_with_value,
        "findings": [_finding(pages, f) for f in analysis.findings if f.state is not State.BREAK],
        "changes": [_entry(pages, c) for c in analysis.changes if c.state is not State.BREAK],
        "breaks": [
            {
                **_entry(pages, change),
                "what": change.what_broke,
                "command": step_for_break(change).text if change.has_moved else None,
            }
            for change in analysis.in_state(State.BREAK)
        ],
        "failures": [
            {
                "name": series.case.name,
                "machine": pages.points.run(row).machine,
                "env": series.track.env_name,
                "commit": series.commit(series.newest).hash,
                "status": pages.points.condition(row).status,
                "why": pages.points.condition(row).why,
            }
            for series in analysis.failing
            for row in [series.rows[series.newest]]
        ],
        "unreadable": analysis.history.problems,
        "unmatched": analysis.unmatched,
    }
    pages.write("changes.json", json.dumps(document, indent=1, allow_nan=False) + "\n")


def _finding(pages: Pages, finding: HistoryFinding) -> dict[str, Any]:
    costs = (change.series.cost for change in finding.changes)
    return {
        "cases": finding.cases,
        "before": finding.before.hash,
        "after": finding.after.hash,
        "state": finding.state,
        "standing_ratio": finding.lead.standing_ratio,
        "kind": finding.lead.step.kind,
        "date": format_moment(finding.after.date),
        "subject": finding.after.subject,
        "machines": list(dict.fromkeys(change.machine for change in finding.changes)),
        "costs": list(dict.fromkeys(cost.name for cost in costs if cost)),
        "causes": to_document(finding.causes),
        "next_steps": [step.text for step in pages.next_steps.of(finding.changes)],
        "url": pages.chart_url(finding.lead.series, finding.lead.after),
    }


def _entry(pages: Pages, change: Change) -> dict[str, Any]:
    judgement, step = change.judgement, change.step
    return {
        "name": change.name,
        "machine": change.machine,
        "env": change.env_name,
        "branch": change.series.track.line.branch,
        "before": change.before.hash,
        "after": change.after.hash,
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "ratio": judgement.ratio,
        "ratio_ci": judgement.ratio_ci,
        "kind": step.kind,
        "state": change.state,
        "value_before": step.level_before.value,
        "value_after": step.level_after.value,
        "unit": change.series.benchmark.unit,
        "standing_ratio": change.standing_ratio,
        "labels": change.labels,
        "cost": change.series.cost and change.series.cost.name,
        "causes": to_document(change.causes),
        "kernels": [kernel._asdict() for kernel in change.kernels],
        "fixed_at": change.fixed_at and change.fixed_at.hash,
        "accepted": change.accepted and change.accepted.reason,
        "paired": change.confirmation and change.confirmation.verdict,
        "url": pages.chart_url(change.series, change.after, names_track=len(pages.tracks) > 1),
    }
