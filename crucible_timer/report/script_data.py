"""What the pages' scripts load. These are scripts too, since `fetch` cannot read from file://."""

import base64
import json
from collections.abc import Iterator

import numpy as np

from crucible_timer.model.judgement import Verdict
from crucible_timer.present.words import verdict_word
from crucible_timer.report.changes import State
from crucible_timer.report.neighbours import OUTCOMES
from crucible_timer.report.pages import Pages
from crucible_timer.store.details import details_path

# All the raw samples of a long history would outgrow what a static host accepts.
MOST_SAMPLE_BYTES = 32 * 2**20


def write_script_data(pages: Pages) -> None:
    history = pages.analysis.history
    numbers = {hash_: number for number, hash_ in enumerate(history.commits)}
    document = {
        "commits": [[c.hash, c.date, c.subject] for c in history.commits.values()],
        "tracks": [
            {"title": track.title, "commits": [numbers[c.hash] for c in track.line.commits]}
            for track in pages.tracks
        ],
        "series": [
            [series.case.name, unit, pages.chart_url(series), _changes_in(unit)]
            for series in history.series
            for unit in [series.benchmark.unit]
        ],
        "conditions": [
            {
                "status": condition.status,
                "why": condition.why,
                "labels": condition.labels,
                "setup": condition.setup,
                "hasDetails": condition.has_details,
            }
            for condition in pages.points.conditions
        ],
        "outcomes": OUTCOMES,
        "runsWithSamples": list(_write_samples(pages)),
    }
    pages.write("data/history.js", f"const HISTORY = {json.dumps(document)};\n")


def _changes_in(unit: str) -> dict[str, str]:
    return {change: verdict_word(change, unit) for change in (Verdict.SLOWER, Verdict.FASTER)}


def _write_samples(pages: Pages) -> Iterator[int]:
    """Each details file as it is, for the browser to decompress. Yields the runs written."""
    room = MOST_SAMPLE_BYTES
    for number in _most_wanted_runs(pages):
        path = details_path(pages.points.runs[number].path)
        if path.is_file() and (size := path.stat().st_size) <= room:
            room -= size
            text = base64.b64encode(path.read_bytes()).decode()
            pages.write(f"data/samples-{number}.js", f'receiveSamples({number}, "{text}");\n')
            yield number


def _most_wanted_runs(pages: Pages) -> list[int]:
    """Each case's newest, both sides of the steps that await someone, then the latest commits."""
    analysis, points = pages.analysis, pages.points
    rows = [series.rows[series.newest] for series in analysis.history.series]
    for change in analysis.in_state(State.OPEN, State.UNPROVEN):
        rows += [change.series.rows[index] for index in (change.step.before, change.step.after)]
    by_date = sorted(range(len(points.runs)), key=lambda number: -points.runs[number].date)
    has_details = np.array([condition.has_details for condition in points.conditions])
    shown = set(np.unique(points.table["run"][has_details[points.table["condition"]]]).tolist())
    wanted = dict.fromkeys(points.table["run"][rows].tolist() + by_date)
    commits = analysis.history.commits
    return [run for run in wanted if run in shown and points.runs[run].commit in commits]
