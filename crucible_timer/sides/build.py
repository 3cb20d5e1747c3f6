"""Building one commit into a folder, against the libraries that the host already has."""

import importlib.metadata
import itertools
import json
import logging
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import is_packaged, read_pyproject
from crucible_timer.processes import run_tied
from crucible_timer.sides.build_tools import declared_requirements, lacking, name_of, supply
from crucible_timer.sides.checkout import check_out
from crucible_timer.sides.host import unmet_requirements
from crucible_timer.sides.recipe import Recipe
from crucible_timer.sides.scripts import write_scripts
from crucible_timer.sides.side import BuildError
from crucible_timer.sides.targets import SCRIPTS
from crucible_timer.sides.unbuilt import Unbuilt, find_unbuilt
from crucible_timer.sides.venv import Venv

# For a project's own commands. To pip, "0" here means that there is no isolation.
_PIP_OFFLINE = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
_BUILD_WHEEL = "python -m build -w -o {build_cache_dir} {build_dir}"
_ASK_BACKEND = (
    "import build, json, pathlib, sys; "
    "needs = build.ProjectBuilder('.').get_requires_for_build('wheel'); "
    "pathlib.Path(sys.argv[1]).write_text(json.dumps(list(needs)))"
)
_log = logging.getLogger(__name__)
_warned_of: set[str] = set()


def build_target(venv: Venv, recipe: Recipe, commit: str, target: Path) -> Unbuilt:
    checkout = venv.folder / "project"
    if recipe.check_out:
        recipe.check_out(str(checkout), commit)
    else:
        check_out(recipe.repo, commit, checkout)
    source = checkout / recipe.subdir
    if not source.is_dir():
        _log.warning(f'{commit[:8]} has no folder {recipe.subdir}, which "repo_subdir" names')
        return Unbuilt()  # the project may begin at a later commit
    try:
        needs_build = recipe.has_own_commands or is_packaged(source)
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
    unbuilt = find_unbuilt(checkout, recipe.subdir, recipe.name)
    if needs_build:
        _log.info(f"Building {commit[:8]}")
        _build_with_its_tools(venv, recipe, commit, source, target)
        write_scripts(target.with_suffix(SCRIPTS), venv.python, target)
    else:
        shutil.copytree(source, target, dirs_exist_ok=True, ignore=_not_source)
    for found in importlib.metadata.distributions(path=[str(target)]):
        for missing in set(unmet_requirements(found.requires or ())) - _warned_of:
            _warned_of.add(missing)
            _log.warning(
                f"{found.name} depends on {missing}, which this Python lacks; an overlay "
                f"does not fetch it, so run `pip install '{missing}'` if the benchmarks need it"
            )
    return unbuilt


def _not_source(folder: str, names: list[str]) -> list[str]:
    def is_source(name: str) -> bool:
        path = Path(folder, name)
        is_loop = path.is_symlink() and Path(folder).resolve().is_relative_to(path.resolve())
        return name != ".git" and path.exists() and not is_loop

    return [name for name in names if not is_source(name)]


def _build_with_its_tools(
    venv: Venv, recipe: Recipe, commit: str, source: Path, target: Path
) -> None:
    def environ_with(missing: list[str]) -> dict[str, str]:
        environ = venv.environ(_PIP_OFFLINE | dict(venv.build_variables)) | {"ASV_COMMIT": commit}
        if missing:
            tools = supply(venv, missing, recipe.timeout_s)
            for name, first in (("PYTHONPATH", tools), ("PATH", tools / "bin")):
                environ[name] = os.pathsep.join(filter(None, [str(first), environ.get(name)]))
        return environ

    try:
        declared = declared_requirements(read_pyproject(source))
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
    # Many projects list wheel, which setuptools no longer needs. They should build offline.
    missing = lacking(text for text in declared if name_of(text) != "wheel")
    environ = environ_with(missing)
    try:
        _build_and_install(recipe, environ, source, target)
    except BuildError:
        # Only now, because asking the backend runs setup.py once more.
        all_missing = lacking([*declared, *_backend_requirements(recipe, environ, source)])
        if all_missing == missing:
            raise
        _build_and_install(recipe, environ_with(all_missing), source, target)


def _backend_requirements(recipe: Recipe, environ: dict[str, str], source: Path) -> list[str]:
    with tempfile.NamedTemporaryFile() as answer:
        words = ["python", "-P", "-c", _ASK_BACKEND, answer.name]
        run_tied(words, environ, source, recipe.timeout_s)
        return json.loads(answer.read() or "[]")


def _build_and_install(recipe: Recipe, environ: dict[str, str], source: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as wheels:
        environ = environ | {"ASV_BUILD_DIR": str(source), "ASV_BUILD_CACHE_DIR": wheels}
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
    words = _without_isolation(command.words)
    status, output = run_tied(words, environ, command.folder or source, recipe.timeout_s)
    if status is None:
        raise BuildError(f"the build timed out\n{output}")
    if command.good_statuses is not None and status not in command.good_statuses:
        raise BuildError(f"the build failed\n{output}")


def _without_isolation(words: list[str]) -> list[str]:
    """In isolation, `build` would fetch every requirement again, and a second torch among them."""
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
