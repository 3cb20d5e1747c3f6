"""The report for programs: changes.json, the feed, the badge and the CSV file."""

import json
from typing import Any

import numpy as np

from crucible_timer.model.codec import to_document
from crucible_timer.model.judgement import Verdict
from crucible_timer.report.changes import Change, State
from crucible_timer.report.formats import format_moment, writable
from crucible_timer.report.overview import what_broke
from crucible_timer.report.pages import Pages

FORMAT = 1
_MOST_FEED_ENTRIES = 200
_CSV_HEADER = "case,machine,env,branch,unit,commit,date,value,low,high,rounds,status,labels"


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
        "changes": [_entry(pages, c) for c in analysis.changes if c.state is not State.BREAK],
        "breaks": [
            {**_entry(pages, change), "what": what_broke(pages.points, change)}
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
    }
    pages.write("changes.json", json.dumps(document, indent=1, allow_nan=False) + "\n")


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
        "labels": change.labels,
        "cost": change.series.cost and change.series.cost.name,
        "causes": to_document(change.causes),
        "fixed_at": change.fixed_at and change.fixed_at.hash,
        "accepted": change.accepted and change.accepted.reason,
        "paired": change.confirmation and change.confirmation.verdict,
        "url": pages.chart_url(change.series, change.after),
    }


def write_csv(pages: Pages) -> None:
    """Joined by hand from pieces quoted once, as there can be a million rows."""
    points = pages.points
    commits = np.array([f"{run.commit},{format_moment(run.date)}" for run in points.runs], object)
    remarks = np.array(
        [f"{one.status},{_text('; '.join(one.labels))}" for one in points.conditions], object
    )
    with (pages.folder / "results.csv").open("w", encoding="utf-8", newline="") as file:
        file.write(f"{_CSV_HEADER}\n")
        for series in pages.analysis.history.series:
            track, table = series.track, points.table[series.rows]
            names = (track.machine, track.env_name, track.line.branch, series.benchmark.unit)
            start = ",".join(map(_text, (series.case.name, *names)))
            rows = zip(
                commits[table["run"]].tolist(),
                _numbers(table["value"], "%.12g"),
                _numbers(table["low"], "%.6g"),
                _numbers(table["high"], "%.6g"),
                map(str, table["round_count"].tolist()),
                remarks[table["condition"]].tolist(),
                strict=True,
            )
            file.write(f"{start}," + f"\n{start},".join(map(",".join, rows)) + "\n")


def _numbers(column: Any, form: str) -> list[str]:
    text = f"{form} " * len(column) % tuple(column.tolist())
    return text.replace("nan", "").split(" ")[:-1]


def _text(text: str) -> str:
    text = writable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\t\r\n') else text
