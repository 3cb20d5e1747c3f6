"""The checkout in which a build runs, kept so that a compiled project's next build can be short.

A build system's own idea of what is up to date is not trusted: setuptools, for one, overlooks
headers. Its leftovers are used only for edits that are plainly safe, and the outcome is checked.
"""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from crucible_timer.sides.build.build_trace import BuildTrace, is_included, is_mentioned
from crucible_timer.sides.build.hints import read_note, write_note
from crucible_timer.sides.build.key import SOURCE_SUFFIXES, BuildKey
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.unbuilt import Unbuilt, find_unbuilt
from crucible_timer.sides.checkout import SYMLINK_MODE, check_out, move_to

_OBJECT_SUFFIXES = (".o", ".obj")
_LINKED = re.compile(r".*\.(a|dylib|so(\.\d+)*)")
# No compiler reads these, unless something names them.
_OTHER_SUFFIXES = (
    *(".py", ".pyi", ".ipynb", ".json", ".jsonl", ".csv", ".txt", ".md", ".yaml", ".yml"),
    *(".html", ".png", ".svg", ".pdf", ".pt", ".npy", ".log", ".out"),
)


@dataclass
class _Leftovers:
    key: BuildKey  # of the last build that worked
    trace: BuildTrace  # of every build since the checkout was new
    shipped: set[str]  # libraries that came with the commit
    unsettled: set[str] = field(default_factory=set)  # edited for a later build, which failed


class Workshop:
    """Call `resume` or `start_afresh`, build, and then `keep`."""

    def __init__(self, folder: Path, recipe: Recipe, commit: str, key: BuildKey) -> None:
        self.folder, self._recipe, self._commit, self._key = folder, recipe, commit, key
        self._note = folder.with_suffix(".json")
        self._left = _Leftovers(key, BuildTrace(), set())
        self.unbuilt = Unbuilt()
        self._edited: set[str] = set()
        self._objects: dict[Path, int] = {}

    @property
    def trace(self) -> BuildTrace:
        return self._left.trace

    def start_afresh(self, without: Collection[str] = ()) -> None:
        self._note.unlink(missing_ok=True)
        if self._recipe.check_out:
            self._recipe.check_out(str(self.folder), self._commit)
        else:
            check_out(self._recipe.repo, self._commit, self.folder, without)
        self._left, self._edited = _Leftovers(self._key, BuildTrace(), self._libraries()), set()
        self.unbuilt = find_unbuilt(self.folder, self._recipe.subdir, self._recipe.name)

    def resume(self) -> bool:
        """Bring the last build's checkout to this commit, if its leftovers can be used."""
        left = read_note(self._note, _Leftovers) if self._key.compiles else None
        if not (left and left.key.method == self._key.method and self.folder.is_dir()):
            return False
        old, new = left.key.inputs, self._key.inputs
        self._left = left
        self._edited = left.unsettled | {p for p in old | new if old.get(p) != new.get(p)}
        if not all(map(self._is_safe, self._edited)):
            return False
        self._note.unlink()  # a build that is killed may leave half an object file
        if self._sources():  # so that whatever holds their code is linked again
            for name in self._libraries() - left.shipped:
                (self.folder / name).unlink()
        move_to(self._recipe.repo, self._commit, self.folder)
        for path in self._edited:
            (self.folder / path).touch()
        self._objects = self._object_times()
        self.unbuilt = find_unbuilt(self.folder, self._recipe.subdir, self._recipe.name)
        return True

    def is_up_to_date(self, target: Path) -> bool:
        """Whether a resumed build compiled or copied each edit, and used none in other ways."""
        for edited in self._edited:
            parts = PurePosixPath(edited).parts
            places = (target.joinpath(*parts[start:]) for start in range(len(parts)))
            copy = next(filter(Path.is_file, places), None)
            if copy and copy.read_bytes() != (self.folder / edited).read_bytes():
                return False
        times = self._object_times()
        for path in map(PurePosixPath, self._sources()):
            own = [one for one in times if one.stem in (path.stem, path.name)]
            if not own or any(times[one] == self._objects.get(one) for one in own):
                return False
        return not any(path in self.trace.read for path in self._edited) and not any(
            map(self.trace.depends_on, self._edited - self._sources())
        )

    def is_the_edit_s_fault(self, output: str) -> bool:
        """Whether a compiler's error is at a line of an edited source."""
        names = (re.escape(PurePosixPath(path).name) for path in self._sources())
        return any(re.search(rf"\b{name}[:(]\d+.*\berror\b", output) for name in names)

    def keep(self, *, worked: bool) -> None:
        if worked:
            self._left.key = self._key
        self._left.unsettled = set() if worked else self._edited
        if self._key.compiles:
            write_note(self._note, self._left)

    def _is_safe(self, path: str) -> bool:
        repo, entry = self._recipe.repo, self._key.inputs.get(path)
        if entry is None or entry.mode == SYMLINK_MODE or path in self.trace.read:
            return False  # the copy of a file that is gone would still be packed
        if path.endswith(SOURCE_SUFFIXES):
            return not is_included(repo, self._commit, path)
        return (
            path.endswith(_OTHER_SUFFIXES)
            and not PurePosixPath(path).name.startswith(("CMake", "meson"))
            and not self.trace.depends_on(path)
            and not is_mentioned(repo, self._commit, path)
        )

    def _sources(self) -> set[str]:
        return {path for path in self._edited if path.endswith(SOURCE_SUFFIXES)}

    def _libraries(self) -> set[str]:
        found = self.folder.rglob("*") if self._key.compiles else ()
        linked = (path for path in found if _LINKED.fullmatch(path.name) and not path.is_dir())
        return {str(path.relative_to(self.folder)) for path in linked}

    def _object_times(self) -> dict[Path, int]:
        found = (path for suffix in _OBJECT_SUFFIXES for path in self.folder.rglob(f"*{suffix}"))
        return {path: path.lstat().st_mtime_ns for path in found}


@contextlib.contextmanager
def open_workshop(home: Path, recipe: Recipe, commit: str, key: BuildKey) -> Iterator[Workshop]:
    """There is a second one for builds that may run beside another."""
    folder = home / "project"
    try:
        held = FileLock(f"{folder}.lock").acquire(blocking=key.builds_alone)
    except Timeout:
        folder = home / "project-2"
        held = FileLock(f"{folder}.lock").acquire()
    with held:
        yield Workshop(folder, recipe, commit, key)
