"""Gives ordered dates to commits that were made within one second, as by a rebase.

Without the repository, a report has only the dates to tell which commit came first.
"""

import itertools
from pathlib import Path
from typing import Any

from asv.plugins.git import Git

from crucible_timer.git import git


def install() -> None:
    Git.get_date = _date_ms


def _date_ms(repo: Any, commit: str) -> int:
    """The author's date, plus a millisecond for each direct ancestor that shares it."""
    listing = ("rev-list", "--first-parent", "--max-count=1000", "--format=%at", commit, "--")
    own, *earlier = git(Path(repo._path), *listing).splitlines()[1::2]
    return int(own) * 1000 + sum(1 for _ in itertools.takewhile(own.__eq__, earlier))
