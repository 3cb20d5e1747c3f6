"""One run of a script: each call of a helper gets its name, and goes to whoever is listening."""

import contextlib
import os
import re
import sys
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, Protocol

from crucible_timer.suites.scripts.naming import Naming, name_call
from crucible_timer.timing import source_lines
from crucible_timer.timing.generators import seed_generators
from crucible_timer.timing.state import forget_compiled_functions
from crucible_timer.timing.tuning import forget_choices

_TUNING_MODULE = re.compile(r"torch\._inductor\.|(^|\.)_?(auto_?tun(e|er|ing)|tuner)(\.|$)")
_TUNING_FUNCTION = re.compile(r"_*auto_?tune")
_STAND_IN_S = 1e-4


class CallName(NamedTuple):
    """What tells one call of a helper from the others."""

    benchmark: str
    keys: tuple[str, ...]
    values: tuple[str, ...]
    number: int = 0  # among the calls of one part, from 1
    options: tuple[tuple[str, Any], ...] = ()  # as a benchmark's attributes
    namesake: str = ""  # the first benchmark of its name, where only a number tells it from that

    def unnumbered(self) -> tuple[str, tuple[str, ...]]:
        return self.namesake or self.benchmark, self.values

    def benchmark_name(self, is_numbered: bool) -> str:
        """Name the call's benchmark. Calls with other options cannot share a benchmark."""
        options = [str(value) for _, value in self.options]
        return ".".join([self.benchmark, *[f"call{self.number}"][:is_numbered], *options])


@dataclass(frozen=True)
class Call:
    """What a helper was asked to time."""

    function: Callable[[], Any]
    resets: Sequence[Callable[[], object]] = ()
    inputs: Mapping[str, object] = field(default_factory=dict)  # what else holds its tensors
    naming: Naming = field(default=Naming((), ()))  # what the helper itself was told
    options: Mapping[str, Any] = field(default_factory=dict)
    context: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext

    def run(self) -> Any:
        with self.context():
            for reset in self.resets:
                reset()
            return self.function()


class OwnTimer(Protocol):
    """A call of a project's own timing function. Its cases are named as seen from outside it."""

    callers: list[FrameType]

    def named_after(self) -> object: ...

    def adopt(self, call: Call) -> AbstractContextManager[Call]:
        """Give the call as it is to be timed, for as long as that takes."""


class Listener(Protocol):
    def imports_are_done(self) -> None: ...

    def is_ours(self) -> bool:
        """Whether this process is a worker, and not one that the script has started."""

    def knows_its_cases(self) -> bool:
        """Whether every part that it wants is known to have a case."""

    def wants_part(self, part: CallName) -> bool: ...

    def begin(self, part: CallName | None) -> None: ...

    def state_work(self, name: CallName, work: Mapping[str, float]) -> None:
        """Tell what the script takes a call's "bytes_moved" or "flops" to be."""

    def meet(self, name: CallName, call: Call) -> float | None:
        """Gives the call's time, if the script may know it. It may end the script, with an
        exception that is no Exception.
        """


