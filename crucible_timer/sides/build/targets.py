"""One built commit, as it lies in an overlay's cache."""

import functools
import importlib.machinery
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json, write_atomically
from crucible_timer.model.codec import MismatchError, decode, encode
from crucible_timer.sides.build.patching import Manifest
from crucible_timer.sides.build.unbuilt import Unbuilt

_SUMMARY, _MANIFEST = "build.json", "manifest.json"


@dataclass(frozen=True)
class _Summary:
    unbuilt: Unbuilt
    made_in_place: Sequence[str]


class Target:
    """The folders of one build. What they hold can be asked once `save` has been called."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.packages = folder / "packages"  # the unpacked wheel, or a copy of the sources
        self.scripts = folder / "bin"
        self.caches = folder / "cache"
        self.checkout = folder / "checkout"  # where --build ran
        self.links_file = folder / "links.json"

    def save(
        self, unbuilt: Unbuilt, manifest: Manifest | None = None, made_in_place: Sequence[str] = ()
    ) -> None:
        """Record what the build has found out."""
        write_atomically(self.folder / _SUMMARY, encode(_Summary(unbuilt, made_in_place)).encode())
        if manifest:
            write_atomically(self.folder / _MANIFEST, encode(manifest).encode())

    def manifest(self) -> Manifest | None:
        """Read what another commit needs to reuse this build. A damaged file counts as none."""
        try:
            return decode(read_json(self.folder / _MANIFEST), Manifest)
        except (CrucibleError, MismatchError):
            return None

    @property
    def unbuilt(self) -> Unbuilt:
        return self._summary.unbuilt

    @property
    def made_in_place(self) -> dict[str, str]:
        """Where each file is that --build has written, by its path in the repository."""
        return {name: str(self.checkout / name) for name in self._summary.made_in_place}

    @property
    def distributions(self) -> list[str]:
        return [path.name.partition("-")[0] for path in self.packages.glob("*.dist-info")]

    @property
    def paths(self) -> list[Path]:
        """The folders to put on sys.path."""
        has_src = not self.distributions and (self.packages / "src").is_dir()
        return [self.packages, self.packages / "src"] if has_src else [self.packages]

    @functools.cached_property
    def modules(self) -> frozenset[str]:
        """The top-level modules that it provides."""
        suffixes = tuple(importlib.machinery.all_suffixes())
        names = frozenset(
            child.name.partition(".")[0]
            for path in self.paths
            for child in path.iterdir()
            if child.name.endswith(suffixes) or (child / "__init__.py").is_file()
        )
        return names - sys.stdlib_module_names

    @functools.cached_property
    def _summary(self) -> _Summary:
        return decode(read_json(self.folder / _SUMMARY), _Summary)
