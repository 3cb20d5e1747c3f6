"""Making one commit's folder, by the shortest way that gives what a clean build would."""

import importlib.metadata
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import is_packaged
from crucible_timer.sides.build_key import BuildKey
from crucible_timer.sides.patching import Manifest, describe_build, patch
from crucible_timer.sides.recipe import Recipe
from crucible_timer.sides.scripts import write_scripts
from crucible_timer.sides.side import BuildError
from crucible_timer.sides.targets import SCRIPTS
from crucible_timer.sides.unbuilt import Unbuilt
from crucible_timer.sides.venv import Venv
from crucible_timer.sides.wheel import build_and_install
from crucible_timer.sides.workshop import Workshop, open_workshop

_log = logging.getLogger(__name__)
_warned_of: set[str] = set()


def build_target(
    venv: Venv,
    recipe: Recipe,
    commit: str,
    key: BuildKey,
    earlier: Iterable[tuple[Path, Manifest]],
    target: Path,
) -> Manifest | Unbuilt:
    made: Manifest | Unbuilt | None = patch(recipe.repo, commit, key, earlier, target)
    if made is None:
        with open_workshop(venv.folder, recipe, commit, key) as workshop:
            made = _build(venv, recipe, commit, key, workshop, target)
    write_scripts(target.with_suffix(SCRIPTS), venv.python, target)
    for found in importlib.metadata.distributions(path=[str(target)]):
        for missing in set(venv.host.unmet(found.requires or ())) - _warned_of:
            _warned_of.add(missing)
            _log.warning(
                f"{found.name} depends on {missing}, which this Python lacks; an overlay "
                f"does not fetch it, so run `pip install '{missing}'` if the benchmarks need it"
            )
    return made


def _build(
    venv: Venv, recipe: Recipe, commit: str, key: BuildKey, workshop: Workshop, target: Path
) -> Manifest | Unbuilt:
    source = workshop.folder / recipe.subdir

    def run() -> None:
        _log.info(f"Building {commit[:8]}")
        shutil.rmtree(target)
        target.mkdir()
        with workshop.trace.recording(workshop.folder) as tracing:
            build_and_install(venv, recipe, {"ASV_COMMIT": commit, **tracing}, source, target)

    def resumes() -> bool:
        try:
            run()
        except BuildError as error:
            if not workshop.is_the_edit_s_fault(str(error)):
                return False  # not every build can run twice in one folder
            workshop.keep(worked=False)
            raise
        return workshop.is_up_to_date(target)

    if not (workshop.resume() and resumes()):
        workshop.start_afresh()
        if not source.is_dir():
            _log.warning(f'{commit[:8]} has no folder {recipe.subdir}, which "repo_subdir" names')
            return Unbuilt()  # the project may begin at a later commit
        if not _needs_build(recipe, source):
            shutil.copytree(source, target, dirs_exist_ok=True, ignore=_not_source)
            return workshop.unbuilt
        run()
    workshop.keep(worked=True)
    unbuilt = workshop.unbuilt
    return describe_build(target, key, unbuilt, workshop.trace) if key.inputs else unbuilt


def _needs_build(recipe: Recipe, source: Path) -> bool:
    try:
        return recipe.has_own_commands or is_packaged(source)
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error


def _not_source(folder: str, names: list[str]) -> list[str]:
    def is_source(name: str) -> bool:
        path = Path(folder, name)
        is_loop = path.is_symlink() and Path(folder).resolve().is_relative_to(path.resolve())
        return name != ".git" and path.exists() and not is_loop

    return [name for name in names if not is_source(name)]
