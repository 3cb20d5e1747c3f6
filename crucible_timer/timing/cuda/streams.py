"""Finding the stream on which a library such as JAX launches, for which it has no interface."""

import contextlib
import ctypes
import re
from collections.abc import Callable

from crucible_timer.timing.cuda import cupti, trace
from crucible_timer.timing.cuda.driver import DriverCall

# Which word of a driver call's parameters is the stream.
_STREAM_AT = {
    re.compile(r"cuLaunch(Cooperative)?Kernel(_ptsz)?"): 5,
    re.compile(r"cuGraphLaunch(_ptsz)?"): 1,
    re.compile(r"cu(Memcpy(HtoD|DtoH|DtoD|)|MemsetD\d+)Async\w*"): 3,
}
_STREAM_IN_CONFIG = 4
_PER_THREAD_STREAM = 2


def stream_of(call: Callable[[], object]) -> int | None:
    """The handle, if one call queues all its work on one stream. Raises NoProfilerError."""
    handles: set[int] = set()

    def hear(heard: DriverCall) -> None:
        api = heard.api.decode()
        words = ctypes.cast(heard.parameters, ctypes.POINTER(ctypes.c_uint64))
        found = [words[at] for pattern, at in _STREAM_AT.items() if pattern.fullmatch(api)]
        if api.startswith("cuLaunchKernelEx"):
            found = [ctypes.c_uint64.from_address(words[0] + 8 * _STREAM_IN_CONFIG).value]
        handles.update(one or _PER_THREAD_STREAM * api.endswith("_ptsz") for one in found)

    with contextlib.ExitStack() as stack:
        subscription = cupti.subscription
        if not subscription:
            subscription = stack.enter_context(contextlib.closing(cupti.Subscription()))
            trace.has_run = True
        with subscription.listening(hear):
            call()
    return handles.pop() if len(handles) == 1 else None
