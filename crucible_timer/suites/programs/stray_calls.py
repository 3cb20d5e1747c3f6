"""Inside a script that runs as a program: the times that it takes out of its worker's reach."""

import os
import statistics
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from crucible_timer.model.case import case_name
from crucible_timer.suites.scripts.other_timing import Stopwatches
from crucible_timer.suites.scripts.session import Call, CallName, Session
from crucible_timer.suites.scripts.stand_ins import helpers, own_timers
from crucible_timer.timing.cuda import runtime

_SCRIPTS_PROCESS = "CRUCIBLE_SCRIPT_PROCESS"
_WARMUPS, _CALLS = 2, 15  # fixed, so that every run makes the same launches


def time_stray_calls(
    title: str,
    timers: Sequence[str],
    root: str,
    tell: Callable[[str, float], None],
    has_waited: Callable[[], bool],
) -> None:
    """Time the helpers' calls in other threads and processes, and the script's own clocks.

    `tell` is given each call's name and time. `has_waited` changes as the run is held up.
    """
    os.environ.setdefault(_SCRIPTS_PROCESS, str(os.getpid()))
    session = _AnyThreadsSession(title, Path(root), _Listener(title, tell))
    session.start(is_thorough=True)
    helpers.install(session)
    own_timers.install(session, timers)
    Stopwatches(root, lambda: (session.calls, has_waited()), tell)


class _AnyThreadsSession(Session):
    def is_case(self) -> bool:
        self._thread = threading.get_ident()
        return super().is_case()


class _Listener:
    def __init__(self, title: str, tell: Callable[[str, float], None]) -> None:
        self._title, self._tell = title, tell

    def meet(self, name: CallName, call: Call) -> float | None:
        is_first_process = os.environ[_SCRIPTS_PROCESS] == str(os.getpid())
        if is_first_process and threading.current_thread() is threading.main_thread():
            return None  # it is a case of the script's
        times = []
        for _ in range(_WARMUPS + _CALLS):
            began = time.perf_counter()
            call.run()
            runtime.drain()
            times.append(time.perf_counter() - began)
        seconds = statistics.median(times[_WARMUPS:])
        self._tell(case_name(name.benchmark.removeprefix(f"{self._title}."), name.values), seconds)
        return seconds

    def is_ours(self) -> bool:
        return True

    def knows_its_cases(self) -> bool:
        return False

    def wants_part(self, part: CallName) -> bool:
        return True

    def imports_are_done(self) -> None: ...

    def begin(self, part: CallName | None) -> None: ...

    def state_work(self, name: CallName, work: Mapping[str, float]) -> None: ...
