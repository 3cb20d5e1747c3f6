"""What `init` can tell about a repository by looking at it."""

import re
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.packaged import declared_name, is_module, packaged_folder, product_paths
from crucible_timer.suites.benchmarks import has_benchmarks


@dataclass(frozen=True)
class Layout:
    """A project's name, and where its package is."""

    name: str
    subdir: str  # where it is built from; empty for the root
    module: str | None  # a name to import


def find_layout(root: Path) -> Layout:
    folder = packaged_folder(root)
    name = declared_name(folder) or root.name
    return Layout(name, "" if folder == root else folder.name, _module(folder, name))


def choose_benchmark_dir(root: Path) -> str:
    """The folder for asv's benchmarks. It must hold no scripts, as asv imports all of its files."""
    folder = root / "benchmarks"
    is_free = not folder.is_file() and not any(folder.rglob("*.py"))
    is_suite = (folder / "__init__.py").exists() and has_benchmarks(folder)
    # With a hyphen, setuptools does not take it for a second package of the project.
    return "benchmarks" if is_free or is_suite else "asv-benchmarks"


def finds_every_package(project_folder: Path, folder: Path) -> bool:
    """Whether setuptools, as this project has set it up, would take `folder` for a package."""
    files = [project_folder / name for name in ("setup.py", "setup.cfg", "pyproject.toml")]
    text = b"\n".join(file.read_bytes() for file in files if file.is_file())
    searches = re.search(rb"find_packages\(|packages\s*=\s*find:|packages\.find", text)
    is_narrowed = re.search(rb"\b(where|include)\s*=|" + re.escape(folder.name.encode()), text)
    return bool(searches and not is_narrowed and folder.parent == project_folder)


def _module(folder: Path, project_name: str) -> str | None:
    modules = [path for path in product_paths(folder / "src") if is_module(path)] or [
        path for path in product_paths(folder) if is_module(path)
    ]
    namesake = re.sub(r"[-.]", "_", project_name).lower()
    modules.sort(key=lambda path: (path.stem.lower() != namesake, not path.is_dir()))
    return modules[0].stem if modules else None
