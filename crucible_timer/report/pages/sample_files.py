"""The raw samples and the records behind a commit's points, which a page loads when asked."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.present.records import describe_profile
from crucible_timer.report.pages.formats import digest, pack
from crucible_timer.report.pages.shared import Pages
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.tracks import Track
from crucible_timer.store.excerpts import Excerpts

# All the raw samples of a long history would outgrow what a static host accepts. This much goes
# to the latest commits, and as much again to the two sides of older steps.
MOST_SAMPLE_BYTES = 4 * 2**20
MOST_COMMITS_BESIDE_STEPS = 200  # each means decompressing a whole details file

_Place = tuple[Track, int]


def track_id(track: Track) -> str:
    return digest(track.key)[:8]


def write_sample_files(pages: Pages) -> list[str]:
    """Write as many of the files as there is room for, and give their names."""
    owners = [series for series in pages.analysis.history.series if not series.cost]
    written: dict[_Place, str] = {}
    for wanted in (_latest(owners), _beside_steps(pages, owners)):
        room = MOST_SAMPLE_BYTES
        for (track, place), cases in wanted:
            if room <= 0:
                break
            if (track, place) not in written and (found := _excerpts(pages, place, cases)):
                name = f"{track.line.commits[place].hash[:12]}-{track_id(track)}"
                text = f'receiveSamples("{name}", {json.dumps(found)});\n'
                pages.write(f"data/samples/{name}.js", text)
                written[track, place] = name
                room -= len(text)
    return list(written.values())


def _latest(owners: list[Series]) -> Iterator[tuple[_Place, list[Series]]]:
    """Every measured commit of each track, beginning with each case's newest."""
    on_track = defaultdict(list)
    for series in owners:
        on_track[series.track].append(series)
    newest = {(series.track, int(series.places[series.newest])) for series in owners}
    places = [(track, place) for track in on_track for place in range(len(track.line.commits))]
    places.sort(key=lambda one: (one not in newest, -one[0].line.commits[one[1]].date))
    return ((place, on_track[place[0]]) for place in places)


def _beside_steps(pages: Pages, owners: list[Series]) -> Iterable[tuple[_Place, list[Series]]]:
    """The commits on both sides of each step, in the overview's order."""
    by_case = {(series.track, series.case): series for series in owners}
    wanted: dict[_Place, list[Series]] = defaultdict(list)
    for change in (change for finding in pages.analysis.findings for change in finding.changes):
        series = change.series
        for index in (change.step.before, change.step.after) if change.has_moved else ():
            owner = by_case[series.track, series.owner]
            wanted[series.track, int(series.places[index])].append(owner)
    return islice(wanted.items(), MOST_COMMITS_BESIDE_STEPS)


def _excerpts(pages: Pages, place: int, cases: list[Series]) -> dict[str, Any]:
    rows_by_file = defaultdict(list)
    for series in dict.fromkeys(cases):
        index = min(int(series.places.searchsorted(place)), len(series.places) - 1)
        row = series.rows[index]
        if series.places[index] == place and pages.points.condition(row).has_details:
            rows_by_file[pages.points.run(row).path].append(series.case.name)
    found: dict[str, Any] = {}
    for path, names in rows_by_file.items():
        try:
            excerpts = Excerpts(path)
            found |= {name: _excerpt(excerpts, name) for name in names}
        except CrucibleError:  # the page says that the samples are missing
            continue
    return found


def _excerpt(excerpts: Excerpts, name: str) -> dict[str, Any]:
    rounds, profile = excerpts.samples(name), excerpts.profile(name)
    return {
        "counts": list(map(len, rounds)),
        "samples": pack(np.fromiter(chain.from_iterable(rounds), float)),
        "record": describe_profile(profile) if profile else [],
    }
