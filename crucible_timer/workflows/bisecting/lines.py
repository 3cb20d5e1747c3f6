"""What `bisect` searches: a line of commits, or of one package's releases."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from crucible_timer.errors import CrucibleError
from crucible_timer.git import GitError, commits_between, git, is_bare, resolve_commit
from crucible_timer.model.environment import Contrast, Variation
from crucible_timer.sides.environments.installer import PipError
from crucible_timer.sides.environments.varied import pip_for
from crucible_timer.sides.side import BuildTimeoutError, Environment, MissingToolsError, Side
from crucible_timer.workflows.paired.varied_sides import (
    contrast_of,
    overlay_of,
    side_in,
    verify_imports,
)
from crucible_timer.workflows.projects.project import Project


@dataclass(frozen=True)
class Suspect:
    """A commit or a release that may have caused a slowdown."""

    name: str  # a commit's hash, or a version
    subject: str = ""
    merged: str | None = None  # of a merge, the parent that the search did not go through


class SearchLine(Protocol):
    """An ordered range of versions, each of which can be measured."""

    names: list[str]  # from GOOD to BAD
    package: str | None
    skippable_errors: tuple[type[CrucibleError], ...]

    def side(self, environment: Environment, position: int) -> Side: ...

    def contrast(self, environment: Environment, base: int, head: int) -> Contrast | None: ...

    def suspects(self, before: int, after: int) -> tuple[Suspect, ...]:
        """The versions after `before`, up to and including `after`."""


class Commits:
    """The commits from GOOD to BAD."""

    package: str | None = None
    # Such as a submodule's commit that has been lost.
    skippable_errors: tuple[type[CrucibleError], ...] = (
        GitError,
        MissingToolsError,
        BuildTimeoutError,
    )

    def __init__(self, repo: Path, good: str, bad: str) -> None:
        self._repo = repo
        self.names = commits_between(repo, resolve_commit(repo, good), resolve_commit(repo, bad))

    def side(self, environment: Environment, position: int) -> Side:
        return Side(environment, self.names[position])

    def contrast(self, environment: Environment, base: int, head: int) -> None:
        return None

    def suspects(self, before: int, after: int) -> tuple[Suspect, ...]:
        line = self.names[before : after + 1]
        options = "-z", "--format=%H %P%n%s", "--ancestry-path", "--no-show-signature"
        listed = git(self._repo, "log", *options, f"{line[0]}..{line[-1]}", "--")
        entries = dict(entry.split(" ", 1) for entry in listed.split("\0")[:-1])
        suspects = []
        for previous, commit in pairwise(line):
            parents, _, subject = entries[commit].partition("\n")
            others = (parent for parent in parents.split() if parent != previous)
            suspects.append(Suspect(commit, subject, next(others, None)))
        return tuple(suspects)


class Releases:
    """The working tree with each release that pip lists for this Python, in version order."""

    skippable_errors: tuple[type[CrucibleError], ...] = (CrucibleError,)

    def __init__(self, project: Project, package: str, good: str, bad: str, folder: Path) -> None:
        self.package: str | None = package
        self._engine, self._folder, repo = project.engine, folder, project.repo
        self._sides: dict[tuple[Environment, int], Side] = {}
        first, last = _version(good), _version(bad)
        if first >= last:
            raise CrucibleError(f"GOOD must be the older release, but {good} is not before {bad}")
        pip = pip_for(overlay_of(project.environments[0]), Variation(folder=folder))
        try:
            name = canonicalize_name(package, validate=True)
            listed = pip.releases(name, first.is_prerelease or last.is_prerelease)
        except InvalidName:
            raise CrucibleError(f"--package takes a package's name, and not {package!r}") from None
        except PipError as error:
            raise CrucibleError(f"cannot list {package}'s releases; pip says\n{error}") from error
        # To pip, 2.11.0+cu128 is a 2.11.0.
        public = {Version(_version(text).public) for text in listed}
        between = sorted(one for one in public if first < one < Version(last.public))
        self.names = [str(one) for one in (first, *between, last)]
        self._commit = resolve_commit(repo, "HEAD") if is_bare(repo) else project.working_tree()

    def side(self, environment: Environment, position: int) -> Side:
        if (environment, position) not in self._sides:
            label = f"{self.package} {self.names[position]}"
            side = side_in(environment, self._commit, self._variation(position), label)
            self._engine.prepare([side])
            verify_imports(self._engine, side)
            self._sides[environment, position] = side
        return self._sides[environment, position]

    def contrast(self, environment: Environment, base: int, head: int) -> Contrast:
        variations = self._variation(base), self._variation(head)
        return contrast_of(self.side(environment, base), self.side(environment, head), variations)

    def suspects(self, before: int, after: int) -> tuple[Suspect, ...]:
        return tuple(map(Suspect, self.names[before + 1 : after + 1]))

    def _variation(self, position: int) -> Variation:
        return Variation((f"{self.package}=={self.names[position]}",), folder=self._folder)


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise CrucibleError(f"with --package, {text!r} must be a version such as 3.6.0") from None
