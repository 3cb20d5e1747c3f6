"""pip, under the user's own index settings, installing into a folder and never into a Python."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from crucible_timer.errors import CrucibleError
from crucible_timer.files import temporary_folder
from crucible_timer.processes import run_tied
from crucible_timer.sides.environments.host import Host

_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SETTINGS = {"PIP_USER": "false", "PIP_REQUIRE_VIRTUALENV": "false", "PIP_NO_INPUT": "1"}
_INSTALL = ("install", "--quiet", "--no-warn-conflicts", "--disable-pip-version-check")


class PipError(CrucibleError):
    """pip has failed. The text is what it said."""


def index_name(text: str) -> str | None:
    """The package that pip would look up in an index. None for a path or a URL."""
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        return None
    is_direct = wanted.url or wanted.name.endswith(_ARCHIVES)
    return None if is_direct else canonicalize_name(wanted.name)


@dataclass(frozen=True)
class Pip:
    """Installs requirements into a folder.

    It takes two steps, since with --target pip overlooks what is installed, torch included.
    """

    host: Host
    python: str  # the host's own, or that of a venv over it
    environ: Mapping[str, str]
    timeout_s: float
    folder: Path | None = None  # where relative paths start

    def resolve(self, requirements: Sequence[str]) -> dict[str, Any]:
        """Find what is lacking.

        Gives, by name, pip's report of each package that it would install.
        """
        with temporary_folder() as folder:
            report = folder / "report.json"
            self._run(*_INSTALL, "--dry-run", "--report", str(report), *requirements)
            chosen = json.loads(report.read_bytes())["install"]
        return {canonicalize_name(one["metadata"]["name"]): one for one in chosen}

    def install(self, requirements: Sequence[str], chosen: Mapping[str, Any], into: Path) -> None:
        # pip passes over a wheel whose version is installed, though it may be another build.
        exact = [text for text in requirements if not index_name(text)]
        for name, one in chosen.items():
            if not one["is_direct"]:
                exact.append(f"{name}=={one['metadata']['version']}")
            elif not one["requested"]:
                exact.append(f"{name} @ {source_of(one['download_info'])}")
        into.mkdir(exist_ok=True)
        if exact:
            self._run(*_INSTALL, "--no-deps", "--target", str(into), *exact)

    def releases(self, name: str, with_prereleases: bool) -> list[str]:
        output = self._run("index", "versions", name, *(["--pre"] if with_prereleases else []))
        if not (listed := re.search("^Available versions: (.*)", output, re.MULTILINE)):
            raise PipError(output)
        return listed[1].split(", ")

    def _run(self, *words: str) -> str:
        pip = [self.python, "-P", "-m", "pip"]
        if not self.host.version_of("pip"):  # as in a side's own venv, if uv made it
            pip = [sys.executable, "-P", "-m", "pip", "--python", self.python]
        environ = {**self.environ, **_SETTINGS}
        status, output = run_tied([*pip, *words], environ, self.folder, self.timeout_s)
        if status is None:
            raise PipError(f'pip timed out after {self.timeout_s:g} s; raise "install_timeout"')
        if status:
            raise PipError(output)
        return output


def source_of(direct_url: Mapping[str, Any]) -> str:
    """Turn a direct_url.json into the URL that installs the same again."""
    url, vcs = direct_url["url"], direct_url.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return f"{url}#subdirectory={inside}" if (inside := direct_url.get("subdirectory")) else url
