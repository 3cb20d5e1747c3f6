"""Whether a folder is a Python package to build, by the one rule that `init` and builds share."""

import tomllib
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text


def is_packaged(folder: Path) -> bool:
    """A pyproject.toml may hold nothing but the settings of linters."""
    if (folder / "setup.py").is_file():
        return True
    return bool(read_pyproject(folder).keys() & {"project", "build-system"})


def read_pyproject(folder: Path) -> dict[str, Any]:
    """Empty where there is none."""
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_text(path)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise CrucibleError(f"{path}: syntax error, {error}") from error
