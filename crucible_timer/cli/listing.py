"""`check --list`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from crucible_timer.git import is_bare, resolve_commit
from crucible_timer.model.verdicts import Exit
from crucible_timer.phrases import printable
from crucible_timer.present.text import remark, say, show
from crucible_timer.present.words import every_case_has
from crucible_timer.workflows.paired.listing import list_cases, nearest_labels
from crucible_timer.workflows.projects.project import Project


def show_labels(
    project: Project, head: str | None, patterns: Sequence[str], outputs: Sequence[Path], to: TextIO
) -> Exit:
    """One label a line, and nothing else, so that a program can read them."""
    is_named = head or is_bare(project.repo)
    commit = (
        resolve_commit(project.repo, head or "HEAD") if is_named else project.working_tree(outputs)
    )
    labels, shared = list_cases(project, commit, patterns)
    if not labels:
        nearest = nearest_labels(project, commit, patterns) if patterns else ()
        opening = "No case matches -b. The nearest labels are:" if nearest else "There is no case"
        say("\n".join([opening, *map(remark, nearest)]))
        return Exit.NOTHING_MEASURED
    if common := every_case_has(shared, printable):
        say(common)
    with contextlib.redirect_stdout(to):
        show(list(map(printable, labels.values())))
    return Exit.NOTHING_SLOWER
