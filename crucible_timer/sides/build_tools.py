"""The build requirements that this Python lacks, installed in a folder that only builds see."""

import hashlib
import importlib.metadata
import json
import logging
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import build
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from crucible_timer.processes import run_tied
from crucible_timer.sides.host import installed_version
from crucible_timer.sides.side import BuildError, MissingToolsError
from crucible_timer.sides.venv import Venv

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


def lacking(requirements: Iterable[str]) -> list[str]:
    def is_lacking(text: str) -> bool:
        is_fixed = (name := name_of(text)) in _ONLY_THE_HOST_S and installed_version(name)
        return not is_fixed and any(build.check_dependency(text))

    return sorted(filter(is_lacking, set(requirements)))


def supply(venv: Venv, missing: list[str], timeout_s: float) -> Path:
    """A folder for PYTHONPATH."""
    # The folder holds only what the host lacked when it was made.
    host = sorted(f"{found.name} {found.version}" for found in importlib.metadata.distributions())
    identity = json.dumps([missing, host])
    folder = venv.folder / "build-tools" / hashlib.sha256(identity.encode()).hexdigest()[:20]
    if folder.exists():
        return folder

    def refuse(why: str) -> MissingToolsError:
        return MissingToolsError(
            f"the build needs {', '.join(missing)}, which this Python lacks and which could not "
            f"be fetched; run `{shlex.join(['pip', 'install', *missing])}`\n{why}"
        )

    def pip_install(*words: str) -> None:
        command = [venv.python, "-m", "pip", "install", "--quiet", *words]
        status, output = run_tied(command, venv.environ(venv.build_variables), None, timeout_s)
        if status != 0:
            raise refuse(output or "pip timed out")

    if any(name_of(text) == "torch" for text in missing):
        raise refuse("An overlay never installs torch.")
    _log.warning(f"Fetching what the build needs and this Python lacks: {', '.join(missing)}")
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        report, draft = Path(scratch, "report.json"), Path(scratch, "tools")
        # In two steps, since with --target pip overlooks what is installed, torch included.
        pins = [f"{name}=={v}" for name in _ONLY_THE_HOST_S if (v := installed_version(name))]
        pip_install("--dry-run", "--report", str(report), *missing, *pins)
        chosen = json.loads(report.read_bytes())["install"]
        if any(name_of(one["metadata"]["name"]) == "torch" for one in chosen):
            raise refuse("It depends on torch, which an overlay never installs.")
        draft.mkdir()
        if chosen:
            direct = {name_of(text): text for text in missing if Requirement(text).url}
            exact = [
                direct.get(name_of(meta["name"]), f"{meta['name']}=={meta['version']}")
                for meta in (one["metadata"] for one in chosen)
            ]
            pip_install("--no-deps", "--target", str(draft), *exact)
        with venv.lock():
            if not folder.exists():  # the other side's build may have come first
                draft.rename(folder)
    return folder
