"""What an overlay borrows from this Python, and which of its files could pass for a commit's."""

import functools
import importlib.metadata
import os
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from crucible_timer.errors import CrucibleError
from crucible_timer.git import find_commit, repository_root
from crucible_timer.sides.recipe import Recipe


def describe_host(working_tree: Path, not_the_project: Iterable[Path]) -> dict[str, Any]:
    """For the guard that runs inside the overlay."""
    folders = [Path(entry).resolve() for entry in sys.path if Path(entry).is_absolute()]
    known = {Path(p).resolve() for p in (*site.getsitepackages(), site.getusersitepackages())}
    sites = [p for p in folders if p.is_dir() and (p in known or any(p.glob("*.dist-info")))]
    given = {Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p}
    tree = working_tree.resolve()
    others = [*sites, Path(sys.prefix), Path(sys.base_prefix), *not_the_project]
    torch = [found.version for found in importlib.metadata.distributions(name="torch")]
    return {
        "path": [str(p) for p in dict.fromkeys(folders) if p in sites or p in given],
        "site_dirs": sorted(set(map(str, sites))),
        "working_trees": [str(tree)] if tree.is_dir() else [],
        "not_the_project": sorted({str(folder.resolve()) for folder in others}),
        "timer": str(Path(__file__).resolve().parents[1]),
        "torch": torch[:1],
    }


def other_checkouts(recipe: Recipe) -> list[str]:
    """Where "repo" is a URL, the suite may still stand in a checkout of the project."""
    try:
        root = repository_root(recipe.benchmark_dir)
    except CrucibleError:
        return []
    pushed = find_commit(root, "HEAD@{upstream}") or find_commit(root, "HEAD")
    is_the_project = pushed and find_commit(recipe.repo, pushed)
    return [str((root / recipe.subdir).resolve())] if is_the_project else []


@functools.cache
def host_copy(*distributions: str) -> tuple[frozenset[str], list[str]]:
    """The top-level modules of this Python's own install of the project, and its RECORD files."""
    names: set[str] = set()
    records = []
    for name in distributions:
        for found in importlib.metadata.distributions(name=name):
            files = found.files or ()
            names.update((found.read_text("top_level.txt") or "").split())
            names.update(file.parts[0].removesuffix(".py") for file in files)
            records += [str(Path(f.locate()).resolve()) for f in files if f.name == "RECORD"]
    return frozenset(n for n in names if n.isidentifier() and not n.startswith("__")), records


def installed_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


@functools.cache
def entry_points(group: str) -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points(group=group)


def unmet_requirements(requirements: Iterable[str]) -> list[str]:
    return [text for text in requirements if not _is_met(text)]


def _is_met(text: str) -> bool:
    try:
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            return True
        version = importlib.metadata.version(requirement.name)
    except (InvalidRequirement, importlib.metadata.PackageNotFoundError):
        return False
    return requirement.specifier.contains(version, prereleases=True)
