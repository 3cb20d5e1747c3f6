"""Building one commit into a folder, offline, with the build tools that the host already has."""

import contextlib
import importlib.metadata
import logging
import shlex
import shutil
import tempfile
import zipfile
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import is_packaged, read_pyproject
from crucible_timer.processes import run_tied
from crucible_timer.sides.checkout import check_out
from crucible_timer.sides.host import unmet_requirements
from crucible_timer.sides.recipe import Recipe
from crucible_timer.sides.side import BuildError
from crucible_timer.sides.venv import Venv

# For a project's own commands. To pip, "0" here means that there is no isolation.
_PIP_OFFLINE = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
_BUILD_WHEEL = "python -m build -w -n -x -o {build_cache_dir} {build_dir}"
_log = logging.getLogger(__name__)
_warned_of: set[str] = set()


def build_target(venv: Venv, recipe: Recipe, commit: str, target: Path) -> None:
    checkout = venv.folder / "project"
    if recipe.check_out:
        recipe.check_out(str(checkout), commit)
    else:
        check_out(recipe.repo, commit, checkout)
    source = checkout / recipe.subdir
    if not source.is_dir():
        _log.warning(f'{commit[:8]} has no folder {recipe.subdir}, which "repo_subdir" names')
        return  # the project may begin at a later commit
    try:
        needs_build = recipe.has_own_commands or is_packaged(source)
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
    if needs_build:
        _log.info(f"Building {commit[:8]}")
        _build_and_install(venv, recipe, commit, source, target)
    else:
        shutil.copytree(source, target, dirs_exist_ok=True, ignore=_not_source)
    for found in importlib.metadata.distributions(path=[str(target)]):
        for missing in set(unmet_requirements(found.requires or ())) - _warned_of:
            _warned_of.add(missing)
            _log.warning(
                f"{found.name} depends on {missing}, which this Python lacks; an overlay "
                f"downloads nothing, so run `pip install '{missing}'` if the benchmarks need it"
            )


def _not_source(folder: str, names: list[str]) -> list[str]:
    def is_source(name: str) -> bool:
        path = Path(folder, name)
        is_loop = path.is_symlink() and Path(folder).resolve().is_relative_to(path.resolve())
        return name != ".git" and path.exists() and not is_loop

    return [name for name in names if not is_source(name)]


def _build_and_install(venv: Venv, recipe: Recipe, commit: str, source: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=venv.folder) as wheels:
        told = {"ASV_COMMIT": commit, "ASV_BUILD_DIR": str(source), "ASV_BUILD_CACHE_DIR": wheels}
        environ = venv.environ(_PIP_OFFLINE | dict(venv.build_variables)) | told
        for command in [_BUILD_WHEEL] if recipe.build_commands is None else recipe.build_commands:
            _run(recipe, command, environ, source)
        for command in recipe.install_commands:
            _run(recipe, command, environ | {"PIP_TARGET": str(target)}, source)
        if not recipe.install_commands:
            for wheel in Path(wheels).glob("*.whl"):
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
    command = recipe.parse_command(text, variables)
    environ = environ | dict(command.environ)
    status, output = run_tied(command.words, environ, command.folder or source, recipe.timeout_s)
    if status is None:
        raise BuildError(f"the build timed out\n{output}")
    if command.good_statuses is not None and status not in command.good_statuses:
        raise BuildError(f"the build failed{_missing_tools(source)}\n{output}")


def _missing_tools(source: Path) -> str:
    with contextlib.suppress(CrucibleError):
        needs = read_pyproject(source).get("build-system", {}).get("requires", [])
        if missing := unmet_requirements(needs):
            cure = shlex.join(["pip", "install", *missing])
            return f", and needs {', '.join(missing)}, which this Python lacks; run `{cure}`"
    return ""


def _unpack(wheel: Path, target: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, target))
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)
    for library in (*target.glob("*.data/purelib"), *target.glob("*.data/platlib")):
        shutil.copytree(library, target, dirs_exist_ok=True)
