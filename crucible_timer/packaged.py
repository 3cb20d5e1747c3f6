"""Which folders are Python packages to build, by the rules that `init` and builds share."""

import re
import tomllib
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text

VENDORED = re.compile(r"(third|3rd)[-_]?party|_?vendor(ed)?|extern(al)?s?|deps|submodules")
_NOT_THE_PRODUCT = re.compile(
    r"(bench|test|conftest|setup|noxfile|doc|example|script|tool|tutorial)(mark)?s?(_.*)?"
    r"|build|third_party|_.*"
)


def is_packaged(folder: Path) -> bool:
    """Whether the folder has a package to build.

    A pyproject.toml may hold nothing but the settings of linters.
    """
    if (folder / "setup.py").is_file():
        return True
    return bool(read_pyproject(folder).keys() & {"project", "build-system"})


def read_pyproject(folder: Path) -> dict[str, Any]:
    """Parse the folder's pyproject.toml. The result is empty if there is none."""
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_text(path)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise CrucibleError(f"{path}: syntax error, {error}") from error


def declared_name(folder: Path) -> str | None:
    match read_pyproject(folder):
        case {"project": {"name": str(name)}} | {"tool": {"poetry": {"name": str(name)}}}:
            return name
    for file, pattern in (
        ("setup.cfg", rb"(?m)^name\s*=\s*([\w.-]+)"),
        ("setup.py", rb"""\bsetup\(\s*name\s*=\s*["']([\w.-]+)["']"""),
    ):
        if (folder / file).is_file() and (
            found := re.search(pattern, (folder / file).read_bytes())
        ):
            return found[1].decode()
    return None


def product_paths(folder: Path) -> list[Path]:
    """What is in the folder, less tests, documents and the like."""
    return [
        path
        for path in sorted(folder.glob("[!.]*"))
        if not _NOT_THE_PRODUCT.fullmatch(path.stem) and not (path / "pyvenv.cfg").exists()
    ]


def packaged_folder(root: Path) -> Path:
    """The folder of a repository from which its project is built."""
    if is_packaged(root):
        return root
    # Such as python/. A lone packaged folder beside other Python code is more likely a side tool.
    packaged = [folder for folder in product_paths(root) if is_packaged(folder)]
    has_other_code = any(is_module(path) for path in product_paths(root) if path not in packaged)
    return packaged[0] if len(packaged) == 1 and not has_other_code else root


def is_module(path: Path) -> bool:
    is_package = any(path.glob("*.py")) and not (path / "setup.py").exists()
    return path.stem.isidentifier() and (path.suffix == ".py" or is_package)
