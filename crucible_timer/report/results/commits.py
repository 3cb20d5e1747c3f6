"""The order of the measured commits: from git where it knows them, by date where it does not."""

import bisect
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.git import git_bytes

STALE_DAYS = 30
_STALE_MS = STALE_DAYS * 86_400_000
_STALE_COMMITS = 3


class Placing(StrEnum):
    """What git knows of a commit's place."""

    ON_LINE = "on_line"  # on a branch's first-parent line
    OFF_LINE = "off_line"  # in the repository, but not on that line
    UNKNOWN = "unknown"  # the clone is shallow, the commit is gone, or there is no repository


@dataclass(frozen=True)
class Commit:
    """A measured commit."""

    hash: str
    date: int  # milliseconds since 1970
    subject: str = ""
    placing: Placing = Placing.UNKNOWN

    @property
    def short(self) -> str:
        return self.hash[:8]


@dataclass(frozen=True)
class BranchLine:
    """One branch's measured commits, oldest first."""

    branch: str
    commits: Sequence[Commit]
    depth: Mapping[str, int]  # of every commit on the first-parent line, measured or not

    @cached_property
    def places(self) -> dict[str, int]:
        return {commit.hash: place for place, commit in enumerate(self.commits)}

    @cached_property
    def first_parents(self) -> list[str]:
        return list(self.depth)

    def is_long_ago(self, place: int) -> bool:
        """Whether a commit is old, in measured commits as well as in days.

        A project may measure only its releases.
        """
        newer = [c for c in self.commits[place + 1 :] if c.placing is not Placing.OFF_LINE]
        is_far_behind = len(newer) >= _STALE_COMMITS
        return is_far_behind and newer[-1].date - self.commits[place].date > _STALE_MS


@dataclass(frozen=True)
class Span:
    """A range of commits: those after `before`, up to and including `after`."""

    before: Commit
    after: Commit
    line: BranchLine = field(compare=False)

    @property
    def count(self) -> int | None:
        """How many commits it holds, measured or not, where git can tell."""
        depth = self.line.depth
        if self.before.hash in depth and self.after.hash in depth:
            return depth[self.after.hash] - depth[self.before.hash]
        return None

    @cached_property
    def hashes(self) -> list[str]:
        """Its commits, oldest first, with the unmeasured ones where git knows them."""
        if self.count is None:
            return [commit.hash for commit in self._by_place()]
        first = self.line.depth[self.before.hash] + 1
        return self.line.first_parents[first : first + self.count]

    @cached_property
    def measured(self) -> list[Commit]:
        """Its commits that any machine measured.

        None if an end is off the line, as order is unknown.
        """
        if Placing.OFF_LINE in (self.before.placing, self.after.placing):
            return []
        return [commit for commit in self._by_place() if commit.placing is not Placing.OFF_LINE]

    def holds(self, prefix: str) -> bool:
        return any(hash_.startswith(prefix) for hash_ in self.hashes)

    def _by_place(self) -> Sequence[Commit]:
        places = self.line.places
        return self.line.commits[places[self.before.hash] + 1 : places[self.after.hash] + 1]


def order_commits(
    dates: Mapping[str, int], repo: Path, branches: Sequence[str]
) -> list[BranchLine]:
    """Put the measured commits in order, on a line for each branch.

    The first line also takes the commits that are on none. Each further one adds a commit.
    """
    subjects = subjects_of(repo, list(dates))
    depths: dict[str, dict[str, int]] = {}
    on_a_line: set[str] = set()
    for branch in branches:
        depth = _depths(repo, branch) or _depths(repo, f"origin/{branch}")
        if (depth.keys() & dates.keys()) - on_a_line:
            depths[branch] = depth
            on_a_line.update(depth)
    if not depths:
        depths["HEAD"] = _depths(repo, "HEAD")
        on_a_line.update(depths["HEAD"])

    def commit(hash_: str) -> Commit:
        elsewhere = Placing.OFF_LINE if hash_ in subjects else Placing.UNKNOWN
        placing = Placing.ON_LINE if hash_ in on_a_line else elsewhere
        return Commit(hash_, dates[hash_], subjects.get(hash_, ""), placing)

    strays = [commit(hash_) for hash_ in dates if hash_ not in on_a_line]
    lines = []
    for branch, depth in depths.items():
        measured = [commit(hash_) for hash_ in depth if hash_ in dates]
        lines.append(BranchLine(branch, _place_by_date(measured, strays), depth))
        strays = []
    return lines


def placing_notes(commits: Sequence[Commit]) -> list[str]:
    counts = Counter(commit.placing for commit in commits)
    notes = []
    if unknown := counts[Placing.UNKNOWN]:
        notes.append(
            f"{unknown:,} of {len(commits):,} commits are placed by date, because no repository "
            "here holds them. Write the report in a full clone (git fetch --unshallow) to get "
            "their order and subjects."
        )
        same_date = Counter(commit.date for commit in commits)
        if tied := sum(same_date[c.date] > 1 for c in commits if c.placing is Placing.UNKNOWN):
            notes.append(
                f"{tied:,} of those share their date with another: their order is a guess."
            )
    if off_line := counts[Placing.OFF_LINE]:
        notes.append(
            f"{off_line:,} of {len(commits):,} commits are placed by date, because they are off "
            'the first-parent line. To follow their branch, add it to "branches" in the config.'
        )
    return notes


def _place_by_date(line: list[Commit], strays: list[Commit]) -> list[Commit]:
    # A rebase leaves dates out of order, and bisect needs them sorted.
    reached = list(itertools.accumulate((commit.date for commit in line), max))

    def place(stray: Commit) -> float:
        # On a tie, what a shallow clone lacks is older and a side branch is newer.
        search = bisect.bisect_left if stray.placing is Placing.UNKNOWN else bisect.bisect_right
        return search(reached, stray.date) - 0.5

    places = {commit: float(index) for index, commit in enumerate(line)}
    places |= {stray: place(stray) for stray in strays}
    return sorted(places, key=lambda commit: (places[commit], commit.date, commit.hash))


def _depths(repo: Path, branch: str) -> dict[str, int]:
    hashes = _git_or_nothing(
        repo, "rev-list", "--first-parent", "--reverse", "--end-of-options", branch, "--"
    )
    return {hash_: depth for depth, hash_ in enumerate(hashes.split())}


def subjects_of(repo: Path, hashes: list[str]) -> dict[str, str]:
    listing = _git_or_nothing(
        repo,
        *("rev-list", "--no-walk", "--ignore-missing", "--encoding=UTF-8", "--format=%x00%H %s"),
        "--stdin",
        stdin="".join(f"{hash_}\n" for hash_ in hashes),
    )
    entries = (entry.partition("\n")[0].partition(" ") for entry in listing.split("\0")[1:])
    return {hash_: subject for hash_, _, subject in entries}


def _git_or_nothing(repo: Path, *arguments: str, stdin: str = "") -> str:
    """git's output, or nothing where there is no git, no repository or no such branch."""
    try:
        offline = {"GIT_NO_LAZY_FETCH": "1"}
        printed = git_bytes(repo, *arguments, stdin=stdin.encode(), environ=offline)
    except (CrucibleError, OSError, ValueError):
        return ""
    return printed.decode(errors="replace")
