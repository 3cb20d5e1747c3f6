"""What a page's search knows of each row, beside what the row shows."""

from collections.abc import Iterable
from pathlib import Path

from crucible_timer.report.pages.formats import format_moment
from crucible_timer.report.results.commits import Commit, Span, subjects_of
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.points import Points


def dates_and_versions(points: Points, series: Series, index: int, *commits: Commit) -> str:
    """One result's dates and versions.

    A package's name would match every row, so it is left out.
    """
    row = series.rows[index]
    facts = points.condition(row).facts
    versions = [facts.context.driver or "", *facts.context.versions.values()] if facts else []
    days = [format_moment(commit.date)[:10] for commit in (series.commit(index), *commits)]
    return " ".join(dict.fromkeys([*days, *versions]))


def range_key(span: Span) -> str:
    return f"{span.before.short}..{span.after.short}"


def commits_in_ranges(spans: Iterable[Span], repo: Path) -> dict[str, object]:
    """Every commit of these ranges, measured or not: its subject, and the ranges that hold it."""
    hashes = {range_key(span): span.hashes for span in set(spans)}
    distinct = sorted({hash_ for some in hashes.values() for hash_ in some})
    subjects = subjects_of(repo, distinct)
    numbers = {hash_: number for number, hash_ in enumerate(distinct)}
    return {
        "commits": [[hash_, subjects.get(hash_, "")] for hash_ in distinct],
        "ranges": {key: [numbers[hash_] for hash_ in some] for key, some in hashes.items()},
    }
