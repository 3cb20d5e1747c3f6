"""`check --watch`: the working tree is checked again at each save."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import watchfiles

from crucible_timer.errors import CrucibleError
from crucible_timer.git import git
from crucible_timer.model.verdicts import Verdicts
from crucible_timer.present.text import say
from crucible_timer.workflows.check import Earlier
from crucible_timer.workflows.project import Project

_FIRST_LOOK_MS = 200


def watch(
    project: Project, check: Callable[[Earlier], Verdicts], outputs: Sequence[Path]
) -> Iterator[Verdicts]:
    """The verdicts of each check, until an interrupt. An error waits for the next save."""
    earlier, checked = Earlier(), ("", "")
    for saved in _saves(project, outputs):
        try:
            tree = git(project.repo, "rev-parse", f"{project.working_tree(outputs)}^{{tree}}")
            state = tree, _digest(project.engine.sources())
            if state == checked:  # an ignored file, or a save that changed nothing
                continue
            checked, earlier.saved = state, saved
            verdicts = check(earlier)
        except CrucibleError as error:
            say(f"error: {error}")
        else:
            yield verdicts
            if verdicts.unfinished:
                return
        say("Watching for the next save; Ctrl-C ends it")


def _saves(project: Project, outputs: Sequence[Path]) -> Iterator[set[Path]]:
    """No files at once, and then those saved since. A save during a check is kept for the next."""
    changes = watchfiles.watch(
        project.repo,
        watch_filter=watchfiles.DefaultFilter(ignore_paths=[*project.output_dirs, *outputs]),
        rust_timeout=_FIRST_LOOK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for number, changed in enumerate(changes):
        if changed or not number:
            yield {Path(path) for _, path in changed}


def _digest(paths: Sequence[Path]) -> str:
    contents = (bytes(path) + path.read_bytes() for path in paths if path.is_file())
    return hashlib.sha256(b"\0".join(contents)).hexdigest()
