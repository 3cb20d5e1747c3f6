"""Sharing the work of a long history among a few cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_WORKERS = 4
_inherited: Sequence[Callable[[], Any]] = ()


def run_all(jobs: Sequence[Callable[[], Result]], *, large: bool) -> list[Result]:
    """Run the jobs, on several cores if they are `large`.

    Workers are forked, so they inherit the jobs' data and only the results are pickled.
    """
    # Elsewhere forking is unsafe, and a fresh process would cost more than it saves.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(cores, len(jobs), _MOST_WORKERS)
    if not large or workers < 2:
        return [job() for job in jobs]
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _inherit, (jobs, os.getpid())
    )
    try:
        return list(pool.map(_run, range(len(jobs))))
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(jobs: Sequence[Callable[[], Any]], parent: int) -> None:
    global _inherited
    _inherited = jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent cancels what is left
    # The jobs make millions of objects and next to no cycles, and the worker soon ends.
    gc.disable()
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """End this worker when its parent is gone, or it would wait for its next job for ever."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _run(number: int) -> Any:
    return _inherited[number]()
