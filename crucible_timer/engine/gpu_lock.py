"""Runs that want the same GPU take turns."""

import contextlib
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text
from crucible_timer.model.environment import Context

# Not the temporary folder that TMPDIR names: schedulers and CI runners give each job its own.
_SHARED_FOLDER = "/tmp/crucible-timer-locks"


class GpuLock:
    """This run's hold on the GPUs that it measures on."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._contexts: dict[str, Context] = {}
        self._locks = contextlib.ExitStack()

    def include(self, contexts: Iterable[Context]) -> None:
        wanted = {re.sub(r"[^\w-]", "_", one.card or "cpu"): one for one in contexts}
        if wanted.keys() <= self._contexts.keys():
            return
        # All anew and in one order, so that two runs cannot each hold what the other waits for.
        self.close()
        self._contexts |= wanted
        for name, context in sorted(self._contexts.items()):
            self._locks.callback(self._acquire(name, context).release)

    def close(self) -> None:
        self._locks.close()

    def _acquire(self, name: str, context: Context) -> FileLock:
        folder = Path(os.environ.get("CRUCIBLE_LOCK_DIR") or _SHARED_FOLDER)
        lock, holder = FileLock(folder / f"{name}.lock", mode=0o666), folder / f"holder-of-{name}"
        try:
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o777)  # other users' runs disturb ours just as much
            lock.acquire(blocking=False)
        except Timeout:
            device = f"this GPU ({context.gpu})" if context.card else "this machine's CPU"
            self._say(
                f"Another run{_named_in(holder)} is measuring on {device}; waiting for our turn"
            )
            lock.acquire()
        except OSError as error:
            raise CrucibleError(
                f"{folder}: cannot hold the lock that makes runs take turns: {error.strerror}; "
                "set CRUCIBLE_LOCK_DIR to a folder that you can write"
            ) from error
        with contextlib.suppress(OSError):  # the name is only a courtesy
            holder.unlink(missing_ok=True)
            with holder.open("x", encoding="utf-8", errors="replace") as file:
                user, host = psutil.Process().username(), socket.gethostname()
                file.write(f"process {os.getpid()} of {user} on {host}, in {Path.cwd()}")
        return lock


@contextlib.contextmanager
def lock_gpu(context: Context, say: Callable[[str], None]) -> Iterator[GpuLock]:
    with contextlib.closing(GpuLock(say)) as lock:
        lock.include([context])
        yield lock


def _named_in(holder: Path) -> str:
    try:
        text = read_text(holder, max_bytes=4096)
    except CrucibleError:
        return ""
    return f" ({text})" if text.isprintable() else ""  # any user may have written it
