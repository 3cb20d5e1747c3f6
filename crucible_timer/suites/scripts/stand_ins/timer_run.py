"""Running a project's own timing function, and taking a case wherever it times its callable.

The case is taken during that call, so it has the function's arguments, contexts and settings.
"""

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.suites.scripts.naming import any_text
from crucible_timer.suites.scripts.session import Call, Session
from crucible_timer.suites.scripts.sites import site_of
from crucible_timer.suites.scripts.stand_ins.libraries import with_gradients_reset
from crucible_timer.suites.scripts.stand_ins.spies import Spies, call_of, unwatched
from crucible_timer.timing import source_lines
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.state import global_state

_NOT_WRAPPERS = (
    "crucible_timer.suites.scripts.",
    "torch.nn.modules.module",
    "torch._dynamo.eval_frame",
)
_MOST_CASES = 32
_STREAM = "cuda device, stream and sync debugging"


class _RefusedError(BaseException):
    """Ends the timing function, which should not catch it."""


class TimerRun:
    """One call of the function. Its warm-up and its repeats are left out where they can be."""

    def __init__(self, session: Session, helper: Any, bound: inspect.BoundArguments) -> None:
        self._session, self._helper, self._bound = session, helper, bound
        self.given = {k: one for k, one in bound.arguments.items() if k not in ("self", "cls")}
        self._first = next(iter(self.given), "")
        self._function: Any = self.given.get(self._first)
        self.callers = session.users_frames()
        self.seconds: float | None = None  # of the first case that it timed by itself
        self._spies = Spies(self._on_call)
        self._has_case = self._has_clock = self._gives_arguments = False
        self._seen: set[object] = set()
        self._wrappers: set[object] = set()  # the code of those that are cases
        self._results: dict[object, Any] = {}
        self._last_site: object = None
        self._presumed_site: object = None  # taken to be timed, where no clock is in sight
        self._last_wrapper: FrameType | None = None
        self._captured: list[tuple[Call, str]] = []

    def take_cases(self) -> Any:
        """Run the function and give its result, or raise if what it times cannot be made a case."""
        self._session.own_timer = self
        try:
            if not callable(self._function):
                raise _RefusedError("its first argument is no callable")
            with self._watching() as bound:
                result = self._run(bound)
                if not (self._has_case or self._has_clock) and self._last_site:
                    self._presumed_site = self._last_site
                    self._run(bound)
                for call, state in self._captured:
                    self._take_captured(call, state)
            if not self._has_case:
                raise _RefusedError(
                    "it never times a call of its first argument. If it times a copy, a trace or "
                    "a method of that, hand it that as the callable"
                )
            return result
        except _RefusedError as why:
            name = self._helper.__name__
            raise CrucibleError(f'{name} is listed in "timers", but {why}') from None
        finally:
            self._session.own_timer = self._last_wrapper = None
            self.callers.clear()  # these would hold tensors until the next collection
            self._results.clear()

    def named_after(self) -> object:
        return functools.partial(self._function) if self._gives_arguments else self._function

    @contextlib.contextmanager
    def adopt(self, call: Call) -> Iterator[Call]:
        self._has_case, function = True, unwatched(call.function)
        if getattr(function, "func", function) is not self._function:  # a wrapper may hide it
            call = replace(call, inputs={**call.inputs, self._first: self._function})
        with self._spies.lifted():
            yield replace(call, function=function)

    def _run(self, bound: inspect.BoundArguments) -> Any:
        """Run the function to its end, since it may undo there what it set for the call."""
        try:
            return self._helper(*bound.args, **bound.kwargs)
        except Exception:
            # Its sums may fail on calls that took no time, and on an empty profile.
            if self._session.ended or (self.seconds is None and not self._captured):
                raise
            return None

    @contextlib.contextmanager
    def _watching(self) -> Iterator[inspect.BoundArguments]:
        bound = self._bound.signature.bind(*self._bound.args, **self._bound.kwargs)
        with contextlib.ExitStack() as undo:

            def patch(owner: Any, name: str, stand_in: Callable[..., Any]) -> None:
                real = getattr(owner, name)

                def patched(*arguments: Any, **options: Any) -> Any:
                    if self._spies.are_lifted:
                        return real(*arguments, **options)
                    return stand_in(real, *arguments, **options)

                undo.callback(setattr, owner, name, real)
                setattr(owner, name, patched)

            if torch := sys.modules.get("torch"):
                patch(torch, "compile", self._spies.compile)
                for name in ("backward", "grad"):
                    patch(torch.autograd, name, self._on_backward)
                # A profiler that is running would slow the case, and take CUPTI from us.
                for name in ("__enter__", "__exit__", "start", "stop", "step"):
                    for kind in (torch.profiler.profile, torch.autograd.profiler.profile):
                        if hasattr(kind, name):
                            patch(kind, name, _enter_idly if name == "__enter__" else _do_nothing)
            undo.callback(self._spies.lift)
            bound.arguments[self._first] = self._spies.watch(self._function)
            yield bound

    def _on_call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        call = functools.partial(function, *arguments, **options)
        if not self._session.is_case():
            with self._spies.lifted():
                return call()
        if any(frame.f_code.co_name == "compile_wrapper" for frame in _frames_inside()):
            raise _RefusedError(
                "it calls its first argument from code that was compiled elsewhere. Hand it that "
                "compiled call as the callable"
            )
        frames = _users_frames()
        site = tuple((frame.f_code, frame.f_lasti) for frame in frames)
        self._last_site, self._gives_arguments = site, bool(arguments or options)
        given = (id(function), *map(_outline, (*arguments, *options.values())))
        is_capturing = _is_capturing()
        if is_capturing or site == self._presumed_site or self._is_timed(frames):
            plain = call if self._gives_arguments else function
            self._take_if_new(plain, _wrapper_among(frames), given)
        if frames and site_of(frames[-1]).drops_result and not is_capturing:
            return None
        return self._result(call, given, is_capturing)

    def _take_if_new(
        self, call: Callable[[], Any], wrapper: FrameType | None, given: object
    ) -> None:
        if wrapper and wrapper is self._last_wrapper:  # it makes several calls
            return
        self._last_wrapper, state = wrapper, self._state()
        if (work := (given, wrapper and wrapper.f_code, state)) in self._seen:
            return
        self._seen.add(work)
        if len(self._seen) > _MOST_CASES:
            raise _RefusedError(
                f"it times more than {_MOST_CASES} different calls. Put their loop in the callable"
            )
        if _is_capturing():
            self._captured.append((self._case(call, wrapper), state))
        else:
            self._take(self._case(call, wrapper))

    def _case(self, function: Callable[[], Any], wrapper: FrameType | None) -> Call:
        if not wrapper:
            return with_gradients_reset(function, self.given)
        if not (whole := call_of(wrapper)):
            raise _RefusedError(
                f"it times `{wrapper.f_code.co_name}`, which changes its own arguments and so "
                "cannot be called again. Hand it that call as the callable"
            )
        self._wrappers.add(wrapper.f_code)
        return with_gradients_reset(whole, self.given)

    def _take(self, call: Call) -> None:
        seconds = self._session.take(call)
        self.seconds = self.seconds or seconds

    def _take_captured(self, call: Call, state: str) -> None:
        """Take a case after its CUDA graph's capture, during which nothing can be timed."""
        if state != self._state():
            raise _RefusedError(
                "it captures a CUDA graph under settings that it then undoes, such as autocast. "
                "Put those in the callable"
            )
        self._take(call)

    def _result(self, call: Callable[[], Any], key: object, is_capturing: bool) -> Any:
        """Give the call's result, reusing an earlier one unless a backward pass may use that up."""
        if key in self._results and not is_capturing:
            return self._results[key]
        with self._session.inside(), self._spies.lifted():
            result = call()
        if not _needs_gradients(result):
            self._results[key] = result
        return result

    def _on_backward(self, real: Any, *arguments: Any, **options: Any) -> Any:
        frames = _users_frames()
        is_in_a_case = any(frame.f_code in self._wrappers for frame in frames)
        is_timed = self._presumed_site or _is_capturing() or self._is_timed(frames)
        if is_timed and not is_in_a_case and self._session.is_case():
            raise _RefusedError(
                "it times a backward pass of its own beside the call. Put the pass in the callable"
            )
        return real(*arguments, **options)

    def _is_timed(self, frames: list[FrameType]) -> bool:
        """Whether the call is being timed. The innermost function that has a clock decides."""
        sites = [site for site in map(site_of, frames) if site.has_clock]
        self._has_clock |= bool(sites)
        return bool(sites) and sites[-1].is_timed

    def _state(self) -> str:
        state = global_state() | {_STREAM: None}
        return repr((state, getattr(self._function, "training", None)))


