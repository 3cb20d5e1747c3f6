"""Our child processes: what they print, and that none outlives us and keeps the GPU."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.redaction import redact

_PR_SET_PDEATHSIG = 1
_RETRY_S = 0.01
_KEPT_OUTPUT_BYTES, _KEPT_LINES = 8_000, 30


class Output:
    """A file for a child to print to."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def take(self) -> str:
        """The end of what was printed since the last call. The child must be idle."""
        # More is read than is kept, so that the cut cannot leave a part of a secret.
        self.file.seek(max(0, self.file.seek(0, os.SEEK_END) - 2 * _KEPT_OUTPUT_BYTES))
        text = redact(self.file.read().decode(errors="replace"))[-_KEPT_OUTPUT_BYTES:]
        self.file.truncate(self.file.seek(0))
        return text.strip()


def free_host_bytes() -> int:
    free = 1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0])
    with contextlib.suppress(OSError, ValueError):  # a container's limit, if it has one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def die_with(parent_pid: int) -> None:
    """Call it in the child. It holds across exec."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent_pid:  # it ended before that took hold
        os._exit(1)


@contextlib.contextmanager
def tied_process_group(child: subprocess.Popen[bytes] | None = None) -> Iterator[int]:
    """A process group that is killed after the block, or if this process ends in any way.

    It is a new one, or else the one that `child` leads, which must not have been waited for.
    """
    ends_its_group = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
    group = child.pid if child else 0
    with subprocess.Popen(ends_its_group, stdin=subprocess.PIPE, process_group=group) as member:
        yield group or member.pid


def run_tied(
    words: Sequence[str],
    environ: Mapping[str, str],
    folder: Path | str | None = None,
    timeout_s: float | None = None,
) -> tuple[int | None, str]:
    """Run a program to its end. Gives its status, or None if it timed out, and its last lines."""
    output = Output()
    with output.file, tied_process_group() as group:
        try:
            status = subprocess.call(
                words,
                env=environ,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output.file,
                stderr=output.file,
                timeout=timeout_s,
                process_group=group,
            )
        except subprocess.TimeoutExpired:
            status = None
        return status, "\n".join(output.take().splitlines()[-_KEPT_LINES:])


@contextlib.contextmanager
def heeding_interrupts() -> Iterator[None]:
    """Ctrl-C ends the block as KeyboardInterrupt, also where it first ends a child or is lost."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupts, report = [], sys.unraisablehook

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    def interrupt_again(unraisable: Any) -> None:
        """Python drops an exception that strikes inside a finalizer."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_S, signal.raise_signal, [signal.SIGINT]).start()
        else:
            report(unraisable)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    try:
        yield
    except Exception as error:
        is_deliberate = error.__suppress_context__ and isinstance(
            error.__context__, KeyboardInterrupt
        )
        if interrupts and not (is_deliberate and isinstance(error, CrucibleError)):
            raise KeyboardInterrupt from None
        raise
    else:
        if interrupts:
            raise KeyboardInterrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report
