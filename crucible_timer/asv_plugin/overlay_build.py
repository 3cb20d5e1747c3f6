"""Building one commit into a folder, offline, with the build tools that the host already has."""

import importlib.metadata
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from packaging.requirements import InvalidRequirement, Requirement

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import is_packaged, read_pyproject

_BUILD_WHEEL = ["python -m build -w -n -x -o {build_cache_dir} {build_dir}"]
# For a project's own commands. To pip, "0" here means that there is no isolation.
_PIP_OFFLINE = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
_KEPT_OUTPUT_LINES = 30
_warned_of: set[str] = set()


class BuildError(util.ProcessError):
    """asv goes on to the next commit only after its own kind of error."""

    def __init__(self, why: str) -> None:
        super().__init__((why,), 1, "", "")

    def __str__(self) -> str:
        return str(self.args[0])


def build_target(env: Any, conf: Any, repo: Any, commit: str, target: Path) -> None:
    env.checkout_project(repo, commit)
    source = Path(env._build_root, conf.repo_subdir or "")
    if not source.is_dir():
        log.warning(f'{commit[:8]} has no folder {conf.repo_subdir}, which "repo_subdir" names')
        return  # the project may begin at a later commit
    try:
        if conf.build_command or conf.install_command or is_packaged(source):
            log.info(f"Building {commit[:8]} for {env.name}")
            _build_and_install(env, conf, source, target)
        else:
            shutil.copytree(source, target, dirs_exist_ok=True, ignore=_not_source)
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
    for found in importlib.metadata.distributions(path=[str(target)]):
        for missing in set(unmet_requirements(found.requires or ())) - _warned_of:
            _warned_of.add(missing)
            log.warning(
                f"{found.name} depends on {missing}, which this Python lacks; an overlay "
                f"downloads nothing, so run `pip install '{missing}'` if the benchmarks need it"
            )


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


def _not_source(folder: str, names: list[str]) -> list[str]:
    def is_source(name: str) -> bool:
        path = Path(folder, name)
        is_loop = path.is_symlink() and Path(folder).resolve().is_relative_to(path.resolve())
        return name != ".git" and path.exists() and not is_loop

    return [name for name in names if not is_source(name)]


def _build_and_install(env: Any, conf: Any, source: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=env._path) as wheels:
        env._set_build_dirs(str(source), wheels)
        try:
            is_default = conf.build_command is None
            _run(env, _BUILD_WHEEL if is_default else conf.build_command, source, {})
            if conf.install_command:
                _run(env, conf.install_command, source, {"PIP_TARGET": str(target)})
            else:
                for wheel in Path(wheels).glob("*.whl"):
                    _unpack(wheel, target)
        finally:
            env._set_build_dirs(None, None)
    if not any(target.iterdir()):
        raise BuildError(
            "the build installed nothing: under an overlay, build_command must leave a wheel in "
            "{build_cache_dir}, or install_command must use pip"
        )


def _run(env: Any, commands: Any, source: Path, extra_environ: dict[str, str]) -> None:
    for words, environ, valid_statuses, cwd in env._interpolate_commands(commands):
        environ = os.environ | _PIP_OFFLINE | env.build_env_vars | extra_environ | environ
        try:
            env.run_executable(
                words[0],
                words[1:],
                cwd=cwd or source,
                env=environ,
                valid_return_codes=valid_statuses,
                redirect_stderr=True,
                display_error=False,
            )
        except util.ProcessError as error:
            raise BuildError(_explain(error, source)) from error


def _explain(error: Any, source: Path) -> str:
    output = "\n".join((error.stdout or "").strip().splitlines()[-_KEPT_OUTPUT_LINES:])
    needs = read_pyproject(source).get("build-system", {}).get("requires", [])
    if missing := unmet_requirements(needs):
        listed = " ".join(f"'{text}'" for text in missing)
        return (
            f"the build failed, and needs {', '.join(missing)}, which this Python lacks; "
            f"run `pip install {listed}`\n{output}"
        )
    cause = "timed out" if error.retcode == util.TIMEOUT_RETCODE else "failed"
    return f"the build {cause}\n{output}"


def _unpack(wheel: Path, target: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, target))
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)
    for library in (*target.glob("*.data/purelib"), *target.glob("*.data/platlib")):
        shutil.copytree(library, target, dirs_exist_ok=True)
