"""Notices a call that only makes a coroutine or a generator, since none of that work is done."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

_NEVER_AWAITED = "was never awaited"
_RUN_IT = "Run it inside a plain function, as in `asyncio.run(work())`"


def watched_call(call: Callable[..., object], *arguments: object) -> tuple[object, list[str]]:
    """The call's result, and a message for each piece of work that it left unstarted."""
    dropped: list[str] = []
    show = warnings.showwarning

    def watch(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message).endswith(_NEVER_AWAITED):
            dropped.append(f"{message}, so its work would not be timed. {_RUN_IT}")
        else:
            show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", f"coroutine .* {_NEVER_AWAITED}", RuntimeWarning)
        warnings.showwarning = watch
        result = call(*arguments)
    return result, [*filter(None, map(_close_if_unstarted, _parts_of(result))), *dropped]


def _parts_of(result: object) -> list[object]:
    if isinstance(result, dict):
        return list(result.values())
    return list(result) if isinstance(result, list | tuple) else [result]


def _close_if_unstarted(value: object) -> str | None:
    """Why this result cannot be timed, if so."""
    if inspect.iscoroutine(value) and inspect.getcoroutinestate(value) == inspect.CORO_CREATED:
        value.close()  # or Python warns of it too
        kind, cure = "a coroutine", _RUN_IT
    elif inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
        kind, cure = "a generator", "Use it up inside a plain function, as in `list(work())`"
    elif inspect.isasyncgen(value):
        kind, cure = "an async generator", "Use it up with `async for`, under `asyncio.run`"
    else:
        return None
    return f"the call returns {kind} without running it, so its work would not be timed. {cure}"
