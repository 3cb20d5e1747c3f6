"""Noticing the calls of a callable, and of what `torch.compile` makes of it."""

import contextlib
import dis
import functools
import gc
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import CellType, FrameType, FunctionType
from typing import Any

# A module calls this attribute in place of itself, if it is set. Its copies do not get it.
_MODULES_CALL = "_compiled_call_impl"
_DEEPEST_WRAPPER = 4

# Given the callable, and the arguments of its call.
Report = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Spies:
    """Sends each call of a watched callable to `report` instead, unless the spies are lifted."""

    def __init__(self, report: Report) -> None:
        self.report, self.are_lifted = report, False
        self._watched: list[Any] = []
        self._modules: list[tuple[Any, Any]] = []  # each with the call that is not in place

    def watch(self, function: Any) -> Any:
        """Watch a callable, and give what to call in its place.

        A torch module stays itself, to keep its type.
        """
        self._watched.append(function)
        spy = _Spy(function, self)
        if not _is_module(function):
            return spy
        self._modules.append((function, _exchange(function, spy)))
        return function

    def compile(self, real: Any, model: Any = None, **options: Any) -> Any:
        """Stand in for `torch.compile` (`real`), and watch what it makes of a watched call."""
        if model is None:
            return functools.partial(self.compile, real, **options)
        compiled = real(unwatched(model), **options)
        is_watched = not self.are_lifted and self._holds(model, _DEEPEST_WRAPPER)
        return self.watch(compiled) if is_watched else compiled

    def lift(self) -> None:
        self._set_lifted(True)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        were_lifted = self.are_lifted
        self._set_lifted(True)
        try:
            yield
        finally:
            self._set_lifted(were_lifted)

    def _set_lifted(self, are_lifted: bool) -> None:
        if are_lifted != self.are_lifted:
            self.are_lifted = are_lifted
            self._modules = [(one, _exchange(one, call)) for one, call in self._modules]

    def _holds(self, value: Any, depth: int) -> bool:
        if any(unwatched(value) is one for one in self._watched):
            return True
        return depth > 0 and any(self._holds(part, depth - 1) for part in _parts(value))


class _Spy:
    def __init__(self, function: Any, spies: Spies) -> None:
        vars(self).update(__wrapped__=function, _spies=spies)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self._spies.are_lifted:
            return self.__wrapped__(*arguments, **options)
        return self._spies.report(self.__wrapped__, arguments, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)


def unwatched(value: Any) -> Any:
    return value.__wrapped__ if type(value) is _Spy else value


def call_of(frame: FrameType) -> Callable[[], Any] | None:
    """Rebuild the call that a frame is running. None if its arguments may be lost."""
    code, values = frame.f_code, {name: unwatched(one) for name, one in frame.f_locals.items()}
    names, rest, keywords = inspect.getargs(code)
    stored = {name for step in dis.get_instructions(code) for name in _stored_by(step)}
    if code.co_flags & inspect.CO_GENERATOR or stored & {*names, rest, keywords}:
        return None
    cells = [CellType(values[name]) if name in values else CellType() for name in code.co_freevars]
    function = FunctionType(code, frame.f_globals, closure=tuple(cells))
    arguments = [*(values[name] for name in names[: code.co_argcount]), *values.get(rest or "", ())]
    options = {name: values[name] for name in names[code.co_argcount :]}
    return functools.partial(function, *arguments, **options, **values.get(keywords or "", {}))


def _stored_by(step: dis.Instruction) -> list[str]:
    """List the variables that an instruction stores.

    Python 3.13 joins two steps, as in STORE_FAST_LOAD_FAST.
    """
    kinds = re.findall(r"(LOAD|STORE)_(?:FAST|DEREF)", step.opname)
    names = step.argval if isinstance(step.argval, tuple) else [step.argval]
    return [name for kind, name in zip(kinds, names, strict=False) if kind == "STORE"]


def _is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _exchange(module: Any, call: Any) -> Any:
    """Swap what a module calls in place of itself, and return the former.

    It goes through its dict, since a compiled module passes what is set on it to the original.
    """
    before = vars(module).pop(_MODULES_CALL, None)
    if call is not None:
        vars(module)[_MODULES_CALL] = call
    return before


def _parts(value: Any) -> list[Any]:
    """List what a wrapper may call."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__]
    if inspect.isfunction(value):
        held = [part for cell in value.__closure__ or () for part in gc.get_referents(cell)]
        return [*held, *(value.__defaults__ or ())]
    return list(value.children()) if _is_module(value) else []
