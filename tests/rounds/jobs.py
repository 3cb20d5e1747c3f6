"""Jobs for test workers, which import them by name."""

import os
import sys
import time
from types import SimpleNamespace

from crucible_timer.rounds.messages import Imported


def look(module):
    yield SimpleNamespace(pid=os.getpid(), server=os.getppid(), imported=module in sys.modules)


def report_import(module):
    yield Imported((module,))


def exit_leaving_a_child():
    if os.fork() == 0:
        time.sleep(100)
    os._exit(3)


def print_twice(done):
    print("first")
    yield 1
    print("second", flush=True)
    done.touch()
    yield 2


def triton_memos_filled():
    from triton.runtime import build, cache

    yield tuple(memo.cache_info().currsize > 0 for memo in (cache.triton_key, build.platform_key))
