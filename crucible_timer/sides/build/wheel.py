"""Running a project's build, against the libraries that the host already has."""

import contextlib
import itertools
import os
import shutil
import zipfile
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from crucible_timer.errors import CrucibleError
from crucible_timer.files import temporary_folder
from crucible_timer.packaged import read_pyproject
from crucible_timer.processes import STRICT_SHELL, run_tied
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.tools import (
    declared_requirements,
    install_missing,
    missing_from,
    name_of,
)
from crucible_timer.sides.environments.venv import Venv
from crucible_timer.sides.side import BuildError, BuildTimeoutError

if TYPE_CHECKING:
    from build import ProjectBuilder

# For a project's own commands. To pip, "0" here means that there is no isolation.
_PIP_OFFLINE = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}


def build_and_install(
    venv: Venv, recipe: Recipe, variables: Mapping[str, str], source: Path, target: Path
) -> None:
    def environ_with(missing: list[str]) -> dict[str, str]:
        environ = venv.environ(_PIP_OFFLINE | dict(venv.build_variables)) | dict(variables)
        if missing:
            tools = install_missing(venv, missing, recipe.timeout_s)
            for name, first in (("PYTHONPATH", tools), ("PATH", tools / "bin")):
                environ[name] = os.pathsep.join(filter(None, [str(first), environ.get(name)]))
        return environ

    try:
        declared = declared_requirements(read_pyproject(source))
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
    # Many projects list wheel, which setuptools no longer needs. They should build offline.
    missing = missing_from(venv.host, (text for text in declared if name_of(text) != "wheel"))
    environ = environ_with(missing)
    try:
        _build_and_install(recipe, environ, source, target)
    except BuildError:
        # Only now, because asking the backend runs setup.py once more.
        all_missing = missing_from(
            venv.host, [*declared, *_backend_requirements(recipe, environ, source)]
        )
        if all_missing == missing:
            raise
        _build_and_install(recipe, environ_with(all_missing), source, target)


def run_build_command(
    venv: Venv, recipe: Recipe, commit: str, checkout: Path, target: Path
) -> None:
    """Run the command of --build. pip is sent to `target`, since all commits share the venv."""
    environ = venv.environ(_PIP_OFFLINE | dict(venv.build_variables))
    environ |= {"ASV_COMMIT": commit, "PIP_TARGET": str(target)}
    (folder := checkout / recipe.build_folder).mkdir(parents=True, exist_ok=True)
    status, output = run_tied(
        [*STRICT_SHELL, recipe.build or ""], environ, folder, recipe.timeout_s
    )
    _require(status, f"$ {recipe.build}\n{output}", [0])


def _backend_requirements(recipe: Recipe, environ: dict[str, str], source: Path) -> set[str]:
    with contextlib.suppress(BuildError), _backend(recipe, environ, source) as backend:
        return backend.get_requires_for_build("wheel")
    return set()


@contextlib.contextmanager
def _backend(recipe: Recipe, environ: dict[str, str], source: Path) -> Iterator["ProjectBuilder"]:
    """Open the project's build backend.

    It is driven from this process, which saves starting a Python for `python -m build`.
    """
    import build  # late, since most runs build no wheel

    # Or each of the backend's warnings is printed again by this process.
    environ = environ | {"PYTHONWARNINGS": "ignore::UserWarning"}

    def run(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        _require(*run_tied(cmd, {**environ, **(extra_environ or {})}, cwd, recipe.timeout_s), [0])

    try:
        yield build.ProjectBuilder(source, shutil.which("python", path=environ["PATH"]) or "", run)
    except (build.BuildException, build.BuildBackendException) as error:
        if isinstance(error.__context__, BuildError):
            raise error.__context__ from None
        raise BuildError(f"the build failed\n{error}\n{error.__context__ or ''}".strip()) from error


def _build_and_install(recipe: Recipe, environ: dict[str, str], source: Path, target: Path) -> None:
    with temporary_folder(target.parent) as wheels:
        environ = environ | {"ASV_BUILD_DIR": str(source), "ASV_BUILD_CACHE_DIR": str(wheels)}
        if recipe.build_commands is None:
            with _backend(recipe, environ, source) as backend:
                backend.build("wheel", wheels)
        for command in recipe.build_commands or ():
            _run(recipe, command, environ, source)
        for command in recipe.install_commands:
            _run(recipe, command, environ | {"PIP_TARGET": str(target)}, source)
        if not recipe.install_commands:
            for wheel in wheels.glob("*.whl"):
                _unpack(wheel, target)
    if not any(target.iterdir()):
        raise BuildError(
            "the build installed nothing: under an overlay, build_command must leave a wheel in "
            "{build_cache_dir}, or install_command must use pip"
        )


def _run(recipe: Recipe, text: str, environ: dict[str, str], source: Path) -> None:
    variables = {name[4:].lower(): environ[name] for name in environ if name.startswith("ASV_")}
    if len(wheels := list(Path(variables["build_cache_dir"]).glob("*.whl"))) == 1:
        variables["wheel_file"] = str(wheels[0])
    assert recipe.parse_command
    command = recipe.parse_command(text, variables)
    environ = environ | dict(command.environ)
    words = _without_isolation(command.words)
    status, output = run_tied(words, environ, command.folder or source, recipe.timeout_s)
    _require(status, output, command.good_statuses)


def _require(status: int | None, output: str, good: Container[int] | None) -> None:
    if status is None:
        raise BuildTimeoutError(f'the build timed out; raise "install_timeout"\n{output}')
    if good is not None and status not in good:
        raise BuildError(f"the build failed\n{output}")


def _without_isolation(words: list[str]) -> list[str]:
    """Turn off the isolation of `python -m build`, which would fetch a second torch."""
    runs_build = (
        words[0].endswith("pyproject-build")
        or "-mbuild" in words
        or ("-m", "build") in itertools.pairwise(words)
    )
    return [*words, "--no-isolation", "--skip-dependency-check"] if runs_build else words


def _unpack(wheel: Path, target: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, target))
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)
    for library in (*target.glob("*.data/purelib"), *target.glob("*.data/platlib")):
        shutil.copytree(library, target, dirs_exist_ok=True)
