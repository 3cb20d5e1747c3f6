"""Our child processes: what they print, and how they end, so that none outlives us on the GPU.

A process group is ended from inside, by a watchdog shell that kills its own group once our end of
a pipe closes. That works however this process ends, and can never reach a group that is not ours.
"""

import contextlib
import ctypes
import functools
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from crucible_timer.redaction import redact

# As CI runs a step, so that a failure inside a pipe or before a `;` is not lost.
STRICT_SHELL = ("bash", "-e", "-o", "pipefail", "-c")
_WATCHDOG = "read _; kill -s KILL 0"
_PR_SET_PDEATHSIG = 1
_KEPT_OUTPUT_BYTES, _KEPT_LINES = 8_000, 30


class Output:
    """A file for a child to print to."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def take(self) -> str:
        """Return the end of what was printed since the last call. The child must be idle."""
        # More is read than is kept, so that the cut cannot leave a part of a secret.
        self.file.seek(max(0, self.file.seek(0, os.SEEK_END) - 2 * _KEPT_OUTPUT_BYTES))
        text = self.file.read().decode(errors="replace")
        self.file.truncate(self.file.seek(0))
        return text and redact(text)[-_KEPT_OUTPUT_BYTES:].strip()


def free_host_bytes() -> int:
    free = 1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0])
    with contextlib.suppress(OSError, ValueError):  # a container's limit, if it has one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def die_with(parent_pid: int) -> None:
    """Have the kernel kill this process when its parent ends. That holds across exec."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent_pid:  # it ended before that took hold
        os._exit(1)


class Lifeline:
    """A pipe whose closing kills every process group that is tied to it."""

    def __init__(self) -> None:
        self._watched, self._held = os.pipe()
        self._watchdogs: list[subprocess.Popen[bytes]] = []

    def tie(self, leader: subprocess.Popen[bytes] | None = None) -> int:
        """Tie a new group, or that of a child that has not been waited for. Returns the group."""
        group = leader.pid if leader else 0
        command = ["/bin/sh", "-c", _WATCHDOG]
        self._watchdogs.append(subprocess.Popen(command, stdin=self._watched, process_group=group))
        return group or self._watchdogs[-1].pid

    def tie_from_inside(self) -> None:
        """Tie the group of this fork, which its parent cannot enter if it is in a new session."""
        os.close(self._held)
        # In the background, so that the program which runs here next has no child of ours.
        command = ["sh", "-c", f"exec 3<&0 >/dev/null 2>&1; ({_WATCHDOG}) <&3 &"]
        as_input = [(os.POSIX_SPAWN_DUP2, self._watched, 0)]
        os.waitpid(os.posix_spawn("/bin/sh", command, {}, file_actions=as_input), 0)

    def close(self) -> None:
        os.close(self._held)
        os.close(self._watched)
        for watchdog in self._watchdogs:
            watchdog.wait()


def run_tied(
    words: Sequence[str],
    environ: Mapping[str, str],
    folder: Path | str | None = None,
    timeout_s: float | None = None,
) -> tuple[int | None, str]:
    """Run a program, and end all that it started. Returns its status and its last lines.

    The status is None if it timed out.
    """
    output = Output()
    with output.file, contextlib.closing(Lifeline()) as lifeline:
        try:
            status = subprocess.call(
                words,
                env=environ,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output.file,
                stderr=output.file,
                timeout=timeout_s,
                process_group=lifeline.tie(),
            )
        except subprocess.TimeoutExpired:
            status = None
        return status, "\n".join(output.take().splitlines()[-_KEPT_LINES:])


@contextlib.contextmanager
def tied_children(module: ModuleType) -> Iterator[None]:
    """End all that a library's module starts in the block, after it or with this process.

    Each program leads a group of its own, as asv expects when it ends one that has timed out.
    """
    lifelines: dict[subprocess.Popen[bytes], Lifeline] = {}
    parent = os.getpid()

    def start(command: Any, **options: Any) -> subprocess.Popen[bytes]:
        for ended in [child for child in lifelines if child.returncode is not None]:
            lifelines.pop(ended).close()
        options |= {"process_group": 0, "preexec_fn": lambda: die_with(parent)}
        child = subprocess.Popen(command, **options)
        lifelines[child] = Lifeline()
        lifelines[child].tie(child)
        return child

    before = module.subprocess
    vars(module)["subprocess"] = SimpleNamespace(**vars(subprocess) | {"Popen": start})
    try:
        yield
    finally:
        vars(module)["subprocess"] = before
        for lifeline in lifelines.values():
            lifeline.close()


def tie_new_groups() -> None:
    """From now on, a descendant that leaves this process's group still ends with this process."""
    lifeline, owner = Lifeline(), os.getpid()

    def then_tie(leave: Callable[[], object] | None) -> Callable[[], None]:
        def leave_and_tie() -> None:
            if leave:
                leave()
            if os.getpgrp() == os.getpid() != owner:
                with contextlib.suppress(OSError):  # an ancestor or the program closed the pipe
                    lifeline.tie_from_inside()

        return leave_and_tie

    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_tied(*arguments: Any, **options: Any) -> None:
        if options.get("start_new_session") or options.get("process_group") == 0:
            options["preexec_fn"] = then_tie(options.get("preexec_fn"))
        start(*arguments, **options)

    subprocess.Popen.__init__ = start_tied  # type: ignore[method-assign]
    os.setsid, os.setpgrp = then_tie(os.setsid), then_tie(os.setpgrp)


def wait_or_kill(child: subprocess.Popen[bytes], grace_s: float) -> None:
    """Wait for a child that has been told to end, and kill it if that takes too long."""
    try:
        child.wait(grace_s)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
