"""Which commits a sweep measures, and in what order."""

import itertools
import math
import shlex
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text
from crucible_timer.git import GitError, cure_if_shallow, git, resolve_commit
from crucible_timer.store.asv_file import read_asv_file
from crucible_timer.store.runs import results_files
from crucible_timer.store.unfinished import unfinished_commits
from crucible_timer.workflows.commit_run import MOST_IN_A_RUN
from crucible_timer.workflows.projects.project import Project

_Item = TypeVar("_Item")


def coarse_to_fine(items: Sequence[_Item]) -> list[_Item]:
    """Order the items: both ends, then the middle, then the halves' middles, and so on."""
    order = list(items[:1]) + list(items[1:][-1:])
    gaps = deque([(0, len(items) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            order.append(items[middle])
            gaps += [(low, middle), (middle, high)]
    return order


def in_runs(commits: Sequence[str]) -> list[Sequence[str]]:
    """Split commits into runs.

    Each end comes alone, which soon shows what cases cost. Runs of the rest follow, coarse to fine.
    """
    inner, ends = commits[1:-1], dict.fromkeys([*commits[:1], *commits[-1:]])
    count = math.ceil(len(inner) / MOST_IN_A_RUN)
    runs = [inner[n * len(inner) // count : (n + 1) * len(inner) // count] for n in range(count)]
    return [*([end] for end in ends), *coarse_to_fine([(), *runs, ()])[2:]]


def select_commits(project: Project, spec: str) -> list[str]:
    """List the commits that `asv run` would take, the newest first."""
    repo = project.repo
    if spec == "ALL":
        return _newer_than(project, set())
    if spec == "NEW":
        return _newer_than(project, _measured(project) - unfinished_commits(project.results_dir))
    if spec == "EXISTING":
        asked = "".join(f"{commit}\n" for commit in _measured(project))
        return git(
            repo, "rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=asked
        ).split()
    if spec == "TAGS":
        return git(repo, "rev-list", "--no-walk", "--tags").split()
    if spec == "HEAD":
        return [resolve_commit(repo, "HEAD")]
    if (file := spec.removeprefix("HASHFILE:")) != spec:
        names = (sys.stdin.read() if file == "-" else read_text(Path(file))).split()
        return list(dict.fromkeys(resolve_commit(repo, name) for name in names))
    try:
        return git(repo, "rev-list", "--first-parent", *shlex.split(spec), "--").split()
    except (GitError, ValueError) as error:
        cure = cure_if_shallow(repo) or "write it as A..B, ALL or NEW"
        raise CrucibleError(
            f"{spec!r} is no range of commits ({str(error).splitlines()[0]}); {cure}"
        ) from error


def _newer_than(project: Project, measured: set[str]) -> list[str]:
    commits: list[str] = []
    for branch in project.branches:
        tip = resolve_commit(project.repo, branch or "HEAD")
        line = git(project.repo, "rev-list", "--first-parent", tip).split()
        commits += itertools.takewhile(lambda commit: commit not in measured, line)
    return list(dict.fromkeys(commits))


def _measured(project: Project) -> set[str]:
    return {read_asv_file(path).commit for path in results_files(project.results_dir)}
