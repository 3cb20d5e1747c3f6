"""A script with its arguments, or a run of pytest, and the files that it names."""

import io
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from crucible_timer.errors import CrucibleError
from crucible_timer.git import git_bytes, try_git
from crucible_timer.redaction import redact_arguments
from crucible_timer.sides.checkout import list_tree

Files = dict[PurePosixPath, bytes]

_OUTSIDE = PurePosixPath("outside")  # the place, in a copy, of a script from outside the repository


@dataclass(frozen=True)
class Script:
    """A script or a run of pytest. Its paths are relative to the repository's root."""

    is_pytest: bool
    folder: PurePosixPath  # in which it runs
    paths: tuple[PurePosixPath, ...]  # the script, or those that pytest may be given
    arguments: tuple[str, ...]
    outside: Path | None = None  # where the script is, if not in the repository
    module: str | None = None  # its name, if it is run as `python -m` would

    @classmethod
    def parse(cls, text: str, is_pytest: bool, start: Path, repo: Path) -> Self:
        """Parse a command line. `start` is the folder to which the text's paths are relative."""
        try:
            words = [text] if not is_pytest and os.path.isfile(start / text) else shlex.split(text)  # noqa: PTH113
        except ValueError as error:
            raise CrucibleError(f"{text!r:.80} cannot be split into words: {error}") from None
        folder = _inside(start, repo) or PurePosixPath()
        if is_pytest:
            # An absolute path would lead back to the working tree.
            words = [_from(start, word, repo) for word in words]
            named = (_inside(start / w.partition("::")[0], repo) for w in words if w[:1] != "-")
            return cls(True, folder, tuple(filter(None, named)), tuple(words))
        if words in ([], ["-m"]):
            raise CrucibleError(
                f'a script is "FILE [ARGS]" or "-m MODULE [ARGS]", and not {text!r}'
            )
        if words[0] == "-m":
            path, module = _module_file(words[1], start, repo)
            return cls(False, folder, (path,), tuple(words[2:]), module=module)
        file = start / words[0]
        inside = _inside(file, repo)
        path = inside or _OUTSIDE / file.name
        return cls(False, folder, (path,), tuple(words[1:]), None if inside else file)

    @property
    def title(self) -> str:
        """What the names of its cases begin with, unless they are tests."""
        name = "pytest" if self.is_pytest else dotted(self.paths[0])
        words = re.sub(r"[^\w =./:+-]", "_", " ".join(redact_arguments(self.arguments)))
        return f"{name}[{words}]" if words else name

    @property
    def import_root(self) -> PurePosixPath:
        """The folder that Python puts first on sys.path for a script."""
        return self.paths[0].parents[(self.module or "").count(".")]

    def __str__(self) -> str:
        name = "pytest" if self.is_pytest else str(self.paths[0])
        return shlex.join([name, *redact_arguments(self.arguments)])

    def files_in(self, repo: Path) -> dict[PurePosixPath, Path]:
        """List what it names, and the modules beside a script, in the working tree."""
        if self.outside:
            files = [self.outside, *self.outside.parent.glob("*.py")]
            return {_OUTSIDE / file.name: file for file in files if file.is_file()}
        files = [repo / path for path in self.paths]
        for folder in (repo / path for path in self._folders()):
            files += folder.rglob("*.py") if self.is_pytest else folder.glob("*.py")
        return {PurePosixPath(file.relative_to(repo)): file for file in files if file.is_file()}

    def files_now(self, repo: Path) -> Files:
        return {path: file.read_bytes() for path, file in self.files_in(repo).items()}

    def files_at(self, repo: Path, commit: str) -> Files:
        """Read its files at a commit, or in the working tree if the commit lacks them."""
        if not self.is_in(repo, commit):
            return self.files_now(repo)
        blobs = dict(self._listed(repo, commit))
        asked = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        answer = io.BytesIO(git_bytes(repo, "cat-file", "--batch=%(objectsize)", stdin=asked))
        return {path: answer.read(int(answer.readline()) + 1)[:-1] for path in blobs}

    def is_near(self, path: PurePosixPath) -> bool:
        """Whether it names this file, or the file is a module among its tests or beside it."""
        parents = path.parents if self.is_pytest else [path.parent]
        return path in self.paths or (
            path.suffix == ".py" and not self._folders().isdisjoint(parents)
        )

    def _listed(self, repo: Path, commit: str) -> Iterator[tuple[PurePosixPath, str]]:
        for path, entry in list_tree(repo, commit).items():
            if entry.kind == "blob" and self.is_near(path):
                yield path, entry.hash

    def _folders(self) -> set[PurePosixPath]:
        """Give the folders of its own modules.

        The root is not one: its modules are the project's.
        """
        folders = self.paths if self.is_pytest else [self.paths[0].parent]
        return {folder for folder in folders if folder.parts}

    def is_in(self, repo: Path, commit: str) -> bool:
        paths = () if self.outside else self.paths
        return any(try_git(repo, "rev-parse", "--verify", f"{commit}:./{path}") for path in paths)


def dotted(path: PurePosixPath) -> str:
    return ".".join(map(as_word, path.with_suffix("").parts))


def as_word(text: str) -> str:
    return re.sub(r"[^\w=+-]+", "_", text).strip("_")


def _module_file(module: str, start: Path, repo: Path) -> tuple[PurePosixPath, str]:
    """Find a module's path in the repository, and the name under which it runs."""
    if not all(part.isidentifier() for part in module.split(".")):
        raise CrucibleError(f"-m takes a module's name, such as perf.softmax, and not {module!r}")
    files = [
        (folder.joinpath(*name.split(".")).with_suffix(".py"), name)
        for folder in (start, repo, repo / "src")
        for name in (module, f"{module}.__main__")
    ]
    file, name = next((one for one in files if one[0].is_file()), files[0])
    if not (path := _inside(file, repo)):
        raise CrucibleError(f"the module {module} is not in the repository")
    return path, name


def _inside(path: Path, repo: Path) -> PurePosixPath | None:
    real = Path(os.path.realpath(path))
    return PurePosixPath(real.relative_to(repo)) if real.is_relative_to(repo) else None


def _from(start: Path, word: str, repo: Path) -> str:
    is_ours = word.startswith(os.sep) and _inside(Path(word), repo)
    return os.path.relpath(word, start) if is_ours else word
