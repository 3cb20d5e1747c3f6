"""Completes a wheel's packages with the files that the user's own run finds in and beside them."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from crucible_timer.packaged import product_paths
from crucible_timer.sides.checkout import TreeEntry
from crucible_timer.sides.isolation.links import Links, add_links

Tree = Mapping[PurePosixPath, TreeEntry]
# For each folder of the repository that a build stands for, its place in the build.
Places = dict[PurePosixPath, PurePosixPath]


def places_of(target: Path, tree: Tree, subdir: str) -> Places:
    """Map each source folder to its place in the build.

    The packages come first, and then the project's folder if they are directly in it.
    """
    project = PurePosixPath(subdir)
    if not any(target.glob("*.dist-info")):
        return {project: PurePosixPath()}
    places = {
        source: PurePosixPath(package.name)
        for package in sorted(target.iterdir())
        if package.is_dir() and (source := _source_of(package, tree))
    }
    is_flat = any(source.parent == project for source in places) or any(
        project / module.name in tree for module in target.glob("*.py")
    )
    if is_flat:
        places.setdefault(project, PurePosixPath())
    return places


def _source_of(package: Path, tree: Tree) -> PurePosixPath | None:
    """Find the folder from which one of the package's modules was copied, whatever it is called."""
    algorithm = algorithm_of(entry.hash for entry in tree.values())
    for module in sorted(package.rglob("*.py"), key=lambda path: -path.stat().st_size):
        tail, digest = module.relative_to(package).parts, blob_hash(module, algorithm)
        alike = [
            path.parents[len(tail) - 1]
            for path, entry in tree.items()
            if entry.hash == digest and path.parts[-len(tail) :] == tail
        ]
        namesakes = [folder for folder in alike if folder.name == package.name]
        if namesakes or (alike and module.stat().st_size):
            return min(namesakes or alike, key=lambda folder: len(folder.parts))
    return None


def algorithm_of(hashes: Iterable[str]) -> str:
    return "sha256" if len(next(iter(hashes), "")) == 64 else "sha1"


def blob_hash(path: Path, algorithm: str) -> str:
    header = hashlib.new(algorithm, b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: header).hexdigest()


def place_of(name: str, places: Places) -> PurePosixPath | None:
    path = PurePosixPath(name)
    inside = (source for source in places if source in path.parents)
    return next((places[source] / path.relative_to(source) for source in inside), None)


def fill_packages(
    target: Path, checkout: Path, places: Places, tracked: Iterable[str], made: Iterable[str]
) -> dict[str, str]:
    """Copy what the wheel has left out, and return where each file went.

    Beside the packages, it takes no tracked module, and nothing of tests, documents and the like.
    """
    packages = {source: place for source, place in places.items() if place.parts}
    beside = {
        path.name
        for source in places.keys() - packages.keys()
        for path in product_paths(checkout / source)
    }

    def is_wanted(name: str) -> bool:
        if place_of(name, packages):
            return True
        place = place_of(name, places)
        is_data = not name.endswith(".py") and not (checkout / name).is_dir()
        return bool(place and place.parts[0] in beside and is_data)

    filled = {}
    for name in (*filter(is_wanted, tracked), *made):
        place, source = place_of(name, places), checkout / name
        if not place or (target / place).exists() or not source.exists():
            continue
        (target / place).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():  # a submodule, or a new folder
            copy_sources(source, target / place)
        else:
            shutil.copy2(source, target / place)
            filled[name] = str(place)
    return filled


def copy_sources(source: Path, target: Path) -> None:
    shutil.copytree(source, target, dirs_exist_ok=True, ignore=_not_source)


def _not_source(folder: str, names: list[str]) -> list[str]:
    def is_source(name: str) -> bool:
        path = Path(folder, name)
        is_loop = path.is_symlink() and Path(folder).resolve().is_relative_to(path.resolve())
        return name != ".git" and path.exists() and not is_loop

    return [name for name in names if not is_source(name)]


def relink(target: Path, places: Places, old: Links, new: Links) -> None:
    """Bring a build's links up to date, since a module finds its data from its `__file__`."""
    for name in old.all.keys() - new.all.keys():
        link = target / (place_of(name, places) or "")
        if link.is_symlink() and link.readlink() == Path(old.all[name]):
            link.unlink(missing_ok=True)
    placed = ((place_of(name, places), source) for name, source in new.all.items())
    add_links(target, {str(place): source for place, source in placed if place})
