"""The build requirements that this Python lacks, installed in a folder that only builds see."""

import functools
import logging
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from crucible_timer.sides.cache import FolderCache, hashed
from crucible_timer.sides.environments.host import Host
from crucible_timer.sides.environments.installer import Pip, PipError
from crucible_timer.sides.environments.venv import Venv
from crucible_timer.sides.side import BuildError, MissingToolsError

# What is compiled against one torch cannot be loaded by another.
_ONLY_THE_HOST_S = ("torch", "triton")
_log = logging.getLogger(__name__)


def declared_requirements(pyproject: Mapping[str, Any]) -> list[str]:
    match pyproject:
        case {"build-system": {"requires": [*requires]}}:
            return [str(text) for text in requires]
    return []


def name_of(text: str) -> str:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement as error:
        raise BuildError(f"the build failed: {text!r} is not a requirement") from error


def missing_from(host: Host, requirements: Iterable[str]) -> list[str]:
    def is_lacking(text: str) -> bool:
        is_fixed = (name := name_of(text)) in _ONLY_THE_HOST_S and host.version_of(name)
        return not (is_fixed or host.meets_in_full(text))

    return sorted(filter(is_lacking, set(requirements)))


def install_missing(venv: Venv, missing: list[str], timeout_s: float) -> Path:
    """Install the missing requirements, once. Returns a folder for PYTHONPATH."""
    # The folder holds only what the host lacked when it was made.
    key = hashed(missing, sorted(venv.host.packages.items()))
    fetch = functools.partial(_fetch, venv, missing, timeout_s)
    return FolderCache(venv.folder / "build-tools").take(key, fetch)


def _fetch(venv: Venv, missing: list[str], timeout_s: float, folder: Path) -> None:
    def refuse(why: str) -> MissingToolsError:
        return MissingToolsError(
            f"the build needs {', '.join(missing)}, which this Python lacks and which could not "
            f"be fetched; run `{shlex.join(['pip', 'install', *missing])}`\n{why}"
        )

    if any(name_of(text) == "torch" for text in missing):
        raise refuse("An overlay never installs torch.")
    _log.warning(f"Fetching what the build needs and this Python lacks: {', '.join(missing)}")
    pip = Pip(venv.host, venv.python, venv.environ(venv.build_variables), timeout_s)
    pins = [f"{name}=={v}" for name in _ONLY_THE_HOST_S if (v := venv.host.version_of(name))]
    try:
        if "torch" in (chosen := pip.resolve([*missing, *pins])):
            raise refuse("It depends on torch, which an overlay never installs.")
        pip.install(missing, chosen, folder)
    except PipError as error:
        raise refuse(str(error)) from error
