"""Making one commit's build: from an earlier one where that is safe, or in a fresh checkout."""

import contextlib
import importlib.metadata
import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from crucible_timer.errors import CrucibleError
from crucible_timer.packaged import is_packaged
from crucible_timer.sides.build.build_trace import BuildTrace
from crucible_timer.sides.build.key import BuildKey
from crucible_timer.sides.build.package_files import copy_sources, fill_packages, places_of
from crucible_timer.sides.build.patching import describe_build, patch
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.targets import Target
from crucible_timer.sides.build.unbuilt import Unbuilt, find_unbuilt
from crucible_timer.sides.build.wheel import build_and_install, run_build_command
from crucible_timer.sides.checkout import check_out, list_tree, stamps_in, write_files
from crucible_timer.sides.environments.console_scripts import write_scripts
from crucible_timer.sides.environments.venv import Venv
from crucible_timer.sides.side import BuildError

_log = logging.getLogger(__name__)
_warned_of: set[str] = set()


@dataclass(frozen=True)
class Builder:
    """Builds one commit in one venv."""

    venv: Venv
    recipe: Recipe
    commit: str
    key: BuildKey
    linked: Collection[str]  # tracked files that need no copy, as the build will have links

    def build(self, target: Target, earlier: Iterable[Target]) -> None:
        """Fill the target, by patching one of the `earlier` builds if any will do."""
        target.packages.mkdir()
        donors = ((one.packages, manifest) for one in earlier if (manifest := one.manifest()))
        if patched := patch(self.recipe.repo, self.commit, self.key, donors, target.packages):
            target.save(patched.unbuilt, patched)
        elif self.recipe.build:
            # In a checkout that stays, since a binary may find its libraries by their whole paths.
            self._build_in(target.checkout, target)
        else:
            with self._shared_checkout() as checkout:
                self._build_in(checkout, target)
        write_scripts(target.scripts, self.venv.python, target.packages)
        self._warn_of_missing_dependencies(target)

    @contextlib.contextmanager
    def _shared_checkout(self) -> Iterator[Path]:
        """Lock the folder in which builds run. ccache needs its path to stay the same.

        There is a second one for builds that may run beside another.
        """
        folder = self.venv.folder / "project"
        try:
            held = FileLock(f"{folder}.lock").acquire(blocking=self.key.builds_alone)
        except Timeout:
            folder = self.venv.folder / "project-2"
            held = FileLock(f"{folder}.lock").acquire()
        with held:
            yield folder

    def _build_in(self, checkout: Path, target: Target) -> None:
        """Check the commit out afresh, so that nothing stale can be linked, and build it."""
        recipe, source = self.recipe, checkout / self.recipe.subdir
        left_out = () if recipe.build else self.linked
        if recipe.check_out:
            recipe.check_out(str(checkout), self.commit)
        else:
            check_out(recipe.repo, self.commit, checkout, left_out)
        if not source.is_dir():
            _log.warning(
                f'{self.commit[:8]} has no folder {recipe.subdir}, which "repo_subdir" names'
            )
            target.save(Unbuilt())  # the project may begin at a later commit
            return
        unbuilt = find_unbuilt(checkout, recipe.subdir, recipe.name)
        made = self._build_in_place(checkout, target) if recipe.build else []
        if not _needs_build(recipe, source):
            copy_sources(source, target.packages)
            target.save(unbuilt, made_in_place=made)
            return
        write_files(recipe.repo, checkout, left_out)
        trace, filled = self._install_wheel(checkout, target, made)
        manifest = None
        if self.key.inputs:
            manifest = describe_build(target.packages, self.key, unbuilt, trace, filled)
        target.save(unbuilt, manifest, made)

    def _build_in_place(self, checkout: Path, target: Target) -> list[str]:
        """Run the user's build command. Returns the new folders, and the other files it wrote."""
        _log.info(f"Running `{self.recipe.build}` at {self.commit[:8]}")
        before = stamps_in(checkout)
        run_build_command(self.venv, self.recipe, self.commit, checkout, target.packages)
        return [
            name
            for name, stamp in stamps_in(checkout).items()
            if stamp != before.get(name) and ("/" not in name or name.rpartition("/")[0] in before)
        ]

    def _install_wheel(
        self, checkout: Path, target: Target, made: Collection[str]
    ) -> tuple[BuildTrace, dict[str, str]]:
        """Build and unpack it. Returns its trace, and where we put the files that it left out."""
        _log.info(f"Building {self.commit[:8]}")
        recipe, packages, trace = self.recipe, target.packages, BuildTrace()
        shutil.rmtree(packages)  # the build command may have installed into it
        packages.mkdir()
        with trace.recording(checkout) as tracing:
            variables = {"ASV_COMMIT": self.commit, **tracing}
            build_and_install(self.venv, recipe, variables, checkout / recipe.subdir, packages)
        tree = {} if recipe.check_out else list_tree(recipe.repo, self.commit)
        tracked = set(self.key.inputs or map(str, tree)).difference(self.linked)
        places = places_of(packages, tree, recipe.subdir)
        return trace, fill_packages(packages, checkout, places, tracked, made)

    def _warn_of_missing_dependencies(self, target: Target) -> None:
        for found in importlib.metadata.distributions(path=[str(target.packages)]):
            for missing in set(self.venv.host.unmet(found.requires or ())) - _warned_of:
                _warned_of.add(missing)
                _log.warning(
                    f"{found.name} depends on {missing}, which this Python lacks; an overlay "
                    f"does not fetch it, so run `pip install '{missing}'` if the benchmarks need it"
                )


def _needs_build(recipe: Recipe, source: Path) -> bool:
    try:
        return recipe.has_own_commands or is_packaged(source)
    except CrucibleError as error:
        raise BuildError(f"the build failed: {error}") from error
