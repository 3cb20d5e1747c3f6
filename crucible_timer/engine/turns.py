"""Runs that want the same card take turns."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from crucible_timer.errors import CrucibleError
from crucible_timer.model.side import Context

# Not the temporary folder that TMPDIR names: schedulers and CI runners give each job its own.
_SHARED_FOLDER = "/tmp/crucible-timer-locks"


@contextlib.contextmanager
def take_turn(context: Context, say: Callable[[str], None]) -> Iterator[None]:
    folder = Path(os.environ.get("CRUCIBLE_LOCK_DIR") or _SHARED_FOLDER)
    name = re.sub(r"[^\w-]", "_", context.card or "cpu")
    lock = FileLock(folder / f"{name}.lock", mode=0o666)
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)  # other users' runs disturb ours just as much
        lock.acquire(blocking=False)
    except Timeout:
        device = f"this card ({context.gpu})" if context.card else "this machine's CPU"
        say(f"Another run is measuring on {device}; waiting for our turn")
        lock.acquire()
    except OSError as error:
        raise CrucibleError(
            f"{folder}: cannot hold the lock that makes runs take turns: {error.strerror}; "
            "set CRUCIBLE_LOCK_DIR to a folder that you can write"
        ) from error
    try:
        yield
    finally:
        lock.release()
