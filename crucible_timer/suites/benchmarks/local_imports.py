"""Inside a worker: a benchmark's imports from `test/` or `utils.py`, which no build holds."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path

from crucible_timer.suites.copies import Copies, current_commit, spec_in
from crucible_timer.timing import source_lines

# Not any name: a package that the build has lost must fail to import.
_HELPER = re.compile(r"tests?|testing|bench\w*|examples?|scripts|tools|\w*(utils?|helpers?|common)")


@dataclass(frozen=True)
class HelperFinder:
    """Imports helper modules from the commit's own copy, since one may hold what is timed."""

    copies: Copies
    benchmark_dir: Path

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if path is not None or name in sys.stdlib_module_names or name == self.benchmark_dir.name:
            return None
        repo, commit = self.copies.repo, current_commit()
        for folder in self._folders(name):
            if spec_in(repo / folder, name):
                root = self.copies.open(commit, {}) if commit else repo
                if spec := spec_in(root / folder, name):
                    return spec
                raise ModuleNotFoundError(
                    f"No module named {name!r} at this commit; a helper that every commit needs "
                    f"belongs in {self.benchmark_dir.name}/",
                    name=name,
                )
        return None

    def _folders(self, name: str) -> Iterator[Path]:
        """List the helpers' folders on sys.path and then the root, relative to the repository."""
        repo = self.copies.repo
        ours = self.benchmark_dir, self.copies.cache.root.parent
        for entry in map(os.path.normpath, sys.path):
            if entry.startswith(f"{repo}{os.sep}") and "site-packages" not in entry:
                folder = Path(entry).relative_to(repo)
                if _HELPER.fullmatch(folder.parts[0]) and not any(
                    map(Path(entry).is_relative_to, ours)
                ):
                    yield folder
        if _HELPER.fullmatch(name) and (name == "test" or name not in source_lines.project_modules):
            yield Path()
