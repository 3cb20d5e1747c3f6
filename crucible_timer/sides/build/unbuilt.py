"""The parts of a commit that its build leaves out, and for which the host's copy could pass."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import VENDORED, declared_name, is_packaged, product_paths


@dataclass(frozen=True)
class Unbuilt:
    """The distributions and modules that a build leaves out.

    Each name has the folder that "repo_subdir" should be for it to be built.
    """

    distributions: dict[str, str] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)


def find_unbuilt(checkout: Path, subdir: str, project_name: str) -> Unbuilt:
    found, namesake = Unbuilt(), project_name.replace("-", "_")
    children = _own_folders(checkout / subdir)
    for folder in (*children, *(one for child in children for one in _own_folders(child))):
        where = os.path.relpath(folder, checkout)
        packages = {
            path.name
            for path in (*_own_folders(folder), *_own_folders(folder / "src"))
            if (path / "__init__.py").is_file()
        }
        try:
            name = (declared_name(folder) or project_name) if is_packaged(folder) else None
        except CrucibleError:  # such as a template of a pyproject.toml
            continue
        if name:
            found.distributions[name] = where
            found.modules.update(dict.fromkeys(packages, where))
        elif namesake in packages and not (folder / "__init__.py").exists():
            found.modules.setdefault(namesake, where)
    return found


def _own_folders(folder: Path) -> list[Path]:
    return [p for p in product_paths(folder) if p.is_dir() and not VENDORED.fullmatch(p.name)]
