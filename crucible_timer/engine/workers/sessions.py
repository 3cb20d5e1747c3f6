"""What a benchmark starts in a session of its own still ends with its worker.

The server ends only the worker's process group. So each new group gets a shell that ends that
group from inside, once the worker's end of a pipe closes.
"""

import contextlib
import functools
import os
import subprocess
from collections.abc import Callable
from typing import Any

_WATCH = "exec 3<&0 >/dev/null 2>&1; (read _ <&3; kill -s KILL 0) &"


def tie_new_sessions() -> None:
    """Call it in a worker, before any benchmark runs."""
    lifeline, held = os.pipe()
    worker = os.getpid()

    def tie() -> None:
        """In a child, once it may have left the worker's group."""
        if os.getpgrp() == os.getpid() != worker:
            with contextlib.suppress(OSError):  # closed already, by an ancestor or the program
                os.close(held)
                as_input = [(os.POSIX_SPAWN_DUP2, lifeline, 0)]
                os.waitpid(
                    os.posix_spawn("/bin/sh", ["sh", "-c", _WATCH], {}, file_actions=as_input), 0
                )

    def then_tie(leave: Callable[[], object] | None) -> Callable[[], None]:
        def leave_and_tie() -> None:
            if leave:
                leave()
            tie()

        return leave_and_tie

    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_tied(*arguments: Any, **options: Any) -> None:
        if options.get("start_new_session") or options.get("process_group") == 0:
            options["preexec_fn"] = then_tie(options.get("preexec_fn"))
        start(*arguments, **options)

    subprocess.Popen.__init__ = start_tied  # type: ignore[method-assign]
    os.setsid, os.setpgrp = then_tie(os.setsid), then_tie(os.setpgrp)
