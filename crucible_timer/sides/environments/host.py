"""The Python whose packages an overlay borrows, and its files that could pass for a commit's."""

import functools
import importlib.metadata
import json
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from crucible_timer.errors import CrucibleError
from crucible_timer.git import find_commit, repository_root
from crucible_timer.model.codec import decode
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.environments import inspection

_OLDEST_PYTHON = (3, 11)
_START_TIMEOUT_S = 60


@dataclass(frozen=True)
class Host:
    """This Python, or another that a side names. Its packages are read, and never imported."""

    python: str
    version: str
    library: str  # where a venv of it keeps its packages
    path: tuple[str, ...]  # without the standard library
    site_dirs: tuple[str, ...]
    prefixes: tuple[str, ...]
    scripts: tuple[str, ...]

    @classmethod
    def this_python(cls) -> "Host":
        return decode(inspection.describe_python(), cls)

    @classmethod
    def ask(cls, python: str, environ: Mapping[str, str], folder: Path) -> "Host":
        try:
            done = subprocess.run(
                [python, "-c", Path(inspection.__file__).read_text()],
                env={**environ, "PYTHONSAFEPATH": "1"},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_START_TIMEOUT_S,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = error.strerror if isinstance(error, OSError) else "it did not answer"
            raise CrucibleError(f"cannot run the interpreter {python}: {why}") from error
        try:
            host = decode(json.loads(done.stdout.strip().rpartition(b"\n")[2]), cls)
        except ValueError as error:
            said = done.stderr.decode(errors="replace").strip().splitlines()[-3:]
            raise CrucibleError(
                "\n".join([f"{python} is not a working Python 3", *said])
            ) from error
        if tuple(map(int, host.version.split(".")[:2])) < _OLDEST_PYTHON:
            raise CrucibleError(f"{python} is Python {host.version}; a side needs 3.11 or later")
        return host

    @functools.cached_property
    def distributions(self) -> dict[str, importlib.metadata.Distribution]:
        return distributions_in(self.path)

    @functools.cached_property
    def packages(self) -> dict[str, str]:
        """The version of each distribution, by its name."""
        return {name: found.version for name, found in self.distributions.items()}

    def version_of(self, name: str) -> str | None:
        found = next(iter(self._named(name)), None)
        return found.version if found else None

    def entry_points(self, group: str) -> list[importlib.metadata.EntryPoint]:
        return [entry for entry in self._entry_points if entry.group == group]

    def copy_of(self, *distributions: str) -> tuple[frozenset[str], list[str]]:
        """Find the top-level modules of its own install of the project, and their RECORD files."""
        names: set[str] = set()
        records = []
        for found in (found for name in distributions for found in self._named(name)):
            files = found.files or ()
            names.update((found.read_text("top_level.txt") or "").split())
            names.update(file.parts[0].removesuffix(".py") for file in files)
            records += [str(Path(f.locate()).resolve()) for f in files if f.name == "RECORD"]
        return frozenset(n for n in names if n.isidentifier() and not n.startswith("__")), records

    def unmet(self, requirements: Iterable[str]) -> list[str]:
        return [text for text in requirements if not self._meets(text, "", None)]

    def meets_in_full(self, text: str) -> bool:
        """Whether it meets a requirement, and all that this depends on."""
        return self._meets(text, "", frozenset())

    def _meets(self, text: str, extra: str, above: frozenset[str] | None) -> bool:
        try:
            wanted = Requirement(text)
        except InvalidRequirement:
            return False
        short = ".".join(self.version.split(".")[:2])
        markers = {"extra": extra, "python_version": short, "python_full_version": self.version}
        if wanted.marker and not wanted.marker.evaluate(markers):
            return True
        found = next(iter(self._named(wanted.name)), None)
        if not (found and wanted.specifier.contains(found.version, prereleases=True)):
            return False
        if above is None or text in above:
            return True
        return all(
            self._meets(needed, one, above | {text})
            for needed in found.requires or ()
            for one in wanted.extras or [""]
        )

    def _named(self, name: str) -> Iterable[importlib.metadata.Distribution]:
        return importlib.metadata.distributions(name=name, path=list(self.path))

    @functools.cached_property
    def _entry_points(self) -> list[importlib.metadata.EntryPoint]:
        # Not by name, since reading each one's would delay the start by a tenth of a second.
        every = importlib.metadata.distributions(path=list(self.path))
        return [entry for found in every for entry in found.entry_points]


def distributions_in(path: Iterable[Path | str]) -> dict[str, importlib.metadata.Distribution]:
    """Find the distributions by canonical name. Of two with one name, the first is taken."""
    found = list(importlib.metadata.distributions(path=list(map(str, path))))
    return {canonicalize_name(name): one for one in reversed(found) if (name := one.name)}


def other_checkouts(recipe: Recipe) -> list[str]:
    """Find the checkout of the project in which the suite stands, where "repo" is a URL."""
    if not recipe.benchmark_dir.is_dir():
        return []
    try:
        root = repository_root(recipe.benchmark_dir)
    except CrucibleError:
        return []
    pushed = find_commit(root, "HEAD@{upstream}") or find_commit(root, "HEAD")
    is_the_project = pushed and find_commit(recipe.repo, pushed)
    return [str((root / recipe.subdir).resolve())] if is_the_project else []