class Session:
    """One run of a script, which names each call of a helper and hands it to the listener.

    A *part* is a point of a `perf_report`, or a test: it has a name before it is set up. Unless
    `is_thorough`, the session leaves out all that a script seldom depends on.
    """

    def __init__(self, title: str, root: Path, listener: Listener) -> None:
        self.title, self.root, self.listener = title, root, listener
        self._thread = threading.get_ident()
        self.ended: BaseException | None = None
        self.start(is_thorough=False)

    def start(self, is_thorough: bool) -> None:
        self.is_thorough, self.has_left_out, self.calls = is_thorough, False, 0
        self.part: CallName | None = None  # it stays set if the script dies in one
        self.last_told: tuple[CallName, float] | None = None
        self._is_inside = False
        self.own_timer: OwnTimer | None = None  # the one that is running
        self._seen = Counter[tuple[str, tuple[str, ...]]]()

    def is_case(self) -> bool:
        """Whether the helper that is now being called is the script's own timing."""
        if self._is_inside or self._thread != threading.get_ident() or not self.listener.is_ours():
            return False
        return not any(
            _TUNING_MODULE.search(frame.f_globals.get("__name__") or "")
            or _TUNING_FUNCTION.match(frame.f_code.co_name)
            for frame in source_lines.frames_from(sys._getframe(1))
        )

    def take(self, call: Call) -> float:
        """Hand over a call.

        Gives seconds that are alike in every process: measured, or a stand-in.
        """
        if self.ended:  # the script caught it
            raise self.ended
        found = self._name(call)._replace(options=tuple(call.options.items()))
        self.calls += 1
        adopt = self.own_timer.adopt if self.own_timer else contextlib.nullcontext
        with self.inside(), adopt(call) as adopted:
            try:
                seconds = self.listener.meet(found, adopted)
            except BaseException as error:
                self.ended = error
                raise
        self.has_left_out = True
        self._forget()
        # No two are equal, since scripts divide by differences.
        seconds = (seconds or _STAND_IN_S) * (1 + zlib.crc32(repr(found).encode()) / 2**48)
        self.last_told = found, seconds
        return seconds

    def time(self, call: Call) -> float:
        """Take a call for a helper that returns only the time. A thorough session runs it too."""
        seconds = self.take(call)
        if self.is_thorough:
            self.run(call)
        return seconds

    def run(self, call: Call) -> Any:
        with self.inside():
            return call.run()

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """Keep the helpers' calls in the block from being cases."""
        was_inside, self._is_inside = self._is_inside, True
        try:
            yield
        finally:
            self._is_inside = was_inside

    def begin(self, part: CallName | None) -> None:
        """Begin a part, in a state that does not depend on which parts were passed over."""
        self.part = part
        self.listener.begin(part)
        if part:
            self._forget()
            seed_generators()

    def _forget(self) -> None:
        """Forget compiled functions and tuning, as after a case that is timed."""
        forget_compiled_functions()
        forget_choices()

    def name_part(
        self, benchmark: str, keys: Sequence[str], values: Sequence[str]
    ) -> CallName | None:
        """Name a part, or give None if it is not wanted."""
        part = self._unique(benchmark, keys, values)
        return part if self.listener.wants_part(part) else None

    def users_frames(self) -> list[FrameType]:
        """List the user's frames on the stack, the outermost first."""
        return [
            frame
            for frame in source_lines.frames_from(sys._getframe(1))
            if frame.f_code.co_filename.startswith(f"{self.root}{os.sep}")
            or (frame.f_globals.get("__name__") or "").partition(".")[0]
            in source_lines.project_modules - {"crucible_timer", "torch", "triton"}
        ][::-1]

    def _name(self, call: Call) -> CallName:
        if self.part:
            self.part = self.part._replace(number=self.part.number + 1)
            return self.part
        if self.own_timer:
            labels, pairs = name_call(self.own_timer.callers, self.own_timer.named_after())
        else:
            told = call.naming
            labels, pairs = name_call(self.users_frames(), None if told.labels else call.function)
            labels, pairs = (*labels, *told.labels), (*pairs, *told.pairs)
        pairs = tuple(dict.fromkeys(pairs))
        return self._unique(
            ".".join([self.title, *(labels or ["call"])]),
            [key for key, _ in pairs],
            [f"{key}={text}" for key, text in pairs],
        )

    def _unique(self, benchmark: str, keys: Sequence[str], values: Sequence[str]) -> CallName:
        self._seen[benchmark, tuple(values)] += 1
        count = self._seen[benchmark, tuple(values)]
        found = CallName(benchmark, tuple(keys), tuple(values))
        numbered = found._replace(benchmark=f"{benchmark}.{count}", namesake=benchmark)
        return numbered if count > 1 else found
