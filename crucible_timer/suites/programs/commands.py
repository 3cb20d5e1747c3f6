"""A shell command, and how the paths in it lead into a commit's copy."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from crucible_timer.errors import CrucibleError
from crucible_timer.redaction import redact
from crucible_timer.suites.scripts.script import Files, Script

_WORD = re.compile(r""""[^"]*"|'[^']*'|[^\s=;&|<>()'":]+""")


@dataclass(frozen=True)
class Command:
    text: str
    repo: Path
    folder: PurePosixPath  # in which it runs, from the repository's root
    script: tuple[str, Sequence[str]] | None = None  # its title and "timers", if it runs a script

    @classmethod
    def parse(cls, text: str, start: Path, repo: Path) -> Self:
        if not text.strip() or "\0" in text:
            raise CrucibleError(f'a command is "CMD [ARGS]", and not {text!r}')
        folder = start.relative_to(repo) if start.is_relative_to(repo) else ""
        return cls(text.strip(), repo, PurePosixPath(folder))

    @classmethod
    def running(cls, script: Script, repo: Path, timers: Sequence[str]) -> Self:
        file = str(script.outside or repo / script.paths[0])
        module = script.module and script.module.removesuffix(".__main__")
        words = ["python", *(["-m", module] if module else [file]), *script.arguments]
        path = f"PYTHONPATH=$PYTHONPATH:{shlex.quote(str(repo))}"  # as a script has it
        path += f":{shlex.quote(str(repo / script.import_root))}" if module else ""
        return cls(f"{path} {shlex.join(words)}", repo, script.folder, (script.title, timers))

    @property
    def title(self) -> str:
        return " ".join(redact(self.text).split())

    def within(self, root: Path) -> str:
        """Rewrite the command to use the side's Python, and its copy for the working tree."""

        def moved(found: re.Match[str]) -> str:
            word = found[0].strip("'\"")
            path = Path(os.path.normpath(self.repo / self.folder / word))
            if os.sep not in word or not os.path.lexists(path):
                return found[0]
            if path.parent == Path(sys.executable).parent:
                return shlex.quote(path.name)
            if not path.is_relative_to(self.repo):
                return shlex.quote(str(path)) if word.startswith("..") else found[0]
            in_copy = root / path.relative_to(self.repo)
            is_moved = os.path.isabs(word) and (in_copy.exists() or path.suffix == ".py")  # noqa: PTH117
            return shlex.quote(str(in_copy)) if is_moved else found[0]

        return _WORD.sub(moved, self.text)

    def scripts(self) -> list[Script]:
        """The working tree's scripts that it names."""
        words = (word.strip("'\"") for word in _WORD.findall(self.text))
        paths = (Path(os.path.normpath(self.repo / self.folder / word)) for word in words)
        return [
            Script(False, self.folder, (PurePosixPath(path.relative_to(self.repo)),), ())
            for path in paths
            if path.suffix in (".py", ".sh") and path.is_relative_to(self.repo)
        ]

    def lacking_at(self, commit: str) -> Files:
        """Read the working tree's version of those of its scripts that the commit lacks."""
        lacking = [one for one in self.scripts() if not one.is_in(self.repo, commit)]
        return {path: data for one in lacking for path, data in one.files_now(self.repo).items()}
