"""Jobs for test workers, which import them by name."""

import os
import sys
import time
from types import SimpleNamespace


def look(module, send):
    send(SimpleNamespace(pid=os.getpid(), server=os.getppid(), imported=module in sys.modules))


def exit_leaving_a_child(send):
    if os.fork() == 0:
        time.sleep(100)
    os._exit(3)


def print_twice(name, log, send):
    for word in ("first", "second"):
        print(word, name)
        with log.open("a") as file:
            print(word, name, file=file)
        send(word)


def triton_memos_filled(send):
    from triton.runtime import build, cache

    send(tuple(memo.cache_info().currsize > 0 for memo in (cache.triton_key, build.platform_key)))
