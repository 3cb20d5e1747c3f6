"""Jobs for test workers, which import them by name."""

import os
import sys
import time
from types import SimpleNamespace

from crucible_timer.engine.workers.forks import serve_forks


def look(module, host):
    host.send(SimpleNamespace(pid=os.getpid(), server=os.getppid(), imported=module in sys.modules))


def serve(host):
    serve_forks(host)


def exit_leaving_a_child(host):
    if os.fork() == 0:
        time.sleep(100)
    os._exit(3)


def triton_memos_filled(host):
    from triton.runtime import build, cache

    host.send(
        tuple(memo.cache_info().currsize > 0 for memo in (cache.triton_key, build.platform_key))
    )
