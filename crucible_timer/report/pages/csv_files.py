"""Every result as a row of CSV. A long history's older rows go into files that never change."""

import gzip
from collections.abc import Iterator
from typing import Any

import numpy as np

from crucible_timer.report.pages.formats import format_moment, writable
from crucible_timer.report.pages.shared import Pages
from crucible_timer.report.results.history import Series

MOST_ROWS = 100_000  # about 20 MB
COMMITS_IN_A_FILE = 100
_HEADER = "case,machine,env,branch,unit,commit,date,value,low,high,rounds,status,labels\n"


def older_files(pages: Pages) -> list[str]:
    """The files of older rows, oldest first. There are none while results.csv can hold all."""
    series = _own_series(pages)
    if sum(len(one.rows) for one in series) <= MOST_ROWS:
        return []
    count = max(int(one.places[-1]) for one in series) // COMMITS_IN_A_FILE
    return [f"csv/{number:04}.csv.gz" for number in range(count)]


def write_csv(pages: Pages) -> None:
    rows, older = _Rows(pages), older_files(pages)
    for number, url in enumerate(older):
        text = "".join(rows.between(number * COMMITS_IN_A_FILE, (number + 1) * COMMITS_IN_A_FILE))
        pages.write(url, gzip.compress(text.encode(), 1, mtime=0))
    with (pages.folder / "results.csv").open("w", encoding="utf-8", newline="") as file:
        file.writelines(rows.between(len(older) * COMMITS_IN_A_FILE, np.inf))


def _own_series(pages: Pages) -> list[Series]:
    """The series less the further costs, since a reader takes each row for a case."""
    return [series for series in pages.analysis.history.series if not series.cost]


class _Rows:
    """Makes the CSV's rows, from pieces that are quoted once, as there can be a million."""

    def __init__(self, pages: Pages) -> None:
        self._series, self._points = _own_series(pages), pages.points
        runs, conditions = pages.points.runs, pages.points.conditions
        self._commits = np.array([f"{r.commit},{format_moment(r.date)}" for r in runs], object)
        self._remarks = np.array(
            [f"{one.status},{_text('; '.join(one.labels))}" for one in conditions], object
        )

    def between(self, first: float, stop: float) -> Iterator[str]:
        """The header, and the results at these places on their lines."""
        yield _HEADER
        for series in self._series:
            is_in = (series.places >= first) & (series.places < stop)
            table = self._points.as_shown(series.rows[is_in])
            if not len(table):
                continue
            track = series.track
            names = (track.machine, track.env_name, track.line.branch, series.benchmark.unit)
            start = ",".join(map(_text, (series.case.name, *names)))
            rows = zip(
                self._commits[table["run"]].tolist(),
                _numbers(table["value"], "%.12g"),
                _numbers(table["low"], "%.6g"),
                _numbers(table["high"], "%.6g"),
                map(str, table["round_count"].tolist()),
                self._remarks[table["condition"]].tolist(),
                strict=True,
            )
            yield f"{start}," + f"\n{start},".join(map(",".join, rows)) + "\n"


def _numbers(column: Any, form: str) -> list[str]:
    text = f"{form} " * len(column) % tuple(column.tolist())
    return text.replace("nan", "").split(" ")[:-1]


def _text(text: str) -> str:
    text = writable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\t\r\n') else text
