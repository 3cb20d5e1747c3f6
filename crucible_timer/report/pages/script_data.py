"""What the pages' scripts load. These are scripts too, since `fetch` cannot read from file://."""

import json
from typing import Any

from crucible_timer.model.judgement import Verdict
from crucible_timer.present.words import verdict_word
from crucible_timer.report.analysis.neighbours import OUTCOMES, tabled_series
from crucible_timer.report.pages.sample_files import track_id, write_sample_files
from crucible_timer.report.pages.shared import Pages
from crucible_timer.report.results.points import Condition
from crucible_timer.report.results.tracks import Track


def write_script_data(pages: Pages) -> None:
    history = pages.analysis.history
    numbers = {hash_: number for number, hash_ in enumerate(history.commits)}
    document = {
        "commits": [[c.hash, c.date, c.subject] for c in history.commits.values()],
        "commitUrl": pages.analysis.project.commit_url,
        "tracks": [
            {**_track(track), "commits": [numbers[c.hash] for c in track.line.commits]}
            for track in pages.tracks
        ],
        "series": [
            [pages.case_labels.of(series), unit, pages.chart_url(series), _changes_in(unit)]
            for series in tabled_series(pages.analysis)
            for unit in [series.benchmark.unit]
        ],
        "conditions": [_condition(condition) for condition in pages.points.conditions],
        "outcomes": OUTCOMES,
        "sampleFiles": write_sample_files(pages),
    }
    pages.write("data/history.js", f"const HISTORY = {json.dumps(document)};\n")


def _track(track: Track) -> dict[str, Any]:
    return {
        "id": track_id(track),
        "key": track.key,
        "aliases": track.aliases,
        "label": track.label,
        "since": track.since,
    }


def _condition(condition: Condition) -> dict[str, Any]:
    facts = condition.facts
    return {
        "status": condition.status,
        "why": condition.why,
        "labels": condition.labels,
        "setup": condition.setup,
        "bytesMoved": facts and facts.bytes_moved,
        "flops": facts and facts.flops,
        "peakBytesPerS": condition.peak_bytes_per_s,
    }


def _changes_in(unit: str) -> dict[str, str]:
    return {change: verdict_word(change, unit) for change in (Verdict.SLOWER, Verdict.FASTER)}
