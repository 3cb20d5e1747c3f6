"""A layer: a folder of installed packages that stands before the host's, and replaces some."""

import csv
import json
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.metadata import Distribution
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from crucible_timer.sides.environments.host import Host, distributions_in
from crucible_timer.sides.environments.installer import source_of

_LIBRARY = re.compile(r".*/lib[^/]*\.so(\.\d+)*")
_MODULE_FILE = re.compile(r"(\w+)(\.py|(\.[\w-]+)?\.so)")
_PACKED_BY_MISTAKE = re.compile(r"_.*|tests?|benchmarks?|examples?|docs?|scripts|setup|conftest")


@dataclass(frozen=True)
class Layer:
    packages: str = ""  # the folder
    versions: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # of those given by a path or a URL
    names: list[str] = field(default_factory=list)  # top-level modules that must come from it
    libraries: list[str] = field(default_factory=list)  # to load before the host's can be
    replaced: list[str] = field(default_factory=list)  # the RECORD files of the host's copies
    replaced_libraries: list[str] = field(default_factory=list)


def lay_over(host: Host, packages: Path) -> Layer:
    installed = distributions_in([packages])
    own = {name: files_of(found) for name, found in installed.items()}
    replaced, replaced_libraries = [], []
    folders = {path.name for path in packages.iterdir() if path.name.isidentifier()} - {"bin"}
    for name, found in host.distributions.items():
        files = files_of(found)
        if name in own or any(_is_the_same_package(files, one) for one in own.values()):
            replaced += _located(found, [f for f in files if f.endswith(".dist-info/RECORD")])
            replaced_libraries += _located(found, list(filter(_LIBRARY.fullmatch, files)))
        else:
            _keep_in_sight(found, [f for f in files if f.partition("/")[0] in folders], packages)
    # The host's torch finds its CUDA libraries by a path of its own, unless they are loaded.
    stale = {Path(path).name for path in replaced_libraries}
    libraries = [
        str(packages / file)
        for files in own.values()
        for file in ([] if _modules_with_code(files) else sorted(files))
        if PurePosixPath(file).name in stale
    ]
    urls = {name: found.read_text("direct_url.json") for name, found in installed.items()}
    return Layer(
        packages=str(packages),
        versions={name: found.version for name, found in installed.items()},
        sources={name: source_of(json.loads(text)) for name, text in urls.items() if text},
        names=[one for name in own for one in main_modules(name, own[name]) if "." not in one],
        libraries=libraries,
        replaced=replaced,
        replaced_libraries=replaced_libraries,
    )


def files_of(found: Distribution) -> set[str]:
    """List a distribution's files. `Distribution.files` would look for each on the disk."""
    rows = csv.reader((found.read_text("RECORD") or "").splitlines())
    return {row[0] for row in rows if row and "__pycache__" not in row[0]}


def main_modules(name: str, files: Collection[str]) -> list[str]:
    """Find the module that is named as the package is, or else its top-level ones."""
    packages = [file.rpartition("/")[0] for file in files if file.endswith("/__init__.py")]
    modules = {found[1] for found in map(_MODULE_FILE.fullmatch, files) if found}
    modules.update(package.replace("/", ".") for package in packages)
    return sorted(one for one in modules if canonicalize_name(one) == name) or sorted(
        one for one in modules if one.isidentifier() and not _PACKED_BY_MISTAKE.fullmatch(one)
    )


def _modules_with_code(files: set[str]) -> set[str]:
    return {file for file in files if file.endswith(".py") and not file.endswith("__init__.py")}


def _is_the_same_package(one: set[str], other: set[str]) -> bool:
    """Whether these are the files of one package under two names, as with pytorch-triton."""
    ours, theirs = _modules_with_code(one), _modules_with_code(other)
    return 2 * len(ours & theirs) > max(len(ours), len(theirs))


def _located(found: Distribution, files: list[str]) -> list[str]:
    return [str(Path(str(found.locate_file(file))).resolve()) for file in files]


def _keep_in_sight(found: Distribution, files: list[str], packages: Path) -> None:
    """Link the host's files into a folder that packages share, such as nvidia/.

    The layer's folder would otherwise hide them.
    """
    for file, source in zip(files, map(Path, _located(found, files)), strict=True):
        place = packages / file
        if source.is_file() and not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            if place.name == "__init__.py":  # a replaced package may list this very file
                shutil.copyfile(source, place)
            else:
                place.symlink_to(source)
