"""Ties the programs that asv starts to this process, so that no build or benchmark outlives it."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from asv import util

from crucible_timer.processes import die_with, tied_process_group


@contextlib.contextmanager
def tied_children() -> Iterator[None]:
    """What asv starts in the block ends with the block or this process, and its children too."""
    before, util.subprocess = util.subprocess, (tied := _TiedSubprocess())
    try:
        yield
    finally:
        util.subprocess = before
        for group in tied.groups.values():
            group.close()


class _TiedSubprocess:
    def __init__(self) -> None:
        self.groups: dict[subprocess.Popen[bytes], contextlib.ExitStack] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def Popen(self, command: Any, preexec_fn: Any = None, **options: Any) -> Any:
        parent = os.getpid()

        def prepare() -> None:
            os.setpgid(0, 0)  # all that asv's own preexec_fn does
            die_with(parent)

        for ended in [child for child in self.groups if child.returncode is not None]:
            self.groups.pop(ended).close()
        child = subprocess.Popen(command, preexec_fn=prepare, **options)
        self.groups[child] = contextlib.ExitStack()
        self.groups[child].enter_context(tied_process_group(child))
        return child