def _frames_inside() -> Iterator[FrameType]:
    """List the frames from the caller's out to the timing function's."""
    frames = source_lines.frames_from(sys._getframe(1))
    return itertools.takewhile(lambda frame: frame.f_code is not TimerRun._run.__code__, frames)


def _users_frames() -> list[FrameType]:
    """List the frames from the timing function's in to the one that makes the call."""
    names = ((frame, frame.f_globals.get("__name__") or "") for frame in _frames_inside())
    return [frame for frame, name in names if not name.startswith(_NOT_WRAPPERS)][::-1]


def _wrapper_among(frames: list[FrameType]) -> FrameType | None:
    """Find the frame that the innermost loop or clock calls, unless that calls the callable."""
    timing = [at for at, site in enumerate(map(site_of, frames)) if site.has_clock or site.repeats]
    return next(iter(frames[max(timing, default=0) + 1 :]), None)


def _outline(value: Any) -> str:
    is_array = hasattr(value, "shape") and hasattr(value, "dtype")
    return f"{value.shape} {value.dtype}" if is_array else any_text(value)


def _is_capturing() -> bool:
    return runtime.torch_uses_cuda() and sys.modules["torch"].cuda.is_current_stream_capturing()


def _needs_gradients(result: object) -> bool:
    trees = sys.modules.get("torch.utils._pytree")
    parts = trees.tree_leaves(result) if trees else ()
    return any(getattr(part, "requires_grad", False) for part in parts)


def _enter_idly(_: object, profiler: object) -> object:
    return profiler


def _do_nothing(*_: object) -> None:
    pass
