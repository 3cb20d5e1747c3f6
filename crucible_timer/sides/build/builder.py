"""Making one commit's folder, by the shortest way that gives what a clean build would."""

import importlib.metadata
import json
import logging
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import is_packaged
from crucible_timer.sides.build.build_dir import Workshop, open_workshop
from crucible_timer.sides.build.key import BuildKey
from crucible_timer.sides.build.package_files import copy_sources, fill_packages, places_of
from crucible_timer.sides.build.patching import Manifest, describe_build, patch
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.targets import CHECKOUT, MADE, SCRIPTS
from crucible_timer.sides.build.unbuilt import Unbuilt
from crucible_timer.sides.build.wheel import build_and_install, run_build_command
from crucible_timer.sides.checkout import list_tree, stamps_in, write_files
from crucible_timer.sides.environments.console_scripts import write_scripts
from crucible_timer.sides.environments.venv import Venv
from crucible_timer.sides.side import BuildError

_log = logging.getLogger(__name__)
_warned_of: set[str] = set()


def build_target(
    venv: Venv,
    recipe: Recipe,
    commit: str,
    key: BuildKey,
    linked: Collection[str],
    earlier: Iterable[tuple[Path, Manifest]],
    target: Path,
) -> Manifest | Unbuilt:
    """`linked` are tracked files that need no copy in the target, as it will have links."""
    made: Manifest | Unbuilt | None = patch(recipe.repo, commit, key, earlier, target)
    if recipe.build:
        # In a checkout that stays, since a binary may find its libraries by their whole paths.
        workshop = Workshop(target.with_suffix(CHECKOUT), recipe, commit, key)
        made = _build(venv, recipe, commit, key, linked, workshop, target)
    elif made is None:
        with open_workshop(venv.folder, recipe, commit, key) as workshop:
            made = _build(venv, recipe, commit, key, linked, workshop, target)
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
    venv: Venv,
    recipe: Recipe,
    commit: str,
    key: BuildKey,
    linked: Collection[str],
    workshop: Workshop,
    target: Path,
) -> Manifest | Unbuilt:
    source = workshop.folder / recipe.subdir
    made_in_place: list[str] = []
    filled: dict[str, str] = {}

    def run() -> None:
        nonlocal filled
        _log.info(f"Building {commit[:8]}")
        shutil.rmtree(target)
        target.mkdir()
        with workshop.trace.recording(workshop.folder) as tracing:
            build_and_install(venv, recipe, {"ASV_COMMIT": commit, **tracing}, source, target)
        tree = {} if recipe.check_out else list_tree(recipe.repo, commit)
        tracked = set(key.inputs or map(str, tree)).difference(linked)
        places = places_of(target, tree, recipe.subdir)
        filled = fill_packages(target, workshop.folder, places, tracked, made_in_place)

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
        workshop.start_afresh(without=() if recipe.build else linked)
        if not source.is_dir():
            _log.warning(f'{commit[:8]} has no folder {recipe.subdir}, which "repo_subdir" names')
            return Unbuilt()  # the project may begin at a later commit
        if recipe.build:
            made_in_place = _build_in_place(venv, recipe, commit, workshop.folder, target)
        if not _needs_build(recipe, source):
            copy_sources(source, target)
            return workshop.unbuilt
        write_files(recipe.repo, workshop.folder, () if recipe.build else linked)
        run()
    workshop.keep(worked=True)
    unbuilt = workshop.unbuilt
    return describe_build(target, key, unbuilt, workshop.trace, filled) if key.inputs else unbuilt


def _build_in_place(
    venv: Venv, recipe: Recipe, commit: str, checkout: Path, target: Path
) -> list[str]:
    """Run the user's build command. Returns the new folders, and the other files that it wrote."""
    _log.info(f"Running `{recipe.build}` at {commit[:8]}")
    before = stamps_in(checkout)
    run_build_command(venv, recipe, commit, checkout, target)
    made = [
        name
        for name, stamp in stamps_in(checkout).items()
        if stamp != before.get(name) and ("/" not in name or name.rpartition("/")[0] in before)
    ]
    target.with_suffix(MADE).write_text(json.dumps(made))
    return made


def _needs_build(recipe: Recipe, source: Path) -> bool:
    try:
        return recipe.has_own_commands or is_packaged(source)
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
