"""Noticing what a script times without a helper: by its own clock, or in a thread or a process."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from crucible_timer.timing.on_import import on_import
from crucible_timer.timing.source_lines import frames_from

_CLOCKS = ("perf_counter", "perf_counter_ns", "time", "time_ns", "monotonic", "monotonic_ns")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120
_read_clock = time.perf_counter


class Stopwatches:
    """Tells of the time between two readings of a clock that one function of the script takes.

    It passes over an interval during which `epoch` changed, as it does at a helper's call.
    """

    def __init__(
        self, root: str, epoch: Callable[[], object], tell: Callable[[str, float], None]
    ) -> None:
        self._root, self._epoch, self._tell = root + os.sep, epoch, tell
        self._last: dict[CodeType, tuple[int, object, float]] = {}
        self._numbers: dict[CodeType, dict[int, int]] = {}  # by line, which a commit may shift
        self._clocks = {name: _Clock(getattr(time, name), self._note) for name in _CLOCKS}
        vars(time).update(self._clocks)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        vars(time).update({name: clock.read for name, clock in self._clocks.items()})
        try:
            yield
        finally:
            vars(time).update(self._clocks)

    def _note(self, frame: FrameType) -> None:
        if not (code := frame.f_code).co_filename.startswith(self._root):
            return
        now, epoch = _read_clock(), self._epoch()
        line, began_in, began = self._last.get(code, (sys.maxsize, None, 0.0))
        if line < frame.f_lineno and began_in == epoch:
            numbers = self._numbers.setdefault(code, {})
            number = numbers.setdefault(line, len(numbers) + 1)
            self._tell(f"timer {number} in {code.co_qualname.strip('<>')}", now - began)
        self._last[code] = frame.f_lineno, epoch, _read_clock()


class _Clock:
    """A clock of `time` that notes who reads it.

    Like the built-in function that it stands for, it is not bound as a class's attribute.
    """

    def __init__(self, read: Callable[[], float], note: Callable[[FrameType], None]) -> None:
        functools.update_wrapper(self, read)
        self.read, self._note = read, note

    def __call__(self) -> float:
        self._note(sys._getframe(1))
        return self.read()

    def __reduce__(self) -> str:
        return self.read.__name__  # which pickle looks up in `__module__`


class OtherTiming:
    """Watches for timing that no helper does.

    `is_seen` once the script has done anything of that kind between its cases.
    """

    def __init__(self, root: str) -> None:
        self.is_seen, self._root, self._cases, self._is_in_a_case = False, root + os.sep, 0, False
        self._stopwatches = Stopwatches(root, lambda: self._cases, lambda *_: self._see())
        for module, owner, method in (
            ("threading", "Thread", "start"),
            ("multiprocessing.process", "BaseProcess", "start"),
            ("subprocess", "Popen", "__init__"),
            ("torch.cuda.streams", "Event", "elapsed_time"),
        ):
            on_import(module, functools.partial(self._watch, owner, method))

    @contextlib.contextmanager
    def at_a_case(self) -> Iterator[None]:
        self._cases, self._is_in_a_case = self._cases + 1, True
        try:
            with self._stopwatches.paused():
                yield
        finally:
            self._is_in_a_case = False

    def _see(self) -> None:
        self.is_seen |= not self._is_in_a_case

    def _watch(self, owner: str, method: str, module: Any) -> None:
        function = getattr(getattr(module, owner), method)

        @functools.wraps(function)
        def watched(*arguments: Any, **options: Any) -> Any:
            command = str(arguments[1:2] or options.get("args"))
            if owner != "Popen" or "python" in command or "torchrun" in command:
                files = (frame.f_code.co_filename for frame in frames_from(sys._getframe(1)))
                caller = next((file for file in files if not _only_passes_on(file)), "")
                if caller.startswith(self._root):
                    self._see()
            return function(*arguments, **options)

        setattr(getattr(module, owner), method, watched)


def _only_passes_on(file: str) -> bool:
    is_pythons = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return is_pythons or "/torch/multiprocessing/" in file
