"""What a build did with the project's files, which says what an edit of each can change."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from crucible_timer.files import temporary_folder
from crucible_timer.git import GitError, git
from crucible_timer.sides.build import tracer

# The host reads these too, where no tracer sees it.
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_BUILD_SCRIPTS = ("*.md", "*.rst", ".github", ".gitignore")


@dataclass
class BuildTrace:
    """The files that a build read or copied, and the programs that it ran.

    Paths are from the repository's root. Only Python is traced, and not what it starts.
    """

    read: set[str] = field(default_factory=set)
    copied: set[str] = field(default_factory=set)  # by the backend, on the way into the wheel
    named: set[str] = field(default_factory=set)  # the file names on its command lines

    @property
    def runs_programs(self) -> bool:
        return bool(self.named)

    def depends_on(self, path: str) -> bool:
        """Whether the file's content is known to reach more than a copy of itself."""
        name = PurePosixPath(path).name
        return path in self.read or name in self.named or name in _PACKAGING

    @contextlib.contextmanager
    def recording(self, checkout: Path) -> Iterator[dict[str, str]]:
        """Add to this trace whatever builds do in the block under the variables that it gives."""
        with temporary_folder() as folder, (folder / "trace").open("w+b") as log:
            try:
                yield {tracer.VARIABLE: json.dumps([str(checkout.resolve()), log.name])}
            finally:
                for line in os.fsdecode(log.read()).split("\0")[:-1]:
                    self._add(*line.split(" ", 1))

    def _add(self, kind: str, text: str) -> None:
        if kind == tracer.RAN:
            self.named.update(re.split(r"""[\s/=;&|<>()'"]+""", text))
        else:
            (self.copied if kind == tracer.COPIED else self.read).add(text)


def is_mentioned(repo: Path, commit: str, path: str) -> bool:
    """Whether a file that another program may read, such as a Makefile, names this one."""
    left_out = (*_NOT_BUILD_SCRIPTS, *(["*.py"] if path.endswith(".py") else []))
    places = [f":(exclude){pattern}" for pattern in left_out]
    try:
        git(repo, "grep", "--quiet", "-IF", "-e", PurePosixPath(path).name, commit, "--", *places)
    except GitError as error:
        return bool(error.stderr)  # it fails in silence only if nothing matches
    return True
