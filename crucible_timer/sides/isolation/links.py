"""The links by which a side sees files that its checkout does not hold."""

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.files import write_atomically

VARIABLE = "CRUCIBLE_LINKS"  # in a side's workers, the file that lists them


@dataclass(frozen=True)
class Links:
    """A side's links. Each gives the real file for a path from the repository's root."""

    own: dict[str, str] = field(default_factory=dict)  # they take the place of the commit's files
    shared: dict[str, str] = field(default_factory=dict)  # only where the commit has none

    @classmethod
    def read(cls, file: Path | str | None) -> "Links":
        is_there = file and Path(file).exists()
        return cls(**json.loads(Path(file or "").read_bytes())) if is_there else cls()

    def write(self, file: Path) -> None:
        write_atomically(file, json.dumps(vars(self)).encode())

    @property
    def all(self) -> dict[str, str]:
        return self.shared | self.own


def add_links(root: Path, links: Mapping[str, str]) -> None:
    """Make the links that are missing, but never through another link, which may lead outside."""
    for name, source in links.items():
        path = root / name
        if not os.path.lexists(path) and path.parent.resolve().is_relative_to(root.resolve()):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(source)
